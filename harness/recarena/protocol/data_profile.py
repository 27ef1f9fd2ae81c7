"""How a data set's columns were interpreted, so that newer data can be read in the same way."""

from typing import Any, Literal, Self

from pydantic import Field

from recarena._utils.schema import Schema
from recarena.data.dataset import Dataset
from recarena.data.spec import DataSpec

# Format options, such as the separator, are omitted: they are inferred for each file.
SEMANTIC_OPTIONS = {
    "columns", "ignore", "context", "layout", "ordered", "scale", "unrated", "events", "target",
    "day_first", "time_format",
}  # fmt: skip

type Content = Literal["ratings", "labels", "counts", "times", "events", "users", "items"]


def extract_semantic_options(spec: DataSpec) -> dict[str, Any]:
    return spec.model_dump(mode="json", include=SEMANTIC_OPTIONS, exclude_defaults=True)


class DataProfile(Schema):
    options: dict[str, Any] = Field(default={})  # for `recarena.load`, inferred ones included
    contents: tuple[Content, ...] | None = None  # "users" and "items" are side tables

    @classmethod
    def from_dataset(cls, dataset: Dataset) -> Self:
        rows = dataset.rows
        is_present: dict[Content, bool] = {
            "ratings": rows.ratings is not None and not dataset.clicks,
            "labels": dataset.clicks,
            "counts": rows.counts is not None,
            "times": rows.times is not None,
            "events": rows.targets is not None,
            "users": dataset.user_table is not None,
            "items": dataset.item_table is not None,
        }
        options = extract_semantic_options(dataset.spec) if dataset.spec else {}
        return cls(options=options, contents=tuple(filter(is_present.get, is_present)))
