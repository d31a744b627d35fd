"""Plants a bug in two files of each of three PyPI projects, and runs a `project` loop against their own tests."""

import os
import subprocess
import tarfile
import time
from contextlib import nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, NamedTuple

import typer

import redraft
from redraft.testing import RecordedRequest, ScriptedModel
from tests.processes import private_home

TASK = "Each of the two files has one small bug, and the project's tests fail. Fix both bugs, and change nothing else."
PYTEST = "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 python -m pytest -q --tb=short"


class Bug(NamedTuple):
    path: str
    correct: str
    planted: str


class Case(NamedTuple):
    name: str
    version: str
    tests: str
    bugs: list[Bug]


CASES = [
    Case("humanize", "4.17.0", "tests/test_filesize.py tests/test_lists.py", [
        Bug("src/humanize/filesize.py", "1024 if (gnu or binary) else 1000", "1000 if (gnu or binary) else 1024"),
        Bug("src/humanize/lists.py", "{item_list[0]} and {item_list[1]}", "{item_list[0]} or {item_list[1]}"),
    ]),
    Case("itsdangerous", "2.2.0", "tests/test_itsdangerous/test_encoding.py tests/test_itsdangerous/test_signer.py", [
        Bug("src/itsdangerous/encoding.py", "_int_to_bytes(num).lstrip(", "_int_to_bytes(num).rstrip("),
        Bug("src/itsdangerous/exc.py", "self.payload: t.Any | None = payload", "self.payload: t.Any | None = None"),
    ]),
    Case("cachetools", "8.0.5", "tests/test_keys.py tests/test_func.py", [
        Bug("src/cachetools/keys.py", "key + tuple(map(type, args))\n\n\ndef", "key + (len(args),)\n\n\ndef"),
        Bug("src/cachetools/func.py", '{"maxsize": maxsize, "typed": typed}', '{"maxsize": typed, "typed": maxsize}'),
    ]),
]  # fmt: skip


def prepare_project(case: Case, directory: Path) -> tuple[Path, dict[str, str]]:
    """Downloads the sdist and plants the bugs. Returns the project's directory, and the files as released."""
    download = [os.environ.get("UV", "uv"), "tool", "run", "--quiet", "pip", "download", "--quiet", "--no-deps"]
    subprocess.run(
        [*download, "--no-binary", case.name, "--dest", directory, f"{case.name}=={case.version}"], check=True
    )
    root, released = directory / f"{case.name}-{case.version}", {}
    with tarfile.open(f"{root}.tar.gz") as archive:
        archive.extractall(directory)
    for bug in case.bugs:
        source = released[bug.path] = (root / bug.path).read_text()
        assert source.count(bug.correct) == 1, f"{bug.path} must contain {bug.correct!r} once."
        (root / bug.path).write_text(source.replace(bug.correct, bug.planted))
    return root, released


def fix_one_bug(request: RecordedRequest) -> str:
    """The scripted model fixes one bug in each round, so a run takes two rounds only if the tests catch both."""
    bug = next(bug for case in CASES for bug in case.bugs if bug.planted in request.prompt)
    return f'<edit path="{bug.path}"><old>{bug.planted}</old><new>{bug.correct}</new></edit>'


def main(
    model: Annotated[
        str | None, typer.Option(help="ENDPOINT:MODEL, or a name at --base-url. Default: scripted.")
    ] = None,
    base_url: Annotated[str | None, typer.Option(help="A Chat Completions server.")] = None,
    max_rounds: int = 3,
    max_output_tokens: int = 1000,
    show_patches: bool = False,
) -> None:
    if base_url and not model:
        raise typer.BadParameter("--base-url needs --model.")
    print("| Project | Stop reason | Rounds | Scores | Files as released | Tokens in | Tokens out | Seconds |")
    print("|---" * 8 + "|")
    results = []
    with (
        private_home(),
        TemporaryDirectory() as directory,
        nullcontext() if model else ScriptedModel({"writer": fix_one_bug}) as scripted,
    ):
        endpoints = scripted.endpoints if scripted else {"server": {"base_url": base_url}} if base_url else {}
        for case in CASES:
            root, released = prepare_project(case, Path(directory))
            started = time.monotonic()
            result = redraft.refine(
                TASK,
                project={"path": root, "edit": list(released)},
                generator={"max_output_tokens": max_output_tokens},
                model=f"server:{model}" if base_url else model or "chat:writer",
                evaluators=[{"type": "command", "run": f"{PYTEST} {case.tests}", "timeout": 300}],
                max_rounds=max_rounds,
                config=redraft.Config(endpoints=endpoints),
            )
            results.append(result)
            cells = [
                f"{case.name} {case.version}",
                result.stop_reason,
                len(result.rounds),
                ", ".join(f"{round_.score or 0:.2f}" for round_ in result.rounds),
                f"{len(result.files.items() & released.items())} of {len(released)}",
                f"{result.usage.input_tokens:,}",
                f"{result.usage.output_tokens:,}",
                f"{time.monotonic() - started:.0f}",
            ]
            print("| " + " | ".join(map(str, cells)) + " |", flush=True)
    print(f"\n{sum(result.passed for result in results)} of {len(CASES)} projects pass their tests.")
    for case, result in zip(CASES, results, strict=True):
        for text in filter(None, [result.error, show_patches and result.text, show_patches and result.remarks]):
            print(f"\n{case.name}:\n{text}")


if __name__ == "__main__":
    typer.run(main)
