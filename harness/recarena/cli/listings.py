"""The commands that list the models, the data sets and the benchmarks."""

import textwrap
from typing import TYPE_CHECKING, Annotated

import typer

from recarena._utils.text import wrap_text
from recarena.errors import InputError

if TYPE_CHECKING:
    from recarena.models.registry import AdapterInfo


def list_models(
    names: Annotated[
        list[str] | None, typer.Argument(help="Models or libraries to detail.")
    ] = None,
) -> None:
    """List the models, or the parameters and search spaces of some."""
    from recarena.models import registry

    registered_names = registry.list_model_names()
    for name in names or ():
        library_models = [model for model in registered_names if model.startswith(f"{name}.")]
        for reference in library_models or [name]:
            _print_adapter_details(registry.find(reference))
    if names:
        return
    adapters_by_family: dict[str, list[AdapterInfo]] = {}
    for name in registered_names:
        try:
            adapter = registry.find(name)
            adapters_by_family.setdefault(adapter.family or "other", []).append(adapter)
        except InputError as error:  # report a broken plug-in, and list the other models
            _print_wrapped(f"{name:<22} {error}", 23)
    for family, adapters in sorted(adapters_by_family.items()):
        print(f"\n{family.capitalize()}")
        for adapter in adapters:
            _print_wrapped(f"  {adapter.label:<23} {_summarize_adapter(adapter)}", 26)
    _print_wrapped(
        "\n`recarena models NAME` gives a model's parameters, and how they depart from its", 0
    )
    _print_wrapped("library's defaults. RecBole's other models are named as in `recbole.NGCF`.", 0)


def list_datasets() -> None:
    """List the built-in data sets, with their terms and citations."""
    from recarena.data.builtin.datasets import BUILT_IN

    for dataset in BUILT_IN.values():
        title = f"{dataset.name}: {dataset.title}"
        _print_source(
            title, dataset.on_disk, dataset.description, dataset.licence, dataset.citation
        )


def list_benchmarks() -> None:
    """List the published protocols that `benchmark:` can name."""
    from recarena.config.benchmark import BENCHMARK_DIRECTORY, Benchmark, list_shipped_benchmarks

    for benchmark in map(Benchmark.find, list_shipped_benchmarks()):
        metadata = benchmark.metadata
        _print_source(
            metadata.name,
            benchmark.on_disk,
            metadata.description,
            metadata.terms,
            metadata.citation,
        )
    print(f"Their files, with the published figures, are in {BENCHMARK_DIRECTORY}.")


def _summarize_adapter(adapter: AdapterInfo) -> str:
    """Return the first line of the adapter's docstring, and the inputs that it requires."""
    summary = adapter.doc.partition("\n")[0]
    required_inputs = []
    if adapter.learns_from == "ratings" and not adapter.without_ratings:
        required_inputs.append("ratings")
    if adapter.needs:
        required_inputs.append(adapter.needs)
    if required_inputs:
        summary += f" Needs {' and '.join(required_inputs)}."
    return summary


def _print_source(title: str, on_disk: bool, description: str, terms: str, citation: str) -> None:
    """Print one entry of the list of data sets or of benchmarks."""
    print(f"{title} ({'on disk' if on_disk else 'fetched on first use'})")
    for line in (description, f"Terms: {terms}", f"Cite: {citation}"):
        _print_wrapped(f"  {line}", 4)
    print()


def _print_adapter_details(adapter: AdapterInfo) -> None:
    from recarena.models.formatting import describe_condition, describe_search, describe_type

    print(f"{adapter.label} (learns from {adapter.learns_from})")
    print(textwrap.indent(adapter.doc, "  "), end="\n\n")
    for name, parameter in adapter.parameters.items():
        search = f"; searched {describe_search(parameter.search)}" if parameter.search else ""
        _print_wrapped(
            f"  {name}: {describe_type(parameter.annotation)} = {parameter.default!r}{search}", 6
        )
        if parameter.when:
            _print_wrapped(f"    read only if {describe_condition(parameter.when)}", 6)
        if parameter.departure:
            _print_wrapped(f"    * {parameter.departure}", 6)
    for title, text in (("Requires", ", ".join(adapter.requires)), ("Cite", adapter.citation)):
        if text:
            _print_wrapped(f"  {title}: {text}", 6)
    print()


def _print_wrapped(text: str, indent: int) -> None:
    print(wrap_text(text, indent=indent))
