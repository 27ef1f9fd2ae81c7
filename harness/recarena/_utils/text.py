"""Formatting numbers, lists and user-supplied text."""

import inspect
import math
import textwrap
from collections.abc import Iterable

TERMINAL_WIDTH = 80


def format_count(number: int, noun: str) -> str:
    """Format a count with its noun, as in `1 row` or `1,000 rows`."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def format_percent(fraction: float) -> str:
    """Format a percentage, never rounding it to 0% or 100%."""
    if math.isnan(fraction):
        return "\N{EN DASH}"
    if 0 < fraction < 0.001:
        return "<0.1%"
    return ">99.9%" if 0.999 < fraction < 1 else f"{fraction:.1%}".replace(".0%", "%")


def join_names(names: Iterable[str], max_count: int | None = None) -> str:
    """Join names as "a, b and c", ending in "and 5 others" beyond the first `max_count`."""
    words = list(names)
    if max_count and len(words) > max_count + 1:
        words[max_count:] = [f"{len(words) - max_count} others"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def get_first_line(doc: str | None) -> str:
    return inspect.cleandoc(doc or "").partition("\n")[0]


def to_printable(text: str) -> str:
    """Replace line breaks, and control characters that could hide or reorder what follows."""
    return text if text.isprintable() else "".join(c if c.isprintable() else " " for c in text)


def wrap_text(text: str, width: int = TERMINAL_WIDTH, indent: int = 0) -> str:
    """Wrap text for a terminal, indenting the lines after the first. Words are never split."""
    return textwrap.fill(
        to_printable(text),
        width,
        subsequent_indent=" " * indent,
        break_long_words=False,
        break_on_hyphens=False,
    )
