"""`manifest.json`: the metadata of a results directory.

It holds no clock time, no private path and no credential, and none of the data's rows.
"""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from recarena.metrics.base import Metric
from recarena.protocol.data_profile import DataProfile
from recarena.protocol.splitting import Splitter

FORMAT = 4
# Increment this when a change to the splits, the candidates, the ranking rules, the metrics or the
# statistics changes the values that the same experiment and data give.
PROTOCOL_VERSION = 1
COLUMN_SUFFIXES = ("", "_low", "_high")  # of the columns for a value and its interval

PackageName = Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9-]*$")]
PackageVersion = Annotated[str, Field(pattern=r"^[0-9A-Za-z][0-9A-Za-z.!+_-]*$")]


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class RowCount(Record):
    reason: str
    rows: int


class DataRecord(Record):
    """The counts are of the rows that go into the split."""

    name: str
    hash: str
    candidates_hash: str = ""
    edition: str  # which copy of a built-in data set was read
    citation: str
    notes: list[str]
    found_files: list[str] = []  # the side tables that were found by their names
    input_rows: int
    steps: list[RowCount]  # `input_rows` minus these rows equals `interactions`
    users: int
    items: int
    interactions: int
    pairs: int  # distinct; fewer than the rows where repeats merge after the split
    ratings: int
    targets: list[str] = []  # the events that count as hits, if events have types
    clicks: bool = False  # whether the ratings are binary labels
    context: list[str] = []
    profile: DataProfile | None = None  # for reading newer data in the same way
    mean_rating: float | None
    rating_counts: list[tuple[float, int]]  # (rating or bin center, row count)
    item_popularity: list[tuple[int, int]]  # a sample of (rank from 1, row count)
    user_activity: list[tuple[int, int]]


class FoldRecord(Record):
    steps: list[RowCount]  # these, `train_rows` and `test_rows` sum to `interactions`
    train_rows: int
    test_rows: int
    held_out_rows: int  # before any was merged or dropped
    unscored: list[RowCount] = []  # the held-out rows that `rank_by` does not score
    test_period: tuple[str, str] | None = None  # in UTC, if no training row is later
    scale: tuple[float, float] | None
    relevant: float | Literal["all"]
    users_evaluated: int
    users_left_out: int  # test users without a test positive
    catalogue: int
    mean_candidates: float
    excludes_viewed: bool = False  # whether lists left out items with any event, not only targets
    validation_split: dict[str, Any] | None = None  # as `split`; None for a user's own splitter


class MemberRecord(Record):
    name: str  # as in trials.csv
    adapter_version: int | None = None
    source_hash: str = ""
    environment: str


class ModelRecord(Record):
    name: str
    model: str = ""  # empty for precomputed outputs and served lists
    algorithm: str = ""
    summary: str = ""  # what kind of model it is
    uses_weights: bool = True
    uses_context: bool = False
    served: dict[str, int] = {}  # for served lists: removed items and short lists, over all folds
    citation: str = ""
    adapter_version: int | None = None  # None if it is not recorded, or there is no adapter
    source_hash: str = ""  # of a user's adapter files; empty for a built-in model
    environment: str = ""  # a key of `environments`
    members: list[MemberRecord] = []  # the models that it combines
    libraries: dict[str, str] = {}  # the versions of its direct requirements
    machines: list[dict[str, str | int]] = []  # where its final fits ran
    departures: dict[str, str] = {}  # from the library's defaults, by parameter
    space: dict[str, Any] = {}  # by searched parameter: its choices, or low, high and log
    log: str = ""  # of a failure, relative to the results directory


class MetricRecord(Record):
    """A metric's metadata, so that a report can be built without loading any plug-in."""

    name: str
    description: str
    sign: Literal[1, -1]  # 1 if higher is better
    of_ratings: bool
    accuracy: bool

    @classmethod
    def from_metric(cls, metric: Metric) -> Self:
        return cls.model_validate(metric, from_attributes=True)

    @property
    def columns(self) -> list[str]:
        return [self.name + suffix for suffix in COLUMN_SUFFIXES]


class SplitRecord(Record):
    description: str
    cold: str
    filters_training: bool
    has_windows: bool

    @classmethod
    def from_splitter(cls, splitter: Splitter) -> Self:
        return cls(
            description=splitter.describe(),
            cold=splitter.cold,
            filters_training=splitter.filters_training,
            has_windows=splitter.has_windows,
        )


class EnvironmentRecord(Record):
    python: str
    packages: dict[PackageName, PackageVersion]


class PublishedRecord(Record):
    model: str
    scores: dict[str, float]  # by the manifest's names for its metrics
    source: str
    second_hand: bool
    difference: str = ""  # how its protocol differs from the benchmark's


class BenchmarkRecord(Record):
    name: str
    description: str
    terms: str
    notes: list[str]
    protocol: dict[str, Any]  # the keys that it adds to the experiment
    published: list[PublishedRecord]


class Manifest(Record):
    format: Literal[4] = 4
    recarena: str
    protocol_version: int | None = None  # None if it is not recorded
    name: str
    experiment: dict[str, Any]  # as an experiment file, with its metrics and `rank_by` filled in
    study: str = ""  # the name of the study that it belongs to
    benchmark: BenchmarkRecord | None = None
    metrics: list[str]
    metric_info: list[MetricRecord]
    rank_by: str
    baseline: str | None  # the model that `beats_baseline` refers to
    split: SplitRecord
    seeds: int
    threads: int
    resamples: int
    tuner: str  # its name and version; empty if there was no tuning
    data: DataRecord
    folds: list[FoldRecord]
    models: list[ModelRecord]
    # By the path of a file of adapters, metrics or splitters: the files beside it that it imports.
    imported_files: dict[str, list[str]] = {}
    environments: dict[str, EnvironmentRecord]
    machine: dict[str, str | int]

    @model_validator(mode="after")
    def _check_completeness(self) -> Self:
        if [metric.name for metric in self.metric_info] != self.metrics:
            raise ValueError("metric_info should describe each of the metrics")
        if self.rank_by not in self.metrics or not self.folds:
            raise ValueError("`folds` is empty, or `rank_by` is not among `metrics`")
        return self

    @property
    def settings(self) -> dict[str, Any]:
        """The experiment's keys, with any that its benchmark gave."""
        return (self.benchmark.protocol if self.benchmark else {}) | self.experiment

    def get_metric(self, name: str) -> MetricRecord:
        return self.metric_info[self.metrics.index(name)]
