import subprocess

import pytest

from redraft.errors import UnavailableError
from redraft.local.programs import install_program

INSTALL = """
import asyncio
from redraft.local.programs import install_program
asyncio.run(install_program("docker-compose", "5.5.1"))
"""


async def test_an_interrupted_install_is_never_used_and_a_finished_one_is_kept(
    tmp_path, monkeypatch, start_python, wait_until, capfd
):
    monkeypatch.setenv("REDRAFT_CACHE", str(tmp_path))
    prefix = tmp_path / "programs" / "docker-compose-5.5.1"
    interrupted = await start_python(INSTALL)
    await wait_until(prefix.exists)
    interrupted.kill()
    await interrupted.communicate()
    (prefix / "bin").mkdir(exist_ok=True)
    (prefix / "bin" / "docker-compose").write_bytes(b"\x7fELF, cut short")

    program = await install_program("docker-compose", "5.5.1")

    assert await install_program("docker-compose", "5.5.1") == program
    assert b"Docker Compose" in subprocess.check_output([program, "version"])
    assert len(capfd.readouterr().err.splitlines()) == 1


async def test_a_version_that_is_unavailable_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("REDRAFT_CACHE", str(tmp_path))

    with pytest.raises(UnavailableError, match=r"docker-compose 0\.0\.0"):
        await install_program("docker-compose", "0.0.0")
