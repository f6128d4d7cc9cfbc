import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from classic import make_five_gaussians
from fastclust import SpectralClustering, config_context
from fastclust._methods.spectral import fit as method
from oracles.spectral import compute_normalized_cut

pytestmark = pytest.mark.filterwarnings("error")


def test_cuts_are_refined(monkeypatch):
    X = np.random.default_rng(0).random((8000, 2))
    refined = SpectralClustering(4, random_state=0, affinity="nearest_neighbors").fit(X)
    monkeypatch.setattr(method, "refine_cut", lambda graph, labels, k: labels)
    unrefined = SpectralClustering(4, random_state=0, affinity="nearest_neighbors").fit(X)
    cuts = [
        compute_normalized_cut(model.affinity_matrix_, model.labels_)
        for model in (refined, unrefined)
    ]
    assert cuts[0] < 0.9 * cuts[1]
    assert adjusted_rand_score(refined.labels_, unrefined.labels_) > 0.97


@pytest.mark.parametrize(("n", "options"), [(25_000, {}), (1200, {"gamma": 1.0})], ids=str)
def test_results_do_not_depend_on_the_thread_count(n, options):
    X, groups = make_five_gaussians(0, n)
    models = []
    for n_threads in 1, 3:
        with config_context(n_threads=n_threads):
            models.append(SpectralClustering(5, random_state=0, **options).fit(X))
    np.testing.assert_array_equal(models[0].embedding_, models[1].embedding_)
    np.testing.assert_array_equal(models[0].labels_, models[1].labels_)
    assert adjusted_rand_score(groups, models[0].labels_) > 0.96
