"""The description of each data option, for `load`'s docstring and the command line's help.

This module imports nothing heavy, so that `recarena --help` stays fast.
"""

from typing import NamedTuple


class Option(NamedTuple):
    type: str  # as shown in `load`'s docstring
    description: str


ROLES = ("user", "item", "rating", "label", "count", "time", "event", "session", "value")

OPTIONS = {
    "columns": Option(
        "dict",
        "The column, by name or position from 0, for any of user, item, rating, label (0 or "
        "1, such as a click), count, time, "
        "event (its type), session (for rows with no user) and value (revenue, or a unit price). "
        "With a label, the user and the item may be none.",
    ),
    "ignore": Option("list of str or int", "Columns to leave out. As a flag, it may be repeated."),
    "context": Option(
        "list of str or int",
        "Columns that give each row's circumstances, and any of hour, weekday, month and "
        "previous_item. A mapping also gives their kinds: categorical, multi or numeric. As a "
        "flag, it may be repeated.",
    ),
    "layout": Option(
        "str",
        "For data without one row for each interaction: adjacency (a line is a user, then items), "
        "matrix (users by items), netflix (a block of rows under each item), baskets (JSON of "
        "each user's baskets) or libsvm (libFFM's text too).",
    ),
    "ordered": Option(
        "bool", "Whether the rows are in time order: position breaks ties, or stands in for time."
    ),
    "items": Option("path, DataFrame or dict", "A table of the items' attributes."),
    "users": Option("path, DataFrame or dict", "A table of the users' attributes."),
    "scale": Option("(float, float)", "The lowest and the highest rating, such as 1,5."),
    "unrated": Option("float or str", "The rating that means 'did not rate', or none."),
    "events": Option(
        "dict",
        "The training weight of each type of event; any other is no positive. As a flag: "
        "view=1,purchase=10.",
    ),
    "target": Option("list of str", "The events that count as hits. By default, the heaviest."),
    "day_first": Option("bool", "Whether 01/02/2024 is the first of February."),
    "time_format": Option("str", "s, ms, us, ns, excel, or a strptime pattern."),
    "separator": Option("str", "The text between values, such as tab or ';'."),
    "quoting": Option("str", "How a quote is written in a value: double, backslash or none."),
    "header": Option("bool", "Whether the first row names the columns."),
    "skip": Option("int", "The number of lines above the header or the first row."),
    "encoding": Option("str", "The text's encoding, such as utf-8 or cp1252."),
    "sheet": Option("str or int", "A workbook's sheet: a name, or a position from 0."),
    "decimal": Option("str", "The decimal mark: '.' or ','."),
    "skip_bad_rows": Option("bool", "Leave out the rows that cannot be read, and count them."),
}
