"""A drop map in grades and words: what each place is tinted with, and what is written on it."""

import numpy as np

from ...analysis.drop_map import Drop, DropMap, Verdict, pace_noun
from ...core.arrays import Ints
from .headline import relative_change

UNGRADED = -1
_LIMITS = (-0.005, 0.005, 0.05, 0.25, 1.0)  # of the change in time, between one grade and the next
GRADE_TITLES = ("faster", "±0.5%", "up to +5%", "+25%", "+100%", "more", "does not fit", "cannot run")
_PACE_TITLES = {"step": "Step time", "token": "Time per token", "request": "Time per request"}
FASTER, SAME, OVERFLOWS, CANNOT_RUN = 0, 1, 6, 7


def grades_of(drops: DropMap) -> Ints:
    """For each device, an index into GRADE_TITLES, or UNGRADED."""
    verdicts = drops.verdicts
    by_time = np.searchsorted(_LIMITS, drops.paces_s / drops.reference_s - 1)
    kinds = verdicts == Verdict.FITS, verdicts == Verdict.OVERFLOWS, verdicts == Verdict.CANNOT_RUN
    return np.select(kinds, (by_time, OVERFLOWS, CANNOT_RUN), UNGRADED)


def drop_words(drop: Drop, reference_s: float) -> tuple[str, ...]:
    """Three ways to say what a drop would do, the longest first."""
    if drop.verdict != Verdict.FITS:
        return ("too full", "full", "!") if drop.verdict == Verdict.OVERFLOWS else ("cannot run", "no", "×")
    change = relative_change(drop.pace_s, reference_s)
    return (change.text, change.text.rstrip("%"), change.text[0]) if change.is_noted else ("same", "=", "=")


def key_title(drops: DropMap) -> str:
    pace = _PACE_TITLES[pace_noun(drops.report)]
    against = "" if drops.report.runnable else ", against the best"
    return f"{pace} if {'shared' if drops.shares else 'dropped'} there{against}"


def best_words(drops: DropMap, device: int) -> str:
    change = relative_change(drops.at(device).pace_s, drops.reference_s)
    return f"Best: {change.text}" if drops.report.runnable else "Best"
