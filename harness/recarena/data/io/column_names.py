"""Patterns of standard column names. Most match the output of `normalise_name`."""

import re
from itertools import chain

from recarena.data.io.table import Table, normalise_name
from recarena.data.spec import DataSpec

_USER_NOUNS = (
    "customer|cust|client|member|visitor|reviewer|rater|reader|listener|buyer|account|person"
)
_ITEM_NOUNS = (
    "movie|film|book|product|prod|article|artist|track|song|album|game|app|video|anime|joke"
    "|business|restaurant|place|venue|hotel|recipe|beer|course|news|show"
)

YES_NO_NAMES = re.compile("(is)?(liked?|recommend(ed)?)|thumbs(up)?|votedup")
EVENT_NAMES = re.compile(
    "(user)?(event|action|behaviou?r|interaction|activity|feedback|reaction|response|outcome"
    f"|sentiment|opinion|vote)(type|name)?|(order)?status|{YES_NO_NAMES.pattern}"
)

# Each role's patterns in priority order: a pattern applies only if no earlier one matches.
ROLE_PATTERNS = {
    "user": (
        "user(id|idx|no|key)?|uid",
        f"({_USER_NOUNS})(id|no|number|key)",
        f"({_USER_NOUNS}|user)(name)?",
    ),
    "item": (
        "item(id|idx|no|key)?|iid",
        f"({_ITEM_NOUNS}|content|post)(id|no|number|key|code)|isbn(10|13)?|asin|sku|stockcode",
        f"{_ITEM_NOUNS}|parentasin",
        f"({_ITEM_NOUNS}|item)(name|title)|title",
    ),
    "rating": (
        f"({_ITEM_NOUNS}|user|star|review|overall)?ratings?(value)?|stars?|overall",
        "(review|user|my)?score|grade|vote|rate|bewertung|nota",
        YES_NO_NAMES.pattern,
    ),
    "count": (
        "(play|listen|view|click|purchase|order|visit)?counts?|quantity|qty",
        "(num|n|total)?(plays|listens|views|clicks|purchases|visits)|freq(uency)?|units|weight",
    ),
    "time": (
        "(unix|event)?timestamp(ms|utc)?|ts|unix(review)?time|datetime",
        "(event|review|rating|order|invoice|purchase|transaction)?(date|time)"
        "|(created|rated|reviewed|purchased|ordered|watched)(at|on)",
    ),
}
SESSION_PATTERNS = ("(user)?session(id|key)?|(visit|anonymous)id",)
TITLE_PATTERNS = (f"({_ITEM_NOUNS}|item)?title", f"({_ITEM_NOUNS}|item)?name")
# Matched against lower-case words. A "line price" is a total, but a "line item price" is not.
LINE_TOTAL = re.compile(r"total|extended|\b(order|invoice|sales?|per)?line(?! ?(item|unit))")
REVENUE_NAMES = re.compile(
    "(unit|(line)?item|sales?|total)?price|revenue|(sales?|total|line)(amount|value|total)"
)
STANDARD_NAMES = re.compile("|".join(chain(*ROLE_PATTERNS.values(), TITLE_PATTERNS, ["id"])))
_NUMERIC_ATTRIBUTES = r"id|age|.*(price|cost|year)"  # a bare "id" is often a row number
NON_ID_NAMES = re.compile(f"{_NUMERIC_ATTRIBUTES}|.+title")
# Numeric and date columns that are never ratings, counts or interaction times.
IGNORED_NAMES = re.compile(
    rf"{_NUMERIC_ATTRIBUTES}|.*(id|zip|code)|(invoice|order)(no)?"
    r"|.*(release|birth|signup|publi|regist).*"
)


def match_columns(names: dict[int, str], patterns: tuple[str, ...]) -> list[int]:
    """Return the columns that match the first pattern to match any name."""
    for pattern in patterns:
        matching_columns = [
            c for c, name in names.items() if re.fullmatch(pattern, normalise_name(name))
        ]
        if matching_columns:
            return matching_columns
    return []


def find_column(
    names: dict[int, str], role: str, spec: DataSpec | None, extra_patterns: tuple[str, ...] = ()
) -> int | None:
    """Find the column for `role` in a secondary file, such as a list of candidates.

    The name in `spec.columns` has priority, then `ROLE_PATTERNS`, then `extra_patterns`.
    """
    configured_column = getattr(spec.columns, role) if spec else None
    patterns = (*ROLE_PATTERNS[role], *extra_patterns)
    if isinstance(configured_column, str):
        patterns = (re.escape(normalise_name(configured_column)), *patterns)
    return next(iter(match_columns(names, patterns)), None)


def is_row_number(table: Table, column: int) -> bool:
    """Test whether `column` is a row index that pandas or R saved with the data."""
    name = table.names[column]
    is_blank = not name and column == 0 and any(table.names)
    return is_blank or bool(re.fullmatch(r"index|unnamed\d+|indexlevel\d+", normalise_name(name)))


def is_standard_name(name: str) -> bool:
    """Test whether `name` is a standard name for a role, a title or an id."""
    return bool(STANDARD_NAMES.fullmatch(normalise_name(name)))


def is_unit_price(name: str) -> bool:
    """Test whether a column's name says that it holds the price of one unit."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", name).lower()
    is_price = re.search("price|unit(cost|amount|value)|perunit", normalise_name(name))
    return bool(is_price) and not LINE_TOTAL.search(words)
