"""The command from start to end: read, select the features, cluster, write, report."""

import json
import sys
from argparse import Namespace
from contextlib import ExitStack

import polars as pl

from fastclust import config_context
from fastclust._methods.adapters.base import Clustering
from fastclust._runtime.thread_limit import get_default_thread_count
from fastclust.cli import writing
from fastclust.cli.errors import CommandError, format_count
from fastclust.cli.features import select_features
from fastclust.cli.job import Job
from fastclust.cli.matrices import standardize_features
from fastclust.cli.reading import read_table
from fastclust.cli.summary import Summary, build_summary, format_summary
from fastclust.cli.table import SourceTable

_PICTURE_SUFFIXES = (".png", ".svg", ".pdf", ".jpg", ".jpeg")


def run_command(arguments: Namespace) -> None:
    if getattr(arguments, "metric", None) == "gower" and arguments.scale:
        raise CommandError("--metric gower scales each column by its range: leave out --scale")
    if arguments.output not in (None, "-"):
        writing.check_destination(arguments.output, arguments.file, writing.SUFFIXES)
    if arguments.plot is not None:
        writing.check_destination(arguments.plot, arguments.file, _PICTURE_SUFFIXES)
    # Polars sizes its pool by the container's CPU quota.
    n_threads = arguments.threads or get_default_thread_count(pl.thread_pool_size())
    with config_context(n_threads=n_threads, progress=sys.stderr.isatty()):
        try:
            table = read_table(arguments)
            features = select_features(table, arguments)
        except CommandError as error:
            source = "standard input" if arguments.file == "-" else arguments.file
            raise CommandError(f"{source}: {error}") from error
        if (arguments.output or "").lower().endswith(".xlsx"):
            writing.check_sheet_size(len(table.cells), len(table.header) + 1)
        job = Job(standardize_features(features) if arguments.scale else features, arguments)
        result = job.cluster_rows()
        summary = build_summary(job, result, len(table.cells))
        _save_outputs(table, job, result, summary)
    stream = sys.stderr if arguments.output == "-" else sys.stdout
    text = json.dumps(summary, allow_nan=False) if arguments.json else format_summary(summary)
    encoding = stream.encoding or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding), file=stream)


def _save_outputs(table: SourceTable, job: Job, result: Clustering, summary: Summary) -> None:
    arguments = job.arguments
    with ExitStack() as files:  # the picture is renamed only once the table is complete
        if arguments.plot:
            from fastclust.cli.picture import draw_picture

            file = files.enter_context(writing.open_atomic(arguments.plot))
            draw_picture(job, result, arguments.plot, file)
            file.flush()
            summary["plot"] = arguments.plot
        if arguments.output:
            added = writing.build_added_columns(table, job.features.kept, result)
            labeled = writing.LabeledTable(table, job.features, added)
            count = writing.write_table(labeled, arguments.output, arguments.verbatim)
            name = added.columns[0]
            summary.update(output=arguments.output, label_column=name, apostrophes=count)
            if name != "cluster":
                summary["notes"].append(f"the input has results already; ours are {name!r}")
            if count:
                cells = f"{format_count(count, 'cell')} that a spreadsheet would run as a formula"
                summary["notes"].append(f"put an apostrophe before {cells} (see --verbatim)")
