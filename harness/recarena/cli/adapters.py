"""`recarena adapter`: create an adapter from a template, and run the conformance suite."""

import json
import keyword
import re
from pathlib import Path
from string import Template
from typing import Annotated, Any

import typer

from recarena._utils.text import wrap_text
from recarena.errors import InputError

SCAFFOLD_DIRECTORY = Path(__file__).with_name("scaffold")

app = typer.Typer(help="Start an adapter of your own, or check one.", no_args_is_help=True)


@app.command("new")
def create_adapter(name: Annotated[str, typer.Argument(help="Such as mine, or MyModel.")]) -> None:
    """Write a working adapter and its test into this folder."""
    words = re.split(r"[-_ ]+|(?<=[a-z0-9])(?=[A-Z])", name.removesuffix(".py"))
    module_name = "_".join(words).lower()
    class_name = "".join(word[:1].upper() + word[1:] for word in words)
    if (
        not class_name.isidentifier()
        or keyword.iskeyword(class_name)
        or class_name in ("Adapter", "Train", "Range")
    ):
        raise InputError(f"{name!r} cannot name an adapter; use letters and digits, as in my_model")
    template_by_path = {
        Path(f"{module_name}.py"): "adapter.txt",
        Path(f"test_{module_name}.py"): "test.txt",
    }
    if existing_files := [str(path) for path in template_by_path if path.exists()]:
        raise InputError(
            f"{' and '.join(existing_files)} would be overwritten; choose another name"
        )
    for path, template_name in template_by_path.items():
        template = Template((SCAFFOLD_DIRECTORY / template_name).read_text())
        text = template.substitute(module_name=module_name, class_name=class_name)
        path.write_text(text, "utf-8")
    print(f"Wrote {module_name}.py and test_{module_name}.py.")
    reference = f"./{module_name}.py:{class_name}"
    print(f"Check it:  recarena adapter check {reference}")
    print(f"Rank it:   recarena compare ratings.csv --models {reference},implicit.als")


@app.command("check")
def run_conformance_checks(
    adapter: Annotated[str, typer.Argument(help="Such as ./mine.py:Mine, or a model's name.")],
    param: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="May be repeated.")
    ] = None,
) -> None:
    """Run the conformance suite on an adapter."""
    from recarena.testing import check_adapter

    assignments = (assignment.partition("=") for assignment in param or ())
    findings = check_adapter(adapter, {name: _parse_value(text) for name, _, text in assignments})
    for finding in findings:
        print(f"{finding.status:<8} {finding.check}")
        for line in finding.message.splitlines():
            print(wrap_text(" " * 9 + line, indent=9))
    raise typer.Exit(1 if any(finding.status == "failed" for finding in findings) else 0)


def _parse_value(text: str) -> Any:
    """Parse `text` as JSON, or return it as a string if it is not valid JSON."""
    try:
        return json.loads(text)
    except ValueError:
        return text
