"""Convert a table to interactions, recording the dropped rows and the inferred options."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from recarena._utils.text import format_count
from recarena.data.builtin.directories import BOOK_CROSSING_OPTIONS
from recarena.data.context import stack_context_columns
from recarena.data.dataset import Dataset, Interactions
from recarena.data.inference.ambiguities import AmbiguityCollector
from recarena.data.inference.context import (
    find_feature_columns,
    iter_context_columns,
    read_context,
    resolve_context_kinds,
)
from recarena.data.inference.events import read_events
from recarena.data.inference.id_columns import IdColumn, check_ids, read_ids
from recarena.data.inference.roles import ID_ROLES, find_roles, is_binary
from recarena.data.inference.times import MIN_UNIX_SECONDS, find_time_of_day, parse_utc_offsets
from recarena.data.inference.values import ValueReader
from recarena.data.io.audit import RowAudit
from recarena.data.io.column_names import is_row_number, match_columns
from recarena.data.io.ids import ANONYMOUS_ID
from recarena.data.io.table import Table
from recarena.data.spec import NO_COLUMN, Columns, DataSpec
from recarena.errors import InputError
from recarena_adapters.data import DAY

BOOK_CROSSING_HEADERS = ({"user-id", "isbn", "book-rating"}, {"user-id", "isbn", "rating"})
MAX_SINGLE_ROW_FRACTION = 0.8  # of the users; a higher fraction gets a note


def read_interactions(
    name: str, table: Table, spec: DataSpec, frame: pd.DataFrame | None = None
) -> Dataset:
    """Read a table's interactions. `frame`, if the table came from one, supplies the ids."""
    if not any(len(table.sample(column)) for column in range(len(table.names))):
        raise table.build_error("there are no rows")
    is_book_crossing = _has_book_crossing_header(table)
    if is_book_crossing and spec.unrated is None:
        spec = spec.model_copy(
            update=BOOK_CROSSING_OPTIONS | ({"scale": spec.scale} if spec.scale else {})
        )

    if table.apply_layout_roles:  # fills only the roles that `spec` leaves unset
        spec = table.apply_layout_roles(spec)

    ambiguities = AmbiguityCollector(table.source)
    audit = RowAudit(table, spec)
    audit.reject_ragged()  # first, because a misparsed table gives misleading ambiguities
    roles = find_roles(table, spec, ambiguities)
    absent_ids = [role for role in ID_ROLES if role not in roles]
    if not absent_ids or "label" in roles:
        ids = read_ids(audit, roles)
    else:
        # The id columns are unresolved, so empty rows and totals cannot be dropped. Skip bad rows,
        # and continue only to collect the other ambiguities.
        ids = {}
        audit = RowAudit(table, spec.model_copy(update={"skip_bad_rows": True}))
    for role, column in ids.items():
        if role in roles:
            with ambiguities.collect_errors():
                check_ids(audit, role, roles[role], column)
    reader = ValueReader(audit, spec)
    values = {}
    weights = None
    if "event" in roles:
        with ambiguities.collect_errors():
            weights, values["target"], options = read_events(audit, roles["event"], spec)
            reader.inferred_options |= options
    for role, read_column in (
        ("rating", reader.read_ratings),
        ("label", reader.read_labels),
        ("count", partial(reader.read_counts, targets=values.get("target"))),
        ("time", reader.read_times),
    ):
        if role in roles:
            with ambiguities.collect_errors():
                values[role] = read_column(roles[role])
    used_columns = {*roles.values(), *(column for _, column in iter_context_columns(table, spec))}
    unassigned_columns = (
        set(range(len(table.names))) - used_columns - {*map(table.find_column, spec.ignore)}
    )
    time_of_day_column = find_time_of_day(table, unassigned_columns) if "time" in values else None
    if time_of_day_column is not None and not (values["time"][audit.keep_mask] % DAY).any():
        used_columns.add(time_of_day_column)
        with ambiguities.collect_errors():
            values["time"] = values["time"] + reader.read_time_of_day(time_of_day_column)
    if "value" in roles:
        with ambiguities.collect_errors():
            values["value"] = reader.read_revenue(roles["value"], values.get("count"))
    if spec.ordered or table.baskets is not None:
        values["position"] = (
            np.arange(float(len(table))) if table.baskets is None else table.baskets
        )
    if weights is not None:
        values["count"] = weights * values.get("count", 1)
    ambiguities.raise_if_any()
    has_labels = "label" in values
    if has_labels:
        values["rating"] = values.pop("label")
    if spec.context:
        spec = spec.model_copy(update={"context": resolve_context_kinds(table, spec)})
        if "rating" not in values:
            raise table.build_error(
                "`context` needs a rating or a label column to predict, and there is neither; name "
                f"one, as in {spec.format_option('label', 'COLUMN')}, or remove `context`"
            )
    context = read_context(audit, spec)
    if not audit.keep_mask.any():
        raise table.build_error(f"no row is left. {' '.join(audit.notes)}")

    row_selector = slice(None) if audit.keep_mask.all() else audit.keep_mask
    values = {role: column[row_selector] for role, column in values.items()}
    if "rating" in values and np.isnan(values["rating"]).all():
        del values["rating"]
    ids = {
        role: column.select(row_selector, spec.layout == "matrix") for role, column in ids.items()
    }
    user_ids, item_ids = (
        pd.Index(column.text.to_pandas())
        if frame is None or role in absent_ids or (role == "user" and "session" in roles)
        else column.get_original_ids(frame.iloc[row_selector, roles[role]])
        for role, column in ids.items()
    )
    fields, cells = (
        stack_context_columns(context, len(ids["user"].codes))
        if has_labels or spec.context
        else ((), None)
    )
    columns = *map(values.get, ("rating", "count", "time", "target", "value", "position")), cells
    unused_columns = [c for c in range(len(table.names)) if c not in used_columns]
    references = {role: table.get_reference(column) for role, column in roles.items()}
    resolved = {
        "columns": Columns(**references, **dict.fromkeys(absent_ids, NO_COLUMN)),
        "ignore": tuple(map(table.get_reference, unused_columns)),
    }
    scale = spec.scale if "rating" in values else None
    return Dataset(
        name,
        Interactions(ids["user"].codes, ids["item"].codes, *columns),
        user_ids,
        item_ids,
        scale=(0, 1) if has_labels else scale,
        context=fields,
        clicks=has_labels,
        advice=tuple(_iter_advice(table, spec, roles, unused_columns)),
        all_positive=is_book_crossing and spec.unrated == 0,
        dropped=audit.drop_counts,
        min_utc_offset=_find_min_utc_offset(table, roles),
        item_titles=_read_item_titles(table, unused_columns, ids["item"], audit.keep_mask),
        notes=(*table.notes, _describe_columns(table, roles, unused_columns), *audit.notes),
        spec=spec.model_copy(update={**table.settings, **reader.inferred_options, **resolved}),
    )


def sort_positions_by_time(rows: Interactions) -> Interactions:
    """Renumber `rows.positions` in time order, with the old positions breaking ties."""
    if rows.positions is None or rows.times is None:
        return rows
    positions = np.empty(len(rows))
    positions[np.lexsort([rows.positions, rows.times])] = np.arange(len(rows))
    return replace(rows, positions=positions)


def describe_feedback(data: Dataset) -> Dataset:
    """Decide whether the feedback is explicit or implicit, and add summary notes.

    Call this after joining the files of a given split: one small file is too little evidence.
    """
    rows = data.rows
    if rows.targets is not None and not rows.targets.any():
        raise InputError(f"{data.name} has no event of a type that counts as a hit; check `target`")
    if data.clicks:
        positive_rate = rows.observed_ratings.mean()
        if not 0 < positive_rate < 1:
            raise InputError(
                f"every label of {data.name} is {positive_rate:g}, so there is nothing to learn"
            )
        notes = [f"Labels: {positive_rate:.1%} of the rows are 1.", *_describe_anonymous_rows(data)]
    elif rows.ratings is not None:
        low = np.nanmin(rows.ratings)
        high = np.nanmax(rows.ratings)
        notes = [f"Ratings run from {low:g} to {high:g}."]
        if low == high and not data.scale and rows.rated.sum() > 1 and rows.context is None:
            rows = replace(rows, ratings=None)
            notes = [f"Implicit feedback: every rating is {low:g}."]
    elif rows.targets is not None:
        notes = [f"Implicit feedback: {rows.targets.sum():,} of {len(rows):,} events are targets."]
    elif rows.counts is not None and rows.counts.max() != 1:
        notes = [f"Implicit feedback, with counts up to {rows.counts.max():,.10g} and no ratings."]
    else:
        notes = ["Implicit feedback: there are no ratings."]
    if rows.times is not None and np.abs(rows.times).max() < MIN_UNIX_SECONDS:
        low = rows.times.min()
        high = rows.times.max()
        notes.append(f"Times run from {low:.10g} to {high:.10g}, in seconds from an unknown date.")
    elif rows.times is not None:
        first_date, last_date = pd.to_datetime([rows.times.min(), rows.times.max()], unit="s").date
        notes.append(f"Times run from {first_date} to {last_date}.")
    single_row_fraction = _compute_single_row_fraction(rows.users)
    if single_row_fraction > MAX_SINGLE_ROW_FRACTION:
        notes.append(
            f"Nearly all users ({single_row_fraction:.0%}) have one row, so there is little to "
            "learn about them and little to test."
        )
    return replace(data, rows=rows, notes=(*notes, *data.notes))


def _describe_anonymous_rows(data: Dataset) -> Iterator[str]:
    is_anonymous = np.asarray(data.user_ids == ANONYMOUS_ID, bool)
    if is_anonymous.all():
        yield "The rows have no user, so intervals and tests treat them as independent."
    elif is_anonymous.any():
        row_count = int(is_anonymous[data.rows.users].sum())
        yield (
            f"Kept {format_count(row_count, 'row')} with no user. Intervals and tests "
            "treat such rows "
            "as independent, and gauc leaves them out."
        )


def _find_min_utc_offset(table: Table, roles: dict[str, int]) -> float:
    """Return the lowest UTC offset in a sample of the time column, in seconds, or 0 if none."""
    if "time" not in roles:
        return 0
    sample = table.sample(roles["time"])
    if sample.str.isdecimal().all():
        return 0
    return float(np.nan_to_num(pd.Series(parse_utc_offsets(sample)).min()))


def _read_item_titles(
    table: Table, unused_columns: list[int], items: IdColumn, keep_mask: np.ndarray
) -> pd.Index | None:
    """Take each item's title from one of its rows, if an unused column seems to hold titles."""
    names = {column: table.names[column] for column in unused_columns}
    title_columns = match_columns(
        names, ("(item|product)(title|name)", "(item|product)?description")
    )
    if not title_columns:
        return None
    item_rows = np.zeros(len(items.text), np.int64)
    item_rows[items.codes] = np.flatnonzero(keep_mask)
    rows, positions = np.unique(item_rows, return_inverse=True)
    return pd.Index(table.get_text(title_columns[0], rows).take(positions))


def _iter_advice(
    table: Table, spec: DataSpec, roles: dict[str, int], unused_columns: list[int]
) -> Iterator[str]:
    """Suggest unused columns as a label or as context. Neither role is ever inferred."""
    varying_columns = [
        c for c in unused_columns if not is_row_number(table, c) and table.sample(c).nunique() > 1
    ]
    outcomes = [roles[role] for role in ("rating", "count") if role in roles]
    binary_columns = [
        c for c in (*outcomes, *varying_columns) if "label" not in roles and is_binary(table, c)
    ]
    if binary_columns:
        option = spec.format_option("label", table.get_reference(binary_columns[0]))
        column_name = table.format_column(binary_columns[0])
        yield f"To predict {column_name} as a click or not, set {option}."
    has_no_input = not (spec.context or roles.keys() & set(ID_ROLES))
    features = find_feature_columns(table, unused_columns) if has_no_input else []
    if features:
        option = spec.format_option("context", [*map(table.get_reference, features)])
        yield f"Name the columns that are known before the outcome, from among {option}."
    elif varying_columns and roles.keys() & {"rating", "label"}:
        yield (
            "Could be context, if known before the outcome: "
            f"{table.format_columns(varying_columns)}. Name each, as in "
            f"{spec.format_option('context', table.get_reference(varying_columns[0]))}."
        )


def _has_book_crossing_header(table: Table) -> bool:
    names = {name.lower() for name in table.names}
    return any(header <= names for header in BOOK_CROSSING_HEADERS)


def _describe_columns(table: Table, roles: dict[str, int], unused_columns: list[int]) -> str:
    description = ", ".join(
        f"{role} is {table.format_column(column)}" for role, column in roles.items()
    )
    nonempty_columns = [c for c in unused_columns if table.names[c] or len(table.sample(c))]
    if nonempty_columns:
        description += f"; not used: {table.format_columns(nonempty_columns)}"
    return f"Columns: {description}."


def _compute_single_row_fraction(users: np.ndarray) -> float:
    row_counts = pc.value_counts(users).field("counts")  # np.bincount would copy the codes to int64
    return float((row_counts.to_numpy() == 1).mean())
