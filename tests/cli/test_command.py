"""The seven methods through the command, its summary, and how it behaves as a process."""

import contextlib
import io
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score, silhouette_score

import fastclust
from fastclust import cli
from fastclust._registry import COMMANDS
from fastclust._runtime import progress
from fastclust.cli import matrices

METHODS = list(COMMANDS)


@pytest.fixture
def blobs(command):
    truth = np.arange(120) % 3
    X = np.array([[0, 0], [20, 0], [0, 20]])[truth] + np.random.default_rng(0).normal(size=(120, 2))
    np.savetxt("in.csv", X, delimiter=",", header="x,y", comments="")
    return X, truth


def read_written_labels(command):
    header, *rows = command.read_rows()
    return np.array([int(row[header.index("cluster")]) for row in rows])


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("options", ["", "-k 3 --scale"])
def test_every_method_finds_plain_clusters(command, blobs, method, options):
    X, truth = blobs
    summary = command.get_summary(f"{method} in.csv -o out.csv {options}")
    labels = read_written_labels(command)
    assert adjusted_rand_score(truth, labels) == 1
    assert (summary["k"], summary["sizes"], summary["warnings"]) == (3, [40] * 3, [])
    assert summary["k_chosen"].endswith("given") == bool(options)
    assert summary["converged"] is (None if method == "hierarchical" else True)
    means = [X[labels == label].mean(axis=0) for label in range(3)]
    np.testing.assert_allclose(
        summary["centers"], means, atol=0.6 if method == "kmedoids" else 0.05
    )
    scored = X / X.std(axis=0) if options else X
    assert summary["scores"]["silhouette"] == pytest.approx(silhouette_score(scored, labels))


@pytest.mark.parametrize(
    ("line", "name", "parameters"),
    [
        ("kmeans --init random --n-init 2 --max-iter 2 --tol 0 --stop objective", "KMeans",
         {"init": "random", "n_init": 2, "max_iter": 2, "tol": 0, "stop": "objective"}),
        ("kmeans --metric cosine", "KMeans", {"metric": "cosine"}),
        ("bisect --strategy largest_cluster", "BisectingKMeans",
         {"bisecting_strategy": "largest_cluster"}),
        ("fuzzy -m 1.5 --norm diagonal", "FuzzyCMeans", {"m": 1.5, "norm": "diagonal"}),
        ("hierarchical --linkage complete --metric cityblock", "AgglomerativeClustering",
         {"linkage": "complete", "metric": "cityblock"}),
        ("spectral --affinity rbf --gamma 2 --laplacian symmetric", "SpectralClustering",
         {"affinity": "rbf", "gamma": 2, "laplacian": "symmetric"}),
        ("kmedoids --metric chebyshev", "KMedoids", {"metric": "chebyshev"}),
        ("isodata --min-cluster-size 30", "ISODATA", {"min_cluster_size": 30}),
    ],
)  # fmt: skip
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_options_give_the_estimators_result(command, two_arcs, line, name, parameters):
    command.get_output(f"{line} two_arcs.csv -k 5 --ignore arc --seed 3 -o out.csv")
    model = getattr(fastclust, name)(5, **parameters)
    if "random_state" in model.get_params():
        model.set_params(random_state=3)
    np.testing.assert_array_equal(read_written_labels(command), model.fit(two_arcs[0]).labels_)


@pytest.mark.parametrize("method", METHODS)
def test_every_method_draws_a_picture(command, blobs, method):
    command.save(Path("in.csv").read_text().replace("x,y", r"$\x$,y"))
    command.get_output(f"{method} in.csv --plot out.svg")
    assert r"$\x$" in Path("out.svg").read_text()


def test_summary_text(command):
    text = command.get_output("fuzzy records.csv -k 4 -m 2 --ignore type --tol 1e-12")
    for part in "4 (given)", "x, y, z", "type (ignored)", "3733780", "7  2336.1  3173.8  966.65":
        assert part in text


def test_threshold(command, two_arcs):
    command.get_output(
        "hierarchical two_arcs.csv --ignore arc --linkage single --threshold .3 -o out.csv"
    )
    assert adjusted_rand_score(two_arcs[1], read_written_labels(command)) == 1


@pytest.mark.parametrize("method", ["hierarchical", "kmedoids", "spectral"])
def test_gower_takes_text_dates_and_missing_values(command, method):
    command.save(
        "name,size,colour,day\nA,1,red,2020-01-01\nB,,red,2020-01-02\nC,2,red,2020-01-03\n"
        "D,9,blue,2024-01-01\nE,8,blue,\nF,9,blue,2024-01-03\n"
    )
    summary = command.get_summary(f"{method} in.csv -k 2 --metric gower -o out.csv --plot out.png")
    assert summary["columns"] == ["size", "colour", "day"]
    assert sorted(center[1] for center in summary["centers"]) == ["blue", "red"]
    assert adjusted_rand_score([0, 0, 0, 1, 1, 1], read_written_labels(command)) == 1


@pytest.mark.parametrize("method", METHODS)
def test_a_constant_column_survives_scaling(command, method):
    command.save("x,y\n0,0.1\n1,0.1\n10,0.1\n11,0.1\n")
    summary = command.get_summary(f"{method} in.csv -k 2 --scale")
    np.testing.assert_allclose(sorted(summary["centers"]), [[0.5, 0.1], [10.5, 0.1]], 0.05, 0.5)
    assert [center[1] for center in summary["centers"]] == pytest.approx([0.1, 0.1])


@pytest.mark.parametrize("size", [1e-300, 1e300])
def test_scaling_extreme_values(command, size):
    np.save("in.npy", np.array([0, 1, 10, 11]) * size)
    centers = command.get_summary("kmeans in.npy -k 2 --scale")["centers"]
    np.testing.assert_allclose(sorted(centers), [[0.5 * size], [10.5 * size]])


def test_a_zero_row_does_not_stop_the_choice_of_k_by_cosine(command):
    command.save("x,y\n0,0\n1,0\n5,0\n2,0\n0,9\n0,1\n0,4\n")
    assert sorted(command.get_summary("kmeans in.csv --metric cosine")["centers"]) == [
        [0, 1],
        [1, 0],
    ]


def test_warnings(command):
    command.save("age,income\n20,10000\n60,11000\n25,90000\n65,91000\n")
    assert "the scale of 'income' drowns" in command.get_output("kmeans in.csv -k 2")
    assert "drowns" not in command.get_output("kmeans in.csv -k 2 --scale")
    assert "raise --max-iter" in command.get_output("fuzzy two_arcs.csv -k 9 --max-iter 1")
    assert "raise --max-k" in command.get_output("kmeans records.csv --max-k 4")
    command.save("x\n1\n1\n5\n5\n")
    assert "only 2 of the 3 clusters" in command.get_output("kmeans in.csv -k 3")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("kmeans records.csv -k 26", "more than the 25 rows"),
        ("kmeans records.csv -k 0", "at least 1, or auto"),
        ("kmeans records.csv --linkage ward", "unrecognized"),
        ("kmeans records.csv --encoding klingon", "unknown encoding"),
        ("fuzzy records.csv -m 1", "greater than 1"),
        ("kmedoids records.csv --metric nonsense", "nonsense"),
        ("kmeans", "FILE"),
    ],
)
def test_errors_are_one_line(command, line, cause):
    assert cause in command.get_error(line)


@pytest.mark.parametrize("method", ["", *METHODS])
def test_help_has_an_example_that_parses(command, method):
    example = command.get_output(f"{method} --help").splitlines()[-1].split()
    assert cli.parse_arguments(example[1:]).method == (method or "isodata")


def test_a_missing_extra_is_one_line(command, monkeypatch):
    monkeypatch.setitem(sys.modules, "polars", None)
    assert 'pip install ".[cli]"' in command.get_error("kmeans records.csv")


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize("method", METHODS)
def test_progress_shows_on_a_terminal_only(command, blobs, monkeypatch, method):
    monkeypatch.setattr(progress, "_DELAY_SECONDS", 0)
    command.get_output(f"{method} in.csv -k 3")  # checks that standard error stays empty
    with contextlib.redirect_stderr(Terminal()) as terminal:
        command.get_output(f"{method} in.csv -k 3")
    assert "\r" in terminal.getvalue()


@pytest.mark.parametrize(
    "name",
    ["KMeans", "MiniBatchKMeans", "BisectingKMeans", "FuzzyCMeans", "AgglomerativeClustering",
     "SpectralClustering", "KMedoids", "ISODATA"],
)  # fmt: skip
def test_progress_shows_in_python(two_arcs, monkeypatch, capsys, name):
    monkeypatch.setattr(progress, "_DELAY_SECONDS", 0)
    with fastclust.config_context(progress=True):
        getattr(fastclust, name)(2).fit(two_arcs[0])
    out, err = capsys.readouterr()
    assert (out, "\r" in err) == ("", True)


@pytest.mark.parametrize("options", ["kmeans", "bisect", "kmeans --scale --ignore 2"])
def test_a_mapped_array_is_not_loaded(command, monkeypatch, options):
    monkeypatch.setattr(matrices, "_MAX_COPY_BYTES", 0)
    monkeypatch.setattr(matrices, "_BLOCK_CELLS", 2**16)
    truth = np.arange(100_000) % 2
    X = np.random.default_rng(0).random((len(truth), 128), np.float32) + np.float32(truth[:, None])
    np.save("in.npy", X)
    command.get_output("kmeans records.csv -k 2")  # imports are not the array's cost
    tracemalloc.start()
    try:
        command.get_output(f"{options} in.npy -k 2 -o out.npy")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 0.6 * X.nbytes
    assert adjusted_rand_score(truth, np.load("out.npy")) == 1


def test_the_process_loads_no_scikit_learn(command):
    script = (
        "import sys; from fastclust.cli import main\n"
        f"assert not any(main([method, 'records.csv']) for method in {METHODS})\n"
        "assert not {'sklearn', 'pandas', 'matplotlib'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True, stdout=subprocess.DEVNULL)


def test_a_closed_pipe_is_no_error(command):
    np.save("in.npy", np.random.default_rng(0).random((50_000, 2)))
    line = [sys.executable, "-m", "fastclust", "kmeans", "in.npy", "-k", "2", "-o", "-"]
    with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"column_1,column_2,cluster\n"
        process.stdout.close()
        assert process.stderr.read() == b""


def test_a_k_chosen_for_noise_is_called_doubtful(command):
    np.save("noise.npy", np.random.default_rng(0).normal(size=(300, 6)))
    assert "no k gives clear clusters" in command.get_summary("kmeans noise.npy")["warnings"][0]
    assert not command.get_summary("kmeans noise.npy -k 2")["warnings"]


def test_a_methods_error_says_how_it_counts_rows(command):
    command.save("x,y\n1.5,2\n0,0\n3,1\n")
    message = command.get_error("kmedoids in.csv -k 2 --metric cosine")
    assert "Row 1 " in message
    assert "first clustered row is row 0" in message
