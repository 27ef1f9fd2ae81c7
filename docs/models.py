"""Prints models.md from the registry: `python docs/models.py > docs/models.md`."""

from collections.abc import Iterator
from itertools import groupby

from recarena.models import registry
from recarena.models.formatting import describe_condition, describe_search, describe_type
from recarena_adapters.registry import BUILT_IN, UNLISTED


def format_recbole_epochs() -> str:
    names_by_epochs: dict[int, list[str]] = {}
    for name in UNLISTED:
        epochs = registry.find(name).defaults["epochs"]
        names_by_epochs.setdefault(epochs, []).append(name.partition(".")[2])
    groups = sorted(names_by_epochs.items())
    return "\n".join(f"| {epochs} | {', '.join(names)} |" for epochs, names in groups)


INTRODUCTION = f"""# Models

Generated from the registry; `recarena models NAME` prints the same. Every model gives top-k lists,
and one that learns from ratings also predicts them. The others learn from the positives.
Parameters have the library's own names and defaults, except where a note says otherwise. torchfm
has no defaults, so its models' defaults are recarena's.
A parameter is searched only under the settings that make the model read it.

RecBole's other general and sequential models run as `recbole.NAME`, with no conformance test and
no search but of their epochs. Their other settings are RecBole's defaults. RecBole itself trains
for up to 300 epochs and stops early; here only tuning stops early, and `tune: false` runs these
epochs:

| Default `epochs` | Models |
|---|---|
{format_recbole_epochs()}

`config` takes the settings that RecBole reads to build and train the model. Any other key is
refused when the file is checked, and so is a key that is one of the model's parameters. `Pop`
counts each item's users and `SHAN` ranks from histories padded as in training, which corrects
RecBole's code.

Results do not depend on the unit of the data. The libraries' defaults assume five stars, so their
models see ratings multiplied to fit (0-100 as 0-5, and -10 to 10 as -2.5 to 2.5), and predictions
are converted back. Ratings of 1-5 and 0.5-5 are unchanged. A scale whose bottom is over half of its
top, such as 80-100, becomes 1-5. Under `weight: log` or `raw`, counts are first divided by their
10th percentile."""


def format_model_section(adapter: registry.AdapterInfo) -> Iterator[str]:
    """Yield the Markdown blocks that document one model."""
    summary, *paragraphs = adapter.doc.split("\n\n")
    needs = f" Needs {adapter.needs}." if adapter.needs else ""
    yield f"### `{adapter.label}`"
    yield f"{summary} Learns from {adapter.learns_from.replace('likes', 'positives')}.{needs}"
    for paragraph in paragraphs:
        is_formula = not paragraph.endswith((".", ":"))
        yield f"```text\n{paragraph}\n```" if is_formula else paragraph.replace("|", "\\|")
    parameters = adapter.parameters.items()
    rows = [
        f"| `{name}` | {describe_type(p.annotation).replace(' | ', ', ')} | `{p.default}` "
        f"| {describe_search(p.search)} |"
        for name, p in parameters
        if p.search
    ]
    if rows:
        yield "\n".join(["| Tuned | Type | Default | Searched |", "|---|---|---|---|", *rows])
    if fixed := [f"`{name}={p.default}`" for name, p in parameters if not p.search]:
        yield f"{'Also' if rows else 'Parameters'}: {', '.join(fixed)}."
    by_condition: dict[str, list[str]] = {}
    for name, p in parameters:
        if p.when:
            by_condition.setdefault(describe_condition(p.when), []).append(f"`{name}`")
    if by_condition:
        yield "\n".join(f"- Read only if {c}: {', '.join(n)}." for c, n in by_condition.items())
    click_defaults = [
        f"`{n}={p.default}` ({describe_search(p.search)})" for n, p in adapter.for_clicks.items()
    ]
    if click_defaults:
        yield f"On clicks: {', '.join(click_defaults)}."
    if values := ", ".join(f"`{n}={value}`" for n, value in adapter.without_ratings.items()):
        yield f"Where no rating is to be predicted, it learns from positives, with {values}."
    yield from (f"Note on `{name}`: {p.departure}." for name, p in parameters if p.departure)


def page() -> str:
    blocks = [INTRODUCTION]
    for library, group in groupby(map(registry.find, BUILT_IN), lambda adapter: adapter.library):
        adapters = list(group)
        blocks.append(f"## {library}")
        if requires := adapters[0].requires:
            blocks.append(f"Requires {', '.join(f'`{line}`' for line in requires)}.")
        for adapter in adapters:
            blocks += format_model_section(adapter)
    return "\n\n".join(blocks)


if __name__ == "__main__":
    print(page())
