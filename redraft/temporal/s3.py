"""Temporal's S3 driver, whose payloads its other SDKs can read, extended with deletion."""

import asyncio
from collections.abc import Callable
from functools import cached_property
from importlib.util import find_spec
from typing import TYPE_CHECKING
from urllib.parse import quote

from temporalio.contrib.aws.s3driver import S3StorageDriver, S3StorageDriverClient
lazy import boto3
lazy from botocore.exceptions import BotoCoreError, ClientError

from redraft import limits
from redraft.config import Storage
from redraft.errors import InputError, UnavailableError
from redraft.temporal.storage import DeletingDriver

if TYPE_CHECKING:  # Not lazy: users do not have these stubs, so nothing may ever load them.
    from types_boto3_s3 import S3Client


class S3Driver(S3StorageDriver, DeletingDriver):
    def __init__(self, storage: Storage) -> None:
        if find_spec("boto3") is None:
            raise InputError("[storage] needs boto3. Install Redraft with its `s3` extra: redraft[s3].")
        self._boto3_client = _Boto3Client(storage)
        # Twice our own limit, because a codec may make a payload larger.
        super().__init__(self._boto3_client, storage.bucket, max_payload_size=2 * limits.EXTERNAL.payload)

    async def delete(self, namespace: str, workflow_type: str, workflow_id: str) -> None:
        # The sender of a signal does not know the workflow's type, and the driver writes "null" for it.
        for type_name in workflow_type, "null":
            segments = ("v0", "ns", namespace, "wt", type_name, "wi", workflow_id, "ri", "")
            await self._boto3_client.delete_prefix("/".join(map(_percent_encode_key_segment, segments)))


def _percent_encode_key_segment(segment: str) -> str:
    return quote(segment, safe="!*'()").replace("~", "%7E")


class _Boto3Client(S3StorageDriverClient):
    """boto3 in threads: it needs no closing, and a command without large payloads never imports it."""

    def __init__(self, storage: Storage) -> None:
        self._storage = storage

    async def object_exists(self, *, bucket: str, key: str) -> bool:
        return await self._run_request_in_thread(
            lambda s3: "Contents" in s3.list_objects_v2(Bucket=bucket, Prefix=key, MaxKeys=1)
        )

    async def put_object(self, *, bucket: str, key: str, data: bytes) -> None:
        await self._run_request_in_thread(lambda s3: s3.put_object(Bucket=bucket, Key=key, Body=data))

    async def get_object(self, *, bucket: str, key: str) -> bytes:
        return await self._run_request_in_thread(lambda s3: s3.get_object(Bucket=bucket, Key=key)["Body"].read())

    async def delete_prefix(self, prefix: str) -> None:
        def delete(s3: S3Client) -> None:
            pages = s3.get_paginator("list_objects_v2").paginate(Bucket=self._storage.bucket, Prefix=prefix)
            for key in [item["Key"] for page in pages for item in page.get("Contents", [])]:
                s3.delete_object(Bucket=self._storage.bucket, Key=key)

        await self._run_request_in_thread(delete)

    @cached_property
    def _s3_client(self) -> S3Client:
        return boto3.Session().client("s3", endpoint_url=self._storage.endpoint_url, region_name=self._storage.region)

    async def _run_request_in_thread[T](self, request: Callable[[S3Client], T]) -> T:
        try:
            return await asyncio.to_thread(lambda: request(self._s3_client))
        except (BotoCoreError, ClientError) as error:
            raise UnavailableError(
                f"Cannot use the bucket '{self._storage.bucket}': {error}. Check [storage] and the AWS credentials."
            ) from None
