"""A fitted model's state as JSON and `.npy` files, which load without executing stored code.

A JSON scalar stands for itself. Any other value is an object whose first key gives its type:

    {"array": 3}, {"scalar": 3}           the content of `3.npy`
    {"list": [...]}, {"tuple": [...]}, {"dict": [[key, value], ...]}
    {"sparse": [data, indices, indptr, shape]}
    {"record": tag, "fields": {...}}      see `names.RECORDS`
    {"model": name, "version": 1, "settings": {...}, "state": {...}}

`state` holds the adapter's `_state_attributes`. For a user's adapter, `model` is null, and
`attributes` holds its other instance attributes under their Python names.
"""

from collections.abc import Mapping
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from recarena_adapters._saving import names
from recarena_adapters.base import Adapter

# Saved with the parameters: a subclass may set them, and its base class reads them when scoring.
CLASS_SETTINGS = ("learns_from", "by_chance", "weight")


class UnsupportedValueError(Exception):
    """A value is not an array, a JSON scalar, a container, a tagged record or a built-in model."""


def encode(value: Any, arrays: list[np.ndarray]) -> Any:
    """Convert `value` to JSON. Its arrays are appended to `arrays`, and referred to by index."""
    if isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
        arrays.append(np.asarray(value))
        return {"array" if isinstance(value, np.ndarray) else "scalar": len(arrays) - 1}
    if value is None or type(value) in (bool, int, float, str):
        return value
    if type(value) in (list, tuple):
        return {type(value).__name__: [encode(element, arrays) for element in value]}
    if type(value) is dict:
        return {"dict": [[encode(element, arrays) for element in item] for item in value.items()]}
    if type(value).__module__.startswith("scipy.sparse"):
        matrix = value.tocsr()
        elements = matrix.data, matrix.indices, matrix.indptr, tuple(map(int, matrix.shape))
        return {"sparse": [encode(element, arrays) for element in elements]}
    if tag := names.find_record_tag(type(value)):
        return {"record": tag, "fields": _encode_named(value, names.RECORDS[tag].fields, arrays)}
    if names.find_adapter_name(type(value)):
        return encode_built_in(value, type(value), arrays)
    raise UnsupportedValueError(f"a value of type {type(value).__name__} cannot be saved")


def encode_built_in(
    adapter: Adapter, cls: type[Adapter], arrays: list[np.ndarray]
) -> dict[str, Any]:
    """Encode the state that `cls` declares. `cls` is the adapter's class or a built-in base."""
    return {
        "model": names.find_adapter_name(cls),
        "version": cls._state_version,
        "settings": _encode_supported(_collect_settings(adapter, cls), arrays),
        "state": _encode_named(adapter, names.collect_state_attributes(cls), arrays),
    }


def encode_user_adapter(adapter: Adapter, arrays: list[np.ndarray]) -> dict[str, Any]:
    """Encode a user's adapter by reflection, omitting unsupported values such as a library's model.

    Attributes that a built-in base declares are stored under their keys.
    """
    cls = type(adapter)
    attributes = collect_instance_attributes(adapter)
    settings = _collect_settings(adapter, cls)
    state = {
        key: attributes.pop(name)
        for key, name in names.collect_state_attributes(cls).items()
        if name in attributes
    }
    remaining = {name: value for name, value in attributes.items() if name not in settings}
    return {
        "model": None,
        "version": cls._state_version,
        "settings": _encode_supported(settings, arrays),
        "state": _encode_supported(state, arrays),
        "attributes": _encode_supported(remaining, arrays),
    }


def collect_instance_attributes(adapter: Adapter) -> dict[str, Any]:
    """Return `vars(adapter)` without cached properties and the training set's callback."""
    callback = getattr(adapter, "_training_set", None)
    return {
        name: value
        for name, value in vars(adapter).items()
        if not isinstance(getattr(type(adapter), name, None), cached_property)
        and (callback is None or value is not callback)
    }


def decode(value: Any, arrays: list[np.ndarray]) -> Any:
    """Invert `encode`."""
    if not isinstance(value, dict):
        return value
    kind, content = next(iter(value.items()))
    if kind == "array":
        return arrays[content]
    if kind == "scalar":
        return arrays[content][()]
    if kind == "dict":
        return {decode(key, arrays): decode(element, arrays) for key, element in content}
    if kind == "record":
        return _decode_record(content, value["fields"], arrays)
    if kind == "model":
        return decode_adapter(value, arrays)
    elements = [decode(element, arrays) for element in content]
    if kind == "sparse":
        from scipy.sparse import csr_matrix

        return csr_matrix(tuple(elements[:3]), elements[3])
    return {"list": list, "tuple": tuple}[kind](elements)


def decode_adapter(
    encoded: Mapping[str, Any], arrays: list[np.ndarray], user_class: type[Adapter] | None = None
) -> Adapter:
    """Rebuild an adapter. `user_class` is its class if `encoded` names no built-in model."""
    name = encoded["model"]
    cls = user_class if name is None else names.load_adapter_class(name)
    if cls is None:
        raise ValueError("the state names no built-in model, and no adapter class is trusted")
    if encoded["version"] != cls._state_version:
        raise ValueError(
            f"{name or cls.__name__} has state version {encoded['version']}, "
            f"but this release of recarena reads version {cls._state_version}"
        )
    state_attributes = names.collect_state_attributes(cls)
    attributes = encoded["settings"] | encoded.get("attributes", {})
    attributes |= {state_attributes[key]: value for key, value in encoded["state"].items()}
    adapter = object.__new__(cls)
    # Parameters that were added after the model was saved take their defaults.
    vars(adapter).update({key: parameter.default for key, parameter in cls.parameters.items()})
    vars(adapter).update({key: decode(value, arrays) for key, value in attributes.items()})
    return adapter


def write_arrays(directory: Path, arrays: list[np.ndarray]) -> None:
    for index, array in enumerate(arrays):
        np.save(directory / f"{index}.npy", array, allow_pickle=False)


def map_arrays(directory: Path) -> list[np.ndarray]:
    """Map the files copy-on-write: processes share them, and compiled kernels accept them."""
    arrays = []
    for path in (directory / f"{index}.npy" for index in count()):
        if not path.exists():
            break
        arrays.append(np.asarray(np.load(path, mmap_mode="c", allow_pickle=False)))
    return arrays


def _collect_settings(adapter: Adapter, cls: type[Adapter]) -> dict[str, Any]:
    setting_names = (*CLASS_SETTINGS, *cls.parameters)
    return {name: getattr(adapter, name) for name in setting_names if hasattr(adapter, name)}


def _encode_named(
    instance: Any, attributes: Mapping[str, str], arrays: list[np.ndarray]
) -> dict[str, Any]:
    return {key: encode(getattr(instance, name), arrays) for key, name in attributes.items()}


def _encode_supported(values: Mapping[str, Any], arrays: list[np.ndarray]) -> dict[str, Any]:
    """Encode the entries of `values` that `encode` supports, and omit the others."""
    encoded = {}
    for key, value in values.items():
        array_count = len(arrays)
        try:
            encoded[key] = encode(value, arrays)
        except UnsupportedValueError:
            del arrays[array_count:]
    return encoded


def _decode_record(tag: str, encoded: Mapping[str, Any], arrays: list[np.ndarray]) -> Any:
    schema = names.RECORDS[tag]
    cls = names.import_object(schema.path)
    fields = {schema.fields[key]: decode(value, arrays) for key, value in encoded.items()}
    if issubclass(cls, tuple):
        return cls(**fields)
    # Skip `__post_init__`: the check in `Factors` would read every page of the mapped arrays.
    record = object.__new__(cls)
    vars(record).update(fields)
    return record
