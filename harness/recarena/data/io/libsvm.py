"""Read libsvm's `label index:value ...` and libFFM's `label field:index:value ...`."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from recarena.data.io import limits
from recarena.data.io.ids import LIST_DELIMITER
from recarena.data.io.numbers import to_numbers
from recarena.data.io.table import Table, truncate_repr
from recarena.data.spec import NO_COLUMN, ColumnRef, Columns, ContextKind, DataSpec
from recarena.errors import InputError

BLOCK_BYTES = 1 << 24
TOKEN = r"^(?:(?P<field>\d{1,9}):)?(?P<index>\d{1,18}):(?P<value>[^:]+)$"


@dataclass(frozen=True)
class _Block:
    """A parsed run of lines."""

    lines: np.ndarray  # each row's line number
    labels: pa.Array
    sizes: np.ndarray  # each row's number of entries after the label
    entries: np.ndarray  # all rows' entries, as indices into `tokens`
    # Distinct tokens: field (-1 if absent), index, value, and first and last position in a row.
    tokens: pd.DataFrame

    @property
    def rows(self) -> np.ndarray:
        """The row index of each entry."""
        return np.arange(len(self.sizes)).repeat(self.sizes)


def read_libsvm(source: str, data: bytes) -> Table:
    """Return a table with a label column, and a column for each field and each numeric index."""
    blocks = [block for block in _iter_blocks(source, data) if len(block.lines)]
    if not blocks:
        raise InputError(f"{source}: there are no rows")
    tokens = pd.concat([block.tokens for block in blocks])
    features = tokens.groupby(["field", "index"]).agg(
        first=("first", "min"), last=("last", "max"), values=("value", "nunique")
    )
    fields = features.index.get_level_values("field").to_numpy()
    if (fields < 0).any():
        if (fields >= 0).any():
            raise InputError(f"{source} gives a field for only some of its values")
        # Without field numbers, each position in a row is a field, up to the first position whose
        # index also occurs at a later one. The remaining positions form one field.
        variable_positions = features["first"][features["first"] < features["last"]]
        last_field = variable_positions.min() if len(variable_positions) else None
        fields = features["first"].clip(upper=last_field).to_numpy()
    indices = features.index.get_level_values("index")
    is_numeric = _find_numeric_features(
        tokens, features, max(block.sizes.max() for block in blocks)
    )
    feature_keys = pd.MultiIndex.from_arrays([is_numeric, np.where(is_numeric, indices, fields)])
    features["column"], column_keys = feature_keys.factorize(sort=True)
    limits.enforce_limit(source, len(column_keys), limits.MAX_COLUMNS, "fields")
    numeric_flags = [flag for flag, _ in column_keys]
    block_columns = [_build_columns(block, features["column"], numeric_flags) for block in blocks]
    columns = [pa.chunked_array(chunks) for chunks in zip(*block_columns, strict=True)]
    names = [f"{'index' if flag else 'field'} {number}" for flag, number in column_keys]
    labels = pa.chunked_array([block.labels for block in blocks])
    lines = np.concatenate([block.lines for block in blocks])
    apply_roles = partial(_apply_roles, source, labels, dict(zip(names, columns, strict=True)))
    return Table(
        source, ["label", *names], [labels, *columns], lines, apply_layout_roles=apply_roles
    )


def _find_numeric_features(
    tokens: pd.DataFrame, features: pd.DataFrame, max_row_size: int
) -> np.ndarray:
    """Mark the features whose values vary, unless every value is 1 / the length of a list."""
    value = tokens["value"]
    with np.errstate(divide="ignore"):
        lengths = 1 / value.to_numpy()
    is_reciprocal = np.isclose(lengths, lengths.round(), rtol=0.01) & (lengths >= 1)
    is_reciprocal &= lengths.round() <= max_row_size
    all_reciprocal = (
        tokens.assign(reciprocal=is_reciprocal).groupby(["field", "index"])["reciprocal"].all()
    )
    return ((features["values"] > 1) & ~all_reciprocal).to_numpy()


def _iter_blocks(source: str, data: bytes) -> Iterator[_Block]:
    """Parse `data` in blocks of about BLOCK_BYTES, skipping comments and blank lines."""
    start = 0
    line_number = 1
    while start < len(data):
        line_end = data.find(b"\n", start + BLOCK_BYTES)
        stop = len(data) if line_end < 0 else line_end + 1
        lines = pc.split_pattern(pa.array([data[start:stop].decode()]), "\n").flatten()
        if data.find(b"#", start, stop) >= 0:
            lines = pc.replace_substring_regex(lines, "#.*", "")
        lines = pc.ascii_trim_whitespace(lines)
        nonempty_lines = np.flatnonzero(pc.binary_length(lines))
        yield _parse_block(
            source,
            pc.ascii_split_whitespace(lines.take(nonempty_lines)),
            line_number + nonempty_lines,
        )
        start = stop
        line_number += len(lines) - 1
        limits.enforce_limit(source, line_number, limits.MAX_ROWS, "rows")


def _parse_block(source: str, words: pa.ListArray, lines: np.ndarray) -> _Block:
    """Parse the tokenised lines `words`, whose line numbers are `lines`."""
    sizes = pc.list_value_length(words).to_numpy() - 1
    encoded_words = words.flatten().dictionary_encode()
    starts = words.offsets.to_numpy()[:-1]
    entries = np.delete(encoded_words.indices.to_numpy(), starts)
    row_offsets = (sizes.cumsum() - sizes).astype("i")
    row_positions = np.arange(len(entries), dtype=np.int32) - row_offsets.repeat(sizes)
    first_positions, last_positions = np.full(
        (2, len(encoded_words.dictionary)), [[len(entries)], [-1]], np.int32
    )
    np.minimum.at(first_positions, entries, row_positions)
    np.maximum.at(last_positions, entries, row_positions)
    used_tokens = np.flatnonzero(last_positions >= 0)
    parsed = pc.extract_regex(encoded_words.dictionary.take(used_tokens), TOKEN)
    values = to_numbers(pc.struct_field(parsed, "value").fill_null("x"))
    invalid_tokens = used_tokens[~np.isfinite(values)]
    if len(invalid_tokens):
        line = lines[sizes.cumsum().searchsorted((entries == invalid_tokens[0]).argmax(), "right")]
        token = truncate_repr(encoded_words.dictionary[invalid_tokens[0]].as_py())
        raise InputError(f"{source}, line {line}: {token} is not index:value or field:index:value")
    fields = pc.replace_substring_regex(parsed.field("field"), "^$", "-1")
    numbers = {"field": fields.cast(pa.int64()), "index": parsed.field("index").cast(pa.int64())}
    tokens = pd.DataFrame({name: array.to_numpy() for name, array in numbers.items()})
    tokens = tokens.assign(
        value=values, first=first_positions[used_tokens], last=last_positions[used_tokens]
    )
    index_type = np.min_scalar_type(-len(used_tokens) - 1)
    entries = (np.cumsum(last_positions >= 0) - 1).astype(index_type)[entries]
    return _Block(lines, encoded_words.take(starts), sizes, entries, tokens)


def _build_columns(
    block: _Block, feature_columns: pd.Series, numeric_flags: list[bool]
) -> list[pa.Array]:
    """Build a block's columns. `feature_columns` maps each (field, index) to its column."""
    tokens = block.tokens
    rows = block.rows
    columns = feature_columns.loc[pd.MultiIndex.from_frame(tokens[["field", "index"]])].to_numpy()
    is_nonzero = (tokens["value"] != 0).to_numpy()
    entry_mask = is_nonzero[block.entries]
    entries = block.entries[entry_mask]
    rows = rows[entry_mask]
    cells = np.full((len(numeric_flags), len(block.sizes)), -1, entries.dtype)
    cells[columns[entries], rows] = entries
    has_lists = np.bincount(columns[entries], minlength=len(cells)) > (cells >= 0).sum(axis=1)
    index_strings = pa.array(tokens["index"]).cast(pa.string())
    arrays = []
    for column, column_tokens in enumerate(cells):
        if numeric_flags[column]:  # the format leaves out zeros
            arrays.append(pa.array(np.append(tokens["value"], 0.0)[column_tokens]))
        elif has_lists[column]:
            in_column = columns[entries] == column
            starts = rows[in_column].searchsorted(np.arange(len(column_tokens) + 1))
            lists = pa.ListArray.from_arrays(starts, index_strings.take(entries[in_column]))
            arrays.append(pc.binary_join(lists, LIST_DELIMITER).dictionary_encode())
        else:
            in_column = np.append(columns == column, True)
            levels = pa.concat_arrays([index_strings, pa.array([""])]).filter(in_column)
            codes = (in_column.cumsum(dtype="i") - 1)[column_tokens]
            arrays.append(pa.DictionaryArray.from_arrays(codes, levels))
    return arrays


def _apply_roles(
    source: str, labels: pa.ChunkedArray, fields: dict[str, pa.ChunkedArray], spec: DataSpec
) -> DataSpec:
    """Return `spec` with the first two fields as user and item, and the others as context.

    Labelled rows get no user and no item unless each of those fields has one index on every line.
    """
    names = ["label", *fields]
    roles = spec.columns.model_dump(exclude_none=True)

    def resolve_names(columns: Iterable[ColumnRef]) -> set[ColumnRef]:
        return {names[c] if isinstance(c, int) and c < len(names) else c for c in columns}

    if not roles.keys() & {"label", "rating"}:
        levels = set(to_numbers(pc.unique(labels.cast(pa.string()))))
        roles["label" if levels <= {0, 1} or levels <= {-1, 1} else "rating"] = "label"
    unassigned = [
        name for name in fields if name not in resolve_names([*roles.values(), *spec.ignore])
    ]
    missing_roles = [role for role in ("user", "item") if role not in roles]
    id_fields = [
        name for name in unassigned[: len(missing_roles)] if _infer_kind(fields[name]) != "numeric"
    ]
    has_ids = len(id_fields) == len(missing_roles)
    if "label" in roles:
        has_ids &= all(_has_one_index_per_line(fields[name]) for name in id_fields)
        has_ids &= resolve_names(spec.context or ()).isdisjoint(id_fields)
    elif not has_ids:
        raise InputError(f"{source} needs a field for the user and one for the item")
    for role in missing_roles:
        roles[role] = unassigned.pop(0) if has_ids else NO_COLUMN
    context = (
        {name: _infer_kind(fields[name]) for name in unassigned}
        if spec.context is None
        else spec.context
    )
    return spec.model_copy(update={"columns": Columns(**roles), "context": context})


def _has_one_index_per_line(cells: pa.ChunkedArray) -> bool:
    return all(
        pc.all(pc.ascii_is_decimal(chunk.dictionary).take(chunk.indices)).as_py()
        for chunk in cells.chunks
    )


def _infer_kind(cells: pa.ChunkedArray) -> ContextKind:
    if pa.types.is_floating(cells.type):
        return "numeric"
    has_lists = (
        pc.any(pc.match_substring(c.dictionary, LIST_DELIMITER)).as_py() for c in cells.chunks
    )
    return "multi" if any(has_lists) else "categorical"
