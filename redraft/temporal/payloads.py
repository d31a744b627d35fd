"""Redraft's payloads are plain JSON that bypasses the data converter, so that a team's own stays as it is.

Codecs and external storage work on whole payloads, and still apply.
"""

from pydantic import BaseModel
from pydantic_core import from_json
from temporalio.api.common.v1 import Payload
from temporalio.client import Client
from temporalio.common import RawValue

from redraft import limits
from redraft.errors import InputError, UnavailableError

_UNENCRYPTED_ENCODINGS = (b"json/", b"binary/null", b"binary/plain", b"binary/protobuf")


def pack_model(model: BaseModel) -> RawValue:
    return pack_json(model.model_dump_json())


def pack_compact(model: BaseModel) -> RawValue:
    """Without the fields that have their default, for payloads that only Redraft reads."""
    return pack_json(model.model_dump_json(exclude_defaults=True))


def pack_json(text: str) -> RawValue:
    return RawValue(Payload(metadata={"encoding": b"json/plain"}, data=text.encode()))


def unpack_model[Model: BaseModel](raw: RawValue, model: type[Model]) -> Model:
    return model.model_validate_json(require_decoded(raw).payload.data)


def require_decoded(raw: RawValue) -> RawValue:
    """Not an InputError: a worker that lacks the codec must leave the run to one that has it, not fail it."""
    if not raw.payload.metadata.get("encoding", b"json/").startswith(_UNENCRYPTED_ENCODINGS):
        raise UnavailableError("This run was written with a payload codec. Name the same `codec` in redraft.toml.")
    return raw


def parse_untrusted(raw: RawValue | None) -> object:
    """A payload that anyone may have written. Raises InputError unless it is JSON or empty."""
    if raw is None or not raw.payload.data:
        return None
    try:
        return from_json(raw.payload.data, allow_inf_nan=False)
    except ValueError as error:
        raise InputError(f"The payload is not JSON ({error}). Put double quotes around plain text.") from None


def get_size_limits(client: Client) -> limits.SizeLimits:
    return limits.EXTERNAL if client.data_converter.external_storage else limits.INLINE
