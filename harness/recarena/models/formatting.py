"""Formatting parameter types and search spaces for display."""

from collections.abc import Mapping
from types import NoneType
from typing import Any, Literal, get_args, get_origin

from recarena_adapters import Choice, Epochs, Range


def describe_type(annotation: Any) -> str:
    if get_origin(annotation) is Literal:
        return " | ".join(map(str, get_args(annotation)))
    if NoneType in get_args(annotation):
        return " | ".join(map(describe_type, get_args(annotation)))
    return "None" if annotation is NoneType else getattr(annotation, "__name__", str(annotation))


def describe_search(search: Range | Choice) -> str:
    if isinstance(search, Choice):
        return "among " + ", ".join(map(str, search.values))
    if isinstance(search, Epochs):
        return f"by early stopping, from {search.low:g} to {search.high:g}"
    return f"from {search.low:g} to {search.high:g}" + (" (log)" if search.log else "")


def describe_condition(when: Mapping[str, tuple[Any, ...]]) -> str:
    return " and ".join(f"{name} is {' or '.join(map(str, when[name]))}" for name in when)
