"""Benchmark fastclust against its peers, and print time, speedup, peak extra memory and quality."""

import argparse
import re
import sys
from collections.abc import Sequence
from pathlib import Path

from fastclust.bench import report
from fastclust.bench.case import FASTCLUST, BenchmarkCase, list_families, load_cases
from fastclust.bench.runner import CaseResult, run_case
from fastclust.bench.timing import prepare_environment

import fastclust


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the selected benchmarks; return 1 if fastclust failed in any."""
    parser = _build_parser()
    options = parser.parse_args(arguments)
    if unknown := set(options.family) - set(list_families()):
        parser.error(f"no family {unknown.pop()!r}; choose from {', '.join(list_families())}")
    selected = [
        (family, case)
        for family in options.family or list_families()
        for case in load_cases(family)
        if _is_selected(case, options)
    ]
    if not selected:
        parser.error("no benchmark matches; see --list --full --untuned --sweep")
    if options.list:
        for family, case in selected:
            print(f"{family}: {case.name} [{case.suite}] against {'; '.join(case.peers)}")
        return 0

    prepare_environment()
    print(report.describe_machine())
    fastclust.show_config()
    results: list[CaseResult] = []
    for family, case in selected:
        implementations = _select_implementations(case, options)
        results.append(
            run_case(family, case, implementations, options.timeout, options.timeout_factor)
        )
        print(f"\n{report.format_text(results[-1])}", flush=True)
        # Written after every case, so that an interrupted run keeps what it measured.
        if options.json:
            options.json.write_text(report.format_json(results), encoding="utf-8")
        if options.markdown:
            options.markdown.write_text(report.format_markdown(results), encoding="utf-8")
    if options.chart:
        report.draw_chart(results, options.chart)

    ranked = [result for result in results if result.speedup is not None]
    ranked.sort(key=lambda result: (result.speedup or 0.0) / result.target_speedup)
    if len(ranked) > 1:
        print("\nThe lowest speedups relative to their targets")
        for result in ranked[:10]:
            print(f"  {result.speedup:6.3g}  {result.case}: {report.get_status(result)}")
    own_timings = [result.get_timing(FASTCLUST) for result in results]
    return int(any(timing and timing.note.startswith("failed") for timing in own_timings))


def _is_selected(case: BenchmarkCase, options: argparse.Namespace) -> bool:
    if options.match and not options.match.search(case.name):
        return False
    if options.suites:
        return case.suite in options.suites or (case.suite == "quick" and "full" in options.suites)
    return case.suite != "sweep" if options.match else case.suite == "quick"


def _select_implementations(case: BenchmarkCase, options: argparse.Namespace) -> list[str]:
    if options.ours:
        return [FASTCLUST]
    names = [FASTCLUST, *case.peers]
    if options.first_peer:
        return [name for name in names if name in (*names[:2], case.reference)]
    return [name for name in names if not options.only or options.only.search(name)]


def _parse_pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text, re.IGNORECASE)
    except re.error as error:
        raise argparse.ArgumentTypeError(f"not a regular expression: {error}") from error


def _build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m fastclust.bench", description=__doc__)
    add = parser.add_argument
    add("family", nargs="*", help=f"any of {', '.join(list_families())} (default: all)")
    for suite, description in {
        "full": "every headline benchmark, not just the quick ones on pip-installable data",
        "untuned": "other calls, and shapes that the code was not tuned to",
        "sweep": "a grid of sizes, feature counts, layouts and interfaces",
    }.items():
        add(f"--{suite}", dest="suites", action="append_const", const=suite, help=description)
    add("-k", dest="match", type=_parse_pattern, metavar="REGEX", help="select benchmarks by name")
    add("--list", action="store_true", help="list the selected benchmarks and exit")

    add_filter = parser.add_mutually_exclusive_group().add_argument
    add_filter("--ours", action="store_true", help="time fastclust alone")
    add_filter("--first-peer", action="store_true", help="time only the likely fastest peer")
    add_filter(
        "--only", type=_parse_pattern, metavar="REGEX", help="select implementations by name"
    )
    add(
        "--timeout",
        "--limit",
        type=float,
        default=180,
        metavar="SECONDS",
        help="for one call (default: 180)",
    )
    add(
        "--timeout-factor",
        "--patience",
        type=float,
        default=1.5,
        metavar="FACTOR",
        help="stop a peer that takes this many times the fastest peer's time (default: 1.5)",
    )
    add("--json", type=Path, metavar="FILE", help="write every measurement")
    add("--markdown", type=Path, metavar="FILE", help="write a table of the speedups")
    add("--chart", type=Path, metavar="PICTURE", help="draw the speedups")
    return parser


if __name__ == "__main__":
    sys.exit(main())
