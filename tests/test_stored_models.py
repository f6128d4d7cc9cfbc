"""Models pickled by earlier releases load, and answer as they did. stored/make.py makes them."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from sklearn.base import clone

import fastclust

STORED = sorted(Path(__file__).parent.glob("stored/v*/*.pickle"))


class PlainUnpickler(pickle.Unpickler):
    """Admits only names that will stay: our estimators, and plain containers."""

    def find_class(self, module, name):
        cls = super().find_class(module, name)
        is_estimator = name in fastclust.__all__ and cls is getattr(fastclust, name)
        assert is_estimator or module.partition(".")[0] in ("builtins", "numpy", "scipy"), (
            module,
            name,
        )
        return cls


def load_model(path):
    with path.open("rb") as file:
        return PlainUnpickler(file).load()


@pytest.mark.parametrize("path", STORED, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_stored_model_answers_the_same(path, simd):
    model, X, new, answers = load_model(path)
    for method, expected in answers.items():
        np.testing.assert_allclose(getattr(model, method)(new), expected, rtol=1e-9)
    assert clone(model).fit(X).labels_.shape == model.labels_.shape


def test_every_estimator_is_stored():
    estimators = {name for name in fastclust.__all__ if name[0].isupper()}
    assert {type(load_model(path)[0]).__name__ for path in STORED} == estimators


@pytest.mark.parametrize("path", [path for path in STORED if path.stem == "minibatch_stream"])
def test_a_stored_stream_continues(path):
    model, X, new, answers = load_model(path)
    n_steps = model.n_steps_
    np.testing.assert_array_equal(model.partial_fit(X).predict(new), answers["predict"])
    assert model.n_steps_ == n_steps + 1
