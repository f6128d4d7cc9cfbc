"""Which columns and rows are clustered, and how their cells are parsed."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.metrics import adjusted_rand_score

GROUPS = np.arange(60) % 3
RUN = "kmeans in.csv -k 3"


@pytest.fixture
def frame():
    noise = np.random.default_rng(0).normal(size=(60, 2))
    values = np.array([[10, 50], [30, 10], [50, 50]])[GROUPS] + noise
    return pd.DataFrame(values.round(2), columns=["x", "y"])


def get_reasons(summary):
    return {entry["column"]: entry["reason"] for entry in summary["left_out"]}


@pytest.mark.parametrize("format_name", ["csv", "parquet", "feather", "xlsx"])
@pytest.mark.parametrize("n_levels", [1, 2])
def test_a_saved_index_is_left_out(command, frame, format_name, n_levels):
    levels = np.random.default_rng(1).permutation(6000).reshape(-1, 60)[:n_levels]
    frame = frame.set_index(list(levels))
    getattr(frame, f"to_{format_name.replace('xlsx', 'excel')}")(f"in.{format_name}")
    summary = command.get_summary(f"kmeans in.{format_name} -k 3")
    assert summary["columns"] == ["x", "y"]
    assert list(get_reasons(summary).values()) == ["index"] * n_levels


def test_an_index_above_default_column_names_is_left_out(command, frame):
    frame.set_axis([0, 1], axis=1).iloc[::2].to_csv("in.csv")
    summary = command.get_summary(RUN)
    assert (summary["rows"], summary["columns"]) == (30, ["0", "1"])


IDENTIFIERS = ["customerid", "Customer-ID", "ID_CLIENTE", "CustomerID", "idCliente", "Order No."]


@pytest.mark.parametrize("name", [*IDENTIFIERS, "host_id", "userid", "Unnamed: 0", "zip"])
def test_identifiers_are_left_out(command, frame, name):
    frame[name] = np.random.default_rng(1).choice(10**6, 60, replace=False)
    if name not in IDENTIFIERS:
        frame[name] = np.repeat(frame[name][:20].to_numpy(), 3)
    frame.to_csv("in.csv", index=False)
    assert list(get_reasons(command.get_summary(RUN))) == [name]
    assert name in command.get_summary(RUN, "--columns", name)["columns"]


def test_measurements_with_similar_names_are_clustered(command, frame):
    names = ["amount_paid", "lipid", "Humid", "uric acid", "bid", "idle", "width", "price index"]
    frame[names] = np.random.default_rng(1).permutation(6000).reshape(60, -1)[:, : len(names)]
    frame["pipe ID"] = frame.x / 7
    frame.to_csv("in.csv", index=False)
    assert command.get_summary(RUN)["left_out"] == []


NOTATIONS = [
    ["CHF 20.13", "CHF 1'234.50", "CHF -3.00", "CHF 7.-"],
    ["R$ 20,13", "R$ 1.234,50", "-R$ 3,00", "R$ 7"],
    ["R 20.13", "R 1 234.50", "R -3.00", "R 7.00"],
    ["Rs. 20.13", "Rs. 1,234.50", "Rs. -3", "Rs.7"],
    ["20,13 zł", "1 234,50 zł", "-3 zł", "7 zł"],
    ["20,13 руб.", "1\xa0234,50 руб.", "−3 руб.", "7 руб."],
    [" $ 20.13 ", " $ 1,234.50 ", " $ (3.00)", " $ 7.00 "],
    ["US$20.13", "US$1,234.50", "(US$3)", "US$7"],
    ["20.13 USD", "1234.5 USD", "3- USD", "7 USD"],
    ["٢٠٫١٣", "١٬٢٣٤٫٥", "-٣", "７"],
    ["20.13 °C", "1234.5 °C", "-3 °C", "7°C"],
]


def check_parsed_values(command, cells, expected):
    pl.DataFrame({"amount": cells}).write_csv("in.csv")
    run = f"kmeans {{}} -k {len(cells)} -o {{}}"
    for source, output in ("in.csv", "out.csv"), ("out.csv", "again.csv"):
        centers = command.get_summary(run.format(source, output))["centers"]
        assert sorted(np.ravel(centers)) == pytest.approx(sorted(expected))


@pytest.mark.parametrize("cells", NOTATIONS, ids=lambda cells: cells[0])
def test_notations_are_read_and_can_be_read_back(command, cells):
    check_parsed_values(command, cells, [20.13, 1234.5, -3, 7])


def test_accounting_zero_and_indian_grouping(command):
    check_parsed_values(command, ["$ -", "$.75", "$ 20.13"], [0, 0.75, 20.13])
    check_parsed_values(command, ["₹1,23,456.50", "₹ -", "₹12.5"], [123456.5, 0, 12.5])


def test_a_signed_quantity_gets_no_apostrophe(command):
    command.save("t,note\n-9.9 °C,-A1\n-8 °C,-2 kg\n20 °C,=1\n21 °C,-1+1\n")
    command.get_output("kmeans in.csv -k 2 --ignore note -o out.csv")
    temperatures, notes, _ = zip(*command.read_rows()[1:], strict=True)
    assert temperatures == ("-9.9 °C", "-8 °C", "20 °C", "21 °C")
    assert notes == ("'-A1", "-2 kg", "'=1", "'-1+1")


@pytest.mark.parametrize("pattern", ["~{}", "{}*", "<{}", "{}.1", "{} ± 0.5", "XYZ {}", "{}-{}"])
def test_a_column_of_unparsed_digits_is_an_error(command, frame, pattern):
    frame["z"] = [pattern.replace("{}", f"{value:.2f}") for value in frame.x + 100]
    frame.to_csv("in.csv", index=False)
    for options in "", "--skip-bad-rows":
        assert f"line 2, column 'z': '{frame.z[0]}' is not" in command.get_error(f"{RUN} {options}")
    assert get_reasons(command.get_summary(f"{RUN} --ignore z")) == {"z": "ignored"}


def test_codes_dates_and_times_are_not_unparsed_numbers(command, frame):
    patterns = [
        "g{}",
        "INV-2024-{}",
        "PEN{}",
        "2024-01-{}",
        "{}/1/24",
        "{} Jan 2024",
        "10:{}",
        "{}th",
    ]
    for index, pattern in enumerate(patterns):
        frame[f"c{index}"] = [pattern.format(10 + row % 18) for row in range(60)]
    frame["phone"] = [f"+1 555-01{row:02}" for row in range(60)]
    frame.to_csv("in.csv", index=False)
    assert command.get_summary(RUN)["columns"] == ["x", "y"]


@pytest.mark.parametrize("words", [("None", "Drug"), ("NA", "US"), ("-", "n/a"), ("Aa", "AA")])
def test_words_in_a_text_column_are_categories(command, words):
    command.save("kind,x\n" + "".join(f"{words[row % 2]},{row % 3}\n" for row in range(12)))
    summary = command.get_summary("kmedoids in.csv -k 2 --metric gower")
    assert sorted(center[1] for center in summary["centers"]) == sorted(words)


def test_spellings_of_a_category_are_merged_and_reported(command):
    command.save("city\n" + "Zürich\nOslo\n" * 3 + " ZU\u0308RICH\n")
    summary = command.get_summary("kmedoids in.csv -k 2 --metric gower --header")
    assert summary["scores"]["total_distance"] == 0
    assert "read 'ZÜRICH' as the category 'Zürich'" in summary["notes"]


def test_ambiguous_dates_need_a_format(command):
    command.save("day\n01/02/2024\n02/02/2024\n01/11/2024\n02/11/2024\n")
    run = "hierarchical in.csv -k 2 --metric gower"
    assert "line 2, column 'day': cannot tell which date '01/02/2024'" in command.get_error(run)
    for date_format, expected in ("%d/%m/%Y", [0, 0, 1, 1]), ("%m/%d/%Y", [0, 1, 0, 1]):
        labels = command.read_labels(run, "--date-format", date_format)
        assert adjusted_rand_score(expected, labels) == 1


def test_day_numbers_are_never_clustered_silently(command, frame):
    frame.assign(hired=45000 + GROUPS, date=20240101 + GROUPS).to_csv("in.csv", index=False)
    summary = command.get_summary(RUN)
    assert get_reasons(summary) == {"date": "dates"}
    assert summary["notes"] == ["clustered 'hired' as numbers; they may be dates"]


def insert_totals(frame, layout):
    """Return `frame` with aggregate rows, which have a negative index."""
    frame = frame.assign(name=[f"item {row}" for row in range(len(frame))])

    def build_row(label, part=frame, function="sum", digits=2):
        row = part[["x", "y"]].agg(function).round(digits).to_frame(-1).T
        return row.assign(name=label)

    parts = [frame[start : start + 20] for start in (0, 20, 40)]
    layouts = {
        "subtotals": [p for part in parts for p in (part, build_row("Subtotal", part))],
        "named subtotals": [p for part in parts for p in (build_row("North Total", part), part)],
        "unlabeled subtotals": [p for part in parts for p in (part, build_row(None, part))],
        "first": [build_row("Total"), frame],
        "unlabeled first": [build_row("All"), frame],
        "average": [frame, build_row("Total"), build_row("Average", function="mean")],
        "average alone": [frame, build_row("Mean:", function="mean", digits=1)],
        "statistics": [frame, build_row("SUM"), build_row("Max", function="max")],
        "rounded": [frame, build_row("TOTAL", digits=-1)],
        "German": [frame, build_row("Gesamtsumme", digits=-1)],
    }
    return pd.concat(layouts[layout] + [build_row("Grand Total")] * ("subtotals" in layout))


@pytest.mark.parametrize(
    "layout",
    ["subtotals", "named subtotals", "unlabeled subtotals", "first", "unlabeled first", "average",
     "average alone", "statistics", "rounded", "German"],
)  # fmt: skip
def test_total_rows_are_named_or_left_unlabeled(command, frame, layout):
    table = insert_totals(frame, layout)
    table.to_csv("in.csv", index=False)
    is_total = table.index < 0
    lines = ", ".join(f"line {row + 2}" for row in np.flatnonzero(is_total))
    assert f"in.csv: {lines} hold" in command.get_error(RUN)
    labels = np.array(command.read_labels(f"{RUN} --skip-bad-rows"))
    np.testing.assert_array_equal(labels < 0, is_total)
    assert adjusted_rand_score(GROUPS, labels[~is_total]) == 1
    assert min(command.read_labels(f"{RUN} --keep-totals")) == 0


@pytest.mark.parametrize("seed", range(3))
def test_names_that_resemble_totals_are_data(command, frame, seed):
    generator = np.random.default_rng(seed)
    frame["brand"] = generator.choice(["Total", "Shell", "Average", "Max"], 60)
    frame["title"] = ["Mean Girls", "Total Recall", "Max", *(f"film {row}" for row in range(57))]
    frame.sample(frac=1, random_state=seed).to_csv("in.csv", index=False)
    assert command.get_summary(RUN)["unlabelled_rows"] == 0


def test_rows_of_a_wide_table_are_skipped(command):
    values = np.random.default_rng(0).random((30, 2000)).round(3).astype(str)
    values[np.arange(2000) % 5, np.arange(2000)] = "NA"
    pl.DataFrame(values).write_csv("in.csv")
    assert command.get_summary(f"{RUN} --skip-bad-rows")["unlabelled_rows"] == 5


def test_a_stored_number_is_not_read_by_the_decimal_mark_of_text(command):
    pd.DataFrame({"x": [1.234, "2,5", "3,5", "4,5"]}).to_excel("in.xlsx", index=False)
    assert min(command.get_summary("kmeans in.xlsx -k 4")["centers"]) == pytest.approx([1.234])


def test_times_of_day_are_compared_by_size(command):
    times = [datetime.time(hour) for hour in (1, 2, 20, 21)]
    pl.DataFrame({"start": times}).write_parquet("in.parquet")
    pl.DataFrame({"start": times}).write_csv("in.csv", time_format="%H:%M")
    for name in "in.parquet", "in.csv":
        labels = command.read_labels(f"hierarchical {name} -k 2 --metric gower")
        assert adjusted_rand_score([0, 0, 1, 1], labels) == 1


def test_rounding_error_is_not_scaled(command, frame):
    frame["z"] = np.random.default_rng(0).choice([0.3, 0.1 + 0.2], 60)
    frame.drop(columns="y").to_csv("in.csv", index=False)
    assert adjusted_rand_score(GROUPS, command.read_labels(f"{RUN} --scale")) == 1


def test_integers_beyond_float64_are_identifiers_or_an_error(command):
    command.save("n,x\n" + "".join(f"{2**60 + step},{step}\n" for step in (0, 1, 100, 101)))
    assert get_reasons(command.get_summary("kmeans in.csv -k 2")) == {"n": "identifiers"}
    assert "differ too little for float64" in command.get_error("kmeans in.csv -k 2 --columns n")
