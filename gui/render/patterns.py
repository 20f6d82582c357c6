"""Patterns that tell jobs apart in print. The selected job's stages take up all the greys that a reader can tell."""

import numpy as np

from ...model.core.arrays import Floats
from .ink import Ink

# Strokes within a rect of size 1, for the colours "job0", "job1" and so on.
_LEVEL = [(0, y, 1, y) for y in (0.25, 0.5, 0.75)]
_UPRIGHT = [(x, 0, x, 1) for x in (0.25, 0.5, 0.75)]
_FALLING = [(0, 0.5, 0.5, 1), (0, 0, 1, 1), (0.5, 0, 1, 0.5)]
_CROSS = [(0, 0, 1, 1), (0, 1, 1, 0)]
_PLUS = [(0, 0.5, 1, 0.5), (0.5, 0, 0.5, 1)]
_DIAMOND = [(0.5, 0, 1, 0.5), (1, 0.5, 0.5, 1), (0.5, 1, 0, 0.5), (0, 0.5, 0.5, 0)]
_PATTERNS = {f"job{i}": np.array(each) for i, each in enumerate((_DIAMOND, _LEVEL, _UPRIGHT, _CROSS, _FALLING, _PLUS))}


def has_pattern(ink: Ink, role: str) -> bool:
    return ink.theme.patterns_jobs and role in _PATTERNS


def paint_pattern(ink: Ink, rects: Floats, role: str) -> None:
    """Over rects that have been filled in that colour. Most colours have none."""
    if has_pattern(ink, role):
        segments = rects[:, None, [0, 1, 0, 1]] + rects[:, None, [2, 3, 2, 3]] * _PATTERNS[role]
        ink.lines(segments.reshape(-1, 4), "muted", 0.6)
