"""Installing and configuring the embedded Temporal server."""

import asyncio
import json
from collections.abc import Mapping

from redraft.local.daemon import LOOPBACK, Daemon, ProcessRecord
from redraft.local.launcher import Launcher
from redraft.local.programs import install_program

# The server never migrates its SQLite file, so a new version needs a migration of ours.
VERSION = "1.7.0"
RETENTION = "876000h"
SEARCH_ATTRIBUTES = ("RedraftState", "RedraftOutcome", "RedraftBatch")
NAMESPACE_REFRESH_SECONDS = 0.5
PRAGMAS = ("journal_mode=WAL", "synchronous=FULL", "busy_timeout=30000")

# Rate limits between a shared cluster's tenants. The embedded server has a single user.
RAISED_LIMITS = (
    "frontend.rps",
    "frontend.namespaceRPS",
    "frontend.namespaceRPS.visibility",
    "frontend.namespaceCount",
    "frontend.persistenceMaxQPS",
    "history.rps",
    "history.persistenceMaxQPS",
    "matching.rps",
    "matching.persistenceMaxQPS",
    "system.visibilityPersistenceMaxReadQPS",
    "system.visibilityPersistenceMaxWriteQPS",
)
DYNAMIC_CONFIG: dict[str, object] = {
    **dict.fromkeys(RAISED_LIMITS, 100_000),
    "frontend.enableServerVersionCheck": False,
    # The default of 20 polls a second adds up to 50 ms to every step of a run.
    "history.transferProcessorMaxPollRPS": 1000,
    "history.visibilityProcessorMaxPollRPS": 1000,
    # Otherwise deleting a run that has just ended waits for the server's next checkpoint, up to a minute.
    "history.transferProcessorEnsureCloseBeforeDelete": False,
    "matching.numTaskqueueReadPartitions": 1,
    "matching.numTaskqueueWritePartitions": 1,
    "system.enableActivityEagerExecution": True,
    "system.namespaceCacheRefreshInterval": f"{NAMESPACE_REFRESH_SECONDS}s",
}


async def install_and_start_temporal() -> ProcessRecord:
    program = await install_program("temporalio-cli", VERSION, program="temporal")
    return await Temporal(Daemon("temporal"), program, {"grpc": 7233, "ui": 8233}).ensure()


class Temporal(Launcher):
    def build_arguments(self, ports: Mapping[str, int]) -> list[str]:
        return [
            *("server", "start-dev", "--db-filename=temporal.db", "--log-level=warn"),
            *(f"--ip={LOOPBACK}", f"--port={ports['grpc']}", f"--ui-ip={LOOPBACK}", f"--ui-port={ports['ui']}"),
            *(f"--sqlite-pragma={pragma}" for pragma in PRAGMAS),
            *(f"--dynamic-config-value={key}={json.dumps(value)}" for key, value in DYNAMIC_CONFIG.items()),
        ]

    def build_settings(self, ports: Mapping[str, int]) -> dict[str, str]:
        return {"GOGC": "400", "TEMPORAL_ADDRESS": f"{LOOPBACK}:{ports['grpc']}"}

    async def prepare(self, ports: Mapping[str, int]) -> None:
        namespace = await self._run_operator_command(ports, "namespace", "describe", "--output=json")
        if json.loads(namespace)["config"]["workflowExecutionRetentionTtl"] == f"{int(RETENTION[:-1]) * 3600}s":
            return
        attributes = (flag for name in SEARCH_ATTRIBUTES for flag in (f"--name={name}", "--type=Keyword"))
        await self._run_operator_command(ports, "search-attribute", "create", *attributes)
        # Retention is set last, because it marks the namespace as prepared.
        await self._run_operator_command(ports, "namespace", "update", f"--retention={RETENTION}")
        # A run that closed before the server reread its namespace would be deleted after the default 24 hours.
        await asyncio.sleep(NAMESPACE_REFRESH_SECONDS * 1.5)

    async def _run_operator_command(self, ports: Mapping[str, int], *arguments: str) -> str:
        return await self.run(ports, "operator", *arguments, "--namespace=default", "--command-timeout=20s")
