"""External storage drivers that support deletion. `DirectoryDriver` is the one for the embedded server."""

import asyncio
import hashlib
import re
import shutil
from abc import abstractmethod
from collections.abc import Sequence
from contextlib import suppress

from temporalio.api.common.v1 import Payload
from temporalio.converter import (
    StorageDriver,
    StorageDriverClaim,
    StorageDriverRetrieveContext,
    StorageDriverStoreContext,
)

from redraft.local.home import get_home_directory, write_atomically
from redraft.text import compute_digest


class DeletingDriver(StorageDriver):
    @abstractmethod
    async def delete(self, namespace: str, workflow_type: str, workflow_id: str) -> None:
        """Remove every payload that was stored for a workflow id."""


_KEY = re.compile(r"[0-9a-f]{16}/[0-9a-f]{64}")


class DirectoryDriver(DeletingDriver):
    """One directory for each run, so that it can be deleted, and one file for each distinct payload."""

    def __init__(self) -> None:
        self._root = get_home_directory() / "payloads"

    def name(self) -> str:
        return "redraft-folder"

    async def store(self, context: StorageDriverStoreContext, payloads: Sequence[Payload]) -> list[StorageDriverClaim]:
        run_id = (context.target and context.target.id) or ""
        keys = [await asyncio.to_thread(self._write_payload_file, run_id, payload) for payload in payloads]
        return [StorageDriverClaim({"key": key}) for key in keys]

    async def retrieve(
        self, context: StorageDriverRetrieveContext, claims: Sequence[StorageDriverClaim]
    ) -> list[Payload]:
        return [await asyncio.to_thread(self._read_payload_file, claim.claim_data["key"]) for claim in claims]

    async def delete(self, namespace: str, workflow_type: str, workflow_id: str) -> None:
        with suppress(FileNotFoundError):
            await asyncio.to_thread(shutil.rmtree, self._root / compute_digest(workflow_id))

    def _write_payload_file(self, run_id: str, payload: Payload) -> str:
        data = payload.SerializeToString(deterministic=True)
        key = f"{compute_digest(run_id)}/{hashlib.sha256(data).hexdigest()}"
        if not (path := self._root / key).exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(path, data)
        return key

    def _read_payload_file(self, key: str) -> Payload:
        if not _KEY.fullmatch(key):
            raise ValueError("This reference was not written by Redraft.")
        return Payload.FromString((self._root / key).read_bytes())
