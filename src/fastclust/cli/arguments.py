"""The command line. Nothing heavy is imported here, so that `--help` is instant."""

import argparse
import codecs
import contextlib
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NoReturn

from fastclust._registry import COMMANDS, Command, Option
from fastclust.cli.errors import GOWER_ADVICE, replace_control_characters

_USAGE = "%(prog)s FILE [options]"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        if "--metric" in message and "gower" in message:
            message = f"this method averages rows, so it needs numbers; for text, {GOWER_ADVICE}"
        message = replace_control_characters(message)
        self.exit(2, f"fastclust: error: {message} (see {self.prog} --help)\n")


class _ShowVersion(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        from fastclust import show_config

        show_config()
        parser.exit()


def _parse_integer(text: str, minimum: int = 1, or_auto: bool = False) -> int | str:
    if (or_auto and text == "auto") or (text.isdecimal() and int(text) >= minimum):
        return text if text == "auto" else int(text)
    expected = f"a whole number of at least {minimum}{', or auto' if or_auto else ''}"
    raise argparse.ArgumentTypeError(f"expected {expected}, not {text!r}")


_parse_count = partial(_parse_integer, minimum=0)


def _parse_tolerance(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 <= float(text) < math.inf:
            return float(text)
    raise argparse.ArgumentTypeError(f"expected a number of at least 0, not {text!r}")


def _parse_delimiter(text: str) -> str:
    text = {"tab": "\t", r"\t": "\t", "space": " "}.get(text, text)
    if len(text.encode()) != 1 or text in '"\r\n':
        raise argparse.ArgumentTypeError(f"expected one ASCII character or 'tab', not {text!r}")
    return text


def _parse_encoding(text: str) -> str:
    try:
        "".encode(text)
        return codecs.lookup(text).name
    except LookupError:
        raise argparse.ArgumentTypeError(f"unknown encoding {text!r}") from None


def parse_arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    return build_parser().parse_args(argv)


def build_parser() -> argparse.ArgumentParser:
    style: Any = {"formatter_class": argparse.RawDescriptionHelpFormatter, "allow_abbrev": False}
    examples = {name: f"  fastclust {name} {each.example}" for name, (_, each) in COMMANDS.items()}
    parser = _Parser(prog="fastclust", epilog="\n".join(["examples:", *examples.values()]), **style)
    parser.description = "Cluster the rows of a table. `fastclust METHOD --help` lists the options."
    parser.add_argument("--version", action=_ShowVersion, nargs=0, help="show the version and exit")
    methods = parser.add_subparsers(dest="method", required=True, metavar="METHOD", title="methods")
    for name, (_, command) in COMMANDS.items():
        purpose = command.description
        texts: Any = {"description": f"{name}: {purpose}", "epilog": f"example:\n{examples[name]}"}
        method = methods.add_parser(name, help=purpose, usage=_USAGE, **texts, **style)
        _add_main_options(method, command)
        add = method.add_argument_group(f"{name} options").add_argument
        _add_method_options(add, [option for option in command.options if not option.replaces_k])
        _add_file_options(method)
    return parser


def _add_main_options(parser: argparse.ArgumentParser, command: Command) -> None:
    add = parser.add_argument
    add("file", metavar="FILE", help="CSV, TSV, xlsx, Parquet, Feather, .npy, or - for stdin")
    count = parser.add_mutually_exclusive_group().add_argument
    k, from_two = partial(_parse_integer, or_auto=True), partial(_parse_integer, minimum=2)
    count("-k", type=k, default="auto", metavar="N|auto", help=f"{command.k_help} (default: auto)")
    _add_method_options(count, [option for option in command.options if option.replaces_k])
    if command.has_max_k:
        add("--max-k", type=from_two, metavar="N", help="the largest k that auto tries")
    choose = parser.add_mutually_exclusive_group().add_argument
    choose("--columns", action="append", metavar="A,B", help="cluster these: names, or 2,4-7")
    choose("--ignore", action="append", metavar="A,B", help="carry these through unclustered")
    add("--scale", action="store_true", help="give each column mean 0 and standard deviation 1")
    add("--seed", type=_parse_count, default=0, metavar="N", help="random seed (default: 0)")
    add("--threads", type=_parse_integer, metavar="N", help="default: all usable cores")


def _add_method_options(add: Callable[..., object], options: Sequence[Option]) -> None:
    parsers = {
        "count": (_parse_integer, "N"),
        "number": (float, "X"),
        "tolerance": (_parse_tolerance, "X"),
        "metric": (str, "NAME"),
    }
    for option in options:
        if isinstance(option.kind, tuple):
            add(option.flag, choices=option.kind, metavar=option.metavar, help=option.help)
        else:
            parse, metavar = parsers[option.kind]
            add(option.flag, type=parse, metavar=option.metavar or metavar, help=option.help)


def _add_file_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("reading").add_argument
    add("--skip-bad-rows", action="store_true", help="leave rows with bad cells unlabeled")
    add("--keep-totals", action="store_true", help="cluster rows that look like totals")
    add("--header", action=argparse.BooleanOptionalAction, help="whether the first row is names")
    add("--skip-lines", type=_parse_count, default=0, metavar="N", help="lines above the table")
    add("--delimiter", type=_parse_delimiter, metavar="CHAR", help="such as ';' or tab")
    add("--decimal", choices=[".", ","], metavar="MARK", help="'.' or ',' (default: detect)")
    add("--date-format", metavar="FORMAT", help="such as %%d/%%m/%%Y, for --metric gower")
    add("--encoding", type=_parse_encoding, default="utf-8", metavar="NAME", help="default: utf-8")
    add("--sheet", metavar="NAME", help="of a workbook with several tables")
    add = parser.add_argument_group("writing").add_argument
    formats = ".csv, .tsv, .parquet, .xlsx, .npy (labels only), or - for CSV on stdout"
    add("-o", "--output", metavar="OUT", help=f"the rows with their cluster: {formats}")
    add("--verbatim", action="store_true", help="put no apostrophe before text like =A1 in CSV")
    add("--plot", metavar="PICTURE", help="draw the result: .png, .svg, .pdf or .jpg")
    add("--json", action="store_true", help="print the summary as JSON")
