"""The Method section: the method, parameters, versions, citations and commands to reproduce."""

import io
import shlex
from collections.abc import Iterator

from ruamel.yaml import YAML

from recarena._utils.files import to_safe_file_name
from recarena.report.page import Block, Bullets, Code, Paragraph, Section, build_text_table
from recarena.report.sections.method import describe_method
from recarena.report.sections.parameters import build_parameter_table
from recarena.report.view import LeaderboardView

HOLM_CITATION = (
    "Holm (1979). A Simple Sequentially Rejective Multiple Test Procedure. Scand. J. Stat. 6(2)."
)
TPE_CITATION = (
    "Akiba et al. (2019). Optuna: A Next-generation Hyperparameter Optimization Framework. KDD."
)


def build_method_section(view: LeaderboardView) -> Section:
    subsections = [
        Section("Parameters", list(build_parameter_table(view)), collapsed=True),
        Section("Versions and machine", [_build_versions_table(view)], collapsed=True),
        Section("Citations", list(_iter_citation_blocks(view))),
        Section("Reproduce", list(_iter_reproduction_blocks(view))),
    ]
    return Section(
        "Method",
        [
            Paragraph(describe_method(view)),
            *(subsection for subsection in subsections if subsection.blocks),
        ],
    )


def _build_versions_table(view: LeaderboardView) -> Block:
    """Tabulate each software environment and machine, with the models that used it."""
    manifest = view.manifest
    models_by_platform: dict[str, list[str]] = {}
    for model in manifest.models:
        if environment := manifest.environments.get(model.environment):
            versions = [f"{name} {version}" for name, version in model.libraries.items()]
            software = ", ".join([*versions, environment.python])
            models_by_platform.setdefault(software, []).append(model.name)
    for model in manifest.models:
        for machine in model.machines or ([manifest.machine] if model.model else []):
            properties = (f"{key.replace('_', ' ')}: {value}" for key, value in machine.items())
            models_by_platform.setdefault(", ".join(properties), []).append(model.name)
    rows = [
        [f"recarena {manifest.recarena}", "Splits, scoring and statistics"],
        *([platform, ", ".join(names)] for platform, names in models_by_platform.items()),
    ]
    return build_text_table(["What", "Used for"], rows, text_column_count=2)


def _iter_citation_blocks(view: LeaderboardView) -> Iterator[Block]:
    manifest = view.manifest
    citations = [manifest.data.citation, *(model.citation for model in manifest.models)]
    if manifest.tuner == "TPE":
        citations.append(TPE_CITATION)
    if len(view.results.comparisons):
        citations.append(HOLM_CITATION)
    if lines := list(dict.fromkeys(filter(None, citations))):
        yield Bullets(lines)


def _iter_reproduction_blocks(view: LeaderboardView) -> Iterator[Block]:
    name = to_safe_file_name(view.manifest.name)
    document = io.StringIO()
    yield Paragraph("Refit with the recorded versions and parameters, and compare:")
    study = f"{to_safe_file_name(view.manifest.study)}/" if view.manifest.study else ""
    yield Code(shlex.join(["recarena", "verify", f"results/{study}{name}"]), "sh")
    yield Paragraph(f"Or save the experiment as {name}.yaml, and run it from the start:")
    yield Code(shlex.join(["recarena", "run", f"{name}.yaml"]), "sh")
    yaml = YAML(pure=True)
    yaml.default_flow_style = None
    yaml.dump(view.manifest.experiment, document)
    yield Code(document.getvalue().rstrip(), "yaml")
