import io
import subprocess
import tarfile
from pathlib import Path

import pytest

RELEASED_COMMIT = "a04a7c6"


@pytest.fixture(scope="session")
def released_tree(tmp_path_factory):
    """The package, manual and examples of 0.1.0."""
    command = ["git", "archive", RELEASED_COMMIT, "redraft", "docs", "examples", "README.md", "worker.py"]
    archive = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True)
    if archive.returncode:
        pytest.skip(f"This clone does not have the commit {RELEASED_COMMIT}. Run `git fetch --unshallow`.")
    directory = tmp_path_factory.mktemp("released")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as tar:
        tar.extractall(directory, filter="data")
    return directory
