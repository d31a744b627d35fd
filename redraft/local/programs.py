"""Installing pinned builds of programs from conda-forge into the cache."""

import sys
from pathlib import Path
lazy import asyncio
lazy import shutil

lazy import rattler

from redraft.errors import UnavailableError
from redraft.local.home import get_cache_directory
from redraft.local.locks import hold_lock

CHANNEL = "conda-forge"


async def install_program(package: str, version: str, *, build: str = "*", program: str | None = None) -> Path:
    """The path of a package's program (`program`, by default the package's name), which is installed on first use."""
    prefix = get_cache_directory() / "programs" / f"{package}-{version}-{build}".rstrip("-*")
    marker = prefix / ".complete"
    if not marker.exists():
        async with hold_lock(prefix.with_name(f"{prefix.name}.lock"), f"Waiting for {package} to be installed"):
            if not marker.exists():
                await _reinstall_package(package, version, build, prefix)
                marker.touch()
    return prefix / "bin" / (program or package)


async def _reinstall_package(package: str, version: str, build: str, prefix: Path) -> None:
    print(f"Installing {package} {version} from {CHANNEL} (first use only)", file=sys.stderr)
    await asyncio.to_thread(shutil.rmtree, prefix, ignore_errors=True)
    await asyncio.to_thread(__import__, "rattler")
    try:
        await _download_and_install_spec(f"{package} =={version} {build}", prefix)
    except Exception as error:  # Rattler's errors have no common base.
        raise UnavailableError(
            f"Could not install {package} {version} from {CHANNEL}: {str(error).strip()}\n"
            f"Check the network and the free space in {get_cache_directory()}, then try again."
        ) from error


async def _download_and_install_spec(spec: str, prefix: Path) -> None:
    # Downloads are inside `prefix`, so that those of an interrupted install are removed with it.
    downloads = prefix / ".downloads"
    records = await rattler.solve(
        [CHANNEL], [spec], gateway=rattler.Gateway(downloads), virtual_packages=rattler.VirtualPackage.detect()
    )
    await rattler.install(records, prefix, cache_dir=downloads, show_progress=sys.stderr.isatty())
    shutil.rmtree(downloads)
