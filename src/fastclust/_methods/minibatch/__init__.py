"""Mini-batch k-means (Sculley, "Web-scale k-means clustering", 2010)."""

from fastclust._methods.minibatch.fit import MiniBatchResult, fit_minibatch
from fastclust._methods.minibatch.options import MiniBatchOptions
from fastclust._methods.minibatch.start import choose_init_size, choose_initial_centers
from fastclust._methods.minibatch.stream import StreamState, learn_batch
from fastclust._methods.minibatch.validation import validate_centers

__all__ = [
    "MiniBatchOptions",
    "MiniBatchResult",
    "StreamState",
    "choose_init_size",
    "choose_initial_centers",
    "fit_minibatch",
    "learn_batch",
    "validate_centers",
]
