"""The schema of an experiment file. Validating it imports none of a user's code."""

import unicodedata
from collections.abc import Callable
from os import PathLike, fspath
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    TypeAdapter,
    ValidationError,
    model_validator,
)

from recarena._utils.plugins import split_file_reference
from recarena._utils.schema import Schema
from recarena.data.builtin.datasets import BUILT_IN
from recarena.data.spec import DataSpec, PathText, TableSpec, is_local_model_path
from recarena.execution.environments import parse_requirement
from recarena.execution.limits import Limits
from recarena.protocol.filters import Filter
from recarena.protocol.splitters import BUILT_IN as SPLITTERS
from recarena_adapters.registry import RERANKERS

MAX_MEMBERS = 20
MAX_MODELS = 500
MAX_NEGATIVES = 10_000
MAX_SEEDS = 100
MAX_TRIALS = 10_000


def _accept_shorthand(key: str) -> BeforeValidator:
    """Accept a bare string or path as shorthand for `{key: value}`."""
    return BeforeValidator(
        lambda value: {key: value} if isinstance(value, str | PathLike) else value
    )


def _validate_with(check: Callable[[str], object]) -> AfterValidator:
    """Make a validator that calls `check`, which raises on invalid input, and keeps the value."""
    return AfterValidator(lambda value: check(value) and value)


def _with_path(reference: Any, transform: Callable[[str], str]) -> Any:
    """Apply `transform` to the path in a reference like `./mine.py:Mine`; keep other references."""
    file_reference = isinstance(reference, str) and split_file_reference(reference)
    return f"{transform(file_reference[0])}:{file_reference[1]}" if file_reference else reference


def is_yaml(reference: str) -> bool:
    return reference.lower().endswith((".yaml", ".yml"))


def _validate_printable(name: str) -> str:
    if any(unicodedata.category(character) == "Cc" for character in name):
        raise ValueError("a name cannot hold a line break or a control character")
    return name.strip()


def _parse_relevant(value: Any) -> Any:
    if isinstance(value, str) and value.lower() in ("auto", "all"):
        return value.lower()
    try:
        return float(value)
    except TypeError, ValueError:
        raise ValueError(f"should be a rating, auto or all, not {value!r}") from None


def _parse_tune(value: Any) -> Any:
    if isinstance(value, int | float | str) and not isinstance(value, bool):
        raise ValueError(f"should be false, or a mapping such as {{trials: 20}}, not {value!r}")
    if value is False:
        return None
    return {} if value is True or value is None else value


SplitWords = BeforeValidator(lambda v: v.replace(",", " ").split() if isinstance(v, str) else v)
OneOrMany = BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
OrEmpty = BeforeValidator(lambda value: {} if value is None else value)
Name = Annotated[
    str, Field(min_length=1, max_length=100, pattern=r"\S"), AfterValidator(_validate_printable)
]
Values = Annotated[list[Any], Field(min_length=1)]


class RangeConfig(Schema):
    low: float
    high: float
    log: bool = False

    @model_validator(mode="after")
    def _validate_bounds(self) -> Self:
        if self.low >= self.high or (self.log and self.low <= 0):
            raise ValueError("low should be below high, and above 0 on a log scale")
        return self


class ModelEntry(Schema):
    """One item of `models`: a model to fit, or the `outputs` of one that was fitted elsewhere."""

    model: str | None = None
    outputs: str | None = None
    name: Name | None = None
    params: Annotated[dict[str, Any], OrEmpty] = Field(default={})
    search: dict[str, RangeConfig | Values] = Field(default={})
    grid: dict[str, Values] = Field(default={})
    requires: Annotated[
        tuple[Annotated[str, _validate_with(parse_requirement)], ...], OneOrMany
    ] = ()

    @model_validator(mode="before")
    @classmethod
    def _validate_entry_type(cls, value: Any) -> Any:
        if not isinstance(value, dict | cls):
            raise ValueError("each entry must be a name, such as ./mine.py:Mine, or a mapping")
        if isinstance(value, dict) and len(value) == 1 and "." in (key := str(*value)):
            raise ValueError(f"write {{model: {key}, params: {{...}}}} to give parameters")
        return value

    @model_validator(mode="after")
    def _validate_source(self) -> Self:
        if (self.model is None) == (self.outputs is None):
            raise ValueError("give either `model` or `outputs`")
        if self.outputs and (self.params or self.search or self.grid or self.requires):
            raise ValueError("`outputs` cannot be combined with any key except `name`")
        return self

    def with_paths(self, transform: Callable[[str], str]) -> Self:
        if self.outputs:
            return self.model_copy(update={"outputs": transform(self.outputs)})
        params = self.params
        if members := self.members:
            updated_members = (member.with_paths(transform) for member in members)
            params = params | {
                "members": [m.model_dump(exclude_defaults=True) for m in updated_members]
            }
        return self.model_copy(
            update={"model": _with_path(self.model, transform), "params": params}
        )

    @property
    def members(self) -> list[ModelEntry]:
        """The entries under a reranker's `members`."""
        entries = self.params.get("members") if self.model in RERANKERS else None
        return _MEMBERS.validate_python(entries) if entries is not None else []

    @model_validator(mode="after")
    def _validate_members(self) -> Self:
        if self.model in RERANKERS and "members" in {**self.grid, **self.search}:
            raise ValueError(
                "give `members` under `params`; to compare sets of members, list the model once "
                "for each set"
            )
        try:
            members = self.members
        except ValidationError as error:
            raise ValueError(f"members: {error.errors()[0]['msg']}") from None
        if any(member.outputs or member.grid or member.model in RERANKERS for member in members):
            raise ValueError("a member cannot have `outputs` or a `grid`, or be a reranker itself")
        return self


_MEMBERS = TypeAdapter(
    Annotated[
        list[Annotated[ModelEntry, _accept_shorthand("model")]],
        Field(min_length=1, max_length=MAX_MEMBERS),
    ],
    config={"defer_build": True},
)


class Candidates(Schema):
    items: PathText | None = None  # a file of the only items that may be recommended
    sample: int | None = Field(default=None, ge=1, le=MAX_NEGATIVES)  # negatives for each user
    file: PathText | None = None  # of each user's negatives

    @model_validator(mode="after")
    def _validate_kind(self) -> Self:
        if (self.sample and self.file) or not (self.items or self.sample or self.file):
            raise ValueError("give `items`, or one of `sample` and `file`")
        return self

    @property
    def are_sampled(self) -> bool:
        return bool(self.sample or self.file)

    def with_paths(self, transform: Callable[[str], str]) -> Self:
        paths = {"items": self.items, "file": self.file}
        return self.model_copy(
            update={key: path and transform(path) for key, path in paths.items()}
        )


class Tune(Schema):
    trials: int = Field(default=10, ge=1, le=MAX_TRIALS)
    seconds: float | None = Field(default=None, gt=0)


class Experiment(Schema):
    name: Name
    benchmark: PathText | None = None
    dataset: Annotated[DataSpec, _accept_shorthand("path")] = DataSpec()
    data_source: str | None = None  # where a reader can get the data
    filter: Filter = Filter()
    split: Annotated[dict[str, Any], _accept_shorthand("method")] = Field(
        default={"method": "holdout"}
    )
    refit: bool = True
    relevant: Annotated[float | Literal["auto", "all"], BeforeValidator(_parse_relevant)] = "auto"
    train_on: Literal["likes", "all"] = "likes"
    repeat_items: bool | Literal["auto"] = "auto"
    candidates: Candidates | None = None
    metrics: Annotated[tuple[str, ...], SplitWords] = ()
    rank_by: str | None = None
    baseline: str | None = None
    slices: Annotated[tuple[str, ...], OneOrMany] = ()
    seed: int = Field(default=0, ge=0, lt=2**31 - MAX_SEEDS)
    seeds: int = Field(default=1, ge=1, le=MAX_SEEDS)
    tune: Annotated[Tune | None, BeforeValidator(_parse_tune)] = Tune()  # None: `tune: false`
    limits: Limits = Limits()
    notes: Annotated[tuple[str, ...], OneOrMany] | None = None  # sentences for the method text
    models: Annotated[tuple[Annotated[ModelEntry, _accept_shorthand("model")], ...], OneOrMany]

    def with_paths(self, transform: Callable[[str], str]) -> Self:
        """Return a copy with `transform` applied to every path."""

        def transform_table(table: str | TableSpec | None) -> str | TableSpec | None:
            if isinstance(table, TableSpec):
                embed = table.embed
                if embed and is_local_model_path(embed):
                    embed = transform(embed)
                    if not is_local_model_path(embed):
                        embed = f"./{embed}"
                return table.model_copy(update={"path": transform(table.path), "embed": embed})
            return table and transform(table)

        data = self.dataset
        method = self.split.get("method")
        path = transform(data.path) if data.path and data.path not in BUILT_IN else data.path
        files = {
            "path": path,
            "items": transform_table(data.items),
            "users": transform_table(data.users),
        }
        split = dict(self.split, method=_with_path(method, transform))
        for option in getattr(SPLITTERS.get(str(method)), "path_options", ()):
            if isinstance(split.get(option), str | PathLike):
                split[option] = transform(fspath(split[option]))
        benchmark = self.benchmark
        changes = {
            "benchmark": transform(benchmark) if benchmark and is_yaml(benchmark) else benchmark,
            "dataset": data.model_copy(update=files),
            "split": split,
            "candidates": self.candidates and self.candidates.with_paths(transform),
            "metrics": tuple(_with_path(metric, transform) for metric in self.metrics),
            "rank_by": _with_path(self.rank_by, transform),
            "models": tuple(entry.with_paths(transform) for entry in self.models),
        }
        return self.model_copy(update=changes)

    def list_paths(self) -> list[str]:
        """List every file and directory that the experiment reads."""
        paths: list[str] = []

        def record_path(path: str) -> str:
            paths.append(path)
            return path

        self.with_paths(record_path)
        return paths

    def as_document(self) -> dict[str, Any]:
        """Return the YAML content. Protocol defaults are explicit, in case they change later."""
        document = self.model_dump(mode="json", exclude_none=True, exclude={"dataset", "models"})
        document |= self.model_dump(
            mode="json", exclude_defaults=True, include={"dataset", "models"}
        )
        document.setdefault("tune", False)
        if document.get("dataset", {}).keys() == {"path"}:
            document["dataset"] = self.dataset.path
        document["models"] = [
            e["model"] if e.keys() == {"model"} else e for e in document["models"]
        ]
        return {key: document[key] for key in type(self).model_fields if key in document}
