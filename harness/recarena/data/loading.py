"""Load a data set from a built-in name, a file, a directory, a DataFrame or a sparse matrix."""

import inspect
import os
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
from pydantic import ValidationError

from recarena._utils.memory import release_freed_memory
from recarena.data.builtin.datasets import BUILT_IN
from recarena.data.builtin.directories import (
    BOOK_CROSSING_OPTIONS,
    DirectoryLayout,
    detect_directory_layout,
)
from recarena.data.builtin.download import describe_copy, locate_dataset
from recarena.data.context import add_derived_context
from recarena.data.dataset import Dataset, DropCount
from recarena.data.inference.interactions import (
    describe_feedback,
    read_interactions,
    sort_positions_by_time,
)
from recarena.data.inference.side_tables import read_side_table
from recarena.data.io.files import File
from recarena.data.io.ids import format_cell
from recarena.data.io.layouts import reshape_to_long
from recarena.data.io.reading import read_source
from recarena.data.io.table import build_table_from_frame, convert_foreign_frame
from recarena.data.joining import concat_split_files, mark_shared_pairs
from recarena.data.options import OPTIONS
from recarena.data.spec import ColumnRef, Columns, DataSpec, Decimal, Layout, Quoting, TableSpec
from recarena.errors import InputError, format_unknown_name

SIDE_TABLE_OPTIONS = {"item": "items", "user": "users"}  # the option for each role's table


def load(
    source: Any,
    *,
    columns: Mapping[str, ColumnRef] | None = None,
    ignore: ColumnRef | Sequence[ColumnRef] | None = None,
    context: ColumnRef | Sequence[ColumnRef] | Mapping[ColumnRef, str] | None = None,
    layout: Layout | None = None,
    ordered: bool | None = None,
    items: Any = None,
    users: Any = None,
    scale: tuple[float, float] | None = None,
    unrated: float | Literal["none"] | None = None,
    events: Mapping[str, float] | None = None,
    target: str | Sequence[str] | None = None,
    day_first: bool | None = None,
    time_format: str | None = None,
    separator: str | None = None,
    quoting: Quoting | None = None,
    header: bool | None = None,
    skip: int | None = None,
    encoding: str | None = None,
    sheet: str | int | None = None,
    decimal: Decimal | None = None,
    skip_bad_rows: bool | None = None,
    **misspelt: Any,
) -> Dataset:
    """Load a data set of interactions, with any side tables of users and items.

    An option that is left out is inferred from the data. Where a guess could be wrong, the error
    names the option that settles it.

    Parameters
    ----------
    source : str, path, DataFrame or sparse matrix
        A built-in name such as "movielens-100k", a file, a folder, a pandas or Polars DataFrame,
        an Arrow table, a SciPy sparse matrix of users by items, or another data set's `spec`.
    {options}
    **misspelt
        Any other keyword is an error that names the nearest option.

    Returns
    -------
    Dataset
        Its `notes` say how the data was read, and `dropped` counts the rows left out.

    Raises
    ------
    InputError
        If the data cannot be read, or is ambiguous.

    Examples
    --------
    >>> import pandas as pd
    >>> import recarena
    >>> orders = pd.DataFrame({"customer": ["ann", "ann", "bo"], "sku": [1, 2, 1], "n": [3, 1, 20]})
    >>> data = recarena.load(orders, columns={"count": "n"})
    >>> data
    <Dataset data: 3 rows, 2 users, 2 items>
    >>> data.notes[0]
    'Implicit feedback, with counts up to 20 and no ratings.'

    A table of users by items needs its layout:

    >>> stars = pd.DataFrame({"user": ["ann", "bo"], "Up": [5, None], "Jaws": [2, 4]})
    >>> recarena.load(stars, layout="matrix").interactions
      user  item  rating
    0  ann    Up     5.0
    1  ann  Jaws     2.0
    2   bo  Jaws     4.0
    """
    arguments = locals()
    options = {name: arguments[name] for name in OPTIONS if arguments[name] is not None} | misspelt
    side_frames = _extract_side_frames(options)
    source = convert_foreign_frame(source)
    if isinstance(source, DataSpec):
        options = source.model_dump(exclude_defaults=True) | options
    elif isinstance(source, str | os.PathLike):
        options["path"] = source
    spec = _validate_options(options)
    if isinstance(source, pd.DataFrame):
        return _complete_dataset(_load_frame(source, spec), side_frames)
    if hasattr(source, "tocoo"):
        return _complete_dataset(_load_sparse_matrix(source, spec), side_frames)
    if spec.path is None:
        if isinstance(source, DataSpec):
            raise InputError("this DataSpec has no `path`; pass the data itself")
        package = type(source).__module__.partition(".")[0]
        raise InputError(
            "a data set is a built-in name, a path, a pandas or Polars DataFrame or a sparse "
            f"matrix, not a {package}.{type(source).__name__}"
        )
    data, side_files = _load_path(spec.path, spec)
    return _complete_dataset(data, side_files | side_frames)


def _format_options_docstring() -> str:
    entries = (
        f"{name} : {option.type}, optional\n"
        + textwrap.fill(option.description, 92, initial_indent="    ", subsequent_indent="    ")
        for name, option in OPTIONS.items()
    )
    return "\n".join(entries)


load.__doc__ = inspect.cleandoc(load.__doc__ or "").replace(
    "{options}", _format_options_docstring()
)


def load_official(spec: DataSpec, sets: Sequence[str]) -> Dataset:
    """Load a data set, and mark the test rows of these official splits in `test_sets`."""
    assert spec.path is not None
    data, side_files = _load_path(spec.path, spec, sets)
    if not data.test_sets:
        raise InputError(f"{data.name} has no official splits; only movielens-100k has them")
    return _complete_dataset(data, side_files)


def load_given(
    train: str | Path,
    test: str | Path,
    spec: DataSpec | None = None,
    validation: str | Path | None = None,
) -> Dataset:
    """Load the files of a given split as one data set.

    `test_sets["given"]` marks the test rows, and `test_sets["validation"]` any validation rows.
    """
    spec = spec or DataSpec()
    train_table = read_source(_require_path(train), spec)
    files = {"train": read_interactions(_derive_dataset_name(Path(train)), train_table, spec)}
    for name, path in (("validation", validation), ("given", test)):
        if path is None:
            continue
        table = read_source(_require_path(path), spec)
        # Reuse the options inferred from the training file: a small file may give other results.
        shared_keys = {"day_first", "decimal", "unrated", "scale", "events", "target"}
        if table.names == train_table.names:
            shared_keys |= {"columns", "ignore", "context"}
        inferred_options = {key: getattr(files["train"].spec, key) for key in shared_keys}
        files[name] = read_interactions(
            _derive_dataset_name(Path(path)), table, spec.model_copy(update=inferred_options)
        )
    return _complete_dataset(concat_split_files(files, spec), {})


def _extract_side_frames(options: dict[str, Any]) -> dict[str, Any]:
    """Remove and return the side tables that are DataFrames, since a DataSpec cannot hold them."""
    frames = {}
    for key in SIDE_TABLE_OPTIONS.values():
        table_option: Any = options.get(key)
        has_options = isinstance(table_option, Mapping)
        frame = convert_foreign_frame(table_option.get("path") if has_options else table_option)
        if not isinstance(frame, pd.DataFrame):
            continue
        frames[key] = frame
        if has_options:
            options[key] = {**table_option, "path": key}
        else:
            del options[key]
    return frames


def _validate_options(options: Mapping[str, object]) -> DataSpec:
    """Build a DataSpec, converting a validation error to an InputError that names the option."""
    try:
        return DataSpec.model_validate(options)
    except ValidationError as error:
        # Among a union's errors, the deepest location belongs to the intended member type.
        problem = max(error.errors(), key=lambda detail: len(detail["loc"]))
        location = problem["loc"]
        if problem["type"] != "extra_forbidden":
            raise InputError(f"option {location[0]!r}: {problem['msg']}") from None
        if len(location) == 1 and location[0] in Columns.model_fields:
            raise InputError(f"name that column with columns={{{location[0]!r}: ...}}") from None
        if len(location) == 1:
            valid_options = DataSpec.model_fields
        elif location[0] == "columns":
            valid_options = Columns.model_fields
        else:
            valid_options = TableSpec.model_fields
        raise InputError(format_unknown_name("option", location[-1], valid_options)) from None


def _require_path(path: str | Path, built_in_names: Sequence[str] = ()) -> Path:
    """Return `path` if it exists, or raise an InputError that suggests the closest name."""
    try:
        file = Path(path).expanduser()
        if file.exists():
            return file
        sibling_names = (
            [entry.name for entry in file.parent.iterdir()] if file.parent.is_dir() else []
        )
    except (OSError, RuntimeError) as error:
        raise InputError(f"{path} cannot be read: {error}") from None
    names = {alias: name for name in built_in_names for alias in (name, *BUILT_IN[name].stems)}
    nearest = get_close_matches(file.name, [*names, *sibling_names], n=1)
    hint = f"; did you mean {names.get(nearest[0], nearest[0])!r}?" if nearest else ""
    raise InputError(
        f"{file}: no such file{' or built-in data set' if built_in_names else ''}{hint}"
    )


def _derive_dataset_name(path: Path) -> str:
    if path.is_dir():
        return path.resolve().name
    return Path(path.stem).stem if path.suffix in (".gz", ".bz2", ".xz", ".zst") else path.stem


def _load_path(
    name_or_path: str, spec: DataSpec, split_names: Sequence[str] = ()
) -> tuple[Dataset, dict[str, File]]:
    """Read the interactions, and find the side-table files of a known directory layout."""
    built_in = BUILT_IN.get(name_or_path)
    path = locate_dataset(built_in) if built_in else _require_path(name_or_path, list(BUILT_IN))
    detected = detect_directory_layout(path)
    if detected is None:
        return read_interactions(_derive_dataset_name(path), read_source(path, spec), spec), {}
    layout, files = detected
    defaults = {**layout.defaults, **({"scale": built_in.scale} if built_in else {})}
    explicit_options = spec.model_dump(exclude_defaults=True)
    full_spec = spec.model_copy(
        update={key: v for key, v in defaults.items() if key not in explicit_options}
    )
    data = read_interactions(
        _derive_dataset_name(path), read_source(files[layout.ratings], full_spec), full_spec
    )
    # Book-Crossing's ratings file may lack the header that `read_interactions` detects.
    if layout.defaults is BOOK_CROSSING_OPTIONS:
        data = replace(data, all_positive=full_spec.unrated == 0)
    if layout.official_sets:
        data = replace(
            data,
            test_sets={s: _read_official_test_mask(data, layout, files, s) for s in split_names},
        )
    if built_in:
        copy = describe_copy(built_in, path, data)
        # Store the original `spec`, without this copy's format, so that it loads any other copy.
        data = replace(data, name=built_in.name, copy=copy, citation=built_in.citation, spec=spec)
    tables = {"items": layout.items, "users": layout.users}
    return data, {
        k: files[f] for k, f in tables.items() if f in files and f and k not in explicit_options
    }


def _read_official_test_mask(
    data: Dataset, layout: DirectoryLayout, files: Mapping[str, File], name: str
) -> np.ndarray:
    if name not in layout.official_sets:
        raise InputError(format_unknown_name("official split", name, layout.official_sets))
    file = files.get(f"{name}.test")
    if file is None:
        raise InputError(f"this copy of {data.name} lacks {name}.test")
    spec = DataSpec(header=False, columns=Columns(user=0, item=1), ignore=(2,))
    test = read_interactions(name, read_source(file, spec), spec)
    mask = mark_shared_pairs(data, test)
    if mask.sum() != len(test.rows):
        raise InputError(f"{file} has rows that {layout.ratings} lacks, so this copy is damaged")
    return mask


def _move_index_to_columns(frame: pd.DataFrame) -> pd.DataFrame:
    """Turn named index levels into columns, since they hold data such as ids."""
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    return frame.reset_index(levels) if levels else frame


def _load_frame(frame: pd.DataFrame, spec: DataSpec) -> Dataset:
    if spec.layout is None:
        frame = _move_index_to_columns(frame)
        return read_interactions("data", build_table_from_frame(frame), spec, frame)
    has_ids = frame.index.name is not None or not isinstance(frame.index, pd.RangeIndex)
    frame = frame.reset_index(drop=not has_ids or frame.index.name in frame.columns)
    return read_interactions(
        "data",
        reshape_to_long(build_table_from_frame(frame.rename(columns=format_cell)), spec),
        spec,
    )


def _load_sparse_matrix(matrix: Any, spec: DataSpec) -> Dataset:
    entries = matrix.tocoo()
    frame = pd.DataFrame({0: entries.row, 1: entries.col, 2: entries.data})[entries.data != 0]
    columns = spec.columns.model_copy(update={"user": 0, "item": 1})
    spec = spec.model_copy(update={"columns": columns, "layout": None})
    data = read_interactions("data", build_table_from_frame(frame, "the matrix"), spec, frame)
    zero_count = entries.nnz - len(frame)
    if zero_count:
        return replace(data, dropped=(*data.dropped, DropCount("a stored zero", zero_count)))
    return data


def _complete_dataset(data: Dataset, side_sources: Mapping[str, File | pd.DataFrame]) -> Dataset:
    """Add derived context and notes, and attach the side tables in `side_sources` or the spec."""
    release_freed_memory()
    data = add_derived_context(
        describe_feedback(replace(data, rows=sort_positions_by_time(data.rows)))
    )
    for role, key in SIDE_TABLE_OPTIONS.items():
        assert data.spec is not None
        table_option = getattr(data.spec, key)
        if key not in side_sources and table_option is None:
            continue
        spec = (
            table_option
            if isinstance(table_option, TableSpec)
            else TableSpec(path=table_option or key)
        )
        if data.spec.skip_bad_rows or key in side_sources:
            spec = spec.model_copy(update={"skip_bad_rows": True})
        source = side_sources[key] if key in side_sources else _require_path(spec.path)
        if isinstance(source, pd.DataFrame):
            table = build_table_from_frame(
                _move_index_to_columns(source), f"the DataFrame of {key}"
            )
            name = key
        else:
            table = read_source(source, spec)
            name = source.name
        loaded = read_side_table(table, spec, role, data, name)
        resolved = data.spec.model_copy(update={key: None if key in side_sources else loaded.spec})
        changes: dict[str, Any] = {f"{role}_table": loaded.table}
        if isinstance(side_sources.get(key), File):
            changes["found_files"] = (*data.found_files, name)
        data = replace(data, notes=data.notes + loaded.notes, spec=resolved, **changes)
    return data
