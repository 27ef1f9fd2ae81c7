"""The directory layouts of the MovieLens, Book-Crossing and RecBole data sets."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from recarena.data.io.files import File, list_directory, open_directory
from recarena.data.spec import Columns


@dataclass(frozen=True)
class DirectoryLayout:
    """The files of a published data set, named in lower case, and the options that it implies."""

    ratings: str
    items: str
    users: str | None
    defaults: Mapping[str, object] = field(default_factory=dict)  # fields of DataSpec
    official_sets: tuple[str, ...] = ()  # each has a file NAME.test


_POSITIONAL_OPTIONS = {"header": False, "columns": Columns(user=0, item=1, rating=2)}
BOOK_CROSSING_OPTIONS = {"unrated": 0.0, "scale": (1.0, 10.0)}

DIRECTORY_LAYOUTS = (
    DirectoryLayout(
        "u.data",
        "u.item",
        "u.user",
        _POSITIONAL_OPTIONS | {"scale": (1.0, 5.0)},
        official_sets=("u1", "u2", "u3", "u4", "u5", "ua", "ub"),
    ),
    DirectoryLayout("ratings.dat", "movies.dat", "users.dat", _POSITIONAL_OPTIONS),
    DirectoryLayout("bx-book-ratings.csv", "bx-books.csv", "bx-users.csv", BOOK_CROSSING_OPTIONS),
    # Other data sets use these file names too, so Book-Crossing is detected by its header.
    DirectoryLayout("ratings.csv", "movies.csv", None),
    DirectoryLayout("ratings.csv", "books.csv", "users.csv"),
)


def detect_directory_layout(path: Path) -> tuple[DirectoryLayout, dict[str, File]] | None:
    """Return the layout that matches the most files at `path`, and the directory's listing."""
    if path.suffix == ".inter" and path.is_file():
        return _build_recbole_layout(path.name.lower()), list_directory(path.parent)
    directory = open_directory(path)
    files = {} if directory is None else list_directory(directory)
    inter_files = [name for name in files if name.endswith(".inter")]
    candidates = (
        [_build_recbole_layout(*inter_files)] if len(inter_files) == 1 else DIRECTORY_LAYOUTS
    )
    matching_layouts = [layout for layout in candidates if layout.ratings in files]
    if not matching_layouts:
        return None
    return max(
        matching_layouts, key=lambda layout: (layout.items in files) + (layout.users in files)
    ), files


def _build_recbole_layout(ratings: str) -> DirectoryLayout:
    stem = ratings.removesuffix(".inter")
    return DirectoryLayout(ratings, f"{stem}.item", f"{stem}.user")
