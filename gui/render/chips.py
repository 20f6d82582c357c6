"""The chips of every job: the selected job's in full, and the others' quiet and by name."""

import numpy as np

from ...model.core.arrays import Flags, Floats, Ints
from ...model.present.diagram.chips import Forms, chip_rects, longest_chip_texts
from ...model.present.diagram.scene import OTHER_JOBS, Scene
from .geometry import centres_of
from .ink import Ink, by_key
from .lettering import LINE_SPACING, Fit, fitting_all, on_one_line, shortened, text_width
from .patterns import has_pattern, paint_pattern

_MAX_NAME_LETTERS = 12


def chip_role(scene: Scene, colour: int) -> str:
    if colour >= OTHER_JOBS:
        return f"job{colour - OTHER_JOBS}"
    return f"{'m' if scene.uses_ramp else 'c'}{colour}"


def _job_forms(number: int, name: str) -> Forms:
    return on_one_line((name, shortened(name, _MAX_NAME_LETTERS), f"J{number + 1}"))


def _type_px(width: float, height: float) -> int:
    return int(min(max(min(width * 0.17, height * 0.4), 10), 34))


def chip_form(scene: Scene, width: float, height: float) -> Fit | None:
    """The form and the type size of the selected job's chips of this size. No move changes them."""
    shards = scene.report.shards
    if shards is None or not len(scene.placement):
        return None
    return fitting_all(longest_chip_texts(shards), int(width - 1), int(height + 0.5), _type_px(width, height))


def paint_chips(
    ink: Ink, scene: Scene, devices: Ints, areas: Floats, radius_px: float = 3, is_worded: Flags | None = None
) -> None:
    """Those on `devices`, each of which has an area for them. `is_worded` is false where something will cover them."""
    place = np.full(len(scene.count_on), -1)
    place[devices] = np.arange(len(devices))
    rows = np.flatnonzero(place[scene.chips.device] >= 0)
    if not len(rows):
        return
    jobs, ranks, on, slots = (column[rows] for column in scene.chips)
    rects, colours = chip_rects(areas[place[on]], slots, scene.count_on[on]), scene.colour_of_chip[rows]
    for colour, batch in by_key(colours, rects):
        ink.boxes(batch, chip_role(scene, colour), None, radius_px)
        paint_pattern(ink, batch, chip_role(scene, colour))
    is_own = jobs == scene.report.number
    is_stranded = is_own.copy()
    is_stranded[is_own] = scene.report.is_stranded[ranks[is_own]]
    ink.hatch(rects[is_stranded], "danger", 5)
    worded = np.flatnonzero(np.ones(len(rows), dtype=bool) if is_worded is None else is_worded[place[on]])
    worded = worded[np.argsort(colours[worded], kind="stable")]
    others = {number: _job_forms(number, name) for number, name in scene.other_jobs.items()}
    fits: dict[tuple[bool, float, float], Fit | None] = {}
    columns = (
        each[worded].tolist() for each in (jobs, ranks, colours, is_stranded, centres_of(rects), rects[:, 2:].round(3))
    )
    for job, rank, colour, is_hatched, (x, y), (width, height) in zip(*columns, strict=True):
        if (key := (job in others, width, height)) not in fits:
            fits[key] = (
                fitting_all(tuple(others.values()), int(width - 2), int(height + 0.5), _type_px(width, height))
                if job in others
                else chip_form(scene, width, height)
            )
        if fit := fits[key]:
            lines, role = (others.get(job) or scene.chip_texts(rank))[fit.form], chip_role(scene, colour)
            if is_hatched or has_pattern(ink, role):  # the strokes stop short of the words
                wide, tall = (
                    max(text_width(line, fit.size_px) for line in lines),
                    len(lines) * fit.size_px * LINE_SPACING,
                )
                ink.cells([(x - wide / 2, y - tall / 2, wide, tall)], role)
            ink.paragraph(lines, x, y, fit.size_px, f"on {role}")
    if pinned := scene.report.scenario.placement.pinned:
        rects = rects[is_own & np.isin(ranks, pinned)]
        ink.discs(rects[:, :2] + rects[:, 2:] * (1, 0), 2.8, "text", "canvas")
