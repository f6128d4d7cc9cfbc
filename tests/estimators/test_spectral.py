import pickle
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sklearn
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import cluster
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import NearestNeighbors
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from classic import get_partition, make_column, make_five_gaussians
from fastclust import SpectralClustering, spectral_clustering
from fastclust._methods.spectral import planning
from oracles.spectral import build_laplacian, build_neighbor_mask, to_dense

LAPLACIANS = ["random_walk", "symmetric", "unnormalized"]
ASSIGNMENTS = ["kmeans", "discretize", "cluster_qr"]
SPARSE_INTERFACES = {"spmatrix": sparse.csr_matrix, "sparray": sparse.csr_array}
STORED = Path(__file__).parents[1] / "stored" / "v1"
CLASSIC = {
    "affinity": "rbf_neighbors",
    "n_neighbors": 5,
    "gamma": 1 / 8,
    "laplacian": "unnormalized",
}

pytestmark = pytest.mark.filterwarnings("error")


def fit_model(X, k, **options):
    return SpectralClustering(k, **{"random_state": 0, "prediction_data": True} | options).fit(X)


def compute_overlap(x, y, power=1):
    return np.minimum(x, y).sum() ** power


@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks(
    [SpectralClustering(3, n_init=2), SpectralClustering(3, gamma=0.1, prediction_data=True)]
)
def test_estimator_contract(estimator, check):
    check(estimator)


def test_classic_spectral_on_the_arcs(simd, two_arcs):
    X, arcs = two_arcs
    assert get_partition(fit_model(X, 2, **CLASSIC).labels_) == get_partition(arcs)
    values = fit_model(X, 2, n_components=4, **CLASSIC).eigenvalues_
    np.testing.assert_allclose(values, [0, 0, 0.0149758, 0.0197763], atol=5e-8)


def test_classic_spectral_on_the_gaussians(simd):
    for seed in range(4):
        X, groups = make_five_gaussians(seed)
        assert adjusted_rand_score(groups, fit_model(X, 5, **CLASSIC).labels_) > 0.95


@pytest.mark.parametrize("k", [2, "auto"])
def test_the_default_finds_the_arcs(simd, two_arcs, k):
    X, arcs = two_arcs
    model = fit_model(X, k)
    assert get_partition(model.labels_) == get_partition(arcs)
    assert model.n_clusters_ == 2
    assert model.embedding_.shape == (200, 2)
    assert len(model.eigenvalues_) == 2 if k == 2 else len(model.eigenvalues_) > 10


@pytest.mark.filterwarnings("ignore:Graph is not fully connected")
@pytest.mark.parametrize("kind", LAPLACIANS)
@pytest.mark.parametrize("affinity", ["auto", "rbf_neighbors", "nearest_neighbors", "rbf"])
@pytest.mark.parametrize("n", [60, 400])
def test_eigenvalues_match_a_dense_solver(n, affinity, kind):
    X = np.random.default_rng(0).random((n, 2))
    model = fit_model(X, 3, affinity=affinity, laplacian=kind, n_components=5)
    values = np.linalg.eigvalsh(build_laplacian(model.affinity_matrix_, kind))[:5]
    np.testing.assert_allclose(model.eigenvalues_, values, rtol=1e-6, atol=1e-12)
    assert model.embedding_.shape == (n, 5)
    if kind == "symmetric":
        np.testing.assert_allclose(np.linalg.norm(model.embedding_, axis=1), 1)


@pytest.mark.parametrize(
    "options",
    [
        {"affinity": "nearest_neighbors", "n_neighbors": 25},
        {"affinity": "rbf"},
        {"gamma": 0.3},
        {"affinity": "laplacian"},
        {"affinity": "chi2", "gamma": 5},
        {"affinity": "poly", "degree": 2, "coef0": 0.5},
        {"affinity": "cosine"},
        {"affinity": compute_overlap, "kernel_params": {"power": 2}},
    ],
    ids=str,
)
def test_affinities_and_labels_are_scikit_learns(options):
    X = make_five_gaussians(0, 160)[0] + 9
    k = 2 if options.get("affinity") == "cosine" else 3  # in a plane, that kernel has rank 2
    actual, expected = (
        fit_model(X, k, **options),
        cluster.SpectralClustering(k, random_state=0, **options),
    )
    expected.fit(X)
    assert type(actual.affinity_matrix_) is type(expected.affinity_matrix_)
    assert abs(actual.affinity_matrix_ - expected.affinity_matrix_).max() < 1e-9
    assert adjusted_rand_score(actual.labels_, expected.labels_) > 0.97
    assert (actual.predict(X) == actual.labels_).mean() > 0.95


def test_rbf_neighbors_weights_the_union_of_the_lists():
    X = make_five_gaussians(0, 300)[0]
    distances = cdist(X, X, "cityblock")
    model = fit_model(X, 5, affinity="rbf_neighbors", gamma=0.2, metric="cityblock")
    expected = np.exp(-0.2 * distances**2) * build_neighbor_mask(distances, 10)
    np.testing.assert_allclose(model.affinity_matrix_.toarray(), expected)


@pytest.mark.parametrize("stored", ["dense", 20, 30])
def test_precomputed_neighbors_give_the_neighbor_graph(stored):
    X = make_five_gaussians(0, 200)[0]
    distances = cdist(X, X)
    if stored != "dense":
        distances = NearestNeighbors(n_neighbors=stored).fit(X).kneighbors_graph(X, mode="distance")
    model = fit_model(distances, 5, affinity="precomputed_nearest_neighbors", n_neighbors=20)
    expected = fit_model(X, 5, affinity="nearest_neighbors", n_neighbors=20)
    np.testing.assert_array_equal(
        to_dense(model.affinity_matrix_), to_dense(expected.affinity_matrix_)
    )
    np.testing.assert_array_equal(model.predict(distances[:50]), model.labels_[:50])


@pytest.mark.parametrize("affinity", ["nearest_neighbors", "precomputed_nearest_neighbors"])
def test_a_disconnected_neighbor_graph_warns(affinity):
    X = make_column(*range(20), *range(100, 120))
    with pytest.warns(UserWarning, match="Graph is not fully connected: it has 2 components"):
        fit_model(cdist(X, X) if "precomputed" in affinity else X, 2, affinity=affinity)


@pytest.mark.parametrize(("interface", "expected"), SPARSE_INTERFACES.items())
@pytest.mark.parametrize(
    "affinity", ["auto", "rbf_neighbors", "nearest_neighbors", "precomputed_nearest_neighbors"]
)
def test_the_graph_follows_the_sparse_interface(affinity, interface, expected):
    X = make_column(*range(100)).repeat(2, axis=0)
    with sklearn.config_context(sparse_interface=interface):
        model = fit_model(cdist(X, X) if "precomputed" in affinity else X, 2, affinity=affinity)
    assert type(model.affinity_matrix_) is expected
    stored = pickle.dumps(model)
    assert b"csr_matrix" not in stored
    restored = pickle.loads(stored).affinity_matrix_
    assert type(restored) is expected
    assert (restored != model.affinity_matrix_).nnz == 0


@pytest.mark.parametrize(("interface", "expected"), SPARSE_INTERFACES.items())
def test_a_version_1_pickle_follows_the_sparse_interface(interface, expected):
    with sklearn.config_context(sparse_interface=interface):
        model = pickle.loads((STORED / "spectral.pickle").read_bytes())[0]
    assert type(model.affinity_matrix_) is expected


@pytest.mark.parametrize("container", SPARSE_INTERFACES.values())
def test_a_precomputed_affinity_keeps_its_type(container):
    W = container(np.kron(np.eye(2), np.ones((4, 4))))
    assert type(fit_model(W, 2, affinity="precomputed").affinity_matrix_) is container


@pytest.mark.parametrize("kind", LAPLACIANS)
@pytest.mark.parametrize("assign", ASSIGNMENTS)
def test_every_assignment_with_every_laplacian(assign, kind):
    X, groups = make_five_gaussians(1, 500)
    model = fit_model(X, 5, assign_labels=assign, laplacian=kind)
    assert adjusted_rand_score(groups, model.labels_) > 0.93


@pytest.mark.parametrize("assign", ASSIGNMENTS)
@pytest.mark.parametrize("n_components", [None, 1, 3, 15])
@pytest.mark.parametrize("affinity", ["auto", "rbf"])
def test_no_cluster_is_left_empty(affinity, n_components, assign):
    X = np.random.default_rng(3).normal(size=(30, 2))
    model = fit_model(X, 12, affinity=affinity, assign_labels=assign, n_components=n_components)
    assert np.unique(model.labels_).tolist() == list(range(12))


@pytest.mark.parametrize("container", [np.array, sparse.csr_matrix, sparse.coo_array])
@pytest.mark.parametrize("seed", range(3))
def test_components_are_clusters_and_are_never_split(container, seed):
    W, blocks = container(np.kron(np.eye(3), np.ones((4, 4)))), np.arange(12) // 4
    assert get_partition(spectral_clustering(W, n_clusters=3, random_state=seed)) == get_partition(
        blocks
    )
    with pytest.warns(UserWarning, match="3 components"):
        labels = spectral_clustering(W, n_clusters=2, random_state=seed)
    assert len(set(zip(blocks, labels, strict=True))) == 3
    assert set(labels) == {0, 1}


def test_a_kernel_that_underflows_is_refused():
    X, expected = make_column(0, 30, 60, 1000, 1030, 1060), [[0, 1, 2], [3, 4, 5]]
    assert get_partition(fit_model(X, 2).labels_) == expected
    assert get_partition(fit_model(X, 2, affinity="rbf", gamma=1e-4).labels_) == expected
    with pytest.raises(ValueError, match="gamma"):
        fit_model(X, 2, affinity="rbf")
    with pytest.raises(ValueError, match="gamma"):
        fit_model(X, 2, affinity="laplacian", gamma=100)


@pytest.mark.parametrize("solver", [None, "arpack", "lobpcg", "amg"])
def test_every_solver_name_on_a_small_graph(solver):
    W = sparse.csr_matrix(np.kron([[1, 0.01], [0.01, 1]], np.ones((3, 3))))
    labels = spectral_clustering(W, n_clusters=2, eigen_solver=solver, random_state=0)
    assert get_partition(labels) == [[0, 1, 2], [3, 4, 5]]


def test_a_dense_affinity_is_neither_copied_nor_changed():
    X = np.random.default_rng(0).random((400, 2))
    W = np.exp(-(cdist(X, X) ** 2))
    W.flags.writeable = False
    fit_model(W, 2, affinity="precomputed")
    tracemalloc.start()
    fit_model(W, 2, affinity="precomputed")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < W.nbytes


@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
def test_an_asymmetric_affinity_is_averaged(container):
    W = np.random.default_rng(0).random((40, 40))
    with pytest.warns(UserWarning, match="not symmetric"):
        model = fit_model(container(W), 3, affinity="precomputed")
    expected = fit_model((W + W.T) / 2, 3, affinity="precomputed")
    np.testing.assert_allclose(model.eigenvalues_, expected.eigenvalues_)


@pytest.mark.parametrize(
    ("X", "options", "message"),
    [
        (make_column(-5, -4, 1, 2), {"affinity": "linear"}, "negative affinity"),
        (np.ones((3, 4)), {"affinity": "precomputed"}, "square"),
        (1 - 2 * np.eye(3)[::-1], {"affinity": "precomputed"}, "negative.*row 0, column 2"),
        (sparse.csr_matrix(-np.eye(3)), {"affinity": "precomputed"}, "negative"),
        (
            cdist(*[make_five_gaussians(0, 50)[0]] * 2),
            {"affinity": "precomputed"},
            "distance matrix",
        ),
        (
            np.exp(-abs(make_column(*range(20)) - range(20))),
            {"metric": "precomputed"},
            "similarity",
        ),
        (np.eye(20) + 1, {"affinity": "precomputed_nearest_neighbors"}, "similarity"),
        (np.full((3, 3), np.inf), {"affinity": "precomputed"}, "infinity"),
        (sparse.eye(20), {"affinity": "precomputed_nearest_neighbors"}, "row 0 stores only 1"),
        (make_column(1, np.nan, 3), {}, "NaN"),
        (make_column(1), {}, "1 sample"),
        (make_column(1, 2, 3), {"n_clusters": 4}, "n_clusters"),
        (make_column(1, 2, 3), {"n_clusters": "many"}, "n_clusters"),
        (make_column(1, 2, 3), {"n_components": 4}, "n_components"),
        (make_column(1, 2, 3), {"affinity": "nearest_neighbors"}, "n_neighbors"),
        (make_column(1, 2, 3), {"affinity": "rbf_neighbors"}, "n_neighbors"),
        (make_column(1, 2, 3), {"affinity": "linear", "metric": "cosine"}, "metric"),
        (np.arange(2e6)[:, None], {"affinity": "rbf"}, "neighbor graph"),
        (np.arange(2e6)[:, None], {"affinity": "poly"}, "neighbor graph"),
    ],
)
def test_invalid_input_is_reported_and_changes_nothing(two_arcs, X, options, message):
    model = fit_model(two_arcs[0], 2).set_params(**options)
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match=message):
        model.fit(X)
    assert pickle.dumps(model) == before


@pytest.mark.parametrize("name", sorted(set(SpectralClustering().get_params())))
def test_every_option_is_checked(name):
    with pytest.raises(ValueError, match=name):
        SpectralClustering(**{"n_clusters": 2, name: "nonsense"}).fit(make_column(0, 1, 5, 6))


@pytest.mark.parametrize("values", [(0, 1, 5), (7,)])
def test_too_few_distinct_rows_warn(values):
    with pytest.warns(ConvergenceWarning, match=f"only {len(values)} distinct.*=4"):
        model = fit_model(np.repeat(make_column(*values), 4, axis=0), 4)
    assert get_partition(model.labels_) == get_partition(np.arange(4 * len(values)) // 4)


def test_unconverged_vectors_warn(monkeypatch):
    monkeypatch.setattr(planning, "_MAX_ITER", 1)
    with (
        planning.force_eigensolver("multigrid"),
        pytest.warns(ConvergenceWarning, match="did not converge"),
    ):
        fit_model(make_five_gaussians(0)[0], 5)


@pytest.mark.parametrize("options", [{}, {"gamma": 0.5}, {"affinity": "laplacian"}], ids=str)
def test_predict_labels_new_rows_and_survives_pickling(options):
    (X, _), (new, groups) = make_five_gaussians(0, 500), make_five_gaussians(1)
    model = fit_model(X, 5, **options)
    X[:] = 0
    stored = pickle.dumps(model)
    assert b"_methods" not in stored
    assert adjusted_rand_score(groups, pickle.loads(stored).predict(new)) > 0.93


@pytest.mark.parametrize("container", [np.array, sparse.csr_array, pd.DataFrame])
@pytest.mark.parametrize(
    "options",
    [{}, {"gamma": 0.5}, {"affinity": "laplacian"}, {"affinity": "rbf_neighbors"}],
    ids=str,
)
def test_no_training_value_is_stored_by_default(options, container):
    X = make_five_gaussians(0, 100)[0]
    model = SpectralClustering(5, random_state=0, **options)
    assert not hasattr(model, "predict")
    stored = pickle.dumps(model.fit(container(X)))
    assert not any(value.tobytes() in stored for value in X.flat)
    with pytest.raises(AttributeError, match="prediction_data=True"):
        pickle.loads(stored).set_params(prediction_data=True).predict(X)
    assert X[7, 1].tobytes() in pickle.dumps(fit_model(container(X), 5, **options))


def test_no_category_is_stored_by_default():
    table = pd.DataFrame({"x": np.arange(40) % 20, "email": [f"{i}@example" for i in range(40)]})
    assert b"@example" not in pickle.dumps(SpectralClustering(2, metric="gower").fit(table))


@pytest.mark.parametrize("parameter", ["affinity", "metric"])
def test_precomputed_input_needs_no_prediction_data(parameter):
    D = cdist(*[make_five_gaussians(0, 200)[0]] * 2)
    X = np.exp(-D) if parameter == "affinity" else D
    model = fit_model(X, 5, prediction_data=False, **{parameter: "precomputed"})
    assert (model.predict(X) == model.labels_).mean() > 0.98


def test_a_version_1_pickle_has_prediction_data():
    assert pickle.loads((STORED / "spectral.pickle").read_bytes())[0].prediction_data is True


@pytest.mark.parametrize("kind", LAPLACIANS)
@pytest.mark.parametrize("container", [np.array, sparse.csr_matrix])
def test_predict_after_a_precomputed_fit(container, kind):
    X, new = make_five_gaussians(0, 300)[0], 1.2 * make_five_gaussians(1, 200)[0]
    W, to_new = (container(np.exp(-cdist(rows, X))) for rows in (X, new))
    model = fit_model(W, 5, affinity="precomputed", laplacian=kind)
    assert (model.predict(to_new) == model.labels_[cdist(new, X).argmin(axis=1)]).mean() > 0.93
    with pytest.raises(ValueError, match="features"):
        model.predict(to_new[:, :10])
    with pytest.raises(ValueError, match="Row 0 has no affinity"):
        model.predict(to_new * 0)


def test_containers_give_the_same_labels(two_arcs):
    X, arcs = two_arcs
    wide = sparse.hstack([sparse.csr_matrix(X), sparse.csr_matrix((200, 60))])
    constant = np.c_[X, np.ones(200)]
    for rows in X.tolist(), X.astype("f4"), np.asfortranarray(X), pd.DataFrame(X), wide, constant:
        assert get_partition(fit_model(rows, 2).labels_) == get_partition(arcs)


def test_cosine_neighbors_ignore_length():
    rng = np.random.default_rng(0)
    groups = np.arange(300) % 3
    X = np.eye(3, 20)[groups] + 0.1 * rng.normal(size=(300, 20))
    X *= 10 ** rng.uniform(-3, 3, (300, 1))
    assert get_partition(fit_model(X, 3, metric="cosine").labels_) == get_partition(groups)


def test_a_mixed_table():
    groups = np.arange(90) % 3
    sizes = groups + np.random.default_rng(0).normal(0, 0.2, 90)
    table = pd.DataFrame({"size": sizes, "kind": np.array(["a", "b", "c"])[groups]})
    model = fit_model(table, 3, metric="gower")
    assert get_partition(model.labels_) == get_partition(groups)
    np.testing.assert_array_equal(model.predict(table), model.labels_)


@pytest.mark.parametrize("metric", ["gower", "nan_euclidean"])
def test_rows_with_few_values_do_not_join_clusters(metric):
    groups = np.arange(150) % 3
    X = 8 * np.eye(3, 6)[groups] + np.random.default_rng(0).normal(size=(150, 6))
    incomplete = np.full((5, 6), np.nan)
    incomplete[:, 5] = np.linspace(-0.5, 0.5, 5)
    model = fit_model(np.vstack([X, incomplete]), 3, metric=metric)
    assert get_partition(model.labels_[:150]) == get_partition(groups)
    np.testing.assert_array_equal(model.predict(X), model.labels_[:150])


def test_in_a_pipeline_and_a_grid_search():
    X, groups = make_five_gaussians(0, 450)
    pipeline = make_pipeline(
        StandardScaler(), SpectralClustering(random_state=0, prediction_data=True)
    )
    grid = {"spectralclustering__n_clusters": [2, 5]}
    search = GridSearchCV(pipeline, grid, scoring="adjusted_rand_score", cv=3).fit(X, groups)
    assert search.best_params_ == {"spectralclustering__n_clusters": 5}
