import json
import os
import subprocess
from datetime import timedelta
from pathlib import Path

from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client

from redraft.config import resolve_config
from redraft.local.programs import install_program
from redraft.local.temporal import SEARCH_ATTRIBUTES, VERSION

ROOT = Path(__file__).parents[2]


async def load_services(*options):
    command = [await install_program("docker-compose", "5.5.1"), *options, "config", "--format=json"]
    return json.loads(subprocess.check_output(command, cwd=ROOT, env={"OPENAI_API_KEY": "canary"}))["services"]


async def test_the_compose_file_is_valid_private_and_passes_keys_to_the_worker_alone():
    services = await load_services()

    assert {port["host_ip"] for service in services.values() for port in service.get("ports", [])} == {"127.0.0.1"}
    assert [name for name, service in services.items() if "canary" in str(service)] == ["worker"]
    assert services["postgres"]["volumes"][0]["source"] == "postgres"
    assert not any("security_opt" in service for service in services.values())


async def test_the_commands_profile_adds_an_unprivileged_worker_that_allows_commands():
    services = await load_services("--profile=commands")
    worker = services["command-worker"]
    variables = worker["environment"]

    assert [name for name, service in services.items() if "security_opt" in service] == ["command-worker"]
    assert {f"{name}=unconfined" for name in ("seccomp", "apparmor", "systempaths")} <= set(worker["security_opt"])
    assert worker["cap_drop"] == ["ALL"]
    assert (variables["REDRAFT_TASK_QUEUE"], variables["OPENAI_API_KEY"]) == ("redraft-commands", "canary")
    mounts = {volume["target"]: volume["source"] for volume in worker["volumes"]}
    config_path = Path(variables["REDRAFT_CONFIG"])
    assert resolve_config(Path(mounts[str(config_path.parent)], config_path.name)).allow.commands == ["*"]


async def test_the_namespace_job_sets_up_a_real_server_and_can_run_again(server, tmp_path):
    temporal = await install_program("temporalio-cli", VERSION, program="temporal")
    environment = {
        "PATH": f"{temporal.parent}{os.pathsep}{os.environ['PATH']}",
        "HOME": str(tmp_path),
        "TEMPORAL_ADDRESS": server.address,
        "TEMPORAL_NAMESPACE": "fresh",
    }

    for _ in range(2):
        subprocess.run(["sh", ROOT / "docker" / "namespace.sh"], env=environment, check=True)

    client = await Client.connect(server.address)
    config = (await client.workflow_service.describe_namespace(DescribeNamespaceRequest(namespace="fresh"))).config
    assert config.workflow_execution_retention_ttl.ToTimedelta() == timedelta(hours=876_000)
    assert set(config.custom_search_attribute_aliases.values()) == set(SEARCH_ATTRIBUTES)
