"""An adapter's metadata as plain data, so that the harness need not import the adapter."""

import inspect
import json
import types
import typing
from collections import abc
from dataclasses import asdict, replace
from typing import Annotated, Any, Literal, get_args, get_origin

from recarena_adapters._ranking.reranker import Reranker
from recarena_adapters.base import Adapter, Size
from recarena_adapters.parameters import Choice, Epochs, Parameter, Range

_CONCRETE_TYPES = (
    int,
    float,
    bool,
    str,
    list,
    tuple,
    dict,
    types.NoneType,
    abc.Sequence,
    abc.Mapping,
)
TYPES: dict[str, Any] = {kind.__name__: kind for kind in _CONCRETE_TYPES}
TYPES |= {"Any": Any, "Literal": Literal, "Union": typing.Union, "...": ...}
RANGES = {"Range": Range, "Epochs": Epochs}


def describe_class(adapter: Any) -> dict[str, Any]:
    """Collect the class-level metadata. Raises TypeError if it is not a usable adapter."""
    if not (isinstance(adapter, type) and issubclass(adapter, Adapter)):
        raise TypeError("it is not a subclass of recarena_adapters.Adapter")
    if type(adapter.adapter_version) is not int:
        raise TypeError(f"adapter_version must be an integer, not {adapter.adapter_version!r}")
    parameters = {
        name: _encode_parameter(parameter) for name, parameter in adapter.parameters.items()
    }
    try:
        json.dumps(parameters)
    except TypeError as error:
        raise TypeError(
            f"parameters must be numbers, text or lists of them ({error}); "
            "start any other attribute's name with an underscore"
        ) from None
    return {
        "doc": inspect.cleandoc(adapter.__doc__ or ""),
        "learns_from": str(adapter.learns_from),
        "requires": [adapter.requires] if isinstance(adapter.requires, str) else adapter.requires,
        "build": asdict(adapter.build),
        "adapter_version": adapter.adapter_version,
        "citation": str(adapter.citation),
        "family": str(adapter.family),
        "needs": str(adapter.needs),
        "folds_in": adapter._folds_in(),
        "is_reranker": issubclass(adapter, Reranker),
        "by_chance": bool(adapter.by_chance),
        "without_ratings": dict(adapter.without_ratings),
        "parameters": parameters,
        "for_clicks": {
            name: _encode_parameter(
                replace(override, annotation=adapter.parameters[name].annotation)
            )
            for name, override in adapter.for_clicks.items()
        },
    }


def describe_model(
    model: Adapter, sizes: abc.Mapping[str, abc.Sequence[int]], threads: int
) -> dict[str, Any]:
    """Collect the metadata that depends on parameters. `sizes` is keyed by `learns_from`."""
    size = sizes.get(model.learns_from)
    return {
        "learns_from": model.learns_from,
        "algorithm": str(model.algorithm),
        "uses_context": bool(model.uses_context),
        "scores_cold": bool(model.scores_cold),
        "repeats": bool(model.repeats(threads)),
        "memory_needed": float(model.memory_needed(Size(*size))) if size else 0.0,
    }


def decode_parameter(fields: dict[str, Any]) -> Parameter:
    search = fields["search"]
    if search is not None:
        kind, *arguments = search
        search = Choice(*arguments[0]) if kind == "Choice" else RANGES[kind](*arguments)
    return Parameter(
        **fields | {"search": search, "annotation": _decode_type(fields["annotation"])}
    )


def _encode_parameter(parameter: Parameter) -> dict[str, Any]:
    space = parameter.search
    search = None if space is None else [type(space).__name__, *vars(space).values()]
    return vars(parameter) | {"search": search, "annotation": _encode_type(parameter.annotation)}


def _encode_type(annotation: Any) -> list[Any]:
    """Encode a type as `[name, *arguments]`. A type that is not in `TYPES` becomes Any."""
    origin = get_origin(annotation) or annotation
    arguments = get_args(annotation)
    if origin is Annotated:
        return _encode_type(arguments[0])
    if origin is Literal:
        return ["Literal", *arguments]
    origin = typing.Union if origin is types.UnionType else origin
    name = next((name for name, kind in TYPES.items() if kind is origin), None)
    return [name, *map(_encode_type, arguments)] if name else ["Any"]


def _decode_type(encoded: list[Any]) -> Any:
    name, *arguments = encoded
    if not arguments:
        return TYPES[name]
    return TYPES[name][tuple(arguments if name == "Literal" else map(_decode_type, arguments))]
