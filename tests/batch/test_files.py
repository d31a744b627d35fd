"""Rows in and results out."""

import csv
import json

import pytest

from redraft import InputError
from redraft.batch.output_file import check_output_path
from redraft.batch.summary import RowResult
from redraft.batch.writer import escape_formula
from tests.batch.helpers import list_runnable_rows

CLEAN = 'sku,item\n1,"kettle, red"\n2,"café\nmug"\n'


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("rows.csv", "\ufeff" + CLEAN),
        ("rows.csv", CLEAN.replace("\n", "\r\n")),
        ("rows.csv", 'sep=;\nsku;item\n1;kettle, red\n2;"café\nmug"\n'),
        ("rows.csv", 'Item,\n\n SKU , Item \n\n1,"kettle, red"\n,\n2,"café\nmug"\n\n'),
        ("rows.csv", 'sku, item\n1, "kettle, red"\n2, "café\nmug"\n'),
        ("rows.tsv", 'item\tsku\nkettle, red\t1\n"café\nmug"\t2'),
        ("rows.jsonl", '\ufeff{"Item": "kettle, red"}\r\n\r\n{"item": "café\\nmug", "sku": 2}'),
    ],
)
def test_files_as_people_save_them_give_the_same_rows(load_rows, name, content):
    rows = list_runnable_rows(load_rows(content, name))
    assert [row.inputs for row in rows] == [{"item": "kettle, red"}, {"item": "café\nmug"}]
    assert rows == list_runnable_rows(load_rows(CLEAN))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("rows.csv", "Spring\nsku;thing\n1;a\n", "has no column 'item', only 'sku', 'thing'"),
        ("rows.jsonl", '{"thing": "a"}', "has no column 'item', only 'thing'"),
        ("rows.csv", "Item,ITEM\na,b\n", "2 columns named 'item'"),
        ("rows.csv", 'item\na\n"b\nc\n', "broken quote from line 3"),
        ("rows.csv", "item\n", "no rows"),
        ("rows.csv", "\n", "is empty"),
        ("rows.csv", "item\ncafé\n".encode("cp1252"), "not UTF-8.*--encoding"),
        ("rows.csv", CLEAN.encode("utf-16"), "not UTF-8.*--encoding"),
        ("rows.jsonl", '[{"item": "a"}]', "one object on each line"),
    ],
)
def test_a_file_that_cannot_be_used_names_the_cause(load_rows, name, content, message):
    with pytest.raises(InputError, match=message):
        load_rows(content, name)


def test_a_bad_row_names_its_line_and_spares_the_others(load_rows):
    problems = [row.problem for _, row in load_rows("sku,item\n1,a,b\n2,\n3,c\n").iter_rows()]
    assert [problem[:21] for problem in problems] == ["Line 2 has more cells", "Line 3 has nothing un", ""]
    problems = [row.problem for _, row in load_rows('{"item": 1}\n{"item"\n{"sku": 2}\n', "rows.jsonl").iter_rows()]
    assert [problem[:18] for problem in problems] == ["", "Line 2 is not JSON", "Line 3 has no colu"]


def test_only_an_input_that_the_loop_leaves_empty_may_be_empty(load_rows):
    store = load_rows("item,note\na,\n,total\n", inputs={"item": "a kettle", "note": ""})
    assert [row.problem[:30] for _, row in store.iter_rows()] == ["", "Line 3 has nothing under item."]


def test_columns_fill_undeclared_placeholders_but_not_shared_inputs(load_rows):
    fields = {"task": 'A {tone} {item} at {price}, as {"x": 1}', "inputs": {"item": "", "tone": "warm"}}
    [row] = list_runnable_rows(load_rows("item,price,tone\na,5,cold\n", shared_inputs=["tone"], **fields))
    assert row.inputs == {"item": "a", "price": "5"}


def test_the_output_keeps_every_column_and_holds_no_formula(load_rows, write_output, tmp_path):
    store = load_rows("item,Draft,=x,n,n\n=1+1,mine,@a,-5,+cmd\n")
    store.put_result(RowResult(id=list_runnable_rows(store)[0].id, status="passed", text=' \n=HYPERLINK("u")'))
    for name in "out.csv", "out.jsonl":
        write_output(store, name)
    with (tmp_path / "out.csv").open(newline="") as file:
        header, row = csv.reader(file)
    assert header[:7] == ["item", "Draft", "'=x", "n", "n", "redraft_draft", "status"]
    assert row[:7] == ["'=1+1", "mine", "'@a", "-5", "'+cmd", '\' \n=HYPERLINK("u")', "passed"]
    record = json.loads((tmp_path / "out.jsonl").read_text())
    assert (record["item"], record["redraft_draft"]) == ("=1+1", ' \n=HYPERLINK("u")')


def test_the_input_is_never_the_output(tmp_path):
    (rows := tmp_path / "rows.csv").touch()
    (link := tmp_path / "link.csv").symlink_to(rows)
    for out, message in (
        (link, "overwrite the input"),
        (tmp_path / "no" / "a.csv", "directory"),
        (tmp_path / "a.xls", "format"),
    ):
        with pytest.raises(InputError, match=message):
            check_output_path(out, rows)


@pytest.mark.parametrize("byte_order_mark", ["", "\ufeff"])
def test_the_output_has_a_byte_order_mark_if_the_input_had_one(load_rows, write_output, tmp_path, byte_order_mark):
    write_output(load_rows(byte_order_mark + CLEAN), "out.csv")
    assert (tmp_path / "out.csv").read_text().startswith(f"{byte_order_mark}sku,item,draft")


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ('1\t"It was late,\n2\tand dark,\n3\tso we left."\n', ['"It was late,', "and dark,", 'so we left."']),
        ('1\t"Hello," she said.\n2\t"Bye, Bob."\n', ['"Hello," she said.', '"Bye, Bob."']),
        ('1\t"Never closed\n2\ta 5" disk\n3\t"Hi"\n', ['"Never closed', 'a 5" disk', '"Hi"']),
        ('1\t"Hi"\n', ['"Hi"']),
        ('1\t"a\n\nb"\n2\t"""Hi,"" she said."\n3\t"red, tall"\n', ["a\n\nb", '"Hi," she said.', "red, tall"]),
        ('1\t"a\nb"\n2\t"Hello," she said.\n', ["a\nb", '"Hello," she said.']),
        ('1\t"if a:\n\t\tb\nc"\n2\t"a\tb"\n', ["if a:\n\t\tb\nc", "a\tb"]),
    ],
)
def test_quotes_in_a_tsv_never_merge_or_alter_rows(load_rows, body, expected):
    assert [cells["item"] for cells, _ in load_rows(f"sku\titem\n{body}", "rows.tsv").iter_rows()] == expected


@pytest.mark.parametrize(
    ("name", "header", "body"),
    [
        ("rows.csv", ["sku", "item"], '1,"It was late, cold\n2,and dark\n3,so we left."\n'),
        ("rows.tsv", ["item"], '"It was late\nand dark\nso we left."\n'),
        ("rows.tsv", ["sku", "item", "note"], '1\t"It was late\n2\tand dark\tx\n3\tso we left."\n'),
    ],
)
def test_ambiguous_quotes_name_their_lines_and_a_quoted_header_resolves_them(load_rows, name, header, body):
    delimiter = "," if name.endswith(".csv") else "\t"
    with pytest.raises(InputError, match="opens on line 2 and closes on line 4"):
        load_rows(f"{delimiter.join(header)}\n{body}", name)
    quoted_header = delimiter.join(f'"{column}"' for column in header)
    assert len(list_runnable_rows(load_rows(f"{quoted_header}\n{body}", name))) == 1


@pytest.mark.parametrize("delimiter", [",", "\t"])
def test_a_multiline_cell_in_a_middle_column_is_one_cell(load_rows, delimiter):
    store = load_rows('sku|item|note\n1|"a, b\nc, d"|x\n'.replace("|", delimiter))
    assert [cells for cells, _ in store.iter_rows()] == [{"sku": "1", "item": "a, b\nc, d", "note": "x"}]


def test_csv_cells_keep_prose_padding_and_a_value_that_equals_the_header(load_rows):
    store = load_rows('sku,item\n1,"Kettle\nSteel, 2 litres"\n2,"Heater\n1,500 W"\n3,  mug \n')
    assert [cells["item"] for cells, _ in store.iter_rows()] == ["Kettle\nSteel, 2 litres", "Heater\n1,500 W", "  mug "]
    assert len(list_runnable_rows(load_rows("item\nitem\nmug\n"))) == 2


@pytest.mark.parametrize(
    "cell", ["+44 20 7946 0000", "+1 (555) 010-9999", "+49 30/123456", "-", "--", "-5", "+3.5%", "-1 234,50 €", "-$4"]
)
def test_phone_numbers_signed_numbers_and_dashes_are_not_escaped(cell):
    assert escape_formula(cell) == cell


@pytest.mark.parametrize(
    "cell", ["=1", "+1+1", "-2*3", "-A1", "+SUM(1234567)", "-1+cmd|' /C calc'!A0", "+44 20 7946 0000+A1", "@a", "\t-5"]
)
def test_anything_that_could_run_as_a_formula_is_escaped(cell):
    assert escape_formula(cell) == f"'{cell}"


@pytest.mark.parametrize("number", ["19.90", "1e3", "-0", "12345678901234567890123", "0.1234567890123456789", "[1.50]"])
def test_json_numbers_reach_the_prompt_and_the_output_as_typed(load_rows, write_output, number):
    store = load_rows(f'{{"item": {number}}}\n', "rows.jsonl")
    assert list_runnable_rows(store)[0].inputs == {"item": number}
    assert write_output(store, "out.jsonl").read_text().startswith(f'{{"item": {number}, ')
    assert write_output(store, "out.csv").read_text().splitlines()[1].startswith(f"{number},")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "mac-roman", "utf-8"])
def test_a_named_encoding_gives_the_same_rows_and_a_utf8_output(load_rows, write_output, encoding):
    store = load_rows(CLEAN.encode(encoding), encoding=encoding)
    assert list_runnable_rows(store) == list_runnable_rows(load_rows(CLEAN))
    output = write_output(store, "out.csv").read_text()
    assert ("café" in output, output.startswith("\ufeff")) == (True, encoding != "utf-8")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"encoding": "ansi-ish"}, "not a text encoding"),
        ({"encoding": "hex"}, "not a text encoding"),
        ({"encoding": "ascii"}, "is not ascii text.*--encoding"),
        ({"sheet": "Products"}, "has no sheets"),
    ],
)
def test_an_option_that_does_not_fit_the_file_is_named(load_rows, options, message):
    with pytest.raises(InputError, match=message):
        load_rows(CLEAN, **options)
