"""Distinguishes a missing program from a failing draft."""

import re
import shlex
import shutil
from collections.abc import Iterator
from itertools import dropwhile, pairwise
from pathlib import Path

from redraft.sandbox.job import Job

_NOT_FOUND = 127
_SEPARATORS = "();|&\n"
_BEFORE_PROGRAM = re.compile(
    r"\w+=.*|-.*|[\d.]+[smh]?|[!{]|if|then|elif|else|while|until|do|env|exec|nice|timeout|xargs"
)
_BUILT_IN = re.compile(
    r"[.:}]|alias|break|case|cd|command|continue|done|esac|eval|exit|export|fi|for|read|return|set|shift|trap|type"
    r"|ulimit|umask|unset|wait"
)


def find_missing_program(job: Job, exit_code: int, output: str) -> str | None:
    """A draft controls the output and the exit code, so the file system must confirm what they indicate."""
    for index, (program, *arguments) in enumerate(_split_simple_commands(job.command)):
        error_match = re.search(rf"{re.escape(program)}\W?: (?:command )?(?:not found|No such file)", output)
        if (error_match or exit_code == _NOT_FOUND) and _is_program_missing(job, program, is_first=index == 0):
            return program
        module = next((word for flag, word in pairwise(arguments) if flag == "-m"), None)
        if module and Path(program).name.startswith("python") and _is_module_missing(job, module, output):
            return module
    return None


def _split_simple_commands(command: str) -> Iterator[list[str]]:
    lexer = shlex.shlex(command, posix=True, punctuation_chars=_SEPARATORS + "<>")
    lexer.whitespace, lexer.whitespace_split = " \t", True
    words: list[str] = []
    try:
        for token in [*lexer, ";"]:
            if not token or token.strip(_SEPARATORS):
                words.append(token)
                continue
            words = list(dropwhile(_BEFORE_PROGRAM.fullmatch, words))
            if words and "()" not in token:
                yield words
            if any(word.startswith("<<") for word in words):
                return  # What follows is a here-document, not commands.
            words = []
    except ValueError:
        return  # Unbalanced quotes, which the shell has already reported.


def _is_program_missing(job: Job, program: str, is_first: bool) -> bool:
    if _BUILT_IN.fullmatch(program) or not re.fullmatch(r"[\w./+-]+", program) or f"{program}()" in job.command:
        return False
    if "/" not in program:
        return shutil.which(program, path=job.search_path) is None
    if program.startswith("/"):
        # Only the directories on PATH are certain to be mounted in the sandbox.
        return not Path(program).exists() or str(Path(program).parent) not in job.search_path.split(":")
    # Later in the line it may be something that the draft failed to build.
    return is_first and not any((directory / program).exists() for directory in (job.staged, job.project or job.staged))


def _is_module_missing(job: Job, module: str, output: str) -> bool:
    package = module.partition(".")[0]
    if not re.search(rf"No module named '?{re.escape(package)}\b", output):
        return False
    paths = [job.staged / directory / name for directory in (".", "src") for name in (package, f"{package}.py")]
    return not any(path.exists() for path in paths) and not job.interpreter.has_module(package)
