"""The names that saved models use for this package's classes and fields.

The keys of these tables are stored in files and must not change. The values are Python names:
update them when a class or a field is renamed. Adapters declare theirs in `_state_attributes`.
"""

from collections.abc import Mapping
from functools import cache
from importlib import import_module
from typing import Any, NamedTuple

from recarena_adapters.base import Adapter

PACKAGE = "recarena_adapters."


class RecordSchema(NamedTuple):
    path: str  # `module:Class`, as text because some of the modules import Numba
    fields: Mapping[str, str]  # the field of each stored key; other fields are not saved


def _build_schema(path: str, same_keys: str, **other_keys: str) -> RecordSchema:
    """`same_keys` lists the keys that equal their field's name; `other_keys` maps key to field."""
    return RecordSchema(path, {key: key for key in same_keys.split()} | other_keys)


# Base classes, whose state a user's subclass inherits. Built-in models use their registry names.
BASE_ADAPTERS = {
    "factors": "factors:FactorAdapter",
    "item_item": "item_item:ItemItemAdapter",
    "network": "neural:NetworkAdapter",
}
RECORDS = {
    "train_data": _build_schema(
        "_ranking.train_data:TrainData",
        "users items ratings counts times positives catalogue scale user_features item_features "
        "item_words targets event_rows event_times event_targets event_positions item_vectors "
        "item_clusters event_ratings event_context clicks excluded user_seeds",
    ),
    "features": _build_schema("data:Features", "n_ids owners columns fields labels field_names"),
    "context": _build_schema("data:Context", "cells offsets starts columns fields numbers names"),
    "pairs": _build_schema("data:Pairs", "users items times context"),
    "sequences": _build_schema("data:Sequences", "starts users items times targets ordered"),
    "size": _build_schema("base:Size", "users items rows"),
    "table": _build_schema("base:Table", "rows columns values"),
    "factors": _build_schema("factors:Factors", "users items"),
    "row_design": _build_schema("pointwise:RowDesign", "users items fields n_context"),
    "rating_scaler": _build_schema("_numerics.scaling:RatingScaler", "offset unit"),
    "neighbourhoods": _build_schema(
        "_numerics.neighbours:Neighbourhoods",
        "similarities values user_based k min_k min_similarity average",
    ),
    "cosines": _build_schema("libraries.lenskit:_Cosines", "vectors transposed"),
    "fm_weights": _build_schema("libraries.xlearn_files:Weights", "bias linear vectors"),
    "period_index": _build_schema(
        "native.bayes_fm.periods:PeriodIndex", "by length periods keys field"
    ),
    "blend_member": _build_schema("native.blend.model:_Member", "model weight user_index items"),
    "dual_weights": _build_schema(
        "native.ease.solvers:DualWeights", "inverse transposed diagonal", roots="sqrt_ridges"
    ),
    "rbm_parameters": _build_schema(
        "native.rbm.kernels:RBMParams",
        "basis weights hidden_biases level_biases slopes unit_offsets case_offsets",
    ),
}


def import_object(path: str) -> Any:
    """Import `module:name` from this package."""
    module, _, name = path.partition(":")
    return getattr(import_module(PACKAGE + module), name)


def find_record_tag(cls: type) -> str | None:
    path = _format_path(cls)
    return next((tag for tag, schema in RECORDS.items() if schema.path == path), None)


def find_adapter_name(cls: type) -> str | None:
    """Return the stored name of a built-in model or base class, or None for any other class."""
    path = _format_path(cls)
    return next(
        (name for name, adapter_path in _load_adapter_paths().items() if adapter_path == path), None
    )


def load_adapter_class(name: str) -> type[Adapter]:
    if name not in _load_adapter_paths():
        raise ValueError(f"{name!r} is not a built-in model")
    return import_object(_load_adapter_paths()[name])


def collect_state_attributes(cls: type[Adapter]) -> dict[str, str]:
    """Merge the `_state_attributes` of `cls` and its bases."""
    attributes: dict[str, str] = {}
    for base in reversed(cls.__mro__):
        attributes |= vars(base).get("_state_attributes", {})
    return attributes


@cache
def _load_adapter_paths() -> dict[str, str]:
    # An import statement would add the registry to every model's source hash in the job cache.
    return BASE_ADAPTERS | import_object("registry:BUILT_IN") | import_object("registry:UNLISTED")


def _format_path(cls: type) -> str | None:
    if not cls.__module__.startswith(PACKAGE):
        return None
    return f"{cls.__module__.removeprefix(PACKAGE)}:{cls.__qualname__}"
