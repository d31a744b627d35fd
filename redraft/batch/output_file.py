"""Replaces an output file only if this batch wrote it and nobody has changed it since."""

import glob
import hashlib
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from filelock import FileLock
from pydantic import ValidationError

from redraft.batch.json_values import JSON_LINES_SUFFIXES
from redraft.errors import InputError, UnavailableError
from redraft.local.home import get_home_directory, write_atomically
from redraft.records.base import Record, replace
from redraft.text import compute_digest


class OutputClaim(Record):
    """What was last written to a path. It is stored in the home directory, and holds no user text."""

    batch_id: str = ""
    digests: tuple[str, ...] = ()
    """The file's digest before and after the last write, so that a kill during a write leaves it recognisable."""
    sample: int | None = None
    has_drafts: bool = False


def check_output_path(path: Path, *sources: Path) -> None:
    if path.suffix.lower() not in (".csv", ".tsv", ".xlsx", *JSON_LINES_SUFFIXES):
        raise InputError(f"Cannot tell the format of {path}. End its name in .csv, .tsv, .xlsx or .jsonl.")
    if path.exists() and any(source.exists() and path.samefile(source) for source in sources):
        raise InputError(f"The output would overwrite the input, {path}. Name another file.")
    if (path.exists() and not path.is_file()) or not os.access(path.resolve().parent, os.W_OK):
        raise InputError(f"Cannot write {path}. Name a file in a directory that exists and is writable.")


def is_batch_output(path: Path) -> bool:
    return bool(digests := _read_claim(path).digests) and _compute_file_digest(path) in digests


class OutputFile:
    def __init__(self, path: Path, batch_id: str, sample: int | None) -> None:
        self.requested_path = self.path = path
        """`path` becomes a sibling of `requested_path` if that file is changed while the batch runs."""
        self._batch_id, self._sample = batch_id, sample
        self._claim = OutputClaim(batch_id=batch_id, sample=sample)
        self._partial_path = path.resolve().with_name(f".{path.resolve().name}.partial")
        with self._translate_errors():
            self._initial_digest, self.initial_claim = _compute_file_digest(path), _read_claim(path)

    def find_conflict(self) -> str | None:
        """Why the existing file must not be replaced, if there is a reason."""
        claim = self.initial_claim
        if not self._initial_digest:
            return None
        if self._initial_digest not in claim.digests:
            is_own = claim.batch_id == self._batch_id
            return "has been changed since this batch wrote it" if is_own else "exists and is not this batch's output"
        if claim.has_drafts and claim.batch_id != self._batch_id:
            return f"holds the drafts of the batch '{claim.batch_id}', whose loop, model or rows file is different"
        if claim.has_drafts and self._sample and self._sample < (claim.sample or float("inf")):
            return f"holds the results of more rows than a sample of {self._sample:,}"
        return None

    def claim(self) -> None:
        """Makes the file, with the content that `find_conflict` saw, this batch's to replace."""
        update = {"batch_id": self._batch_id, "digests": (self._initial_digest,), "sample": self._sample}
        with self._translate_errors(), self._lock():
            if (claim := _read_claim(self.path)) == self.initial_claim or claim.batch_id != self._batch_id:
                _write_claim(self.path, claim.model_copy(update=update))
            prefix = self._partial_path.name.removesuffix("partial")
            for leftover in self._partial_path.parent.glob(f"{glob.escape(prefix)}*partial"):
                if re.fullmatch(r"(\d+\.)?partial", leftover.name.removeprefix(prefix)):
                    leftover.unlink(missing_ok=True)

    def write(self, write_content: Callable[[Path], None], *, has_drafts: bool) -> None:
        """Replaces the file atomically. If somebody else has changed or claimed it, writes `NAME.2.EXT` instead."""
        with self._translate_errors(), self._lock():
            try:
                write_content(self._partial_path)
                new_digest = _compute_file_digest(self._partial_path)
                self.path, old_digest = self._find_writable_path()
                target, claim = self.path.resolve(), replace(self._claim, digests=(old_digest, new_digest))
                _write_claim(target, replace(claim, has_drafts=has_drafts))
                if target.exists():
                    self._partial_path.chmod(target.stat().st_mode)
                self._partial_path.replace(target)
            finally:
                self._partial_path.unlink(missing_ok=True)

    def _find_writable_path(self) -> tuple[Path, str]:
        path, numbers = self.path, count(2)
        while True:
            digest, claim = _compute_file_digest(path), _read_claim(path)
            if claim.batch_id == self._batch_id and (not digest or digest in claim.digests):
                return path, digest
            if path != self.requested_path and not os.path.lexists(path):
                return path, digest
            path = self.requested_path.with_stem(f"{self.requested_path.stem}.{next(numbers)}")

    def _lock(self) -> FileLock:
        return FileLock(_get_claim_path(self.requested_path).with_suffix(".lock"))

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            location = f" ({error.filename})" if error.filename else ""
            raise UnavailableError(
                f"Cannot write {self.path}: {error.strerror}{location}. "
                "Fix that and run the same command. No result is lost."
            ) from None


def _compute_file_digest(path: Path) -> str:
    """Empty for a file that is missing or empty."""
    if not path.is_file() or not path.stat().st_size:
        return ""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _get_claim_path(path: Path) -> Path:
    (directory := get_home_directory() / "outputs").mkdir(exist_ok=True)
    return directory / f"{compute_digest(ascii(str(path.resolve())))}.json"


def _read_claim(path: Path) -> OutputClaim:
    with suppress(FileNotFoundError, ValidationError):
        return OutputClaim.model_validate_json(_get_claim_path(path).read_bytes())
    return OutputClaim()


def _write_claim(path: Path, claim: OutputClaim) -> None:
    write_atomically(_get_claim_path(path), claim.model_dump_json().encode())
