"""Refuse nested values where a role needs one value in each row."""

from collections.abc import Iterable, Mapping

from recarena.data.io.nested import (
    FLATTEN_ADVICE,
    describe_nesting,
    has_objects,
    split_lists,
)
from recarena.data.io.table import Table, join_truncated, normalise_name
from recarena.data.spec import DataSpec

POSSIBLE_LIST = r"^\[.*,.*\]$|^\d+(?:[ ,;|]+\d+){2,}$"
ID_WITH_OUTCOME = r".+-[01]|.+:[\d.]+"  # such as N4-1 or 12:4.5


def refuse_nested_roles(table: Table, spec: DataSpec, roles: Mapping[str, int]) -> None:
    """Raise an InputError if a role's column holds lists or objects, even if it is configured."""
    for role, column in roles.items():
        nesting = None if role == "time" else describe_nesting(table.sample(column))
        if not nesting:
            continue
        advice = FLATTEN_ADVICE
        if role == "item" and nesting == "lists":
            advice = format_item_list_advice(table, spec, column)
        label = table.format_column(column)
        raise table.build_error(f"{label} holds {nesting}, not one {role} in each row; {advice}")


def refuse_nested_context(table: Table, columns: Iterable[int]) -> None:
    for column in columns:
        if has_objects(table.sample(column)):
            raise table.build_error(
                f"{table.format_column(column)} holds nested objects, which cannot be context; "
                "give each of their keys a column, as pandas' json_normalize does"
            )


def refuse_session_prefixes(table: Table, roles: Mapping[str, int], unused: Iterable[int]) -> None:
    """Raise an InputError if each row has a last item and a list of the earlier items.

    Reading only the item column would silently lose the earlier items.
    """
    if "item" not in roles or roles.keys() & {"rating", "label"}:
        return
    for column in unused:
        is_recbole_prefix = normalise_name(table.names[column]) == "itemidlist"
        if is_recbole_prefix or _is_history_column(table, roles, column):
            raise table.build_error(
                f"{table.format_column(column)} holds lists of the items that precede "
                f"{table.format_column(roles['item'])}, which recarena does not read; "
                f"{FLATTEN_ADVICE}"
            )


def describe_nested_columns(table: Table, columns: Iterable[int]) -> str:
    """Name the nested columns among `columns`, or return "" if there is none."""
    nestings = {column: describe_nesting(table.sample(column)) for column in columns}
    return join_truncated(
        f"{table.format_column(c)} holds {nesting}" for c, nesting in nestings.items() if nesting
    )


def format_item_list_advice(table: Table, spec: DataSpec, column: int) -> str:
    """Suggest the adjacency layout if each line is a user and item ids, or else flattening."""
    has_outcomes = split_lists(table.sample(column)).explode().str.fullmatch(ID_WITH_OUTCOME).all()
    if spec.layout or len(table.names) != 2 or column != 1 or has_outcomes:
        return FLATTEN_ADVICE
    return f"set {spec.format_option('layout', 'adjacency')}"


def _is_history_column(table: Table, roles: Mapping[str, int], column: int) -> bool:
    """Test for lists of item ids in a table that has one row for each user."""
    if "user" not in roles or not table.sample(roles["user"]).is_unique:
        return False
    sample = table.sample(column)
    if describe_nesting(sample) != "lists":
        return False
    item_ids = table.get_distinct_values(roles["item"]).to_pandas()
    return bool(split_lists(sample).explode().isin(item_ids).mean() > 0.5)
