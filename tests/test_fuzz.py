"""A seeded subset of the fuzz cases. docs/platforms.md says how to run them all."""

import pytest

from fuzz.calls import CALLS
from fuzz.cases import ACCEPTED, make_generator, run_case

N_SEEDS, MIN_SEEDS = 60, 10


@pytest.mark.parametrize("name", CALLS)
def test_a_valid_result_or_a_clear_error(name, simd):
    outcomes = []
    for seed in range(max(MIN_SEEDS, int(N_SEEDS * CALLS[name].weight))):
        generator = make_generator(name, seed)
        try:
            outcomes.append(run_case(name, generator))
        except Exception as error:
            error.add_note(f"python -m fuzz {name} --seed {seed}: {'; '.join(generator.case_log)}")
            raise
    # A generator whose inputs are all rejected would reach no kernel.
    assert outcomes.count(ACCEPTED) >= len(outcomes) // 5
