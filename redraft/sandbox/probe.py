"""Injects the scripts in `probes/` into a command's Python and Node.js processes, and parses their events."""

import shlex
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, cast, get_args

from redraft.sandbox.reports import Status, TestCase, trim_failure

type StubMode = Literal["replace", "extend"]
EVENTS_FILENAME = ".redraft-events"


@dataclass(frozen=True)
class Probe:
    draft_paths: Sequence[str]
    stub_mode: StubMode | None = None
    """For a control run: whether a stub replaces the draft's attributes, or only adds the missing ones."""
    selected_ids: Sequence[str] = ()
    """The tests that a control run executes."""

    def install(self, directory: Path, search_path: str) -> None:
        shutil.copytree(Path(__file__).with_name("probes"), directory, ignore=shutil.ignore_patterns("__pycache__"))
        (directory / "selected").write_text("\x1e".join(self.selected_ids))
        (directory / "bin").mkdir()
        # These wrappers restore the probe after an assignment such as `PYTHONPATH=src pytest`.
        for name in ("python", "python3", "pytest", "node"):
            if program := shutil.which(name, path=search_path):
                (directory / "bin" / name).write_text(
                    '#!/bin/sh\nprobe=${0%/bin/*}\nexport PYTHONPATH="$probe${PYTHONPATH:+:$PYTHONPATH}"\n'
                    'export NODE_OPTIONS="--require \\"$probe/preload.cjs\\" $NODE_OPTIONS"\n'
                    f'exec {shlex.quote(program)} "$@"\n'
                )
        for path in [directory, *directory.rglob("*")]:
            path.chmod(0o755)

    def extend_environment(self, environment: dict[str, str], directory: Path, scratch: Path) -> dict[str, str]:
        return environment | {
            "PATH": f"{directory}/bin:{environment['PATH']}",
            "PYTHONPATH": f"{directory}:{environment['PYTHONPATH']}",
            "NODE_OPTIONS": f'--require "{directory}/preload.cjs"',
            "REDRAFT_PROBE_DRAFTS": "\n".join(str(scratch / path) for path in self.draft_paths),
            "REDRAFT_PROBE_EVENTS": f"{environment['TMPDIR']}/{EVENTS_FILENAME}",
            "REDRAFT_PROBE_STUB": self.stub_mode or "",
        }


@dataclass
class ProbeReport:
    tests: dict[str, TestCase] = field(default_factory=dict)
    exit_location: str | None = None
    """Where the draft ended a process that was checking it."""
    has_runner: bool = False
    has_script: bool = False
    """Whether `node --test` ran a file of plain assertions."""


def parse_probe_report(events: str) -> ProbeReport:
    report, precedence = ProbeReport(), get_args(Status)
    for record in events.split("\x1e")[:-1]:
        match record.split("\x1f"):
            case ["runner"]:
                report.has_runner = True
            case ["script"]:
                report.has_script = True
            case ["exit", location]:
                report.exit_location = location
            case ["test", test_id, name, status, message, line] if status in precedence and line.isdecimal():
                previous = report.tests.get(test_id)
                if not previous or precedence.index(status) > precedence.index(previous.status):
                    report.tests[test_id] = TestCase(
                        test_id, name, cast(Status, status), trim_failure(message), int(line)
                    )
    return report
