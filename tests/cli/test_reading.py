"""A file as people save it gives the clean file's result, or a message that names the cause."""

import datetime
import gzip
import importlib
import io
import struct
import sys
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest
import xlsxwriter

CLEAN = "name,x,y\nAnn,1.5,-2000.25\nBob,2.5,-2001.75\nZoé,10.5,3000.5\nDee,11.5,3001.5\n"
CENTERS = [[2, -2001], [11, 3001]]
COMMAS = CLEAN.replace(",", ";").replace(".", ",")
BODY = CLEAN.partition("\n")[2]


def get_centers(command, options="", name="in.csv"):
    return sorted(command.get_summary(f"kmeans {name} -k 2 {options}")["centers"])


SAME = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": COMMAS,
    "thousands points": COMMAS.replace("200", "2.00").replace("300", "3.00"),
    "thousands spaces": COMMAS.replace("200", "2\xa000").replace("300", "3\xa000"),
    "thousands commas": CLEAN.replace("3000.5", '"3,000.5"'),
    "byte-order mark": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "no last line end": CLEAN.strip(),
    "title": "Sales, by person\nMarch\n\n" + CLEAN,
    "padded title": "Sales,,\n,,\n" + CLEAN,
    "title and decimal commas": "Sales, 2024\n\n" + COMMAS,
    "separator line": "sep=;\n" + COMMAS,
    "blank rows": "\n" + CLEAN.replace("Bob", "\n  \n,,\nBob") + ",,\n\n",
    "padding": CLEAN.replace(",", " , ").replace("\n", " \n"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "all quoted": '"' + CLEAN.strip().replace(",", '","').replace("\n", '"\n"') + '"',
    "line break in a cell": CLEAN.replace("Bob", '"Bob,\n""B"""'),
    "inches": CLEAN.replace("Bob", '5" Bob'),
    "space before quotes": CLEAN.replace(",", ", ").replace(", 2.5", ', "2.5"'),
    "hash in a cell": CLEAN.replace("Bob", "#1"),
    "minus sign": CLEAN.replace("-", "−"),
    "brackets": CLEAN.replace("-2000.25", "(2000.25)").replace("-2001.75", "2001.75-"),
    "units": CLEAN.replace(".5,", ".5 kg,"),
    "currency": CLEAN.replace(",-", ",-$").replace(",3", ",$3"),
    "exponent": CLEAN.replace("3000.5", "3.0005E+3"),
    "unnamed index": "".join(f"{i - 1 if i else ''},{s}\n" for i, s in enumerate(CLEAN.split())),
}


@pytest.mark.parametrize("text", SAME.values(), ids=SAME)
def test_untidy_files_give_the_clean_result(command, text):
    command.save(text)
    summary = command.get_summary("kmeans in.csv -k 2")
    assert (summary["rows"], summary["columns"]) == (4, ["x", "y"])
    assert sorted(summary["centers"]) == CENTERS


@pytest.mark.parametrize("cell", ["", "NA", "nan", "inf", "1e999", "#DIV/0!", "about 3", "3 kg"])
def test_a_bad_cell_is_named_or_its_row_unlabeled(command, cell):
    command.save("Title\n\n" + CLEAN.replace("Bob", '"B\nob"') + f"\nEve,{cell},5\n")
    message = command.get_error("kmeans in.csv -k 2")
    assert "line 10, column 'x'" in message
    assert "--skip-bad-rows" in message
    assert get_centers(command, "--skip-bad-rows -o out.csv") == CENTERS
    assert command.read_rows()[-1] == ["Eve", cell, "5", ""]


@pytest.mark.parametrize(
    ("content", "cause", "option"),
    [
        (CLEAN.encode("cp1252"), "not utf-8", "--encoding cp1252"),
        (CLEAN.encode("utf-16"), "not utf-8", "--encoding utf-16"),
        (CLEAN.encode("utf-16-le"), "not utf-8", "--encoding utf-16"),
        (BODY, "line 1 may be column names or data", "--no-header"),
        (CLEAN.replace("x,y", "2023,2024"), "line 1 may be", "--header"),
        (CLEAN.replace("x,y", "x,2024"), "line 1 may be", "--header"),
        ("0,1\n1.5,-2000.25\n2.5,-2001.75\n10.5,3000.5\n11.5,3001.5", "line 1 may be", "--header"),
        ("by,Ann,today\n" + CLEAN, "line 2, column 'Ann'", "--skip-lines 1"),
        (CLEAN.replace("y\n", "y\n,m,kg\n"), "'m' is not a number", "--skip-bad-rows"),
        (CLEAN + "Total,26,2000\n", "line 6 holds the totals", "--skip-bad-rows"),
        (CLEAN + "Source: us\n", "line 6, column 'x'", "--skip-bad-rows"),
        ('x,y\n1,"-2,000"\n3,"-2,002"\n10,"3,000"\n12,"3,002"', "decimal mark", "--decimal ."),
        ("x\ty\n1\t-2.000\n3\t-2.002\n10\t950\n12\t5.052", "decimal mark", "--decimal ,"),
        ("x,y\n1,-Rp 2.000\n3,-Rp 2.002\n10,Rp 3.000\n12,Rp 3.002", "decimal mark", "--decimal ,"),
        ("x;y\n1;-2.000\n3;-2.002\n10;3.000\n12;3.002", "decimal mark", "--decimal ,"),
    ],
)
def test_an_unclear_file_names_the_option_that_settles_it(command, content, cause, option):
    command.save(content)
    message = command.get_error("kmeans in.csv -k 2")
    assert cause in message
    assert option in message
    assert get_centers(command, option) == CENTERS


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "no rows"),
        ("\n ,\n", "no rows"),
        ("x,y\n", "a header but no rows"),
        ("a,b\nc,d\ne,f\n", "no column of numbers"),
        (CLEAN.replace("Bob,2.5", "Bob,2,5"), "line 3 has more than the 3 cells"),
        (CLEAN + BODY * 30 + "Eve,2,5,1\n", "line 126 has more than the 3 cells"),
        (CLEAN + BODY * 30 + '"Eve,2,5\n' + BODY, "line 126 has a stray quotation mark"),
        (CLEAN.replace("Bob,2.5,", "Bob,"), "line 3, column 'y': the cell is empty"),
        (COMMAS.replace("2,5", "2.5"), "line 3, column 'x'"),
        ("x\n1.5\n\n2.5\n7\n", "line 3, column 'x': the cell is empty"),
        ("x\n1,5\n2,5\n7,25\n", "line 2"),
        (CLEAN + BODY * 6000 + "Eve,x,1\n", "line 24006, column 'x'"),
        ((CLEAN + BODY * 30).replace("é", "e").encode() + b"Zo\xe9,1,1", "not utf-8"),
    ],
    ids=range(13),
)
def test_nothing_is_misread_silently(command, content, cause):
    command.save(content)
    assert cause in command.get_error("kmeans in.csv -k 2")


@pytest.mark.parametrize("dialect", [{}, {"separator": ";", "decimal_comma": True}])
def test_long_lines(command, dialect):
    X = np.random.default_rng(0).random((6, 300)).round(4)
    pl.DataFrame(X).insert_column(1, pl.lit("a, b; c" * 300).alias("note")).write_csv(
        "in.csv", **dialect
    )
    np.testing.assert_allclose(
        command.get_summary("kmeans in.csv -k 1")["centers"], [X.mean(axis=0)]
    )


def test_a_first_row_of_numbers_is_data(command):
    command.save("1.5,-2000.25,a\n2.5,-2001.75,a\n10.5,3000.5,b\n11.5,3001.5,b\n")
    summary = command.get_summary("kmeans in.csv -k 2")
    assert (summary["rows"], summary["columns"]) == (4, ["column_1", "column_2"])
    assert "no header" in summary["notes"][0]


def test_columns_are_chosen_by_loose_name_or_number(command):
    command.save(CLEAN.replace("x,y", ' Größe ,"a, b"'))
    for option in ["--columns", "GRÖSSE"], ["--ignore", "a, b"], ["--columns", "2"]:
        assert command.get_summary("kmeans in.csv -k 2", *option)["columns"] == ["Größe"]
    assert get_centers(command, "--columns 2-3") == CENTERS
    assert "no column 'z'; there are 'name', 'Größe'" in command.get_error(
        "kmeans in.csv --ignore z"
    )
    assert "--metric gower" in command.get_error("kmeans in.csv --columns name")


def test_row_numbers_and_earlier_results_are_left_out_unless_asked_for(command):
    command.save("n,customerID,x,cluster,gap\n1,90,0,0,\n2,17,1,0,\n3,55,10,1,\n4,31,11,1,\n")
    summary = command.get_summary("kmeans in.csv -k 2")
    assert summary["columns"] == ["x"]
    reasons = [entry["reason"] for entry in summary["left_out"]]
    assert reasons == ["row numbers", "identifiers", "an earlier result", "empty"]
    assert command.get_summary("kmeans in.csv -k 2 --columns n,x")["columns"] == ["n", "x"]


def test_raster_coordinates_are_clustered(command):
    command.save("x,y,value\n" + "".join(f"{i % 30},{i // 30},{i % 7}\n" for i in range(900)))
    assert command.get_summary("kmeans in.csv -k 2")["columns"] == ["x", "y", "value"]


def test_gzip_standard_input_and_parquet(command, monkeypatch):
    command.save(gzip.compress(CLEAN.replace(",", "\t").encode()), "in.tsv.gz")
    assert get_centers(command, name="in.tsv.gz") == CENTERS
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(COMMAS.encode())))
    assert get_centers(command, name="-") == CENTERS
    command.save(b"", "in[1].parquet")
    with open("in[1].parquet", "wb") as file:
        pl.read_csv(CLEAN.encode()).with_columns(day=datetime.date(2024, 1, 1)).write_parquet(file)
    assert get_centers(command, name="in[1].parquet") == CENTERS


@pytest.mark.parametrize("name", ["in.parquet", "in.xlsx", "in.npy", "in.csv.gz"])
def test_a_damaged_or_missing_file_is_named(command, name):
    assert f"{name}: No such file" in command.get_error("kmeans", name)
    command.save(CLEAN, name)
    assert f"{name}: not a readable" in command.get_error("kmeans", name)


def test_workbook(command):
    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    sheet = book.create_sheet("Data")
    for row in ["Title"], [], [None, "name", "x", "y"], [None, "007", "1.5", -2000.25]:
        sheet.append(row)
    for row in pl.read_csv(CLEAN.encode()).rows()[1:]:
        sheet.append([None, *row])
    book.save("in.xlsx")
    assert get_centers(command, name="in.xlsx") == CENTERS
    sheet["D6"] = "#DIV/0!"
    book.copy_worksheet(sheet)
    book.save("in.xlsx")
    assert "choose among 'Data', 'Data Copy' with --sheet" in command.get_error("kmeans in.xlsx")
    assert "row 6, column 'y': '#DIV/0!'" in command.get_error("kmeans in.xlsx --sheet data")


@pytest.mark.parametrize("dtype", ["f2", "f4", ">f8", "u1"])
@pytest.mark.parametrize("order", "CF")
def test_arrays(command, dtype, order):
    np.save("in.npy", np.array([[0, 9, 1], [2, 9, 1], [10, 0, 5], [12, 0, 5]], dtype, order=order))
    assert get_centers(command, "--ignore 2 -o out.csv", "in.npy") == [[1, 1], [11, 5]]
    assert [float(cell) for cell in command.read_rows()[2][:3]] == [2, 9, 1]
    assert get_centers(command, "--columns 1-2", "in.npy") == [[1, 9], [11, 0]]


@pytest.mark.parametrize("array", [np.ones((2, 2, 2)), np.ones((0, 2)), 1.0, [1j], ["a"]])
def test_an_array_that_is_no_table(command, array):
    np.save("in.npy", array)
    assert "the array must" in command.get_error("kmeans in.npy")


def test_a_lone_quoted_column(command):
    command.save('x\n"1,5"\n"2,5"\n10\n12\n')
    assert get_centers(command) == [[2], [11]]


def test_dates_as_day_counts_are_left_out(command):
    command.save("Order date,x\n45296,0\n45333,1\n45300,10\n45400,11\n")
    assert get_centers(command) == [[0.5], [10.5]]


def test_an_array_with_a_missing_value(command):
    np.save("in.npy", [0, 2, np.nan, 10, 12])
    assert "row 3, column 'column_1': nan" in command.get_error("kmeans in.npy -k 2")
    assert get_centers(command, "--skip-bad-rows -o out.npy", "in.npy") == [[1], [11]]
    assert np.load("out.npy").tolist() in ([0, 0, -1, 1, 1], [1, 1, -1, 0, 0])


@pytest.mark.parametrize("count", [3, 10**30])
def test_skipping_more_lines_than_there_are(command, count):
    command.save("x,y\n1,2\n3,4")
    assert "has no rows" in command.get_error("kmeans in.csv -k 1 --no-header --skip-lines", count)


@pytest.mark.parametrize("module", ["gzip", "bz2", "lzma", "compression.zstd"])
def test_compressed_files(command, module):
    suffix = {"gzip": "gz", "bz2": "bz2", "lzma": "xz"}.get(module, "zst")
    command.save(importlib.import_module(module).compress(CLEAN.encode()), f"in.csv.{suffix}")
    assert get_centers(command, name=f"in.csv.{suffix}") == CENTERS


def encode_record(number, payload=b""):
    """Return a BIFF12 record whose payload is shorter than 128 bytes."""
    kind = [number] if number < 128 else [number & 127 | 128, number >> 7]
    return bytes([*kind, len(payload)]) + payload


def test_binary_workbook(command):
    def encode_text(text):
        return struct.pack("<I", len(text)) + text.encode("utf-16-le")

    sheet = encode_record(148, struct.pack("<4I", 0, 4, 0, 2)) + encode_record(145)
    for row, cells in enumerate([("name", "x", "y"), *pl.read_csv(CLEAN.encode()).rows()]):
        sheet += encode_record(0, struct.pack("<I", row) + bytes(21))
        for column, cell in enumerate(cells):
            kind, value = (
                (6, encode_text(cell)) if type(cell) is str else (5, struct.pack("<d", cell))
            )
            sheet += encode_record(kind, struct.pack("<II", column, 0) + value)
    book = encode_record(156, bytes(8) + encode_text("rId1") + encode_text("Data"))
    link = '<Relationships><Relationship Id="rId1" Target="worksheets/s.bin"/></Relationships>'
    with zipfile.ZipFile("in.xlsb", "w") as archive:
        archive.writestr("xl/workbook.bin", book + encode_record(144) + encode_record(132))
        archive.writestr("xl/_rels/workbook.bin.rels", link)
        archive.writestr("xl/worksheets/s.bin", sheet + encode_record(146))
    assert get_centers(command, name="in.xlsb") == CENTERS


@pytest.fixture
def book():
    book = openpyxl.Workbook()
    for row in [("name", "x", "y"), *pl.read_csv(CLEAN.encode()).rows()]:
        book.active.append(row)
    return book


def test_a_hidden_sheet_is_read_only_by_name(command, book):
    book.copy_worksheet(book.active).sheet_state = "hidden"
    book["Sheet Copy"]["B2"] = 3.5
    book.save("in.xlsx")
    assert get_centers(command, name="in.xlsx") == CENTERS
    assert [3, -2001] in command.get_summary("kmeans in.xlsx -k 2 --sheet", "sheet copy")["centers"]


def test_a_formula_needs_a_stored_value(command, book):
    book.active["A3"] = "=B3*2"
    book.save("in.xlsx")
    assert "cell A3 has a formula with no stored value" in command.get_error("kmeans in.xlsx")
    with xlsxwriter.Workbook("in.xlsx") as evaluated:
        sheet = evaluated.add_worksheet()
        sheet.write_column(0, 0, ["x", 0, 2, 10])
        sheet.write_formula("A5", "=A4+2", value=12)
    assert get_centers(command, name="in.xlsx") == [[1], [11]]
    pd.DataFrame({"x": [0.5, "=A2*2"]}).to_excel("in.xlsx", index=False, engine="xlsxwriter")
    assert "cell A3 has a formula" in command.get_error("kmeans in.xlsx")  # with the placeholder 0


def test_a_distant_cell_is_refused_before_the_sheet_is_loaded(command, book):
    book.active.cell(200_000, 200, "note")
    book.save("in.xlsx")
    assert "extends to GR200000, beyond the limit" in command.get_error("kmeans in.xlsx")


@pytest.mark.parametrize("delimiter", ["\t", ",", " "])
@pytest.mark.parametrize("name", ["g{}", '"{}7"'])
def test_row_names_without_a_header_cell(command, delimiter, name):
    rows = [f"{name.format(i)},{line[4:]}" for i, line in enumerate(BODY.split())]
    command.save("\n".join(["a,b", *rows, ""]).replace(",", delimiter))
    options = "--delimiter space" * (delimiter == " ")
    summary = command.get_summary(f"kmeans in.csv -k 2 -o out.csv {options}")
    assert (summary["columns"], sorted(summary["centers"])) == (["a", "b"], CENTERS)
    assert [row[0] for row in command.read_rows()[:2]] == ["", name.format(0).strip('"')]


TEXT_ROWS = "".join(f"n{i},{['red', 'blue'][i % 2]},t{i % 3},{'SML'[i % 3]}\n" for i in range(12))


@pytest.mark.parametrize("header", ["name,colour,,size", ",colour,,size", "name,,,size"])
def test_a_header_with_unnamed_columns_is_not_a_title(command, header):
    command.save(f"{header}\n{TEXT_ROWS}")
    assert command.get_summary("kmedoids in.csv -k 2 --metric gower -o out.csv")["rows"] == 12
    assert command.read_rows()[0][:4] == header.split(",")


@pytest.mark.parametrize(
    "text",
    [
        TEXT_ROWS,
        f"n0,,,\n{TEXT_ROWS}",
        f"name,colour,,\n{TEXT_ROWS}",
        "red,NA\nred,1\nblue,5\nblue,7\n",
    ],
)
def test_a_line_that_may_be_data_is_neither_dropped_nor_a_header(command, text):
    command.save(text)
    run = "kmedoids in.csv -k 2 --metric gower"
    assert "line 1 may be column names or data" in command.get_error(run)
    assert command.get_summary(f"{run} --no-header")["rows"] == text.count("\n")


@pytest.mark.parametrize("header", [["2023", "2022"], ["10", "5"], ["2023"]])
@pytest.mark.parametrize("name", ["in.csv", "in.xlsx"])
def test_numeric_column_names_are_not_clustered(command, header, name):
    frame = pd.DataFrame(np.random.default_rng(0).random((9, len(header))), columns=header)
    (frame.to_csv if name == "in.csv" else frame.to_excel)(name, index=False)
    assert "--header" in command.get_error(f"kmeans {name} -k 2")
    assert command.get_summary(f"kmeans {name} -k 2 --header")["columns"] == header


def test_a_header_that_resembles_a_compressed_stream(command):
    command.save("x^2,y\n0,0\n2,2\n10,10\n12,12\n")
    assert get_centers(command) == [[1, 1], [11, 11]]


def test_stray_and_escaped_quotation_marks_in_one_file(command):
    command.save(CLEAN + '5" nail,1,1\n' + BODY * 500 + '"said ""hi""",1,1\n"a\r\nb",1,1\n')
    command.get_output("kmeans in.csv -k 2 -o out.csv")
    assert [row[:3] for row in command.read_rows()] == command.read_rows("in.csv")


@pytest.mark.parametrize("cell", [r'"say \"hi\", ok"', r'"say \"hi\""', r'"5\" nail"'])
def test_backslash_escapes_are_refused(command, cell):
    command.save(CLEAN.replace("Bob", cell))
    assert "line 3 has a stray quotation mark" in command.get_error("kmeans in.csv -k 2")


def test_a_cell_with_many_commas_does_not_decide_the_delimiter(command):
    vector = ",".join(["0.25"] * 300)
    command.save("vector\tx\n" + "".join(f"{vector}\t{x}\n" for x in (0, 2, 10, 12)), "in.tsv")
    assert get_centers(command, name="in.tsv") == [[1], [11]]


def test_images_and_gower_get_their_own_remedy(command):
    command.save(b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "photo.png")
    np.save("photo.npy", np.zeros((4, 4, 3)))
    for name in "photo.png", "photo.npy":
        message = command.get_error("fuzzy", name)
        assert "reshape(-1, n_channels)" in message
        assert "--encoding" not in message
    for method in "kmeans", "bisect", "fuzzy", "isodata":
        assert "use kmedoids" in command.get_error(f"{method} records.csv --metric gower")
