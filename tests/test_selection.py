import pickle

import numpy as np
import pytest
from fastclust.bench.choosing_k import make_round_clusters
from scipy import sparse, stats
from scipy.spatial.distance import cdist
from sklearn import cluster
from sklearn.datasets import load_iris
from sklearn.metrics import adjusted_rand_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fastclust
from classic import GAUSSIAN_MEANS, make_column, make_five_gaussians, make_squares
from fastclust import metrics, select_k
from fastclust._methods.distances import build_space
from fastclust._methods.scores import Sweep, silhouette, sweep_fits, sweepers
from fastclust._methods.scores.choice import KChooser
from oracles.scores import compute_silhouettes, make_mixed_table


@pytest.mark.parametrize("seed", range(10))
def test_auto_finds_the_textbook_answers(seed, records):
    for X, k in (make_squares(seed)[0], 4), (make_five_gaussians(seed)[0], 5), (records[0], 4):
        assert select_k(X, range(2, 21), random_state=seed).best_k == k


def test_auto_finds_most_generated_clusters():
    sets = [make_round_clusters(seed) for seed in range(2000, 2020)]
    assert sum(select_k(X, range(2, k + 6), random_state=0).best_k == k for X, k in sets) >= 18


def test_auto_does_not_follow_bic_into_pieces_of_long_clusters():
    selection = select_k(load_iris().data, random_state=0)
    assert selection.votes["bic"] > 5
    assert selection.best_k == 3


@pytest.mark.parametrize(
    "criterion",
    ["silhouette", "calinski_harabasz", "davies_bouldin", "mixed_f", "bic", "gap", "elbow"],
)
def test_each_criterion_finds_the_gaussians(criterion):
    selection = select_k(
        make_five_gaussians(0)[0], range(1, 13), criterion=criterion, random_state=0
    )
    assert selection.best_k == selection.votes[criterion] == 5
    assert len(selection.scores[criterion]) == 12


@pytest.mark.parametrize("criterion", ["partition_coefficient", "partition_entropy", "xie_beni"])
def test_each_fuzzy_criterion_finds_the_gaussians(criterion):
    X, model = make_five_gaussians(0)[0], fastclust.FuzzyCMeans(m=1.5)
    selection = select_k(X, range(2, 9), estimator=model, criterion=criterion, random_state=0)
    assert selection.best_k == 5
    expected = metrics.partition_entropy(selection.best_estimator.membership_)
    assert selection.scores["partition_entropy"][3] == pytest.approx(expected)


@pytest.mark.parametrize("criterion", ["auto", "bic", "gap"])
def test_one_cluster_can_be_chosen(criterion):
    X = np.random.default_rng(0).normal(size=(400, 3))
    assert select_k(X, range(1, 8), criterion=criterion, random_state=0).best_k == 1


def test_scores_agree_with_their_definitions(simd):
    X, _ = make_five_gaussians(0, 200)
    labels = {k: np.digitize(X[:, 0], np.linspace(0, 9, k - 1)) for k in (2, 4, 7)}
    ks = np.array(list(labels))
    sweep = Sweep(build_space(X), ks, sweep_fits(labels.get, ks))
    scores = KChooser(sweep, "auto", rng=None).choose().scores
    for index, (k, each) in enumerate(labels.items()):
        parts = [X[each == c] - X[each == c].mean(axis=0) for c in range(k)]
        within = sum((part**2).sum() for part in parts)
        log_likelihood = 0
        for part in parts:
            variance = ((part**2).sum() + within / (200 - k)) / (2 * len(part))
            log_likelihood += stats.norm(0, variance**0.5).logpdf(part).sum()
            log_likelihood += len(part) * np.log(len(part) / 200)
        assert {name: values[index] for name, values in scores.items()} == pytest.approx(
            {
                "silhouette": compute_silhouettes(cdist(X, X), each).mean(),
                "calinski_harabasz": metrics.calinski_harabasz_score(X, each),
                "davies_bouldin": metrics.davies_bouldin_score(X, each),
                "mixed_f": metrics.mixed_f_score(X, each),
                "bic": (4 * k - 1) * np.log(200) - 2 * log_likelihood,
                "elbow": within / (200 * X.var(axis=0).sum()),
            }
        )


def test_the_gap_of_one_cluster_compares_with_a_uniform_box():
    X = np.random.default_rng(0).normal(size=(2000, 1))
    gap = select_k(X, [1], criterion="gap", random_state=0).scores["gap"]
    assert gap == pytest.approx(np.log(np.ptp(X) ** 2 / 12 / X.var()), abs=0.03)


@pytest.mark.parametrize(
    "name",
    [
        "KMeans",
        "MiniBatchKMeans",
        "BisectingKMeans",
        "FuzzyCMeans",
        "KMedoids",
        "AgglomerativeClustering",
        "SpectralClustering",
    ],
)
def test_every_estimator(name):
    X, groups = make_five_gaussians(1, 500)
    X += 2 * GAUSSIAN_MEANS[groups]  # so far apart that no bisection cuts through one
    params = {"prediction_data": True} if name == "SpectralClustering" else {}
    estimator = getattr(fastclust, name)(**params)
    selection = pickle.loads(
        pickle.dumps(select_k(X, range(2, 10), estimator=estimator, random_state=0))
    )
    assert selection.best_k == selection.best_estimator.n_clusters == 5
    assert adjusted_rand_score(groups, selection.best_estimator.labels_) > 0.85
    assert adjusted_rand_score(groups, selection.best_estimator.predict(X)) > 0.85
    assert vars(estimator) == vars(type(estimator)(**params))


def test_other_libraries_and_pipelines():
    X, groups = make_five_gaussians(1, 300)
    ward = cluster.AgglomerativeClustering(None, distance_threshold=1)
    assert select_k(X, range(2, 9), estimator=ward).best_estimator.n_clusters_ == 5
    pipeline = make_pipeline(StandardScaler(), fastclust.KMeans())
    selection = select_k(X * [1, 1000], range(2, 9), estimator=pipeline, random_state=0)
    assert adjusted_rand_score(groups, selection.best_estimator.predict(X * [1, 1000])) > 0.9


def test_spectral_fits_are_scored_by_their_eigenvalues(two_arcs):
    assert (
        select_k(
            two_arcs[0], range(2, 9), estimator=fastclust.SpectralClustering(), random_state=0
        ).best_k
        == 2
    )
    blocks = np.kron(np.eye(3) + 0.01, np.ones((8, 8)))
    model = fastclust.SpectralClustering(affinity="precomputed")
    assert select_k(blocks, range(2, 7), estimator=model, random_state=0).best_k == 3


@pytest.mark.parametrize(
    ("name", "params"), [("KMedoids", {}), ("AgglomerativeClustering", {"linkage": "average"})]
)
def test_mixed_tables_and_distance_matrices(name, params):
    model = getattr(fastclust, name)(metric="gower", **params)
    frame = make_mixed_table(90)
    selection = select_k(frame, range(2, 8), estimator=model, random_state=0)
    assert (selection.best_k, list(selection.scores)) == (3, ["silhouette"])
    model.set_params(metric="precomputed")
    assert select_k(metrics.gower_distances(frame), range(2, 8), estimator=model).best_k == 3


@pytest.mark.parametrize("name", ["KMeans", "KMedoids", "FuzzyCMeans"])
def test_large_data_is_sampled_but_fitted_whole(monkeypatch, name):
    monkeypatch.setattr(silhouette, "SILHOUETTE_ROWS", 300)
    X, _ = make_five_gaussians(0, sweepers.SWEEP_ROWS + 1)
    monkeypatch.setattr("fastclust._methods.kmedoids.MATRIX_ROWS", 500)
    selection = select_k(
        X, [7, 3, 5, 4, 6, 5], estimator=getattr(fastclust, name)(), random_state=0
    )
    assert (selection.best_k, selection.ks.tolist()) == (5, [3, 4, 5, 6, 7])
    assert len(selection.best_estimator.labels_) == len(X)


def test_the_choice_ignores_container_scale_and_constant_columns():
    X, _ = make_five_gaussians(0, 300)
    wide = sparse.csr_array(np.c_[X, np.zeros((300, 40))])
    for other in (
        X.tolist(),
        wide,
        X * 1e300,
        X * 1e-300,
        np.float32(X + 1e4),
        np.c_[X, np.full(300, 0.1)],
    ):
        assert select_k(other, range(2, 10), random_state=0).best_k == 5


def test_cosine_with_a_row_of_zeros():
    rng = np.random.default_rng(0)
    X = (np.eye(4)[np.arange(200) % 4] + 0.1 * rng.normal(size=(200, 4))) * rng.uniform(
        1, 99, (200, 1)
    )
    X[7] = 0
    assert (
        select_k(X, range(2, 9), estimator=fastclust.KMeans(metric="cosine"), random_state=0).best_k
        == 4
    )


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_few_distinct_rows():
    assert select_k(np.repeat(make_column(0, 1, 5), 9, axis=0), range(2, 8)).best_k == 3
    assert select_k(np.ones((9, 2)), range(2, 5)).best_k == 2
    assert select_k(make_column(0, 1), [1, 2]).best_k == 1


def test_a_seed_fixes_the_result_on_any_threads():
    X = np.random.default_rng(0).random((4500, 3))
    tables = []
    for n_threads in 1, 3:
        with fastclust.config_context(n_threads=n_threads):
            tables.append(select_k(X, range(2, 9), random_state=5).scores)
    np.testing.assert_equal(*tables)


def test_the_table(records):
    header, *rows, ending = str(select_k(records[0], range(2, 6), random_state=0)).splitlines()
    assert header.split()[:3] == ["k", "silhouette", "calinski_harabasz"]
    assert [row.split()[0] for row in rows] == ["2", "3", "4*", "5"]
    assert ending.startswith("Best k: 4")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"ks": 3}, "ks must list"),
        ({"ks": []}, "ks must list"),
        ({"ks": [0, 2]}, "'k' parameter"),
        ({"ks": [2, 7]}, "k=7"),
        ({"ks": [1], "criterion": "silhouette"}, "undefined"),
        ({"criterion": "best"}, "'criterion' parameter"),
        ({"criterion": "xie_beni"}, "needs memberships"),
        ({"criterion": "eigengap"}, "needs eigenvalues"),
        ({"criterion": "bic", "estimator": fastclust.KMedoids(metric="l1")}, "centers"),
        ({"estimator": fastclust.ISODATA()}, "n_clusters"),
        ({"X": []}, "2D array"),
        ({"X": make_column(0, 1, np.nan, 3)}, "NaN at row 2"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        select_k(**{"X": make_column(*range(6))} | arguments)


@pytest.mark.parametrize("kind", ["walk", "skewed"])
def test_rows_without_clusters_are_not_cut_into_many(kind):
    steps = np.random.default_rng(0).normal(size=(1500, 3))
    X = steps.cumsum(axis=0) if kind == "walk" else np.exp(steps)
    assert select_k(X, random_state=0).best_k <= 10
