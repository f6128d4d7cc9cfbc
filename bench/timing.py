"""Time one implementation in a separate process."""

import gc
import multiprocessing
import os
import pickle
import re
import time
import warnings
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from statistics import fmean
from typing import Any

from fastclust.bench.case import FASTCLUST, BenchmarkCase, Call, load_cases

REPEAT_SECONDS = {"quick": 0.7, "full": 0.7, "untuned": 0.4, "sweep": 0.15}
"""Short calls are repeated for this long, and the best time counts."""

AVX2_ENVIRONMENT = {
    "OPENBLAS_CORETYPE": "Haswell",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "FAISS_OPT_LEVEL": "avx2",
}

PIP_ARGUMENTS = {
    "faiss": "faiss-cpu",
    "fcmeans": "pydantic tqdm && pip install --no-deps fuzzy-c-means",
    "skfuzzy": "scikit-fuzzy",
    "skimage": "scikit-image",
    "sklearnex": "scikit-learn-intelex",
}


@dataclass(frozen=True)
class Timing:
    """An implementation's measurements, or in `note` the reason that there are none."""

    implementation: str
    seconds: float | None = None
    extra_bytes: int | None = None
    quality: float | None = None
    note: str = ""


def format_install_command(error: ModuleNotFoundError) -> str:
    """Return the command that installs a missing module."""
    module = str(error.name).partition(".")[0]
    return f"pip install {PIP_ARGUMENTS.get(module, module)}"


def prepare_environment() -> None:
    """Give the peers their best BLAS, or restrict them to AVX2 when fastclust is."""
    os.environ.pop("OPENBLAS_CORETYPE", None)
    os.environ.pop("OPENBLAS_L2_SIZE", None)
    if os.environ.get("FASTCLUST_SIMD") == "avx2":
        os.environ.update(AVX2_ENVIRONMENT)


def time_implementation(
    family: str, case: BenchmarkCase, implementation: str, data: Path, timeout: float
) -> Timing:
    """Time `implementation` on the pickled `data`, and stop any call after `timeout` seconds."""
    context = _get_process_context()
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(
        target=_run_worker, args=(sender, family, case.name, implementation, data)
    )
    process.start()
    sender.close()
    try:
        # The child sends True when a timed call starts, False when it ends, and last its Timing.
        is_timing = False
        while receiver.poll(timeout if is_timing else None):
            message = receiver.recv()
            if isinstance(message, Timing):
                return message
            is_timing = message
        return Timing(implementation, note=f"stopped after {timeout:.3g} s")
    except EOFError:
        process.join()
        return Timing(implementation, note=f"failed: exit code {process.exitcode}")
    finally:
        process.kill()
        process.join()


def _get_process_context() -> Any:
    """Fork from a clean server where possible, which saves a second of imports each time."""
    if "forkserver" not in multiprocessing.get_all_start_methods():
        return multiprocessing.get_context("spawn")
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__, "sklearn.cluster"])
    return context


def _run_worker(
    parent: Connection, family: str, case_name: str, implementation: str, data: Path
) -> None:
    warnings.simplefilter("ignore")
    case = next(case for case in load_cases(family) if case.name == case_name)
    try:
        with data.open("rb") as file:
            timing = _measure_calls(parent, case, implementation, pickle.load(file))
    except ModuleNotFoundError as error:
        timing = Timing(implementation, note=f"missing: {format_install_command(error)}")
    except Exception as error:
        timing = Timing(implementation, note=f"failed: {error!r:.200}")
    parent.send(timing)


def _measure_calls(
    parent: Connection, case: BenchmarkCase, implementation: str, data: Any
) -> Timing:
    prepare = case.ours if implementation == FASTCLUST else case.peers[implementation]
    seed_options = [{"seed": seed} for seed in range(case.seeds)] or [{}]
    times, results, peaks = [], [], []
    for seed_option in seed_options:
        call = prepare(data, **case.options, **seed_option)
        gc.freeze()  # Otherwise a collection in the timed call would traverse every module.
        before = _reset_peak_memory()
        parent.send(True)
        seconds, result = time_call(call)
        parent.send(False)
        if before is not None:
            peaks.append(_read_peak_memory() - before)
        total_seconds = seconds
        while total_seconds < REPEAT_SECONDS[case.suite] / len(seed_options):
            elapsed = time_call(call)[0]
            seconds, total_seconds = min(seconds, elapsed), total_seconds + elapsed
        times.append(seconds)
        results.append(result)
    # Measured last, since BLAS's threads keep spinning after a product.
    quality = fmean(case.quality.measure(data, result) for result in results)
    return Timing(implementation, fmean(times), max(peaks, default=None), quality)


def time_call(call: Call) -> tuple[float, Any]:
    start = time.perf_counter()
    result = call()
    return time.perf_counter() - start, result


def _reset_peak_memory() -> int | None:
    """Reset Linux's peak resident set size to the current size, and return it."""
    try:
        Path("/proc/self/clear_refs").write_text("5")
    except OSError:
        return None
    return _read_peak_memory()


def _read_peak_memory() -> int:
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])
