"""Figure styles: matplotlib's settings, and one colour and marker for each library."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import Any

FONT = "DejaVu Sans"  # comes with matplotlib
FONT_SIZE = 7.5
SMALL_FONT_SIZE = 6.5
BLACK = "#1c2128"
GREY = "#5b6470"
LIGHT_GREY = "#e6e9ec"
BLUE = "#3d5a80"
LIGHT_BLUE = "#eef4fa"
RC_PARAMS: dict[str, Any] = {
    "axes.axisbelow": True,
    "axes.edgecolor": GREY,
    "axes.formatter.useoffset": False,
    "axes.grid": True,
    "axes.labelcolor": BLACK,
    "axes.linewidth": 0.5,
    "axes.spines.left": False,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": FONT_SIZE,
    "axes.titley": 1.0,
    "font.sans-serif": [FONT],
    "font.size": FONT_SIZE,
    "grid.color": LIGHT_GREY,
    "grid.linewidth": 0.5,
    "legend.borderaxespad": 0.2,
    "legend.borderpad": 0.2,
    "legend.columnspacing": 1.2,
    "legend.fontsize": SMALL_FONT_SIZE,
    "legend.frameon": False,
    "legend.handlelength": 1.0,
    "legend.handletextpad": 0.4,
    "legend.labelcolor": GREY,
    "legend.labelspacing": 0.4,
    "lines.linewidth": 1.1,
    "svg.hashsalt": "recarena",  # makes SVG element ids deterministic
    "text.color": BLACK,
    "text.hinting": "no_hinting",  # text is measured as the vector formats draw it
    "text.parse_math": False,  # a $ in a name does not start mathtext
    "xtick.bottom": False,
    "xtick.labelcolor": GREY,
    "xtick.labelsize": SMALL_FONT_SIZE,
    "xtick.major.size": 0,
    "ytick.labelcolor": GREY,
    "ytick.labelsize": SMALL_FONT_SIZE,
    "ytick.left": False,
    "ytick.major.size": 0,
}
# Okabe and Ito's colours, then some of Paul Tol's. The markers differ in greyscale too.
BUILT_IN_STYLES = {
    "surprise": ("#0072B2", "o"),
    "implicit": ("#E69F00", "s"),
    "lightfm": ("#009E73", "^"),
    "xlearn": ("#D55E00", "v"),
    "lenskit": ("#CC79A7", "D"),
    "native": ("#4D4D4D", "h"),
}
FALLBACK_COLOURS = ("#56B4E9", "#332288", "#999933", "#882255")
FALLBACK_MARKERS = "PX<>p"


@dataclass(frozen=True)
class LibraryStyle:
    colour: str
    marker: str

    def get_line_properties(self, hollow: bool = False) -> dict[str, Any]:
        """Return the keywords that make a `Line2D` draw this library's markers, with no line."""
        face_colour, edge_colour = ("white", self.colour) if hollow else (self.colour, "white")
        size = 4.6 if self.marker in "sD" else 5.8  # squares and diamonds look larger
        return {
            "linestyle": "none",
            "marker": self.marker,
            "markersize": size - 1 if hollow else size,
            "markerfacecolor": face_colour,
            "markeredgecolor": edge_colour,
            "markeredgewidth": 0.8 if hollow else 0.4,
        }


def assign_library_styles(libraries: set[str]) -> dict[str, LibraryStyle]:
    """Give the built-in libraries their fixed styles, and cycle the fallbacks for the others."""
    styles = {
        name: LibraryStyle(*pair) for name, pair in BUILT_IN_STYLES.items() if name in libraries
    }
    for index, name in enumerate(sorted(libraries - styles.keys())):
        colour = FALLBACK_COLOURS[index % len(FALLBACK_COLOURS)]
        styles[name] = LibraryStyle(colour, FALLBACK_MARKERS[index % len(FALLBACK_MARKERS)])
    return styles


def iter_line_styles() -> Iterator[dict[str, Any]]:
    """Yield the `plot` keywords of 12 distinguishable line styles."""
    for line_style, (colour, marker) in product(("-", ":"), BUILT_IN_STYLES.values()):
        face_colour = colour if line_style == "-" else "white"
        yield {
            "color": colour,
            "linestyle": line_style,
            "marker": marker,
            "ms": 3.5,
            "mfc": face_colour,
        }
