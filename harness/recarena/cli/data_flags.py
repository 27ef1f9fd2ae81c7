"""The data-loading flags that `inspect` and `compare` share."""

import inspect
import re
from collections.abc import Callable
from functools import wraps
from typing import TYPE_CHECKING, Annotated, Any

import typer

from recarena.data.options import OPTIONS, ROLES
from recarena.errors import InputError

if TYPE_CHECKING:
    from recarena.data.dataset import Dataset

# An option of any other type is passed as a string, which the data set's spec validates.
FLAG_TYPES = {"bool": bool, "int": int, "list of str or int": list[str], "list of str": list[str]}
# Maps each flag's name to its type and help text.
FLAGS: dict[str, tuple[Any, str]] = {
    **{role: (str, f"The {role} column: a name, or a position from 0.") for role in ROLES},
    **{
        role: (str, f"The {role} column: a name, a position from 0, or none beside --label.")
        for role in ("user", "item")
    },
    **{
        name: (FLAG_TYPES.get(option.type, str), option.description)
        for name, option in OPTIONS.items()
        if name != "columns"
    },
}


def add_data_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Replace a command's first parameter, a Dataset, with a file and the flags for reading it."""

    def build_parameter(name: str, annotation: Any, **default: Any) -> inspect.Parameter:
        return inspect.Parameter(
            name, inspect.Parameter.KEYWORD_ONLY, annotation=annotation, **default
        )

    @wraps(command)
    def run_with_dataset(file: str, **options: Any) -> None:
        flag_values = {name: options.pop(name) for name in FLAGS}
        flags = {name: value for name, value in flag_values.items() if value not in (None, [])}
        command(_load_dataset(file, flags), **options)

    file_annotation = Annotated[str, typer.Argument(help="A file, a folder or a built-in name.")]
    _, *command_parameters = inspect.signature(command).parameters.values()
    parameters = [
        build_parameter("file", file_annotation),
        *(build_parameter(p.name, p.annotation, default=p.default) for p in command_parameters),
        *(
            build_parameter(
                name, Annotated[flag_type | None, typer.Option(help=help_text)], default=None
            )
            for name, (flag_type, help_text) in FLAGS.items()
        ),
    ]
    # Typer builds the command's flags from its signature and annotations.
    run_with_dataset.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run_with_dataset.__annotations__ = {p.name: p.annotation for p in parameters}
    return run_with_dataset


def _load_dataset(file: str, flags: dict[str, Any]) -> Dataset:
    """Convert the text values of `flags` to the options of `load`, and load `file`."""
    from recarena.data.loading import load

    columns = {role: _parse_index_or_name(flags.pop(role)) for role in ROLES if role in flags}
    for key in flags.keys() & {"ignore", "context"}:
        flags[key] = [*map(_parse_index_or_name, flags[key])]
    if "sheet" in flags:
        flags["sheet"] = _parse_index_or_name(flags["sheet"])
    if "scale" in flags:
        flags["scale"] = re.findall(r"(?:(?<![\d.])-)?[\d.]*\d", flags["scale"])
        if len(flags["scale"]) != 2:
            raise InputError("--scale takes the lowest and the highest rating, such as 1,5")
    if "events" in flags:
        weights = [assignment.rpartition("=") for assignment in flags["events"].split(",")]
        if not all(name for name, _, _ in weights):
            raise InputError("--events takes a weight for each event, such as view=1,purchase=10")
        flags["events"] = {name.strip(): weight for name, _, weight in weights}
    return load(file, columns=columns, **flags)


def _parse_index_or_name(text: str) -> int | str:
    return int(text) if text.isdecimal() else text
