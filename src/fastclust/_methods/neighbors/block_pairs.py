"""Schedule all pairs of row blocks so that concurrent tasks never share a block."""

from collections.abc import Callable, Iterator
from itertools import pairwise

from fastclust._runtime.threads import run_tasks


def schedule_pairs(blocks: list[slice]) -> Iterator[list[tuple[slice, slice]]]:
    """Yield len(`blocks`) rounds of disjoint pairs, which cover each (i, j) with i <= j once."""
    count = len(blocks)
    is_even = count % 2 == 0
    if is_even:
        yield [(block, block) for block in blocks]
    # Round-robin by the circle method, on an odd number of positions.
    size = count - is_even
    for center in range(size):
        pairs = [(center, size if is_even else center)]
        pairs += [((center + i) % size, (center - i) % size) for i in range(1, size // 2 + 1)]
        yield [(blocks[min(pair)], blocks[max(pair)]) for pair in pairs]


def run_block_pairs(visit: Callable[[slice, slice], None], n: int, max_size: int) -> None:
    """Call `visit` on each pair of blocks of at most `max_size` of `n` rows, in a fixed order."""
    count = -(-n // max_size)
    count += count % 2 if count > 1 else 0
    blocks = [slice(*ends) for ends in pairwise(n * i // count for i in range(count + 1))]
    for pairs in schedule_pairs(blocks):
        run_tasks(lambda pair: visit(*pair), pairs)
