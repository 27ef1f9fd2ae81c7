"""Format numbers and names for a report."""

import math
import re

import numpy as np

from recarena.results.manifest import MetricRecord

MISSING_VALUE = "\N{EN DASH}"
STATUS_PHRASES = {
    "failed": "failed",
    "timeout": "timed out",
    "out_of_memory": "ran out of memory",
    "unavailable": "could not be installed",
    "skipped": "had to be skipped",
}


def format_score(value: float) -> str:
    return MISSING_VALUE if math.isnan(value) else f"{value:.4f}"


def format_amount(value: float) -> str:
    """Round to two significant digits, or to an integer if `value` is 10 or more."""
    if math.isnan(value):
        return MISSING_VALUE
    if abs(value) >= 10:
        return f"{value:,.0f}"
    return np.format_float_positional(value, precision=2, fractional=False, trim="-")


def format_seconds(value: float) -> str:
    if value < 0.01:
        return "<0.01"
    return f"{value:.2f}" if value < 10 else format_amount(value)


def make_file_stem(metric: MetricRecord) -> str:
    """Return the metric's name without its cut-off, in characters that are safe in a file name."""
    return "-".join(re.findall(r"\w+", metric.name.partition("@")[0].lower()))


def split_grid_name(name: str) -> tuple[str, list[str]]:
    """Split `als[factors=8,epochs=2]` into "als" and its list of settings, which may be empty."""
    match = re.fullmatch(r"([^\[]+)\[(\w+=.*)\](.*)", name)
    if not match:
        return name, []
    return match[1] + match[3], re.split(r",(?=\w+=)", match[2])
