"""Prints api.md from the docstrings: `python docs/api.py > docs/api.md`."""

import inspect
import re
from collections.abc import Iterator
from typing import Any

import recarena
import recarena_adapters
from recarena import testing

OPENING = """# API reference

Generated from the docstrings, which `help()` shows too. The tests run every example."""
SECTION = re.compile(r"^(\w[\w ]*)\n-{3,}\n", re.MULTILINE)
ENTRY = re.compile(r"^(\S.*)((?:\n +.*)*)", re.MULTILINE)


def signature(function: Any) -> str:
    """Format a signature without its types, which the docstring gives."""
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(function).parameters.values()
        if parameter.name not in ("self", "cls")
    ]
    return re.sub(r"<function .*? at 0x\w+>", "...", str(inspect.Signature(parameters)))


def markdown(docstring: str) -> Iterator[str]:
    text, *sections = SECTION.split(docstring.replace("``", "`"))
    yield text.strip()
    for title, body in zip(sections[::2], sections[1::2], strict=True):
        if title == "Examples":
            yield f"```pycon\n{body.strip()}\n```"
            continue
        lines = []
        for head, description in ENTRY.findall(body):
            name, _, kind = head.partition(" : ")
            entry = f"`{name}`" + (f" ({kind})" if kind else "")
            lines.append(": ".join(filter(None, [f"- {entry}", " ".join(description.split())])))
        yield f"**{title}**\n\n" + "\n".join(lines)


def list_members(cls: type) -> list[str]:
    """List the names that `cls` defines, or inherits from a base class that is not public."""
    public_names = {*recarena.__all__, *recarena_adapters.__all__}
    bases = [
        base
        for base in cls.__mro__[1:]
        if base.__module__.startswith("recarena.results") and base.__name__ not in public_names
    ]
    return list(dict.fromkeys(name for base in (*bases, cls) for name in vars(base)))


def entry(name: str, thing: Any, level: int = 3) -> Iterator[str]:
    yield f"{'#' * level} `{name}`"
    if inspect.isroutine(thing):
        yield f"`{name.rpartition('.')[2]}{signature(thing)}`"
    yield from markdown(inspect.cleandoc(thing.__doc__))
    for member in list_members(thing) if inspect.isclass(thing) else ():
        method = getattr(thing, member, None)
        if not member.startswith("_") and inspect.isroutine(method) and method.__doc__:
            yield from entry(f"{name}.{member}", method, level + 1)


def page() -> str:
    parts = [OPENING]
    modules = [(m, m.__all__) for m in (recarena, recarena_adapters)] + [
        (testing, ["check_adapter"])
    ]
    for module, names in modules:
        parts.append(f"## `{module.__name__}`")
        for name in sorted(names, key=lambda name: name[0].isupper()):
            if inspect.isclass(thing := getattr(module, name)) or inspect.isfunction(thing):
                parts += entry(name, thing)
    return "\n\n".join(parts)


if __name__ == "__main__":
    print(page())
