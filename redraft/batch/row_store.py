"""A batch's rows and their results, in a temporary database on disk, so that memory does not grow with them."""

import hashlib
import json
import pickle
import sqlite3
from collections.abc import Iterator

from redraft import limits
from redraft.batch.source import InputRow, RowSource
from redraft.batch.summary import RowResult
from redraft.errors import InputError
from redraft.records.batch import ROW_SEPARATOR, RowInputs, RowPage
from redraft.spec import Loop
from redraft.spec.attachments import describe_input
from redraft.spec.run_config import get_required_resources
from redraft.text import compute_digest, count_bytes
from redraft.validation import validate

_MAX_PAGE_ROWS = 100
_MAX_PAGE_BYTES = 400_000


class RowStore:
    """A copy of the source, which may be edited while the batch runs. An invalid row has no `inputs`."""

    def __init__(self, source: RowSource, loop: Loop, sizes: limits.SizeLimits) -> None:
        self.source = source
        self._db = sqlite3.connect("", check_same_thread=False)
        self._db.executescript("""
            CREATE TABLE rows (id UNIQUE, digest, occurrence, inputs, cells, is_selected, status, result);
            CREATE INDEX by_digest ON rows (digest, occurrence);
        """)
        with source.translate_errors():
            for row in source.read_rows():
                self._insert_row(row, row.problem or _validate_row(row, source, loop, sizes))
        self.valid_count, self.invalid_count = self._db.execute(
            "SELECT count(inputs), count(*) - count(inputs) FROM rows"
        ).fetchone()
        self.selected_count: int = self.valid_count
        if not self.invalid_count + self.valid_count:
            raise InputError(f"{source.name} has no rows. Add some.")
        if not self.valid_count:
            raise InputError(f"No row of {source.name} can be run. {next(self.iter_rows())[1].problem}")

    def _insert_row(self, row: InputRow, problem: str) -> None:
        problem = problem.encode(errors="replace").decode()  # It may quote a file name that is not UTF-8.
        inputs = None if problem else _format_inputs(row.inputs)
        result = RowResult(id="", status="error" if problem else "pending", problem=problem)
        cells = {name: describe_input(cell) if isinstance(cell, str) else cell for name, cell in row.cells.items()}
        self._db.execute(
            "INSERT INTO rows SELECT NULL, ?1, coalesce(max(occurrence), 0) + 1, ?2, ?3, ?4, ?5, ?6 "
            "FROM rows WHERE digest = ?1",
            [
                compute_digest(inputs or problem),
                inputs,
                pickle.dumps(cells),
                not problem,
                result.status,
                result.model_dump_json(),
            ],
        )

    def assign_ids(self, batch_id: str, salt: str = "") -> None:
        """A row's id comes from its inputs, so it survives sorting the file and editing other rows or columns."""

        def build_id(digest: str, occurrence: int) -> str:
            suffix = f"-{occurrence}" if occurrence > 1 else ""
            return f"{batch_id}{ROW_SEPARATOR}{compute_digest(digest + salt) if salt else digest}{suffix}"

        self._db.create_function("build_id", 2, build_id)
        self._db.execute("UPDATE rows SET id = build_id(digest, occurrence)")
        self._db.execute("UPDATE rows SET result = json_set(result, '$.id', id)")

    def select_sample(self, size: int) -> None:
        """The lowest digests are a random sample, and a larger sample contains a smaller one."""
        lowest = "SELECT rowid FROM rows WHERE inputs IS NOT NULL ORDER BY occurrence, digest LIMIT ?"
        self._db.execute(f"UPDATE rows SET is_selected = rowid IN ({lowest})", [size])
        self.selected_count = min(size, self.valid_count)

    def has_inputs(self, inputs: dict[str, str]) -> bool:
        digest = compute_digest(_format_inputs(inputs))
        return bool(self._db.execute("SELECT 1 FROM rows WHERE digest = ?", [digest]).fetchone())

    def compute_selection_digest(self) -> str:
        return self._compute_digest("SELECT id FROM rows WHERE is_selected ORDER BY id")

    def compute_content_digest(self) -> str:
        return self._compute_digest("SELECT digest FROM rows ORDER BY digest")

    def _compute_digest(self, query: str) -> str:
        digest = hashlib.sha256()
        for (value,) in self._db.execute(query):
            digest.update(value.encode())
        return digest.hexdigest()[:16]

    def iter_pages(self) -> Iterator[RowPage]:
        rows, size = list[RowInputs](), 0
        for row_id, inputs in self._db.execute("SELECT id, inputs FROM rows WHERE is_selected ORDER BY rowid"):
            if rows and (len(rows) == _MAX_PAGE_ROWS or size + count_bytes(inputs) > _MAX_PAGE_BYTES):
                yield RowPage(rows=rows)
                rows, size = [], 0
            rows.append(RowInputs(id=row_id, inputs=json.loads(inputs)))
            size += count_bytes(inputs)
        yield RowPage(rows=rows)

    def iter_ids(self, status: str | None = None) -> Iterator[str]:
        """Of all valid rows, or of the selected rows that have `status`."""
        query = "SELECT id FROM rows WHERE inputs IS NOT NULL AND (?1 IS NULL OR is_selected AND status = ?1)"
        return (row_id for (row_id,) in self._db.execute(f"{query} ORDER BY rowid", [status]))

    def get_result(self, row_id: str) -> tuple[RowResult, bool] | None:
        """A row's result, and whether the row is selected."""
        found = self._db.execute("SELECT result, is_selected FROM rows WHERE id = ?", [row_id]).fetchone()
        return (RowResult.model_validate_json(found[0]), bool(found[1])) if found else None

    def put_result(self, result: RowResult) -> None:
        values = result.status, result.model_dump_json(), result.id
        self._db.execute("UPDATE rows SET status = ?, result = ? WHERE id = ?", values)

    def iter_rows(self, start: int = 0) -> Iterator[tuple[dict[str, object], RowResult]]:
        """Each row's cells and result, in the source's order, from the index `start`."""
        for cells, result in self._db.execute("SELECT cells, result FROM rows WHERE rowid > ? ORDER BY rowid", [start]):
            yield pickle.loads(cells), RowResult.model_validate_json(result)

    def __del__(self) -> None:
        self._db.close()


def _format_inputs(inputs: dict[str, str]) -> str:
    return json.dumps(inputs, sort_keys=True, ensure_ascii=False)


def _validate_row(row: InputRow, source: RowSource, loop: Loop, sizes: limits.SizeLimits) -> str:
    """Returns the row's problem, or the empty string."""
    if empty := source.input_columns.find_empty_inputs(row.inputs):
        return (
            f"{row.label} has nothing under {', '.join(empty)}. Fill it in or, if it may be empty, "
            f"write `{empty[0]}: ''` under the loop's inputs."
        )
    try:
        fields = loop.model_dump(exclude_none=True) | {"inputs": loop.inputs | row.inputs}
        get_required_resources(validate(Loop, fields)).check_sizes(sizes)
    except InputError as error:
        return f"{row.label}: {error}"
    return ""
