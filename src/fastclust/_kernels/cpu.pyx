"""Which of the built instruction sets this processor and operating system can run."""

cdef extern from "targets.h":
    enum:
        BUILT_BASELINE
        BUILT_AVX2
        BUILT_AVX512
        EMULATED_AVX512

cdef extern from "core/vec.hpp" namespace "vec":
    bint runs_avx2()
    bint runs_avx512()


def usable_targets():
    """Their names, slowest first."""
    usable = {
        "baseline": BUILT_BASELINE,
        "avx2": BUILT_AVX2 and runs_avx2(),
        "avx512": BUILT_AVX512 and (runs_avx2() if EMULATED_AVX512 else runs_avx512()),
    }
    return [name for name in usable if usable[name]]
