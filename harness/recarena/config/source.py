"""Reading an experiment file's YAML, with the line of each key for error messages."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails
from ruamel.yaml import YAML, YAMLError, events, nodes

from recarena.config.schema import Experiment
from recarena.data.io.files import to_utf8
from recarena.errors import InputError, format_unknown_name

MAX_BYTES = 100_000
MAX_DEPTH = 20
MAX_VALUES = 50_000  # with every alias expanded
MAX_SHOWN_ERRORS = 20

type KeyPath = tuple[str | int, ...]
type ConfigError = tuple[KeyPath, str]


@dataclass(frozen=True)
class ConfigSource:
    content: Mapping[str, Any]
    source: str = "the experiment"
    lines: Mapping[KeyPath, int] = field(default_factory=dict)

    def build_error(self, errors: Iterable[ConfigError]) -> InputError:
        """Combine `errors` into one InputError, sorted by line number."""
        numbered_errors = sorted(
            {(self._find_line(key_path), message) for key_path, message in errors}
        )
        lines = [
            f"{self.source}, line {line}: {message}" if line else f"{self.source}: {message}"
            for line, message in numbered_errors
        ]
        return InputError("\n".join(lines[:MAX_SHOWN_ERRORS]))

    def validate_experiment(self) -> tuple[Experiment | None, list[ConfigError]]:
        errors: list[ConfigError] = []
        return validate(Experiment, self.content, errors), errors

    def _find_line(self, key_path: KeyPath) -> int:
        """Return the line of the deepest key of `key_path` that the file contains, or 0."""
        matched_path: KeyPath = ()
        for segment in key_path:
            if (*matched_path, segment) in self.lines:
                matched_path = (*matched_path, segment)
        return self.lines.get(matched_path, 0)


def validate[S: BaseModel](
    schema: type[S], content: Any, errors: list[ConfigError], base_path: KeyPath = ()
) -> S | None:
    """Validate `content`, located at `base_path`. If invalid, extend `errors` and return None."""
    try:
        return schema.model_validate(content)
    except ValidationError as error:
        errors += [
            _format_error(schema, details, base_path)
            for details in _filter_union_errors(error.errors())
        ]
        return None


def read_document(path: Path) -> ConfigSource:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}") from None
    if len(data) > MAX_BYTES:
        raise InputError(f"{path} is over {MAX_BYTES:,} bytes, too long for an experiment file")
    # Text copied from a web page may contain no-break spaces, which YAML does not treat as spaces.
    text = to_utf8(data, None)[0].decode().replace("\N{NO-BREAK SPACE}", " ")
    try:
        _check_size_limits(path, _create_yaml().parse(text))
        content = _create_yaml().load(text)
        root = _create_yaml().compose(text)
    except InputError:
        raise
    except (YAMLError, ValueError, TypeError) as error:
        raise InputError(_format_syntax_error(path, text, error)) from None
    if not isinstance(content, dict):
        raise InputError(
            f"{path} should hold keys such as `dataset:` and `models:`; "
            "for a file of ratings, use `recarena compare`"
        )
    non_null_content = {key: value for key, value in content.items() if value is not None}
    return ConfigSource(
        {"name": path.stem, **non_null_content}, str(path), dict(_iter_key_lines(root, ()))
    )


def write_document(path: Path, experiment: Experiment) -> None:
    yaml = _create_yaml()
    yaml.representer.sort_base_mapping_type_on_output = False
    yaml.default_flow_style = None
    yaml.width = 100
    yaml.dump(experiment.as_document(), path)


def _create_yaml() -> YAML:
    return YAML(typ="safe", pure=True)


def _check_size_limits(path: Path, stream: Iterable[Any]) -> None:
    """Check MAX_DEPTH and MAX_VALUES on the parser's events, before any object is constructed."""
    count = 0
    open_collections: list[tuple[str | None, int]] = []
    anchor_sizes: dict[str | None, int] = {}
    for event in stream:
        location = f"{path}, line {event.start_mark.line + 1}"
        if isinstance(event, events.AliasEvent):
            if any(event.anchor == anchor for anchor, _ in open_collections):
                raise InputError(f"{location}: the alias *{event.anchor} is inside its own anchor")
            count += anchor_sizes.get(event.anchor, 0)
        elif isinstance(event, events.CollectionStartEvent):
            open_collections.append((event.anchor, count))
        elif isinstance(event, events.CollectionEndEvent):
            anchor, start_count = open_collections.pop()
            anchor_sizes[anchor] = count - start_count
        count += 1
        if len(open_collections) > MAX_DEPTH:
            raise InputError(f"{location}: nested more than {MAX_DEPTH} deep")
        if count > MAX_VALUES:
            raise InputError(f"{location}: more than {MAX_VALUES:,} values, with aliases expanded")


def _format_syntax_error(path: Path, text: str, error: Exception) -> str:
    mark = getattr(error, "problem_mark", None)
    if mark is None:
        return f"{path} is not valid YAML: {str(error).splitlines()[0]}"
    problem = str(getattr(error, "problem", "")).partition(" with value ")[0]
    if "\t" in "".join(text.splitlines()[mark.line : mark.line + 1]):
        problem = "the line contains a tab; indent with spaces"
    context_mark = getattr(error, "context_mark", None)
    start = (
        f" (in what starts on line {context_mark.line + 1})"
        if context_mark and context_mark.line < mark.line
        else ""
    )
    return f"{path}, line {mark.line + 1}: not valid YAML: {problem}{start}"


def _iter_key_lines(node: Any, key_path: KeyPath) -> Iterator[tuple[KeyPath, int]]:
    if isinstance(node, nodes.MappingNode):
        children = [(str(key.value), key, value) for key, value in node.value]
    elif isinstance(node, nodes.SequenceNode):
        children = [(position, item, item) for position, item in enumerate(node.value)]  # type: ignore[misc]
    else:
        return
    for segment, marker, child in children:
        yield (*key_path, segment), marker.start_mark.line + 1
        yield from _iter_key_lines(child, (*key_path, segment))


def _filter_union_errors(errors: list[ErrorDetails]) -> list[ErrorDetails]:
    """Of a union's errors, keep those of the member type that matched the input most deeply."""

    def is_unmatched_member(error: ErrorDetails) -> bool:
        parent_path = error["loc"][:-1]
        return error["type"].endswith("_type") and any(
            sibling["loc"][: len(parent_path)] == parent_path
            and len(sibling["loc"]) > len(error["loc"])
            and not str(error["loc"][-1]).isidentifier()
            for sibling in errors[: 10 * MAX_SHOWN_ERRORS]
        )

    return [error for error in errors[: 10 * MAX_SHOWN_ERRORS] if not is_unmatched_member(error)]


def _format_error(schema: type[BaseModel], error: ErrorDetails, base_path: KeyPath) -> ConfigError:
    """Convert a pydantic error to a key path and a message for the user."""
    key_path = (*base_path, *error["loc"])
    kind = error["type"]
    key_names = [p for p in key_path if isinstance(p, str) and p.isidentifier() and p.islower()]
    key = key_names[-1] if key_names else "the file"
    context = error.get("ctx", {})
    if kind in ("extra_forbidden", "invalid_key"):
        return key_path, format_unknown_name(
            "key", key_path[-1], _find_schema(schema, error["loc"][:-1]).model_fields
        )
    if kind == "missing":
        return key_path, f"`{key}` is missing"
    if kind == "value_error":
        is_input_error = isinstance(context["error"], InputError)
        return key_path, str(context["error"]) if is_input_error else f"{key}: {context['error']}"
    problem = {
        "tuple_type": "should be a list",
        "model_type": "should be a mapping",
        "dict_type": "should be a mapping",
    }.get(kind, error["msg"].removeprefix("Input "))
    return key_path, f"{key} {problem}, not {str(error['input'])[:60]!r}"


def _find_schema(schema: type[BaseModel], key_path: KeyPath) -> type[BaseModel]:
    for segment in key_path:
        if key := schema.model_fields.get(str(segment)):
            schema = next(_iter_schemas(key.annotation), schema)
    return schema


def _iter_schemas(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _iter_schemas(argument)
