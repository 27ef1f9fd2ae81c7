"""The spellings of true and false among categorical values."""

from collections.abc import Sequence

TRUTH_VALUES = {
    **dict.fromkeys(("true", "t", "yes", "y", "1"), True),
    **dict.fromkeys(("false", "f", "no", "n", "0"), False),
}
MAX_BOOLEAN_LEVELS = 8  # allows for several spellings, and for values such as "unknown"


def parse_boolean(text: str) -> bool | None:
    return TRUTH_VALUES.get(text.lower())


def find_boolean_spellings(levels: Sequence[str]) -> dict[bool, str]:
    """Map True and False to their spellings in `levels`, or return {} unless most are boolean."""
    if len(levels) > MAX_BOOLEAN_LEVELS:
        return {}
    booleans = [level for level in levels if parse_boolean(level) is not None]
    if 2 * len(booleans) <= len(levels):
        return {}
    return {TRUTH_VALUES[level.lower()]: level for level in booleans}
