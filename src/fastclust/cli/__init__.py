"""The `fastclust` command. This file turns every failure into one line and an exit status."""

import atexit
import gc
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from importlib.util import find_spec

from fastclust.cli.arguments import parse_arguments
from fastclust.cli.errors import CommandError, replace_control_characters

_CLI_MODULES = ["polars", "pyarrow", "python_calamine", "price_parser", "xlsxwriter", "tqdm"]


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command. Return 0, 1 for a failure, or 128 + the number of an ending signal."""
    arguments = parse_arguments(argv)
    if argv is None:  # garbage collection would slow our own process's imports and exit
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
    try:
        if not all(map(find_spec, _CLI_MODULES + ["matplotlib"] * bool(arguments.plot))):
            install = f'pip install ".[{"cli,plot" if arguments.plot else "cli"}]"'
            raise CommandError(f"packages are missing; in fastclust's source tree, run: {install}")
        from fastclust.cli.command import run_command

        if argv is None:  # remove Polars' handler, with which one Ctrl-C raises twice
            signal.signal(signal.SIGINT, signal.getsignal(signal.SIGINT))
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: _print_message(f"warning: {message}")
            run_command(arguments)
        sys.stdout.flush()
    except KeyboardInterrupt as interrupt:
        _print_message("interrupted")
        return 128 + (next(iter(interrupt.args), None) or signal.SIGINT)
    except BrokenPipeError:
        # The reader, such as `head`, closed the pipe. Python's flush at exit would fail too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except Exception as error:
        if os.environ.get("FASTCLUST_TRACEBACK"):
            raise
        _print_message(f"error: {_describe_error(error)}")
        return 1
    return 0


def _describe_error(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    if isinstance(error, ValueError):
        return str(error)
    if isinstance(error, MemoryError):
        return f"out of memory. {error}"
    return f"{type(error).__name__}: {error} (FASTCLUST_TRACEBACK=1 shows where)"


def _print_message(message: str) -> None:
    print(f"fastclust: {replace_control_characters(message).strip()}", file=sys.stderr)
