"""Reading new data for a configured model, with the meaning that its first data had."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from recarena.data.dataset import Dataset
from recarena.data.inference.events import normalise_event_name
from recarena.data.loading import load
from recarena.data.spec import DataSpec, TableSpec
from recarena.errors import InputError
from recarena.execution.embedding import with_embeddings
from recarena.protocol.data_profile import Content, DataProfile
from recarena.serving.fit_protocol import FitProtocol

SIDE_TABLES = ("users", "items")
# New data that gains one of these would have other positives. It may gain counts or times.
MEANING_CHANGES: tuple[Content, ...] = ("ratings", "labels", "events")


def load_new_data(source: Any, protocol: FitProtocol, original: Dataset | None = None) -> Dataset:
    """Load `source` with the protocol's options, unless it is a Dataset already.

    `original` supplies the side tables that `source` lacks. Raises InputError if the columns no
    longer mean what they did.
    """
    dataset = source if isinstance(source, Dataset) else _load_with_options(source, protocol)
    if original:
        user_table = dataset.user_table or original.user_table
        item_table = dataset.item_table or original.item_table
        dataset = replace(dataset, user_table=user_table, item_table=item_table)
    _require_same_meaning(dataset, protocol.data)
    return with_embeddings(dataset)


def describe_side_tables(spec: DataSpec | None) -> dict[str, Any]:
    """Give the options that load the side tables of `spec` from any working directory."""
    options = {}
    for key in SIDE_TABLES:
        table = getattr(spec, key, None)
        if table is not None:
            table = table if isinstance(table, TableSpec) else TableSpec(path=table)
            path = str(Path(table.path).expanduser().absolute())
            options[key] = table.model_dump(mode="json", exclude_defaults=True) | {"path": path}
    return options


def _load_with_options(source: Any, protocol: FitProtocol) -> Dataset:
    """Use the recorded column names if `source` has them, and otherwise infer its columns."""
    options = protocol.data.options | protocol.side_tables
    if not isinstance(source, str | os.PathLike):
        options.pop("layout", None)
    attempts = [options]
    for inferred_keys in ({"ignore"}, {"ignore", "columns", "layout"}):
        fewer_options = {key: options[key] for key in options.keys() - inferred_keys}
        if fewer_options != attempts[-1]:
            attempts.append(fewer_options)
    errors = []
    for attempt in attempts:
        try:
            dataset = load(source, **attempt)
            _require_unnamed_columns(dataset, attempt.get("columns", {}))
            return dataset
        except InputError as error:
            errors.append(error)
    raise errors[0]


def _require_unnamed_columns(dataset: Dataset, recorded_columns: dict[str, Any]) -> None:
    """Refuse to apply a column's index, which stood for a missing header, to a named column."""
    assert dataset.spec
    for role, reference in recorded_columns.items():
        if isinstance(reference, int) and isinstance(getattr(dataset.spec.columns, role), str):
            raise InputError(
                f"the model's data had no header, and {dataset.name} has one; "
                "name its columns, as in recarena.load(data, columns=...)"
            )


def _require_same_meaning(dataset: Dataset, expected: DataProfile) -> None:
    if expected.contents is None:
        return
    actual = DataProfile.from_dataset(dataset)
    assert actual.contents is not None
    for content in expected.contents:
        if content in actual.contents:
            continue
        if content in SIDE_TABLES:
            raise InputError(
                f"the model's data had a table of {content}, and {dataset.name} has none; "
                f"pass recarena.load(data, {content}=...)"
            )
        raise InputError(f"the model's data had {content}, and {dataset.name} has none")
    for content in MEANING_CHANGES:
        if content in actual.contents and content not in expected.contents:
            raise InputError(
                f"{dataset.name} has {content}, and the model's data had none; "
                "leave that column out, as in recarena.load(data, ignore=...)"
            )
    expected_targets = expected.options.get("target", ())
    actual_targets = actual.options.get("target", ())
    if {*map(normalise_event_name, expected_targets)} != {
        *map(normalise_event_name, actual_targets)
    }:
        raise InputError(
            f"`target` is {list(actual_targets)} in {dataset.name}, "
            f"but {list(expected_targets)} in the model's data"
        )
