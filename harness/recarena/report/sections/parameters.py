"""The models' parameters, as a table and as `recarena.model` calls."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

from recarena.errors import InputError
from recarena.report.page import Block, Code, Paragraph, build_text_table
from recarena.report.view import LeaderboardView


def build_model_details(view: LeaderboardView, model: str) -> list[Block]:
    """Build the dialog of `model`: a `recarena.model` call with the parameters of its first fit."""
    record = next((record for record in view.manifest.models if record.name == model), None)
    fits = view.results.fits.query("replicate == 0")
    fits = fits[(fits["model"] == model) & (fits["objective"] == view.manifest.rank_by)]
    if not (record and record.model and len(fits)):
        return []
    (params,) = _parse_params(view, model, fits["params"][:1])
    reference = _find_model_reference(view, model, record.model)
    arguments = "".join(f",\n    {name}={value!r}" for name, value in params.items())
    summary = f"{record.summary}. " if record.summary else ""
    fit_clause = " in the first fold and seed" if len(fits) > 1 else ""
    return [
        Paragraph(f"{summary}Its parameters{fit_clause}:"),
        Code(f"recarena.model(\n    {reference!r}{arguments},\n)", "python"),
    ]


def _find_model_reference(view: LeaderboardView, model: str, label: str) -> str:
    """Find the `FILE:CLASS` reference of `model` in the experiment, or else return `label`.

    The label of a class in a file is only the class name, which classes in two files may share.
    """
    for entry in view.manifest.experiment.get("models", ()):
        entry = entry if isinstance(entry, dict) else {"model": entry}
        reference, name = str(entry.get("model")), str(entry.get("name", label))
        if reference.endswith(f":{label}") and (model == name or model.startswith(f"{name}[")):
            return reference
    return label


def build_parameter_table(view: LeaderboardView) -> Iterator[Block]:
    records = {record.name: record for record in view.manifest.models}
    rows = []
    fits = view.results.fits.query("replicate == 0")
    fits = fits[fits["model"].isin(view.ranked.index)]
    for (model, objective), objective_fits in fits.groupby(["model", "objective"], sort=False):
        record = records.get(model)
        edge_parameters = view.ranked.at[model, "edges"].split()
        label = model if objective == view.rank_by_metric.name else f"{model}, for {objective}"
        space, changed_defaults = (record.space, record.departures) if record else ({}, {})
        # The results do not record which objective's search ended at the edge of a range.
        has_other_objective = len(objective_fits) < len(fits[fits["model"] == model])
        edge_text = "Best at an edge of the range"
        if has_other_objective:
            edge_text += ", for this metric or the other"
        for name, values in _group_by_parameter(view, label, objective_fits["params"]).items():
            edge_note = edge_text if name in edge_parameters else ""
            has_changed_default = name in changed_defaults and name not in space
            default_note = (
                f"Default changed: {changed_defaults[name]}" if has_changed_default else ""
            )
            value_text = values[0] if len(set(values)) == 1 else ", ".join(values)
            note = ". ".join(filter(None, [edge_note, default_note]))
            rows.append([label, name, value_text, _format_search_space(space.get(name, [])), note])
            label = ""  # name the model in its first row only
    if rows:
        headings = ["Model", "Parameter", "Value", "Searched", "Note"]
        if len(view.manifest.folds) * view.manifest.seeds > 1:
            yield Paragraph("Where folds or seeds chose differently, each one's value is listed.")
        nonempty_columns = [
            index for index in range(len(headings)) if any(row[index] for row in rows)
        ]
        cells = [[row[index] for index in nonempty_columns] for row in rows]
        yield build_text_table(
            [headings[index] for index in nonempty_columns],
            cells,
            text_column_count=len(nonempty_columns),
        )


def _group_by_parameter(
    view: LeaderboardView, model: str, params: Iterable[str]
) -> dict[str, list[str]]:
    """Map each parameter's name to its value in each fit. `params` has a JSON object per fit."""
    params_by_fit = _parse_params(view, model, params)
    names = dict.fromkeys(name for fit_params in params_by_fit for name in fit_params)
    return {name: [str(fit_params.get(name)) for fit_params in params_by_fit] for name in names}


def _parse_params(view: LeaderboardView, model: str, params: Iterable[str]) -> list[dict[str, Any]]:
    try:
        return [{**json.loads(text)} for text in params]
    except ValueError, TypeError, AttributeError, RecursionError:
        path = view.results.folder / "fits.csv"
        raise InputError(f"{path} is damaged at the params of {model!r}") from None


def _format_search_space(space: Any) -> str:
    if isinstance(space, dict):
        return f"{space.get('low')} to {space.get('high')}{' (log)' if space.get('log') else ''}"
    return ", ".join(map(str, space)) if isinstance(space, list) else str(space)
