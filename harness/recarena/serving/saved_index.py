"""`model.json`, the index of a saved model's directory, and its migration from format 1."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from recarena.serving.fit_protocol import FitProtocol
from recarena.serving.fitted import ModelMetadata
from recarena_adapters.interface import SavedForm

FORMAT = 2
STATE_PREFIX = "state-"


class SavedCode(BaseModel, frozen=True, defer_build=True):
    """A user's adapter, whose files are in the state directory."""

    root: Annotated[str, Field(pattern="^code/[^/]*[^/.][^/]*$")]  # in the state directory
    module: str
    name: str
    requires: list[str]


class SavedIndex(BaseModel, frozen=True, defer_build=True):
    format: Literal[2] = 2
    recarena: str
    model: ModelMetadata
    protocol: FitProtocol
    form: SavedForm
    code: SavedCode | None  # None for a built-in model, or a class that could not be written
    directory: Annotated[str, Field(pattern=f"^{STATE_PREFIX}[0-9a-f]+$")]
    sizes: dict[str, int]  # in bytes, of each file in the state directory
    members: list[str] = []  # each is a saved model in the state directory's `member-N`


def migrate_index(content: dict[str, Any]) -> dict[str, Any]:
    """Convert the content of a format 1 index, which held fewer of the protocol's settings."""
    if content["format"] != 1:
        return content
    facts = content["facts"]
    options = {
        key: value for key, value in facts.get("time_options", {}).items() if value is not None
    }
    if facts.get("events"):
        options |= {"events": facts["events"], "target": facts["targets"]}
    code = content["code"]
    return {
        "recarena": content["recarena"],
        "model": facts,
        "protocol": {
            "relevant": facts["relevant"],
            "repeat_items": not facts.get("exclude_seen", True),
            "data": {"options": options},
        },
        "form": content["form"],
        "code": code if code and code["root"] else None,
        "directory": content["folder"],
        "sizes": content["sizes"],
        "members": content.get("members", []),
    }
