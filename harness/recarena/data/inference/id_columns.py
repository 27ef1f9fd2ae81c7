"""Read the user and item columns, and drop the rows that have no usable id."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from recarena._utils.parallel import thread_map
from recarena.data.io.audit import RowAudit
from recarena.data.io.ids import ANONYMOUS_ID, normalise_numeric_ids
from recarena.data.io.missing import MISSING_IDS
from recarena.data.io.numbers import ROUNDED_NUMBER, read_numbers
from recarena.data.io.table import deduplicate_values, factorise_column, match_regex
from recarena_adapters.arrays import build_dense_index, build_id_mask

SESSION_PREFIX = "session "
MAX_ROUNDED_FRACTION = 0.05  # of the rows; dropping more would bias the data


@dataclass(frozen=True)
class IdColumn:
    text: pa.Array  # the distinct ids
    codes: np.ndarray  # each row's index into `text`

    def to_row_mask(self, is_selected: np.ndarray) -> np.ndarray:
        """Convert a mask of ids to a mask of rows."""
        return is_selected[self.codes] if is_selected.any() else np.zeros(len(self.codes), bool)

    def select(self, rows: np.ndarray | slice, keep_unused: bool = False) -> IdColumn:
        """Select `rows` and their ids. `keep_unused` also keeps the ids that never had a row."""
        text = self.text
        codes = self.codes[rows]
        is_used = build_id_mask(codes, len(text))
        if keep_unused:
            is_used |= ~build_id_mask(self.codes, len(text)) & match_regex(text, ".")
        if not is_used.all():
            text = text.filter(is_used)
            codes = build_dense_index(is_used)[codes]
        normalised = normalise_numeric_ids(text)
        return (
            IdColumn(text, codes)
            if normalised is text
            else IdColumn(*deduplicate_values(normalised, codes))
        )

    def get_original_ids(self, cells: pd.Series) -> pd.Index:
        """Return each id's first value in `cells`, the column of the caller's DataFrame."""
        first_rows = np.full(len(self.text), len(self.codes))
        np.minimum.at(first_rows, self.codes, np.arange(len(self.codes)))
        ids = pd.Index(cells.iloc[first_rows]).rename(None)
        is_anonymous = np.asarray(pc.equal(self.text, ANONYMOUS_ID))
        return ids.astype(object).where(~is_anonymous, ANONYMOUS_ID) if is_anonymous.any() else ids


def read_ids(audit: RowAudit, roles: Mapping[str, int]) -> dict[str, IdColumn]:
    """Encode the "user" and "item" columns. Empty rows and repeated headers are dropped too.

    With a label, a role that has no column and a missing user both get ANONYMOUS_ID.
    """
    table = audit.table
    columns = {role: roles[role] for role in ("user", "item") if role in roles}
    encoded = thread_map(
        factorise_column, [table.columns[c] for c in columns.values()], row_count=len(table)
    )
    ids = {role: IdColumn(*pair) for role, pair in zip(columns, encoded, strict=True)}
    if "session" in roles and "user" in roles:
        sessions = IdColumn(*factorise_column(table.columns[roles["session"]]))
        ids["user"] = _fill_users_from_sessions(ids["user"], sessions)
    if not ids:  # the label then identifies the empty rows and the headers
        columns = {"label": roles["label"]}
        ids = {"label": IdColumn(*factorise_column(table.columns[roles["label"]]))}
    missing_masks = {role: column.to_row_mask(_is_missing(column)) for role, column in ids.items()}
    audit.drop_empty(reduce(np.logical_and, missing_masks.values()))
    if "label" in roles and "user" in roles and missing_masks["user"].any():
        # A totals row also has no user. Drop it, recognising it by a label that is a sum.
        labels = read_numbers(table, roles["label"], audit.spec).values
        missing_masks["user"] &= ~np.isin(labels, (-1, 0, 1))
        ids["user"] = _merge_missing_ids(ids["user"])
    header_masks = []
    for role, column in ids.items():
        audit.drop(missing_masks[role], f"no {role}")
        name = table.names[columns[role]]
        header_masks.append(
            column.to_row_mask(np.asarray(pc.equal(column.text, name)) & bool(name))
        )
    audit.drop(reduce(np.logical_and, header_masks), "the header again")
    anonymous = IdColumn(
        pa.array([ANONYMOUS_ID], pa.large_string()), np.zeros(len(table), np.int32)
    )
    return {role: ids.get(role, anonymous) for role in ("user", "item")}


def check_ids(audit: RowAudit, role: str, column_index: int, column: IdColumn) -> None:
    """Reject ids with a line break or NUL, and drop rounded ids, which merge distinct ids."""
    is_invalid = column.to_row_mask(match_regex(column.text, r"[\x00\r\n]"))
    audit.reject(is_invalid, column_index, "an id with a line break or a NUL")
    cells = audit.table.columns[column_index]
    if pa.types.is_floating(cells.type):
        floats = cells.to_numpy()
        is_rounded = np.abs(floats) > 2.0 ** (np.finfo(floats.dtype).nmant + 1)
    else:
        is_rounded = column.to_row_mask(match_regex(column.text, ROUNDED_NUMBER))
    reason = f"a rounded {role} id"
    if np.count_nonzero(is_rounded) <= MAX_ROUNDED_FRACTION * len(is_rounded):
        audit.drop(is_rounded, reason)
    else:
        audit.reject(is_rounded, column_index, reason, "export that column again as text")


def has_missing_ids(cells: pa.Array) -> bool:
    return bool(_is_missing(IdColumn(*factorise_column(cells))).any())


def _merge_missing_ids(column: IdColumn) -> IdColumn:
    """Rewrite each spelling of a missing id, such as NULL, as ANONYMOUS_ID."""
    anonymous = pa.scalar(ANONYMOUS_ID, column.text.type)
    text = pc.if_else(_is_missing(column), anonymous, column.text)
    return IdColumn(*deduplicate_values(text, column.codes))


def _fill_users_from_sessions(users: IdColumn, sessions: IdColumn) -> IdColumn:
    """Give each row that has a session and no user to a new user, named after the session."""
    uses_session = users.to_row_mask(_is_missing(users)) & ~sessions.to_row_mask(
        _is_missing(sessions)
    )
    # Normalise ids such as 12.0 before adding session ids, since that needs all-numeric ids.
    is_present = pa.array(~_is_missing(users))
    user_ids = pc.replace_with_mask(
        users.text, is_present, normalise_numeric_ids(users.text.filter(is_present))
    )
    user_ids = pc.if_else(is_present, user_ids, pa.scalar("", user_ids.type))
    session_ids = pc.utf8_replace_slice(sessions.text, 0, 0, SESSION_PREFIX).cast(user_ids.type)
    codes = np.where(uses_session, len(user_ids) + sessions.codes, users.codes)
    return IdColumn(*deduplicate_values(pa.concat_arrays([user_ids, session_ids]), codes))


def _is_missing(column: IdColumn) -> np.ndarray:
    """Mark the ids that stand for a missing value, such as NULL among numbers or codes."""
    text = column.text
    missing = np.asarray(pc.is_in(pc.ascii_lower(text), pa.array(MISSING_IDS, text.type)))
    if not missing.any() or missing.all() or match_regex(text.filter(~missing), r"\d").mean() > 0.8:
        return missing
    # Among names, "Nan" may be a real id. It is missing only if it has over twice the rows of every
    # other id.
    row_counts = np.bincount(column.codes, minlength=len(text))
    return missing & ((row_counts > 2 * row_counts[~missing].max()) | ~match_regex(text, "."))
