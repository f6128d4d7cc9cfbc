"""Generated tables keep their cells in every format, and their labels however they are saved."""

import csv
import datetime
import itertools

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from python_calamine import CalamineWorkbook
from sklearn.metrics import adjusted_rand_score

FORMATS = ["csv", "tsv", "xlsx", "parquet"]
FRAGMENTS = [
    *['"', '""', '5" nail', "\\", '\\"', "\n", "\r\n", "\r", "\t", " ", ",", ";", "|", "'"],
    *["=1+1", "@x", "-2+3", "{=A1}", "<r>a & b</r>", "_x0041_", "http://a.invalid", "NA", "TRUE"],
    *["größe", "Ελλάς", "Москва", "القاهرة", "שלום", "नमस्ते", "東京", "서울", "e\u0301", "👩‍🔬"],
]
NUMBER_LIKE = ["007", "1,125", "2,5", "11E3", "1.10", "1 234 567 890 123 456 789", "9" * 25, "+1"]


def generate_rows(seed, n_rows=24):
    """Return a header and rows. Only x is clustered, and its groups alternate."""
    generator = np.random.default_rng(seed)

    def generate_text():
        return "".join(generator.choice(FRAGMENTS, generator.integers(4)))

    header = ["note", "x", "code", f"name{generate_text()}"]
    rows = [
        [
            generate_text(),
            row % 2 * 100 + row / 8,
            str(generator.choice(NUMBER_LIKE)),
            generate_text(),
        ]
        for row in range(n_rows)
    ]
    return [header, *rows]


def write_rows(name, rows):
    if name.endswith("xlsx"):
        with xlsxwriter.Workbook(name) as book:
            sheet = book.add_worksheet()
            sheet.add_write_handler(str, lambda sheet, *cell: sheet.write_string(*cell))
            for index, row in enumerate(rows):
                sheet.write_row(index, 0, row)
    elif name.endswith("parquet"):
        pq.write_table(pa.table(list(map(list, zip(*rows[1:], strict=True))), rows[0]), name)
    else:
        with open(name, "w", newline="", encoding="utf-8") as file:
            csv.writer(file, delimiter="\t" if name.endswith("tsv") else ",").writerows(rows)


def read_rows(command, name):
    if name.endswith("xlsx"):
        book = CalamineWorkbook.from_path(name)
        return book.get_sheet_by_index(0, load_merged_cells=False).to_python()
    if name.endswith("parquet"):
        table = pq.read_table(name)
        rows = ([cell or "" for cell in row.values()] for row in table.to_pylist())
        return [table.column_names, *rows]
    return command.read_rows(name, delimiter="\t" if name.endswith("tsv") else ",")


@pytest.mark.parametrize(("source", "target"), list(itertools.product(FORMATS, FORMATS)))
@pytest.mark.parametrize("seed", range(3))
def test_unclustered_cells_and_row_order_are_unchanged(command, source, target, seed):
    expected = generate_rows([seed, FORMATS.index(source), FORMATS.index(target)])
    write_rows(f"in.{source}", expected)
    command.get_output(f"kmeans in.{source} -k 2 --columns x --verbatim -o out.{target}")
    actual = read_rows(command, f"out.{target}")
    assert [[row[0], *row[2:4]] for row in actual] == [[row[0], *row[2:]] for row in expected]
    assert [float(row[1] or 0) for row in actual[1:]] == [row[1] for row in expected[1:]]
    assert adjusted_rand_score([0, 1] * 12, [int(row[4] or 0) for row in actual[1:]]) == 1


@pytest.mark.parametrize("suffix", ["xlsx", "parquet"])
def test_an_ignored_decimal_comma_column_is_unchanged(command, suffix):
    command.save("x;y;price\n1;1;2,5\n2;1;1,125\n9;8;2,5\n8;9;1,125\n")
    command.get_output(f"kmeans in.csv -k 2 --ignore price -o out.{suffix}")
    assert read_rows(command, f"out.{suffix}")[2][:3] == [2, 1, "1,125"]


def test_a_workbook_keeps_the_type_of_each_cell(command):
    cells = [7, "7", True, datetime.datetime(2024, 1, 2, 3), datetime.timedelta(hours=26), "#N/A"]
    book = openpyxl.Workbook()
    for row in [["x", "mixed"], *zip([0.5, 1, 2, 9, 8, 7], cells, strict=True)]:
        book.active.append(row)
    book.save("in.xlsx")
    command.get_output("kmeans in.xlsx -k 2 --ignore mixed -o out.xlsx")
    assert [cell.value for cell in openpyxl.load_workbook("out.xlsx").active["B"][1:]] == cells


SAVE_OPTIONS = {
    "semicolons": {"sep": ";", "decimal": ","},
    "tabs": {"sep": "\t", "lineterminator": "\r\n", "encoding": "utf-8-sig"},
    "quoted bars": {"sep": "|", "quoting": csv.QUOTE_ALL, "lineterminator": "\r"},
    "cp1252": {"encoding": "cp1252"},
    "utf-16": {"encoding": "utf-16", "sep": "\t"},
    "workbook": None,
}
DATE_FORMATS = ["%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%Y/%m/%d", "%d-%b-%Y", "%B %d, %Y", "%FT%T"]


@pytest.mark.parametrize("variant", SAVE_OPTIONS)
@pytest.mark.parametrize("method", ["kmeans", "hierarchical --metric gower"])
def test_a_table_saved_differently_has_the_same_labels(command, variant, method):
    generator = np.random.default_rng(0)
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(generator.integers(900, size=30), "D")
    frame = pd.DataFrame({"city": generator.choice(["Zürich", "Oslo"], 30), "day": days})
    frame[["x", "y"]] = generator.normal(1000, 300, (30, 2)).round(2)
    frame.to_csv("clean.csv", index=False)
    expected = command.read_labels(f"{method} clean.csv -k 5")
    settings = SAVE_OPTIONS[variant]
    for date_format in DATE_FORMATS[list(SAVE_OPTIONS).index(variant) % 3 :: 3]:
        changed = frame.assign(day=days.strftime(date_format), city=frame.city.str.upper())
        rows, blank = [list(frame.columns.str.upper()), *changed.to_numpy().tolist()], [None] * 4
        rows = [["Sales, 2024", *blank[1:]], blank, *rows[:9], blank, *rows[9:], blank]
        grid, options = pd.DataFrame(rows, dtype=object), ""
        if settings is None:
            grid.to_excel(name := "in.xlsx", header=False, index=False)
        else:
            mark = settings.get("decimal", ".")
            grid = grid.map(lambda c, m=mark: str(c).replace(".", m) if type(c) is float else c)
            grid.to_csv(name := "in.csv", header=False, index=False, **settings)
        if variant in ("cp1252", "utf-16"):
            options = f"--encoding {variant}"
            assert options in command.get_error(f"{method} {name} -k 5")
        assert command.read_labels(f"{method} {name} -k 5 {options}") == expected
