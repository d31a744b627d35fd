"""The data converter for the `codec` and `[storage]` settings of `redraft.toml`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Self

from temporalio.api.common.v1 import Payload
from temporalio.converter import (
    DataConverter,
    DefaultFailureConverterWithEncodedAttributes,
    ExternalStorage,
    PayloadCodec,
    SerializationContext,
    WithSerializationContext,
)

from redraft.config import ConfigSource, resolve_config
from redraft.errors import InputError, UnavailableError
from redraft.redaction import redact_secrets
lazy from redraft.functions import load_reference
lazy from redraft.temporal.s3 import S3Driver


def data_converter(config: ConfigSource = None, base: DataConverter = DataConverter.default) -> DataConverter:
    """`base` with the `codec` and `[storage]` of a `redraft.toml`, for a Temporal client of your own."""
    config, converter = resolve_config(config), base
    if config.codec:
        # An error's message may quote a draft, and by default Temporal does not pass messages through the codec.
        converter = replace(
            converter,
            payload_codec=_load_codec(config.codec, config.folder),
            failure_converter_class=DefaultFailureConverterWithEncodedAttributes,
        )
    if config.storage:
        converter = replace(converter, external_storage=ExternalStorage(drivers=[S3Driver(config.storage)]))
    return converter


def _load_codec(reference: str, base_directory: Path) -> PayloadCodec:
    """The reference names a codec, or a class or function that returns one."""
    target = load_reference(reference, base_directory, "codec")
    try:
        codec = target() if callable(target) else target
    except Exception as error:
        problem = redact_secrets(f"{type(error).__name__}: {error}")
        raise InputError(f"The codec {reference} of redraft.toml raised {problem}. Check its configuration.") from None
    if not isinstance(codec, PayloadCodec):
        raise InputError(f"The codec {reference} of redraft.toml is a {type(codec).__name__}. Name a PayloadCodec.")
    return _ErrorTranslatingCodec(codec)


class _ErrorTranslatingCodec(PayloadCodec, WithSerializationContext):
    """Converts a decoding failure, such as a wrong key, to an error that names the remedy."""

    def __init__(self, codec: PayloadCodec) -> None:
        self._codec = codec

    def with_context(self, context: SerializationContext) -> Self:
        codec = self._codec
        return type(self)(codec.with_context(context)) if isinstance(codec, WithSerializationContext) else self

    async def encode(self, payloads: Sequence[Payload]) -> list[Payload]:
        return await self._codec.encode(payloads)

    async def decode(self, payloads: Sequence[Payload]) -> list[Payload]:
        try:
            return await self._codec.decode(payloads)
        except Exception as error:
            raise UnavailableError(
                f"The codec could not decode a payload ({type(error).__name__}). Give it the key that the run has."
            ) from None
