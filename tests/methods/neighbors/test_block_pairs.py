from itertools import combinations_with_replacement

import pytest

from fastclust._methods.neighbors.block_pairs import schedule_pairs


@pytest.mark.parametrize("count", range(1, 9))
def test_rounds_are_disjoint_and_cover_each_pair_once(count):
    blocks = [slice(i, i + 1) for i in range(count)]
    rounds = [[(a.start, b.start) for a, b in pairs] for pairs in schedule_pairs(blocks)]
    assert len(rounds) == count
    for pairs in rounds:
        assert sorted(index for pair in pairs for index in set(pair)) == list(range(count))
    actual = sorted(pair for pairs in rounds for pair in pairs)
    assert actual == list(combinations_with_replacement(range(count), 2))
