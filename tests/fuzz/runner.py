"""Run many fuzz cases, surviving crashes and hangs: cd tests && python -m fuzz."""

import argparse
import faulthandler
import math
import multiprocessing
import os
import re
import signal
import sys
import traceback
from collections import Counter, defaultdict

from fuzz.calls import CALLS
from fuzz.cases import ACCEPTED, REJECTED, make_generator, run_case

TIMEOUT_SECONDS = 30  # Of CPU time, so that a busy machine reports no false hang.


def run_worker(cases, parent, verbose):
    faulthandler.enable()
    faulthandler.register(signal.SIGPROF, chain=True)
    # With bounds checks on, a kernel that cannot raise reports a bad index this way.
    sys.unraisablehook = lambda error: (sys.__unraisablehook__(error), os._exit(1))
    for name, seed in cases:
        signal.setitimer(signal.ITIMER_PROF, TIMEOUT_SECONDS)
        generator = make_generator(name, seed)
        try:
            outcome = run_case(name, generator)
        except Exception as error:
            if verbose:
                traceback.print_exc()
            frames = traceback.extract_tb(error.__traceback__)
            own_frames = [frame for frame in frames if "fastclust" in frame.filename] or frames
            message = re.sub(r"-?\d[\d.e+]*", "#", str(error).partition("\n")[0])[:100]
            outcome = f"{type(error).__name__} in {own_frames[-1].name}: {message}"
        parent.send((outcome, "; ".join(generator.case_log)))


def run_cases(cases, verbose):
    """Yield each case with its outcome and log, from a child that is restarted on a crash."""
    n_done = 0
    while n_done < len(cases):
        receiver, sender = multiprocessing.Pipe(duplex=False)
        child = multiprocessing.Process(target=run_worker, args=(cases[n_done:], sender, verbose))
        child.start()
        sender.close()
        try:
            while n_done < len(cases):
                yield cases[n_done], *receiver.recv()
                n_done += 1
        except EOFError:
            child.join()
            timed_out = child.exitcode == -signal.SIGPROF
            yield (
                cases[n_done],
                "hang" if timed_out else f"crash with exit code {child.exitcode}",
                "",
            )
            n_done += 1
        child.join()


def schedule_cases(names, count, first_seed):
    """Return at least `count` interleaved cases, divided among the calls by weight."""
    count_per_weight = count / sum(CALLS[name].weight for name in names)
    schedule = [
        (index / CALLS[name].weight, name, first_seed + index)
        for name in names
        for index in range(math.ceil(count_per_weight * CALLS[name].weight))
    ]
    return [(name, seed) for _, name, seed in sorted(schedule)]


def main():
    parser = argparse.ArgumentParser("python -m fuzz", description=__doc__)
    parser.add_argument("calls", nargs="*", help=f"any of {', '.join(CALLS)} (default: all)")
    parser.add_argument("--count", type=int, default=100_000, help="inputs in all")
    parser.add_argument("--first", type=int, default=0, help="the first seed of each call")
    parser.add_argument("--seed", type=int, help="run this seed alone, with a traceback")
    options = parser.parse_args()
    names, is_single_seed = options.calls or list(CALLS), options.seed is not None
    if is_single_seed:
        cases = [(name, options.seed) for name in names]
    else:
        cases = schedule_cases(names, options.count, options.first)

    counts, failures = defaultdict(Counter), Counter()
    for (name, seed), outcome, case_log in run_cases(cases, is_single_seed):
        is_failure = outcome not in (ACCEPTED, REJECTED)
        counts[name]["failures" if is_failure else outcome] += 1
        failures[name, outcome] += is_failure
        if is_single_seed or (is_failure and failures[name, outcome] <= 2):
            print(f"{name} --seed {seed}: {outcome}\n    {case_log}", flush=True)
    for name, count in {**counts, "all": sum(counts.values(), Counter())}.items():
        print(f"{name:22}", *(f"{count[key]:7} {key}" for key in (ACCEPTED, REJECTED, "failures")))
    return int(failures.total() > 0)
