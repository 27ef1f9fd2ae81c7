"""Label the points of a scatter plot that has been laid out."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from recarena.report.figures.fonts import estimate_text_width
from recarena.report.styles import GREY, SMALL_FONT_SIZE

# Candidate offsets of a label from its marker, in points: concentric rings, the nearest first.
ANGLES = np.radians([0, 180, 90, 270, 30, 330, 150, 210, 60, 300, 120, 240])
COMPLEX_OFFSETS = np.outer(np.arange(4.5, 150, 4), np.exp(1j * ANGLES)).ravel()
OFFSETS = np.column_stack([COMPLEX_OFFSETS.real, COMPLEX_OFFSETS.imag]).round(3)


def label_points(ax: Axes, points: np.ndarray, labels: Sequence[str], segments: np.ndarray) -> None:
    """Put each label at the nearest offset where it covers no point, segment or earlier label.

    `points` and `segments`, which holds consecutive pairs of end points, are in data coordinates.
    """
    centres = ax.transData.transform(points)
    # Boxes are (x0, y0, x1, y1). A segment is horizontal or vertical, so its ends define a box.
    segment_ends = ax.transData.transform(segments).reshape(-1, 2, 2)
    segment_boxes = np.sort(segment_ends, axis=1).reshape(-1, 4)
    marker_boxes = np.hstack([centres - 4, centres + 4])
    occupied_boxes = np.vstack([segment_boxes, marker_boxes])
    for point, centre, label in zip(points, centres, labels, strict=True):
        half_size = np.array([estimate_text_width(label, SMALL_FONT_SIZE) / 2 + 0.5, 4])
        label_centres = centre + OFFSETS + np.sign(OFFSETS) * half_size
        low = label_centres - half_size
        high = label_centres + half_size
        overlaps = (
            (low[:, None] < occupied_boxes[:, 2:]) & (high[:, None] > occupied_boxes[:, :2])
        ).all(axis=2)
        is_outside = ((low < ax.bbox.min) | (high > ax.bbox.max)).any(axis=1)
        # A connector that passes near another point would appear to start there. The division
        # gives each point's position along the connector (real part) and across it (imaginary).
        projections = (centres - centre) @ [1, 1j] / COMPLEX_OFFSETS[:, None]
        crosses_point = (
            (projections.real > 0)
            & (projections.real < 1.2)
            & (abs(projections.imag * COMPLEX_OFFSETS[:, None]) < 3.5)
        )
        penalty = 1e6 * is_outside + 1e3 * overlaps.sum(axis=1) + 30 * crosses_point.any(axis=1)
        best_index = np.argmin(penalty + abs(COMPLEX_OFFSETS).round(3))
        occupied_boxes = np.vstack([occupied_boxes, [*low[best_index], *high[best_index]]])
        label_edge, (x, y) = ax.transData.inverted().transform(
            [centre + OFFSETS[best_index], label_centres[best_index]]
        )
        ax.text(x, y, label, ha="center", va="center", size=SMALL_FONT_SIZE)
        # Beyond the first ring, draw a connector. It is dotted, to differ from an interval.
        if best_index >= len(ANGLES):
            ax.add_artist(
                Line2D(*zip(point, label_edge, strict=True), c=GREY, lw=0.45, ls=":", zorder=1)
            )
