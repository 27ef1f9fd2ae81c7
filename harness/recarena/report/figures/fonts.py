"""Find fonts for arbitrary text in figures, measure the text and shorten it."""

import atexit
import os
import re
import shutil
import string
from functools import cache
from pathlib import Path
from tempfile import mkdtemp

from fontTools import subset
from matplotlib.font_manager import FontProperties, findfont, fontManager, get_font
from matplotlib.ft2font import FT2Font
from matplotlib.textpath import text_to_path

from recarena._utils.text import to_printable
from recarena.report.styles import FONT, FONT_SIZE

GRID_PARAMETER = re.compile(r"(?<=[\[,])\w+(?==)")
COMMON_CHARACTERS = string.printable + "\N{MINUS SIGN}\N{HORIZONTAL ELLIPSIS}"
REGULAR_FACE = (400, "normal", "normal")  # weight, style and stretch


def replace_missing_glyphs(text: str) -> str:
    """Replace each character that no installed font has with its code point."""
    return "".join(
        character if _find_font_family(character) else f"[U+{ord(character):04X}]"
        for character in to_printable(text)
    )


def find_fallback_families(text: str) -> list[str]:
    """Find the font families, other than `FONT`, that are needed to draw `text`."""
    return sorted({_find_font_family(character) or FONT for character in text} - {FONT})


def estimate_text_width(text: str, size: float = FONT_SIZE) -> float:
    """Estimate the width in points by summing character widths, which needs no layout."""
    return size * sum(map(_measure_character, replace_missing_glyphs(text)))


def shorten_text(text: str, width: float, size: float = FONT_SIZE) -> str:
    """Fit text to `width` points: abbreviate a grid's parameter names, then drop the middle."""
    if estimate_text_width(text, size) > width:
        text = GRID_PARAMETER.sub(
            lambda name: "_".join(word[:3] for word in name[0].split("_")), text
        )
    shortened = text
    length = min(len(text), int(width))
    while length > 1 and estimate_text_width(shortened, size) > width:
        length -= 1
        shortened = f"{text[: length // 2]}\N{HORIZONTAL ELLIPSIS}{text[length // 2 - length :]}"
    return replace_missing_glyphs(shortened)


@cache
def build_subset_font() -> Path:
    """Write `FONT` reduced to `COMMON_CHARACTERS`, and return the file's path.

    Each PDF subsets its font again, which is slow when it starts from the full font.
    """
    options = subset.Options(legacy_kern=True, hinting=False, notdef_outline=True)
    options.drop_tables += ["FFTM", "GDEF", "GPOS", "GSUB", "MATH"]
    subsetter = subset.Subsetter(options)
    subsetter.populate(text=COMMON_CHARACTERS)
    path = Path(mkdtemp(prefix="recarena-"), "common.ttf")
    atexit.register(_delete_font, path, os.getpid())
    with subset.load_font(_load_font(FONT).fname, options) as font:
        subsetter.subset(font)
        subset.save_font(font, path, options)
    return path


def _delete_font(path: Path, owner_pid: int) -> None:
    if os.getpid() == owner_pid:  # a forked process must leave its parent's font
        shutil.rmtree(path.parent, ignore_errors=True)


@cache
def _measure_character(character: str) -> float:
    """Return the width of `character` in points, at font size 1."""
    font = FontProperties(family=[FONT, *find_fallback_families(character)], size=100)
    # Measure between two letters, so that a space or an accent has its width inside a word.
    measure = text_to_path.get_text_width_height_descent
    return (measure(f"H{character}H", font, False)[0] - measure("HH", font, False)[0]) / 100


@cache
def _find_font_family(character: str) -> str | None:
    """Find an installed family that has `character`, preferring `FONT` and then sans-serif."""
    installed = {
        font.name
        for font in fontManager.ttflist
        if (font.weight, font.style, font.stretch) == REGULAR_FACE
    }
    # The "last resort" fonts claim every character, and draw a box for it.
    usable = (name for name in installed if "lastresort" not in name.replace(" ", "").lower())
    candidates = [FONT, *sorted(usable, key=lambda name: ("Sans" not in name, name))]
    return next(
        (name for name in candidates if _load_font(name).get_char_index(ord(character))), None
    )


def _load_font(family: str) -> FT2Font:
    return get_font(findfont(FontProperties(family=[family])))
