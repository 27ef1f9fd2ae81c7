"""The `dataset:` mapping of an experiment file. An option that is None is inferred."""

import json
import os
import shlex
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, FiniteFloat, field_validator, model_validator

from recarena._utils.schema import Schema

DEFAULT_EMBEDDER = "Xenova/all-MiniLM-L6-v2"
NO_COLUMN = "none"  # in `columns`, for the user or the item of labelled rows
SEPARATOR_ALIASES = {
    "comma": ",",
    "semicolon": ";",
    "tab": "\t",
    "\\t": "\t",
    "space": " ",
    "pipe": "|",
}


def _convert_path_to_text(value: object) -> object:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def is_local_model_path(model: str) -> bool:
    """Test whether the language model `model` is a local directory rather than a hub name."""
    return model.startswith((".", "/", "~"))


def _resolve_embedder(value: object) -> object:
    return DEFAULT_EMBEDDER if value is True else value or None


PathText = Annotated[str, BeforeValidator(_convert_path_to_text)]
ColumnRef = str | int  # a name, or a position from 0
Quoting = Literal["double", "backslash", "none"]
Decimal = Literal[".", ","]
EventName = Annotated[str, BeforeValidator(lambda name: str(name) if type(name) is int else name)]
Layout = Literal["adjacency", "matrix", "netflix", "baskets", "libsvm"]
ContextKind = Literal["categorical", "multi", "numeric"]


class Columns(Schema):
    user: ColumnRef | None = None
    item: ColumnRef | None = None
    rating: ColumnRef | None = None
    label: ColumnRef | None = None
    count: ColumnRef | None = None
    time: ColumnRef | None = None
    event: ColumnRef | None = None
    session: ColumnRef | None = None
    value: ColumnRef | None = None


class Format(Schema):
    """The options for parsing a file into a table."""

    separator: str | None = Field(default=None, min_length=1)
    quoting: Quoting | None = None  # how a quote is written inside a quoted value
    header: bool | None = None
    skip: int | None = Field(default=None, ge=0)  # lines above the header, or above the first row
    encoding: str | None = None
    sheet: str | int | None = None
    decimal: Decimal | None = None
    skip_bad_rows: bool = False

    @field_validator("separator")
    @classmethod
    def _parse_separator(cls, separator: str | None) -> str | None:
        if separator and set(separator) & set('"\r\n\0'):
            raise ValueError("a separator cannot hold a quote or a line end")
        return None if separator is None else SEPARATOR_ALIASES.get(separator, separator)

    @field_validator("encoding")
    @classmethod
    def _validate_encoding(cls, encoding: str | None) -> str | None:
        try:
            "a".encode(encoding or "utf-8")
        except LookupError:
            raise ValueError(f"unknown encoding {encoding!r}; try utf-8 or cp1252") from None
        return encoding

    def format_option(self, key: str, value: object) -> str:
        """Format the setting of option `key` to `value`, as advice in an error message."""
        return f"`{key}={value!r}`"

    @property
    def ragged_hint(self) -> str:
        """The advice to append to an error about rows of varying width."""
        return ""


class TableSpec(Format):
    """A side table: attributes of users or of items."""

    path: PathText
    id: ColumnRef | None = None
    title: ColumnRef | None = None
    columns: dict[ColumnRef, Literal["categorical", "multi", "numeric", "text", "ignore"]] = Field(
        default={}
    )
    list_separator: str | None = Field(default=None, min_length=1)  # within a `multi` cell
    embed: Annotated[PathText | None, BeforeValidator(_resolve_embedder)] = None  # a language model
    vectors: str | None = None  # a pattern for the names of the columns that hold embeddings

    @model_validator(mode="after")
    def _validate_embedding_source(self) -> Self:
        if self.embed and self.vectors:
            raise ValueError("give `embed` or `vectors`, not both")
        return self

    def format_option(self, key: str, value: object) -> str:
        return f"`{key}: {_format_yaml(value)}` beside the table's `path`"


class DataSpec(Format):
    """A data set. `recarena.data.options` describes each field."""

    path: PathText | None = None  # a file, a directory or a built-in name
    columns: Columns = Columns()
    ignore: tuple[ColumnRef, ...] = ()
    context: tuple[ColumnRef, ...] | dict[ColumnRef, ContextKind] | None = None
    layout: Layout | None = None  # by default, one row for each interaction
    ordered: bool = False
    items: PathText | TableSpec | None = None
    users: PathText | TableSpec | None = None
    scale: tuple[FiniteFloat, FiniteFloat] | None = None
    unrated: FiniteFloat | Literal["none"] | None = None  # the rating that means "did not rate"
    day_first: bool | None = None
    time_format: str | None = None  # s, ms, us, ns, excel, or a strptime pattern
    events: dict[EventName, Annotated[FiniteFloat, Field(ge=0)]] | None = None
    target: tuple[EventName, ...] | None = None

    @field_validator("scale")
    @classmethod
    def _validate_scale(cls, scale: tuple[float, float] | None) -> tuple[float, float] | None:
        if scale and scale[0] >= scale[1]:
            raise ValueError("give the lowest rating and then the highest, such as [1, 5]")
        return scale

    @field_validator("users")
    @classmethod
    def _refuse_user_embeddings(cls, table: object) -> object:
        if isinstance(table, TableSpec) and (table.embed or table.vectors):
            raise ValueError("only items have embeddings")
        return table

    @field_validator("ignore", "target", "context", mode="before")
    @classmethod
    def _wrap_scalar(cls, value: object) -> object:
        return (value,) if isinstance(value, str | int) else value

    def format_option(self, key: str, value: object) -> str:
        setting = f"{key}: {_format_yaml(value)}"
        if key in Columns.model_fields:
            setting = f"columns: {{{setting}}}"
        flag = key.replace("_", "-")
        if isinstance(value, bool):
            return f"`{setting}` (--{flag})" if value else f"`{setting}` (--no-{flag})"
        if key == "context" and isinstance(value, dict):  # a flag cannot give kinds
            return f"`{setting}`"
        if isinstance(value, dict):
            value = ",".join(f"{name}={number}" for name, number in value.items())
        values = value if isinstance(value, list) else [value]
        flags = " ".join(f"--{flag} {shlex.quote(str(element))}" for element in values)
        return f"`{setting}` ({flags})"

    @property
    def ragged_hint(self) -> str:
        option = self.format_option("layout", "adjacency")
        return "" if self.layout else f". If each line is a user and then items, set {option}"


def _format_yaml(value: object) -> str:
    if isinstance(value, str) and value.isidentifier():
        return value
    return json.dumps(value, ensure_ascii=False)
