"""The command, in this process, on generated files: clean, irregular and corrupted."""

import csv
import gzip
import io
import json
import os
from contextlib import chdir, redirect_stderr, redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

import numpy as np
import pandas as pd

from fastclust._registry import COMMANDS
from fastclust.cli import main
from fuzz.calls.common import METRICS, fuzz_target
from fuzz.checks import check_labels

NAMES = ["", "x", "X ", "id", "cluster", "=A1", "$x_{$", "größe", "a,b", 'a"b', "^.*$", "*", "7"]
CELLS = [
    *["", " ", "NA", "nan", "-inf", "1e999", "007", "1,234", "(12)", "5 kg", "$5", "−3", "9" * 400],
    *[
        "=A1",
        "@x",
        'say "a"',
        "two\nlines",
        "\x1b[2J",
        "名前",
        "2024-01-31",
        "total",
        "0x10",
        "1_0",
        "CHF 1'234.-",
        "$ -",
        "01/02/2024",
        "12:30",
        "Subtotal",
        "Average",
    ],
]
COUNTS, NUMBERS = [1, 1, 2, 3, 3, 17], [0, 1e-300, 0.5, 1, 1.5, 2, 2, 1e300, "nan", "inf", -1]
OPTION_VALUES = {
    "count": COUNTS,
    "number": NUMBERS,
    "tolerance": NUMBERS,
    "metric": [*METRICS, *["gower"] * 6],
}


def make_untidy_table(generator, X):
    table = pd.DataFrame(X.astype(X.dtype.newbyteorder("=")))
    table.columns = [f"{generator.choose(*NAMES)}{generator.choose('', index)}" for index in table]
    if generator.sample_bool(0.4):
        table.insert(0, "words", [generator.choose(*CELLS) for _ in X])
    if generator.sample_bool(0.3):
        table = table.astype(str)
        for _ in range(generator.choose(1, 1, 3, len(X))):
            table.iloc[tuple(generator.rng.integers(table.shape))] = generator.choose(*CELLS)
    return table


def format_delimited(generator, table):
    dialect = generator.choose_options(
        sep=[";", "\t", "|"],
        decimal=[","],
        header=[False],
        lineterminator=["\r\n", "\r"],
        quoting=[csv.QUOTE_ALL],
    )
    above = generator.choose("", "", "", "\ufeff", "\n\n", "Results, 2024\n\n")
    return (above + table.to_csv(index=False, **dialect)).encode()


def save_input(generator, X):
    """Write X to a file of some kind. Return its name."""
    name = "in" + generator.choose(".csv", ".csv", ".csv", ".csv.gz", ".npy", ".parquet", ".xlsx")
    generator.case_log.append(name)
    table, path = make_untidy_table(generator, X), Path(name)
    if name == "in.npy":
        np.save(path, generator.wrap_array(X, allow_sparse=False, allow_invalid=False))
    elif name == "in.parquet":
        import polars as pl

        columns = [cells.tolist() for _, cells in table.items()]
        pl.DataFrame({f"{n}{i}": columns[i] for i, n in enumerate(table)}).write_parquet(path)
    elif name == "in.xlsx":
        table.to_excel(path, index=False, engine="xlsxwriter")
    else:
        text = format_delimited(generator, table)
        path.write_bytes(gzip.compress(text, mtime=0) if name.endswith(".gz") else text)
    if generator.sample_bool(0.1):
        content = path.read_bytes()
        offset = generator.rng.integers(len(content) + 1)
        rest = generator.choose(b"", b'"' + content[offset:], b"\0" + content[offset + 1 :])
        path.write_bytes(content[:offset] + rest)
        generator.case_log.append(f"damaged at byte {offset}")
    return name


def choose_arguments(generator, X, name):
    method = generator.choose(*COMMANDS)
    options, arguments = COMMANDS[method][1].options, [method, name, "--json"]
    values = {option.flag: OPTION_VALUES.get(option.kind, option.kind) for option in options}
    k_flags = [option.flag for option in options if option.replaces_k]
    others = {flag: choices for flag, choices in values.items() if flag not in k_flags}
    arguments += [f"{flag}={value}" for flag, value in generator.choose_options(**others).items()]
    output = "out" + generator.choose(".tsv", ".tsv.gz", ".parquet", ".xlsx", ".npy")
    count = ["-k", str(generator.choose_k(min(len(X), 7)))]
    if k_flags and generator.sample_bool(0.3):
        flag = generator.choose(*k_flags)
        count = [f"{flag}={generator.choose(*values[flag])}"]
    for probability, words in [
        (0.85, count),
        (0.7, ["-o", output]),
        (0.6, ["--skip-bad-rows"]),
        (0.6, ["--header"]),
        (0.2, ["--scale"]),
        (
            0.1,
            [
                generator.choose("--columns", "--ignore"),
                generator.choose("1", "1-2", "2", "words", "x"),
            ],
        ),
        (0.05, ["--skip-lines", generator.choose("1", "2", "9" * 30)]),
        (0.05, ["--plot", "picture.png"]),
    ]:
        arguments += words if generator.sample_bool(probability) else []
    generator.case_log.append(" ".join(arguments))
    return arguments


def run_command(arguments):
    """Return the summary, or None after an invalid option. Other errors propagate."""
    printed = io.StringIO()
    with (
        mock.patch.dict(os.environ, FASTCLUST_TRACEBACK="1"),
        redirect_stdout(printed),
        redirect_stderr(io.StringIO()),
    ):
        try:
            main(arguments)
        except SystemExit:
            return None
    return json.loads(printed.getvalue())


@fuzz_target(weight=0.3)
def fuzz_command(generator):
    X = generator.make_array(d=generator.choose(1, 2, 2, 3, 5, 17), max_rows=129)
    with TemporaryDirectory() as directory, chdir(directory):
        name = save_input(generator, X)
        content, summary = Path(name).read_bytes(), None
        try:
            summary = run_command(choose_arguments(generator, X, name))
        finally:
            assert Path(name).read_bytes() == content, "the input is unchanged"
            written = {(summary or {}).get(key) for key in ("output", "plot")} - {None}
            assert set(os.listdir()) == {name, *written}, "no file is left half written"
        if summary is not None:
            check_summary(summary)


def check_summary(summary):
    n_labeled = summary["rows"] - summary["unlabelled_rows"]
    assert sum(summary["sizes"]) == n_labeled, "each row is counted once"
    assert len(summary["sizes"]) == len(summary["centers"]) == summary["k"], "k clusters"
    if "output" in summary:
        labels = read_labels(summary["output"], summary["label_column"])
        assert len(labels) == summary["rows"], "every row is written"
        check_labels(labels[labels >= 0].astype(int), n_labeled, summary["k"])


def read_labels(name, column):
    """Return the labels in `column`, with -1 or NaN for an unlabeled row."""
    if name == "out.npy":
        return np.load(name)
    if name == "out.parquet":
        import polars as pl

        return pl.read_parquet(name).get_column(column).to_numpy()
    if name == "out.xlsx":
        return pd.read_excel(name, engine="calamine")[column].to_numpy()
    return pd.read_csv(name, sep="\t")[column].to_numpy()
