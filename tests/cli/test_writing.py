"""Output keeps every value, runs no formula, and is whole or absent."""

import datetime
import gzip
import os
import subprocess
import sys
import uuid
from decimal import Decimal
from pathlib import Path

import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fastclust.cli import matrices, writing

TABLE = (
    "code,=note,x,long\n"
    "007,=1+1,-1.50,12345678901234567890\n"
    '010,"a, ""b""\nc",-2,1\n'
    "123,@SUM(A1),1e1,2\n"
    "124,-2+3,11,3\n"
)
RUN = "kmeans in.csv -k 2 --columns x"
NOTES = ["=note", "=1+1", 'a, "b"\nc', "@SUM(A1)", "-2+3"]


@pytest.fixture(autouse=True)
def small_blocks(command, monkeypatch):
    monkeypatch.setattr(matrices, "_BLOCK_CELLS", 12)
    command.save(TABLE)


def test_csv_keeps_every_value(command):
    assert command.get_summary(f"{RUN} -o out.csv --verbatim")["apostrophes"] == 0
    rows = command.read_rows()
    assert [row[:-1] for row in rows] == command.read_rows("in.csv")
    assert "".join(row[-1] for row in rows) in ("cluster0011", "cluster1100")


def test_csv_formulas_get_an_apostrophe_and_numbers_do_not(command):
    assert "apostrophe before 4 cells" in command.get_output(f"{RUN} -o out.csv")
    _, notes, numbers, *_ = zip(*command.read_rows(), strict=True)
    assert notes == ("'=note", "'=1+1", NOTES[2], "'@SUM(A1)", "'-2+3")
    assert numbers == ("x", "-1.50", "-2", "1e1", "11")


def test_standard_output_holds_only_the_table(command):
    command.get_output(f"{RUN} -o out.csv")
    status, out, err = command.run(f"{RUN} -o -")
    assert (status, out) == (0, Path("out.csv").read_text())
    assert "kmeans on 4 rows" in err


def test_gzipped_tsv(command):
    command.get_output(f"{RUN} -o out.tsv.gz")
    assert gzip.decompress(Path("out.tsv.gz").read_bytes()).startswith(b"code\t'=note\tx")


def test_csv_keeps_the_spreadsheets_dialect(command):
    command.save("\ufeffx;y\n-1,5;é\n-2,5;b\n10,5;c\n11,5;d\n")
    command.get_output("fuzzy in.csv -k 2 -m 2 -o out.csv")
    assert Path("out.csv").read_bytes().startswith("\ufeffx;y;cluster;membership_0".encode())
    row = command.read_rows(delimiter=";")[1]
    assert row[:2] == ["-1,5", "é"]
    assert sum(float(cell.replace(",", ".")) for cell in row[3:] if "," in cell) == pytest.approx(1)


def test_workbook_has_numbers_and_strings_but_no_formula(command):
    command.get_output(f"{RUN} -o out.xlsx")
    code, note, x, long, _ = openpyxl.load_workbook("out.xlsx").active.columns
    assert [cell.value for cell in code] == ["code", "007", "010", "123", "124"]
    assert [(cell.value, cell.data_type) for cell in note] == [(text, "s") for text in NOTES]
    assert [cell.value for cell in x[1:]] == [-1.5, -2, 10, 11]
    assert long[1].value == "12345678901234567890"


def test_parquet_has_numbers_where_no_digit_is_lost(command):
    command.get_output(f"{RUN} -o out.parquet")
    out = pl.read_parquet("out.parquet")
    assert out.dtypes == [pl.String, pl.String, pl.Float64, pl.String, pl.Int64]
    assert out.row(0)[:4] == ("007", "=1+1", -1.5, "12345678901234567890")
    assert out["x"].to_list() == [-1.5, -2, 10, 11]


def test_types_survive_parquet_and_workbooks(command):
    table = pl.DataFrame(
        {
            "x": [0.5, 1.0, 10.0, 11.0],
            "day": [datetime.date(2024, 1, 2)] * 4,
            "time": [datetime.datetime(2024, 1, 2, hour) for hour in range(4)],
            "flag": [True, False, None, True],
            "digits": ["1", "2", "5", "4"],
        }
    )
    full = table.with_columns(tags=["=a"], kind=pl.lit("=b", pl.Categorical))
    full.write_parquet("in.parquet")
    for name in "out.parquet", "out.xlsx", "out.csv":
        command.get_output("kmeans in.parquet -k 2 --columns x -o", name)
    assert pl.read_parquet("out.parquet").drop("cluster").equals(full)
    assert command.read_rows()[1][5:7] == ['["=a"]', "'=b"]
    command.get_output("kmeans out.xlsx -k 2 --columns x -o back.parquet")
    assert pl.read_parquet("back.parquet", columns=table.columns).equals(table)


def test_an_existing_cluster_column_is_kept(command):
    command.save("x,Cluster,x\n0,a,0\n1,b,1\n10,c,10\n11,d,11\n")
    assert command.get_summary("kmeans in.csv -k 2 -o out.csv")["label_column"] == "cluster_2"
    assert command.read_rows()[0] == ["x", "Cluster", "x", "cluster_2"]
    command.get_output("kmeans out.csv -k 2 -o out.parquet")
    assert pl.read_parquet("out.parquet").columns == [
        "x",
        "Cluster",
        "x_",
        "cluster_2",
        "cluster_3",
    ]


def test_the_input_is_never_overwritten(command):
    os.link("in.csv", "link.csv")
    for name in "in.csv", "./in.csv", "link.csv":
        assert "is the input" in command.get_error(f"{RUN} -o {name}")
    assert Path("in.csv").read_text() == TABLE


def test_bad_destinations_are_refused(command):
    assert "must end in" in command.get_error(f"{RUN} -o out.docx")
    assert "must end in" in command.get_error(f"{RUN} --plot out.csv")
    assert "no directory" in command.get_error(f"{RUN} -o nowhere/out.csv")


def test_a_table_too_large_for_a_sheet_is_refused(command, monkeypatch):
    command.save(TABLE.replace("=1+1", "a" * 40_000))
    assert "32,767 characters" in command.get_error(f"{RUN} -o out.xlsx")
    monkeypatch.setattr(writing, "_SHEET_ROWS", 4)
    assert "holds 3 rows" in command.get_error(f"{RUN} -o out.xlsx")
    assert not Path("out.xlsx").exists()


@pytest.mark.parametrize("name", ["out.csv", "out.xlsx", "out.parquet"])
@pytest.mark.parametrize("fault", [KeyboardInterrupt(), OSError(28, "No space left on device")])
def test_a_failure_leaves_the_old_file_and_nothing_else(command, monkeypatch, name, fault):
    def fail_midway(self, *size):
        yield next(blocks(self, *size))
        raise fault

    blocks = writing.LabeledTable.iter_blocks
    monkeypatch.setattr(writing.LabeledTable, "iter_blocks", fail_midway)
    command.save("old", name)
    before = sorted(os.listdir())
    status, _, err = command.run(f"{RUN} -o {name}")
    assert (status, err.count("\n")) == (1 if isinstance(fault, OSError) else 130, 1)
    assert (sorted(os.listdir()), Path(name).read_text()) == (before, "old")


SIGNAL_SCRIPT = """
import os, sys
from fastclust.cli import main, writing
iter_blocks = writing.LabeledTable.iter_blocks
def send_signal(self):
    yield next(iter_blocks(self))
    os.kill(os.getpid(), int(sys.argv[1]))
writing.LabeledTable.iter_blocks = send_signal
sys.exit(max(main(f"kmeans records.csv -k 2 -o {name}".split()) for name in sys.argv[2:]))
"""
SIZE_LIMIT_SCRIPT = """
import resource, sys
from fastclust.cli import main
resource.setrlimit(resource.RLIMIT_FSIZE, (int(sys.argv[1]),) * 2)
sys.exit(max(main(f"kmeans two_arcs.csv -k 2 -o {name}".split()) for name in sys.argv[2:]))
"""


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and resource limits")
@pytest.mark.parametrize(
    ("script", "number", "status", "message"),
    [
        (SIGNAL_SCRIPT, 15, 143, "fastclust: interrupted"),
        (SIZE_LIMIT_SCRIPT, 300, 1, "fastclust: error: cannot write {}: File too large"),
    ],
    ids=["SIGTERM", "full disk"],
)
def test_a_process_that_cannot_finish_leaves_no_file(command, script, number, status, message):
    names = ["out.csv", "out.csv.gz", "out.xlsx", "out.parquet", *["out.npy"] * (status == 1)]
    for name in names:
        command.save("old", name)
    before = sorted(os.listdir())
    line = [sys.executable, "-B", "-c", script, str(number), *names]
    process = subprocess.run(line, capture_output=True, text=True, env=os.environ | {"TMPDIR": "."})
    assert process.stderr.splitlines() == [message.format(name) for name in names]
    assert (process.returncode, sorted(os.listdir())) == (status, before)
    assert {Path(name).read_text() for name in names} == {"old"}


@pytest.mark.parametrize(
    "index", [pd.Index([7, 3, 9, 4], name="key"), pd.RangeIndex(5, 9, name="key")]
)
def test_parquet_keeps_the_index_and_category_order(command, index):
    sizes = pd.Categorical(list("MSLS"), ["S", "M", "L", "XL"], ordered=True)
    months = pd.period_range("2024-01", periods=4, freq="M")
    frame = pd.DataFrame({"x": [0.5, 1, 10, 11], "size": sizes, "month": months}, index)
    frame.to_parquet("in.parquet")
    assert command.get_summary("kmeans in.parquet -k 2 -o out.parquet")["columns"] == ["x"]
    pd.testing.assert_frame_equal(pd.read_parquet("out.parquet").drop(columns="cluster"), frame)
    command.get_output("kmeans in.parquet -k 2 -o out.csv")
    assert pd.read_csv("out.csv").key.tolist() == index.tolist()


def test_extension_types_are_written_as_their_usual_text(command):
    quarters, intervals = pd.period_range("2024", periods=2, freq="Q"), pd.interval_range(0, 2)
    table = pa.table(pd.DataFrame({"x": [0.5, 9], "quarter": quarters, "bin": intervals}))
    key = uuid.UUID(int=2**127 + 5)
    table = table.append_column("key", pa.array([key.bytes, None], pa.uuid()))
    table = table.append_column("data", pa.array(['{"a": 1}', None], pa.json_()))
    pq.write_table(table, "in.parquet")
    line = [sys.executable, "-m", "fastclust", "kmeans", "in.parquet", "-k", "2", "-o", "out.csv"]
    subprocess.run(line, check=True, capture_output=True)  # pandas' types are not registered
    command.get_output("kmeans in.parquet -k 2 -o registered.csv")
    assert command.read_rows() == command.read_rows("registered.csv")
    assert command.read_rows()[1][:5] == ["0.5", "2024Q1", "(0, 1]", str(key), '{"a": 1}']


def test_numbers_and_durations_keep_their_value_in_a_workbook(command):
    duration = datetime.timedelta(hours=26, minutes=30)
    values = {"price": Decimal("1.50"), "time": duration, "ratio": 0.1, "sum": 0.1 + 0.2}
    frame = pl.DataFrame({"x": [0.5, 9]}).with_columns(**values).cast({"ratio": pl.Float32})
    frame.write_parquet("in.parquet")
    command.get_output("kmeans in.parquet -k 2 --columns x -o out.xlsx")
    cells = openpyxl.load_workbook("out.xlsx").active[2][1:5]
    assert [cell.value for cell in cells] == [1.5, duration, 0.1, 0.1 + 0.2]
    assert [cell.number_format for cell in cells[:2]] == ["0.00", "[h]:mm:ss"]
    command.get_output("kmeans out.xlsx -k 2 --columns x -o out.csv")
    assert command.read_rows()[1][1:4] == ["1.5", "26:30:00", "0.1"]


@pytest.mark.parametrize("method", ["kmeans", "bisect"])
def test_rows_of_zeros_have_the_label_minus_one(command, method):
    command.save("x,y\n1,0\n0,0\n5,0\n,1\n0,9\n0,1\n")
    options = "--metric cosine --skip-bad-rows -o out.csv --plot out.png"
    summary = command.get_summary(f"{method} in.csv -k 2 {options}")
    assert (summary["sizes"], summary["unlabelled_rows"]) == ([2, 2], 2)
    assert [row[2] for row in command.read_rows()[2:5:2]] == ["-1", ""]
