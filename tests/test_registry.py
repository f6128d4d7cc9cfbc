"""The registry of methods agrees with the public API, and is cheap to import."""

import subprocess
import sys

import numpy as np
import pytest

import fastclust
from classic import make_five_gaussians
from fastclust._methods.adapters.base import Adapter
from fastclust._registry import METHODS


def test_every_public_estimator_is_registered_once():
    classes = [name for name in fastclust.__all__ if isinstance(getattr(fastclust, name), type)]
    assert sorted(method.estimator for method in METHODS) == sorted(classes)
    assert all(issubclass(method.load_adapter(), Adapter) for method in METHODS)


def test_the_parser_imports_no_algorithm_and_the_adapters_no_scikit_learn():
    script = (
        "import sys; from fastclust.cli.arguments import build_parser; build_parser()\n"
        "assert not {'numpy', 'fastclust._methods'} & set(sys.modules)\n"
        "from fastclust._registry import METHODS\n"
        "for method in METHODS: method.load_adapter()\n"
        "assert 'sklearn' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("base", [fastclust.KMeans, fastclust.KMedoids])
def test_select_k_calls_the_fit_of_a_subclass_at_every_k(base):
    fitted_ks = []

    class Subclass(base):
        def fit(self, X, y=None, sample_weight=None):
            fitted_ks.append(self.n_clusters)
            return super().fit(X, sample_weight=sample_weight)

    X, _ = make_five_gaussians(0, 300)
    selection = fastclust.select_k(X, range(2, 8), estimator=Subclass(), random_state=0)
    assert selection.best_k == 5
    assert np.unique(fitted_ks).tolist() == list(range(2, 8))
