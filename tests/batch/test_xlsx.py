"""An .xlsx sheet as rows and as the output."""

import datetime
import zipfile

import pytest
from openpyxl import Workbook, load_workbook
from openpyxl.utils.escape import unescape

from redraft import InputError
from redraft.batch.summary import RowResult
from tests.batch.helpers import list_runnable_rows, run_batch


@pytest.fixture
def write_workbook(tmp_path):
    """A cell is a value, or a value and its number format."""

    def write(merged=(), **sheets):
        workbook = Workbook()
        workbook.remove(workbook.active)
        for title, rows in sheets.items():
            sheet = workbook.create_sheet(title)
            for line, cells in enumerate(rows, 1):
                for column, cell in enumerate(cells, 1):
                    value, number_format = cell if isinstance(cell, tuple) else (cell, "General")
                    sheet.cell(line, column, value).number_format = number_format
            for cell_range in merged:
                sheet.merge_cells(cell_range)
        workbook.save(path := tmp_path / "rows.xlsx")
        return path

    return write


def list_items(store):
    return [row.inputs["item"] for row in list_runnable_rows(store)]


@pytest.mark.parametrize(
    ("value", "number_format", "expected"),
    [
        (501, "00000", "00501"),
        ("007", "@", "007"),
        (0.075, "0.0%", "7.5%"),
        (1234.5, '"$"#,##0.00', "$1,234.50"),
        (19.9, '_-* #,##0.00\\ "€"_-;\\-* #,##0.00\\ "€"_-', "19.90 €"),
        (4006381333931, "General", "4006381333931"),
        (0.1 + 0.2, "General", "0.3"),
        (0, "General", "0"),
        (True, "General", "TRUE"),
        (datetime.date(2026, 3, 4), "mm-dd-yy", "2026-03-04"),
        (datetime.date(2026, 3, 4), "d mmm yyyy", "4 Mar 2026"),
        (datetime.datetime.fromisoformat("2026-03-04 09:05"), "dd/mm/yyyy hh:mm", "04/03/2026 09:05"),
        (datetime.time(14, 30), "h:mm AM/PM", "2:30 PM"),
        (datetime.timedelta(hours=26), "[h]:mm", "26:00"),
    ],
)
def test_a_cell_is_read_as_displayed_and_written_back_unchanged(
    load_rows, write_workbook, write_output, value, number_format, expected
):
    store = load_rows(path := write_workbook(Products=[["item"], [(value, number_format)]]))
    assert list_items(store) == [expected]
    original, written = (load_workbook(file).active["A2"] for file in (path, write_output(store, "out.xlsx")))
    assert (written.value, written.number_format) == (original.value, original.number_format)


def test_titles_blank_rows_and_merged_cells(load_rows, write_workbook):
    rows = [["Spring"], [], ["sku", "Item"], [1, "kettle"], [2], [], [3, None, "a note"], [4, "mug"]]
    store = load_rows(write_workbook(merged=["A1:B1", "B4:B5"], Products=rows))
    assert list_items(store) == ["kettle", "kettle", "mug"]
    cells, result = list(store.iter_rows())[2]
    assert (list(cells.values()), result.problem[:28]) == (["3", "", "a note"], "Row 7 has nothing under item")


def test_a_formula_gives_its_saved_value_or_an_error(load_rows, write_workbook, tmp_path):
    path = write_workbook(Products=[["sku", "item"], [1, "=1+1"], [2, "=2+2"], [3, "#N/A"], [None, "=3+3"]])
    with zipfile.ZipFile(path) as source, zipfile.ZipFile(saved := tmp_path / "saved.xlsx", "w") as target:
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(b"<f>1+1</f><v />", b"<f>1+1</f><v>2</v>"))
    store = load_rows(saved)
    problems = [result.problem for _, result in store.iter_rows()]
    assert list_items(store) == ["2"]
    assert ["no saved value" in problems[1], "#N/A" in problems[2], "no saved value" in problems[3]] == [True] * 3


def test_the_sheet_is_the_named_one_or_the_only_one_with_the_columns(load_rows, write_workbook):
    assert list_items(load_rows(write_workbook(Notes=[["Read me"]], Empty=[], Mugs=[["item"], ["a"]]))) == ["a"]
    path = write_workbook(Mugs=[["item"], ["a"]], Pots=[["item"], ["b"]])
    assert list_items(load_rows(path, sheet="pots")) == ["b"]
    for sheet in "", "Pans":
        with pytest.raises(InputError, match=r"'Mugs', 'Pots'.*--sheet"):
            load_rows(path, sheet=sheet)


@pytest.mark.parametrize(("name", "message"), [("rows.xls", "Save it as .xlsx"), ("rows.xlsx", "not a readable")])
def test_an_unreadable_workbook_names_the_remedy(load_rows, name, message):
    with pytest.raises(InputError, match=message):
        load_rows(b"\xd0\xcf\x11\xe0 truncated", name)


@pytest.mark.parametrize(
    "draft",
    ['=HYPERLINK("u")', "#N/A", "007", "a\0b\x1b _x0041_\n c ", "😀" * 20_000, "long " * 20_000],
    ids=lambda draft: ascii(draft[:8]),
)
def test_any_draft_is_written_completely_and_as_text(load_rows, write_output, draft):
    store = load_rows("item,=x\n=1+1,\n")
    store.put_result(RowResult(id=list_runnable_rows(store)[0].id, status="passed", text=draft))
    header, row = load_workbook(write_output(store, "out.xlsx")).active.iter_rows()
    parts = [cell.value for heading, cell in zip(header, row, strict=True) if heading.value.startswith("draft")]
    assert "".join(map(unescape, parts)) == draft
    assert max(len(part.encode("utf-16-le")) // 2 for part in parts) <= 32_767
    assert (row[0].value, {cell.data_type for cell in header + row}) == ("=1+1", {"s", "n"})


async def test_each_sheet_is_a_batch_and_an_edited_output_is_kept(client, writer, build_loop, write_workbook, tmp_path):
    path, out = write_workbook(Mugs=[["item"], ["a"]], Pots=[["item"], ["b"]]), tmp_path / "out.xlsx"
    mugs, _ = await run_batch(client, build_loop(), path, sheet="Mugs", out=out)
    pots, _ = await run_batch(client, build_loop(), path, sheet="Pots")
    (copy := tmp_path / "copy.xlsx").write_bytes(out.read_bytes())
    again, _ = await run_batch(client, build_loop(), path, sheet="Mugs", out=copy)
    assert (again.id == mugs.id != pots.id, writer.items) == (True, ["a", "b"])
    workbook = load_workbook(out)
    assert workbook["Mugs"]["B2"].value == "good a 1"
    workbook["Mugs"]["B2"] = "mine"
    workbook.save(out)
    with pytest.raises(InputError, match=r"has been changed.*--force"):
        await client.batch(build_loop(), path, sheet="Mugs", out=out)
