"""The command's error type, and the formatting that its messages share."""

from collections.abc import Sequence

SKIP_ADVICE = "--skip-bad-rows leaves such rows unlabeled"
GOWER_ADVICE = "use kmedoids, hierarchical or spectral with --metric gower"
_MAX_QUOTE_LENGTH, _MAX_LIST_LENGTH = 40, 12


class CommandError(ValueError):
    """An error that the user can correct. The message names the cause and the remedy."""


def quote_text(text: object) -> str:
    """Return a user's text quoted, truncated and on one line."""
    text = str(text)
    return repr(text if len(text) <= _MAX_QUOTE_LENGTH else text[:_MAX_QUOTE_LENGTH] + "...")


def replace_control_characters(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_list(items: Sequence[str]) -> str:
    n_hidden = len(items) - _MAX_LIST_LENGTH
    return ", ".join(items[:_MAX_LIST_LENGTH]) + (f" and {n_hidden:,} more" if n_hidden > 0 else "")
