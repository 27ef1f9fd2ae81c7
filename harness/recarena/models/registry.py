"""Finding a model's adapter by its built-in name, entry point or file, and reading its metadata.

A user's adapter is imported only in workers. `AdapterInfo` keeps one to query for metadata.
"""

import ast
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import astuple, dataclass, field, replace
from pathlib import Path
from typing import Any

from recarena._utils import plugins
from recarena.errors import InputError, ModelFailure, format_unknown_name
from recarena.execution.environments import (
    EnvironmentSpec,
    make_environment_spec,
    resolve_environment,
)
from recarena.execution.session import LocalSession, ModelSession, WorkerSession
from recarena.models.params import validate_declaration, validate_value
from recarena_adapters import Adapter, Build, Choice, Range, Size, Weight
from recarena_adapters.interface import PACKAGE_ROOT, ClassRef, Session, decode_parameter
from recarena_adapters.parameters import Parameter
from recarena_adapters.registry import BUILT_IN, UNLISTED

ENTRY_POINTS = "recarena.adapters"
CLASSES = BUILT_IN | UNLISTED


@dataclass(frozen=True)
class ModelInfo:
    """The metadata that depends on a model's parameters."""

    learns_from: str
    algorithm: str
    uses_context: bool
    scores_cold: bool
    repeats: bool
    memory_needed: float  # in bytes


@dataclass(frozen=True, eq=False)
class AdapterInfo:
    """The metadata that an adapter's class declares."""

    label: str
    ref: ClassRef
    doc: str
    learns_from: str
    requires: Sequence[str]
    build: Build
    adapter_version: int
    citation: str
    family: str
    needs: str
    folds_in: bool
    is_reranker: bool
    by_chance: bool
    without_ratings: Mapping[str, Any]
    parameters: Mapping[str, Parameter]
    for_clicks: Mapping[str, Parameter]
    _session: ModelSession = field(repr=False)
    local_class: type[Adapter] | None = None  # if it runs in the caller's process

    @property
    def library(self) -> str:
        library, dot, _ = self.label.partition(".")
        return library if dot else "custom"

    @property
    def defaults(self) -> dict[str, Any]:
        return {name: parameter.default for name, parameter in self.parameters.items()}

    @property
    def space(self) -> dict[str, Range | Choice]:
        return {name: p.search for name, p in self.parameters.items() if p.search}

    @property
    def weight_parameters(self) -> list[str]:
        """The parameters that say how the model weighs counts and events."""
        return [name for name, p in self.parameters.items() if p.annotation == Weight]

    @property
    def event_weights(self) -> dict[str, Any]:
        """The overrides that enable event weights, for parameters that default to "binary"."""
        return {name: "log" for name in self.weight_parameters if self.defaults[name] == "binary"}

    def with_click_defaults(self) -> AdapterInfo:
        """Return a copy with the defaults and search spaces that are declared for clicks."""
        return replace(self, parameters={**self.parameters, **self.for_clicks})

    def apply_defaults(self, params: Mapping[str, Any], *, for_ratings: bool) -> dict[str, Any]:
        """Complete `params` with the defaults for predicting ratings, or for top-k alone."""
        return {**self.defaults, **({} if for_ratings else self.without_ratings), **params}

    def build_environment_spec(
        self,
        overrides: Sequence[str] = (),
        params: Mapping[str, Any] = {},
        space: Mapping[str, Range | Choice] = {},
    ) -> EnvironmentSpec:
        """Specify one environment that can run `params` and every point of `space`."""
        devices = [{**self.defaults, **params}.get("device")]
        if isinstance(searched_devices := space.get("device"), Choice):
            devices += searched_devices.values
        spec = make_environment_spec([*self.requires, *overrides], self.build, self.ref.built_in)
        return replace(spec, gpu=any(str(device).startswith("cuda") for device in devices))

    def describe(
        self, params: Mapping[str, Any], sizes: Mapping[str, Size] = {}, threads: int = 1
    ) -> ModelInfo:
        """Describe the model with `params`, on data of `sizes`, which is keyed by `learns_from`.

        Raises InputError if `params` are incompatible, or ModelFailure for another error.
        """
        counts = {source: astuple(size) for source, size in sizes.items()}
        metadata = self._session.call(Session.describe_model, params, counts, threads)
        if "invalid" in metadata:
            raise InputError(metadata["invalid"])
        if "failed" in metadata:
            raise ModelFailure("failed", metadata["failed"], metadata["log"])
        return ModelInfo(**metadata)

    def validate_params(self, params: Mapping[str, Any]) -> dict[str, Any]:
        """Convert each parameter to its declared type, and check that they are compatible."""
        checked = {name: validate_value(self.parameters, name, v) for name, v in params.items()}
        try:
            self.describe(checked)
        except ModelFailure as failure:
            raise InputError(f"it cannot be constructed: {failure.reason}") from None
        return checked


def list_model_names() -> list[str]:
    """List the built-in models, and then those that entry points register."""
    return list(dict.fromkeys([*BUILT_IN, *plugins.list_entry_point_names(ENTRY_POINTS)]))


def find(reference: str, requires: Sequence[str] = ()) -> AdapterInfo:
    """Read the metadata of a named adapter, whose imports may need the extra `requires`."""
    reference = normalize_model_name(reference)
    ref = _locate_adapter(reference)
    return from_ref(reference if ref.module else ref.name, ref, requires, reference)


def from_ref(
    label: str, ref: ClassRef, requires: Sequence[str] = (), reference: str = ""
) -> AdapterInfo:
    """Read the metadata of the adapter at `ref`. Errors name `reference`, or else `label`."""
    try:
        session = LocalSession(ref.load()) if ref.built_in else _start_worker(ref, requires)
    except ModelFailure as failure:
        hint = "; list the library in `requires`" if failure.status == "unavailable" else ""
        raise InputError(f"{reference or label} {failure.reason}{hint}") from None
    return _read_adapter_info(label, ref, session)


def normalize_model_name(reference: str) -> str:
    """Restore the capitalization of a mixed-case built-in name, such as `recbole.LightGCN`."""
    mixed_case_names = (name for name in CLASSES if name != name.lower())
    return next((name for name in mixed_case_names if name.lower() == reference.lower()), reference)


def from_class(adapter: type[Adapter]) -> AdapterInfo:
    """Read the metadata of a class that is to run in this process."""
    info = _read_adapter_info(
        adapter.__name__, ClassRef("", "", adapter.__name__), LocalSession(adapter)
    )
    return replace(info, local_class=adapter)


def read_build(ref: ClassRef, requires: Sequence[str], versions: Mapping[str, str]) -> Build:
    """Read an adapter's `build`. Importing it may need `requires`, at the recorded `versions`."""
    if ref.built_in:
        return ref.load().build
    with closing(_start_worker(ref, requires, versions)) as session:
        return _decode_build(session.call(Session.describe_class)["build"])


def _decode_build(fields: Mapping[str, Any]) -> Build:
    return Build(**{name: _to_hashable(value) for name, value in fields.items()})


def _read_adapter_info(label: str, ref: ClassRef, session: ModelSession) -> AdapterInfo:
    metadata = session.call(Session.describe_class)
    try:
        if "invalid" in metadata:
            raise InputError(metadata["invalid"])
        parameters = {name: decode_parameter(p) for name, p in metadata["parameters"].items()}
        if not ref.built_in:
            parameters = {name: validate_declaration(parameters, name) for name in parameters}
    except InputError as error:
        raise InputError(f"{label}: {error}") from None
    build = _decode_build(metadata["build"])
    info = AdapterInfo(label, ref, **metadata, _session=session)
    for_clicks = {name: decode_parameter(p) for name, p in metadata["for_clicks"].items()}
    return replace(info, build=build, parameters=parameters, for_clicks=for_clicks)


def _locate_adapter(reference: str) -> ClassRef:
    if reference in CLASSES:
        module, _, name = CLASSES[reference].partition(":")
        return ClassRef(str(PACKAGE_ROOT), f"recarena_adapters.{module}", name)
    if ref := plugins.locate_class(reference, ENTRY_POINTS):
        return ref
    same_suffix_names = [
        n
        for n in list_model_names()
        if n.rpartition(".")[2] == reference.lower().rpartition(".")[2]
    ]
    if same_suffix_names:
        suggestions = " or ".join(map(repr, same_suffix_names))
        raise InputError(f"unknown model {reference!r}; did you mean {suggestions}?")
    raise InputError(format_unknown_name("model", reference, [*list_model_names(), *UNLISTED]))


def _start_worker(
    ref: ClassRef, requires: Sequence[str], versions: Mapping[str, str] = {}
) -> WorkerSession:
    """Import an adapter under this Python or, if that lacks a module, with its own requirements."""
    try:
        environment = resolve_environment(make_environment_spec((), Build(), is_hermetic=True))
        return WorkerSession.start(ref, environment, warm_up=False)
    except ModelFailure as failure:
        lines = [*_parse_requires(ref), *requires] if failure.status == "unavailable" else []
        if not lines:
            raise
    environment = resolve_environment(
        make_environment_spec(lines, _parse_build(ref), is_hermetic=False), versions
    )
    return WorkerSession.start(ref, environment, warm_up=False)


def _parse_requires(ref: ClassRef) -> Sequence[str]:
    """Read `requires = ...` from the source, if it is a literal."""
    with suppress(ValueError):
        if expression := _parse_class_attribute(ref, "requires"):
            return ast.literal_eval(expression)
    return ()


def _parse_build(ref: ClassRef) -> Build:
    """Read `build = Build(...)` from the source, if its arguments are literals."""
    call = _parse_class_attribute(ref, "build")
    with suppress(ValueError, TypeError):
        if isinstance(call, ast.Call):
            return _decode_build({str(k.arg): ast.literal_eval(k.value) for k in call.keywords})
    return Build()


def _parse_class_attribute(ref: ClassRef, name: str) -> ast.expr | None:
    """Find the value assigned to `name`: in the adapter's class, or else the first in its file."""
    path = Path(ref.root, *ref.module.split(".")[1:])
    path = path / "__init__.py" if path.is_dir() else path.with_suffix(".py")
    with suppress(OSError, SyntaxError, ValueError):
        classes = [node for node in ast.parse(path.read_bytes()).body if type(node) is ast.ClassDef]
        for node in sorted(classes, key=lambda node: node.name != ref.name):
            for line in node.body:
                match line:
                    case ast.Assign([ast.Name(target)], value) if target == name:
                        return value
    return None


def _to_hashable(value: Any) -> Any:
    return tuple(map(_to_hashable, value)) if isinstance(value, list | tuple) else value
