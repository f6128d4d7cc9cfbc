from fastclust._kernels.core.rows import Rows

def summarize_memberships(
    memberships: Rows, start: int, stop: int, min_sum: float, max_sum: float, with_entropy: bool
) -> tuple[int, float, float, float]: ...
