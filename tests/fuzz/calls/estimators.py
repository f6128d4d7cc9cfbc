"""Every registered estimator, with default parameters."""

import fastclust
from fastclust._registry import METHODS
from fuzz.calls.common import fuzz_target
from fuzz.checks import check_labels


@fuzz_target(weight=0.5)
def fuzz_default_estimators(generator):
    X, name = generator.make_array(max_rows=129), generator.choose(*METHODS).estimator
    generator.case_log.append(name)
    model = getattr(fastclust, name)(generator.choose_k(len(X)))
    if "random_state" in model.get_params():
        model.set_params(random_state=0)
    check_labels(model.fit_predict(generator.wrap_array(X)), len(X), len(X))
