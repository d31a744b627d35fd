import asyncio
import uuid
from pathlib import Path

import boto3
import pytest

import redraft
from redraft.local.launcher import choose_ports
from redraft.local.programs import install_program
from redraft.testing import Say
from tests.loops import contains, loop, run_to_end, wait_for_review
from tests.production import encryption
from tests.production.processes import connect_with_worker, run_process, wait_for_port

CREDENTIALS = {"AWS_ACCESS_KEY_ID": "dummy-id", "AWS_SECRET_ACCESS_KEY": "dummy-secret"}
LARGE = "Dear canary. " * 30_000


@pytest.fixture(scope="module")
def s3_url(tmp_path_factory):
    weed, directory = asyncio.run(install_program("seaweedfs", "4.18", program="weed")), tmp_path_factory.mktemp("s3")
    flags = [f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]
    ports = choose_ports(dict.fromkeys(flags, 0))
    options = [
        *("-s3", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-s3.port.iceberg=0"),
        *(f"-dir={directory}", "-master.peers=none", "-master.volumeSizeLimitMB=64", "-volume.max=32"),
        *(f"-{flag}={port}" for flag, port in ports.items()),
    ]
    with run_process(
        [weed, "server", *options], directory / "log", env={"HOME": str(directory), **CREDENTIALS}
    ) as process:
        wait_for_port(ports["s3.port"], process)
        yield f"http://127.0.0.1:{ports['s3.port']}"


@pytest.fixture
def bucket(cluster, s3_url, monkeypatch):
    """A new bucket, which redraft.toml names."""
    isolation = {"AWS_EC2_METADATA_DISABLED": "true", "AWS_CONFIG_FILE": "none", "AWS_SHARED_CREDENTIALS_FILE": "none"}
    for name in "AWS_PROFILE", "AWS_SESSION_TOKEN":
        monkeypatch.delenv(name, raising=False)
    for name, value in (CREDENTIALS | isolation | {"PAYLOAD_KEY": "11" * 32}).items():
        monkeypatch.setenv(name, value)
    name = f"drafts-{uuid.uuid4().hex}"
    Path("redraft.toml").write_text(f'[storage]\nbucket = "{name}"\nendpoint_url = "{s3_url}"\nregion = "us-east-1"')
    return boto3.Session().resource("s3", "us-east-1", endpoint_url=s3_url).create_bucket(Bucket=name)


def list_keys(bucket):
    return {item.key for item in bucket.objects.all()}


async def test_a_large_run_goes_through_s3_and_is_deleted_from_it(bucket, model):
    Path("redraft.toml").write_text(f'codec = "{encryption.__file__}:Encryption"\n{Path("redraft.toml").read_text()}')
    model.scripts["writer"] = Say(LARGE, output_tokens=100)
    deleted_id = f"{uuid.uuid4()}/~é (1)"
    async with connect_with_worker() as client:
        kept = await run_to_end(client, loop(contains("Dear")), id=f"{deleted_id}/ri")
        others = list_keys(bucket)
        run = await client.start(
            loop(contains("Dear"), task=LARGE * 6, review={"when": "before_finish"}), id=deleted_id
        )
        await wait_for_review(run, 1)
        await run.edit(f"{LARGE}Bye.")
        await wait_for_review(run, 2)
        await run.approve()

        assert (await run.result()).text == f"{LARGE}Bye."
        history = await client.temporal.get_workflow_handle(deleted_id).fetch_history()
        assert sum(event.ByteSize() for event in history.events) < 100_000
        assert not any(b"canary" in item.get()["Body"].read() for item in bucket.objects.all())

        await client.delete(deleted_id)
        assert list_keys(bucket) == others != set()
        assert await client.get(kept.id).draft(1) == kept.text

    async with redraft.connect(redraft.Config()) as without_storage:
        with pytest.raises(redraft.UnavailableError, match=r"\[storage\]"):
            await without_storage.get(kept.id).result()
        with pytest.raises(redraft.InputError, match="Nothing was deleted"):
            await without_storage.delete(kept.id)


async def test_wrong_credentials_are_named_before_a_run_starts(bucket, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    async with redraft.connect() as client:
        with pytest.raises(redraft.UnavailableError, match=f"{bucket.name}.*AWS credentials"):
            await client.start(loop(contains("Dear"), task=LARGE))
