"""Checking values against a model's declared parameters."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any, get_args

import numpy as np
from pydantic import ConfigDict, TypeAdapter, ValidationError

from recarena.errors import InputError, format_unknown_name
from recarena_adapters import Choice, Range
from recarena_adapters.parameters import Parameter

type Parameters = Mapping[str, Parameter]


def validate_value(parameters: Parameters, name: str, value: Any) -> Any:
    """Convert `value` to the type of parameter `name`. Raises InputError if it is invalid."""
    if name not in parameters:
        if not parameters:
            raise InputError(f"unknown parameter {name!r}; this model has none")
        raise InputError(format_unknown_name("parameter", name, parameters))
    parameter = parameters[name]
    raw_value = value.item() if isinstance(value, np.generic) else value
    try:
        value = _build_validator(parameter.annotation).validate_python(raw_value)
    except ValidationError as error:
        problem = error.errors()[0]["msg"].replace("Input should", "should")
        raise InputError(f"{name} {problem}, not {raw_value!r}") from None
    if isinstance(raw_value, bool) and not isinstance(value, bool):
        raise InputError(f"{name} should be a number, not {raw_value!r}")
    minimum = parameter.at_least
    if minimum is not None and isinstance(value, int | float) and value < minimum:
        raise InputError(f"{name} should be at least {minimum}, not {raw_value!r}")
    if parameter.pattern and isinstance(value, str) and not re.fullmatch(parameter.pattern, value):
        raise InputError(f"{name} should match {parameter.pattern}, not {raw_value!r}")
    if parameter.keys is not None and isinstance(value, Mapping):
        if duplicates := value.keys() & parameters.keys():
            raise InputError(
                f"{name} key {min(duplicates)!r} is a parameter of this model; "
                f"set it directly, not under {name}"
            )
        _check_keys(name, value, parameter.keys)
    return value


def validate_space(parameters: Parameters, name: str, space: Range | Choice) -> Range | Choice:
    """Convert a search space's values to their parameter's type."""
    if isinstance(space, Choice):
        return Choice(*(validate_value(parameters, name, value) for value in space.values))
    low, high = (validate_value(parameters, name, end) for end in (space.low, space.high))
    return replace(space, low=low, high=high)


def validate_declaration(parameters: Parameters, name: str) -> Parameter:
    """Check that the declared search space of parameter `name` holds only valid values."""
    parameter = parameters[name]
    search = parameter.search and validate_space(parameters, name, parameter.search)
    return replace(parameter, search=search)


def is_integer(parameter: Parameter) -> bool:
    types = {parameter.annotation, *get_args(parameter.annotation)}
    return int in types and float not in types


def is_read(parameter: Parameter, settings: Mapping[str, Any]) -> bool:
    """Whether `settings` meet the `when` condition of `parameter`."""
    return all(settings[name] in values for name, values in parameter.when.items())


def _check_keys(path: str, mapping: Mapping[str, Any], allowed_paths: Sequence[str]) -> None:
    """Raise InputError for a key of `mapping`, at any depth, that `allowed_paths` does not name."""
    allowed_keys = [allowed.partition(".")[0] for allowed in allowed_paths]
    for key, value in mapping.items():
        if key not in allowed_keys:
            raise InputError(format_unknown_name(f"{path} key", key, allowed_keys))
        prefix = f"{key}."
        nested_paths = [p.removeprefix(prefix) for p in allowed_paths if p.startswith(prefix)]
        if nested_paths and isinstance(value, Mapping):
            _check_keys(f"{path}.{key}", value, nested_paths)


@cache
def _build_validator(annotation: Any) -> TypeAdapter:
    return TypeAdapter(annotation, config=ConfigDict(allow_inf_nan=False))
