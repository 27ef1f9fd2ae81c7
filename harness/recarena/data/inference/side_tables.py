"""Read a side table: find its id, and give each other column a kind."""

import re
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from recarena._utils.text import format_count
from recarena.data.builtin.table_schemas import ATTRIBUTE_KINDS, TABLE_SCHEMAS, TableSchema
from recarena.data.dataset import Dataset, Kind, SideTable
from recarena.data.inference.kinds import guess_kind, parse_text_cells, sample_sorted_values
from recarena.data.inference.leakage import LeakDetector
from recarena.data.inference.times import are_dates
from recarena.data.inference.vectors import find_vector_columns, read_vectors
from recarena.data.io.audit import RowAudit
from recarena.data.io.column_names import ROLE_PATTERNS, TITLE_PATTERNS, match_columns
from recarena.data.io.ids import find_ids, format_ids, normalise_numeric_ids
from recarena.data.io.nested import has_objects
from recarena.data.io.numbers import read_numbers
from recarena.data.io.table import RECBOLE_TYPE, Table, factorise_column, join_truncated
from recarena.data.spec import TableSpec

MIN_DISTINCT_TITLES = 10
MAX_TITLE_WORDS = 10
MAX_DESCRIBED_COLUMNS = 20


@dataclass(frozen=True)
class LoadedSideTable:
    table: SideTable
    spec: TableSpec  # with the inferred options filled in
    notes: tuple[str, ...]


def read_side_table(
    table: Table, spec: TableSpec, role: str, data: Dataset, file_name: str
) -> LoadedSideTable:
    """Read the attributes of the data's users or items. `role` is "user" or "item"."""
    ids = format_ids(getattr(data, f"{role}_ids"))
    audit = RowAudit(table, spec)
    audit.reject_ragged()
    schema = _find_schema(table, spec, file_name)
    id_column = 0 if schema else _find_id_column(table, spec, role, ids)
    index, matched_count = _build_id_index(table, id_column, ids)
    audit.drop_empty(index == "")
    audit.drop(index == "", "no id")
    if schema:
        cells = schema.clean({name: table.get_text(c) for c, name in enumerate(schema.columns)})
        kinds = {name: ATTRIBUTE_KINDS.get(name, "categorical") for name in cells}
        title = "title" if "title" in cells else None
        side_table = _merge_rows_by_id(
            SideTable(pd.DataFrame(cells).set_axis(index), kinds, title), audit
        )
    else:
        detector = LeakDetector(data.rows, role, ids)
        side_table, spec = _read_attributes(audit, spec, role, id_column, index, detector)
    columns = find_vector_columns(table, spec, id_column)
    if columns:
        side_table = replace(side_table, vectors=read_vectors(table, spec, columns, index))
    side_table = replace(side_table, embedder=spec.embed)
    column_summary = join_truncated(
        (f"{name} ({kind})" for name, kind in side_table.kinds.items()), MAX_DESCRIBED_COLUMNS
    )
    summary = (
        f"The {role} table has {column_summary or 'no columns'} for {matched_count:,} of "
        f"{format_count(len(ids), role)}."
    )
    notes = [f"{file_name}: {note}" for note in audit.notes]
    if side_table.vectors is not None:
        notes.append(f"It has embeddings of {side_table.vectors.shape[1]} numbers.")
    return LoadedSideTable(
        side_table,
        spec.model_copy(update=dict(table.settings)),
        (*(() if schema else table.notes), summary, *notes),
    )


def _build_id_index(table: Table, column: int, ids: pd.Index) -> tuple[pd.Index, int]:
    """Return each row's id, spelt as in `ids`, and the number of `ids` that the table has."""
    text, codes = factorise_column(table.columns[column])
    table_ids = pd.Index(normalise_numeric_ids(text).to_pandas())
    positions = find_ids(ids, table_ids)
    matched_count = len(pd.unique(positions[positions >= 0]))
    return table_ids.where(positions < 0, ids[positions])[codes], matched_count


def _find_schema(table: Table, spec: TableSpec, file_name: str) -> TableSchema | None:
    """Find the built-in schema that matches the table, unless `spec` configures its columns."""
    if spec.columns or spec.vectors or spec.id is not None or spec.title is not None:
        return None
    names = tuple(n.lower() for n in table.names if not n.lower().startswith("image-url"))
    for schema in TABLE_SCHEMAS:
        is_name_match = schema.file_name == file_name.lower() and not any(names)
        if names == schema.columns or (is_name_match and len(names) == len(schema.columns)):
            return schema
    return None


def _find_id_column(table: Table, spec: TableSpec, role: str, ids: pd.Index) -> int:
    """Return the column `spec.id`, or else the candidate column that matches the most `ids`."""
    if spec.id is not None:
        return table.find_column(spec.id)
    names = dict(enumerate(table.names))
    named_columns = [
        c for pattern in (*ROLE_PATTERNS[role], "id") for c in match_columns(names, (pattern,))
    ]
    first_column = next((c for c in names if len(table.sample(c))), 0)
    match_counts = {
        c: np.count_nonzero(find_ids(ids, table.get_text(c).unique()) >= 0)
        for c in dict.fromkeys((*named_columns, first_column))
    }
    best_column = max(match_counts, key=match_counts.__getitem__)
    if not match_counts[best_column]:
        raise table.build_error(
            f"none of the {role} ids, such as {ids[0]!r}, is in "
            f"{table.format_columns(match_counts)}; name the column that holds them, as in "
            f"{spec.format_option('id', table.get_reference(best_column))}"
        )
    return best_column


def _read_attributes(
    audit: RowAudit,
    spec: TableSpec,
    role: str,
    id_column: int,
    index: pd.Index,
    detector: LeakDetector,
) -> tuple[SideTable, TableSpec]:
    """Read each column as its declared or inferred kind. Drop undeclared columns that leak."""
    table = audit.table
    reserved_columns = {id_column, *find_vector_columns(table, spec, id_column)}
    attribute_columns = {c: name for c, name in enumerate(table.names) if c not in reserved_columns}
    title_columns = (
        match_columns(attribute_columns, TITLE_PATTERNS)
        if spec.title is None
        else [table.find_column(spec.title)]
    )
    if not title_columns and role == "item":
        title_columns = [c for c in attribute_columns if _is_title_column(table, c)]
    declared_kinds = {table.find_column(column): kind for column, kind in spec.columns.items()}
    column_kinds = {
        c: declared_kinds.get(c) or ("text" if c in title_columns[:1] else guess_kind(table, c))
        for c in attribute_columns
    }
    nested_columns = [
        c
        for c in attribute_columns
        if c not in declared_kinds and column_kinds[c] == "ignore" and has_objects(table.sample(c))
    ]
    if nested_columns:
        audit.notes.append(
            f"Left out the nested objects in {table.format_columns(nested_columns)}."
        )
    cells = {}
    kinds = {}
    names = {}
    for column, kind in column_kinds.items():
        if kind != "ignore":
            name = re.sub(RECBOLE_TYPE, "", table.names[column])
            if not name or name in cells:
                name = f"column {column}"
            names[column] = name
            cells[name] = _read_cells(audit, spec, column, kind)
            kinds[name] = kind
    frame = pd.DataFrame(cells, index=range(len(table))).set_axis(index)
    side_table = _merge_rows_by_id(
        SideTable(frame, kinds, names.get(title_columns[0]) if title_columns else None), audit
    )

    leaking_columns = {
        column: name
        for column, name in names.items()
        if column not in declared_kinds
        and detector.is_leaking(name, side_table.kinds[name], side_table.frame[name])
    }
    if leaking_columns:
        first_column = next(iter(leaking_columns))
        example = {table.get_reference(first_column): column_kinds[first_column]}
        audit.notes.append(
            f"Left out {table.format_columns(leaking_columns)}, which may be computed from the "
            "interactions, test rows included. To use such a column, give its kind, as in "
            f"{spec.format_option('columns', example)}."
        )
        column_kinds |= dict.fromkeys(leaking_columns, "ignore")
        remaining_kinds = {
            name: kind
            for name, kind in side_table.kinds.items()
            if name not in leaking_columns.values()
        }
        side_table = replace(
            side_table, frame=side_table.frame[list(remaining_kinds)], kinds=remaining_kinds
        )
    resolved = {
        "id": table.get_reference(id_column),
        "title": table.get_reference(title_columns[0]) if title_columns else None,
        "columns": {table.get_reference(c): kind for c, kind in column_kinds.items()},
    }
    return side_table, spec.model_copy(update=resolved)


def _is_title_column(table: Table, column: int) -> bool:
    """Test for short, nearly unique phrases, which identifies titles in any language."""
    sample = sample_sorted_values(table, column)
    if sample.nunique() < max(0.9 * len(sample), MIN_DISTINCT_TITLES):
        return False
    is_short_phrase = 0.5 <= sample.str.count(" ").mean() < MAX_TITLE_WORDS
    return is_short_phrase and guess_kind(table, column) in ("text", "categorical")


def _read_cells(audit: RowAudit, spec: TableSpec, column: int, kind: Kind) -> pd.Series:
    if kind == "numeric":
        return pd.Series(_read_numeric_cells(audit, spec, column))
    values, codes = factorise_column(audit.table.columns[column])
    cells = parse_text_cells(values, kind, audit.table.names[column], spec.list_separator)
    return cells.take(codes).reset_index(drop=True)


def _read_numeric_cells(audit: RowAudit, spec: TableSpec, column: int) -> np.ndarray:
    """Read numbers, or the years of dates. Anything else is missing, and is reported."""
    table = audit.table
    if are_dates(sample_sorted_values(table, column)):
        years = table.get_text(column).str.extract(r"(\d{4})", expand=False)
        return pd.to_numeric(years).to_numpy(float, na_value=np.nan)
    values = read_numbers(table, column, spec).values
    invalid_rows = np.flatnonzero(np.isinf(values) & audit.keep_mask)
    if len(invalid_rows):
        audit.notes.append(
            f"Took {format_count(len(invalid_rows), 'value')} of {table.format_column(column)} as "
            f"missing (not a number): {audit.format_examples(invalid_rows)}."
        )
    return np.where(np.isinf(values), np.nan, values)


def _merge_rows_by_id(side_table: SideTable, audit: RowAudit) -> SideTable:
    """Drop the rows without an id, mark empty text as missing, and merge each id's rows."""
    frame = side_table.frame[audit.keep_mask].copy()
    for name, kind in side_table.kinds.items():
        if kind in ("categorical", "text"):
            frame[name] = frame[name].where(frame[name] != "")
    is_duplicate = frame.index.duplicated(keep=False)
    if not is_duplicate.any():
        return replace(side_table, frame=frame)
    rows = np.flatnonzero(audit.keep_mask)[frame.index.duplicated()]
    audit.notes.append(
        f"Merged {format_count(len(rows), 'row')} into an earlier one with the same id: "
        f"{audit.format_examples(rows)}."
    )
    kinds = dict(side_table.kinds)
    merged = pd.DataFrame(index=frame.index[is_duplicate].unique())
    for name in kinds:
        groups = frame.loc[is_duplicate, name].groupby(level=0)
        if kinds[name] == "categorical" and groups.nunique().max() > 1:  # one row for each tag
            frame[name] = [[] if pd.isna(value) else [value] for value in frame[name]]
            kinds[name] = "multi"
            groups = frame.loc[is_duplicate, name].groupby(level=0)
        if kinds[name] == "multi":
            merged[name] = groups.agg(lambda lists: sorted(set().union(*lists)))
        else:  # take the minimum, so that the row order does not matter
            cells = frame.loc[is_duplicate, name].dropna().sort_values()
            merged[name] = cells[~cells.index.duplicated()]
    return replace(side_table, frame=pd.concat([frame[~is_duplicate], merged]), kinds=kinds)
