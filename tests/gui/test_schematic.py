"""The schematic is legible at every width, folds nothing away that differs, and answers the pointer."""

import random
import re
from itertools import pairwise

import numpy as np
import pytest
from shardscope.gui.render.lettering import text_width
from shardscope.model import Scenario, evaluate
from shardscope.model.hardware.machine import find_machine, machine_ids
from shardscope.model.network.parts import Element, element_name, find_element
from shardscope.model.present.diagram.diagram import View
from shardscope.model.present.diagram.scene import Look, Scene
from shardscope.model.present.diagram.wires import middle
from shardscope.model.present.schematic.schematic import schematic_of
from shardscope.model.present.schematic.sheet import Page
from shardscope.model.present.schematic.unit import UnitBlock

pytestmark = pytest.mark.usefixtures("qapp")

COLUMN, PAGE = Page(300, text_width, max_text_px=9), Page(610, text_width, max_text_px=9)
SCREEN = Page(1100, text_width, 620, min_text_px=9)
VIEW = View(0, 0, 1, 2000, 2000)


def system(preset, count=1, **tables):
    return Scenario.from_dict({"system": {"preset": preset, "count": count, **tables.pop("system", {})}, **tables})


def with_job(scenario):
    gpus = scenario.cluster.wiring.gpus
    tp, pp = (2, 2) if gpus >= 4 else (1, 1)
    dp = max(gpus // 4 - (gpus > 8), 1)
    return scenario.changed(
        {"model": {"preset": "gpt2"}, "job": {"tp": tp, "pp": pp, "dp": dp, "global_batch": 4 * dp}}
    )


def drawn(scenario, page=PAGE, look=None, **choices):
    return schematic_of(Scene(evaluate(scenario), look or Look()), page, **choices)


def words(schematic):
    return " ".join(label.text for label in schematic.labels)


def overlaps(one, other):
    low = np.maximum(one[:, None, :2], other[None, :, :2])
    return (np.minimum((one[:, :2] + one[:, 2:])[:, None], (other[:, :2] + other[:, 2:])[None]) - low > 0.3).all(axis=2)


def struck(rects, links):
    segments = np.array([(*a, *b) for link in links for a, b in pairwise(link.points)]).reshape(-1, 4)
    start, step = segments[:, None, :2], segments[:, None, 2:] - segments[:, None, :2]
    step = np.where(step == 0, 1e-9, step)
    ends = np.sort([(rects[:, :2] - start) / step, (rects[:, :2] + rects[:, 2:] - start) / step], axis=0)
    return (ends[0].max(axis=2).clip(0, None) < ends[1].min(axis=2).clip(None, 1)).any(axis=0)


def flaws(schematic, page):
    labels, ids = schematic.labels, [part.id for part in schematic.parts]
    rects = np.array([label.rect for label in labels])
    solid = [part for part in schematic.parts if part.elements or part.kind in ("fold", "cell")]
    boxes = np.array([part.rect for part in solid if part.kind != "fold"])
    marks = np.array(
        [
            (m.x - 0.7 * m.radius_px, m.y - 0.7 * m.radius_px, 1.4 * m.radius_px, 1.4 * m.radius_px)
            for m in schematic.marks
        ]
    )
    everything = np.vstack([rects, [part.rect for part in schematic.parts], schematic.device_rects])
    found = [("small", label.text) for label in labels if label.size_px < page.min_text_px]
    found += [("overlap", labels[i].text, labels[j].text) for i, j in np.argwhere(np.triu(overlaps(rects, rects), 1))]
    found += [("struck", labels[i].text) for i in np.flatnonzero(struck(rects, schematic.links))]
    found += [
        ("under a mark", labels[i].text) for i in np.flatnonzero(overlaps(rects, marks.reshape(-1, 4)).any(axis=1))
    ]
    found += [("parts overlap",)] * bool(np.triu(overlaps(boxes, boxes), 1).any())
    cores = np.array([part.rect for part in solid]) + (1, 1, -2, -2)
    found += [("crossed", solid[i].id) for i in np.flatnonzero(struck(cores, schematic.links))]
    edges = np.array([part.rect for part in schematic.parts if part.kind != "bus"])
    is_cut = overlaps(rects, edges) & ~(
        (rects[:, None, 0] >= edges[:, 0] - 0.3)
        & (rects[:, None, :3:2].sum(axis=2) <= edges[:, :3:2].sum(axis=1) + 0.3)
    )
    found += [("sticks out", labels[i].text) for i in np.flatnonzero(is_cut.any(axis=1))]
    found += [("too wide",)] * bool(schematic.bounds[2] > page.width_px + 0.01)
    found += [("outside",)] * bool(
        (everything[:, :2] < 0).any()
        or (everything[:, :2] + everything[:, 2:] > np.add(schematic.bounds[2:], 0.01)).any()
    )
    found += [("a device has no place",)] * bool((schematic.device_rects[:, 2:] <= 0).any())
    found += [("two parts share an id",)] * (len(set(ids)) < len(ids))
    return found + [
        ("loose link", link.source, link.target) for link in schematic.links if {link.source, link.target} - {"", *ids}
    ]


def sizes_of(preset):
    machine = find_machine(preset)
    return [1] if not machine.parts.nic else [1, 16] if machine.superpod else [1, 2, 40]


@pytest.mark.parametrize("preset", machine_ids())
def test_every_system_is_legible_at_both_print_widths(preset):
    for count in sizes_of(preset):
        for scenario, page in ((system(preset, count), PAGE), (with_job(system(preset, count)), COLUMN)):
            assert flaws(drawn(scenario, page), page) == [], (count, page.width_px)


def random_element(rng, wiring):
    fabric, owner = wiring.fabric, rng.randrange(wiring.units)
    unit = wiring.unit(owner)
    choices = [Element("part", rng.randrange(size), owner) for size in (unit.gpus, len(unit.part_names))]
    choices.append(Element("link", rng.randrange(len(unit.links)), owner))
    if fabric.spines:
        leaf = rng.randrange(fabric.leaves)
        choices += [Element("leaf", leaf), Element("uplink", rng.choice(fabric.spines_of(leaf)), leaf)]
        choices += [Element("spine", rng.randrange(fabric.spines))]
    return rng.choice(choices + [Element("core", rng.randrange(fabric.cores))] * 1 if fabric.cores else choices)


def troubled(scenario, rng, count):
    wiring, ranks = scenario.cluster.wiring, len(scenario.seats.devices)
    failed, slowed, noted = (
        {element_name(wiring, random_element(rng, wiring)) for _ in range(n)}
        for n in (count // 2, count, min(count, 20))
    )
    moves = {rng.randrange(ranks): rng.randrange(wiring.gpus) for _ in range(count)}
    return scenario.changed(
        {
            "faults": {
                "failed": sorted(failed),
                "slowed": {name: rng.choice([0.3, 0.6]) for name in sorted(slowed - failed)},
            },
            "notes": [{"at": name, "text": "Look"} for name in sorted(noted)],
            "placement": {"moves": [list(move) for move in moves.items()]},
        }
    )


def holds(rect, x, y):
    return rect[0] <= x <= rect[0] + rect[2] and rect[1] <= y <= rect[1] + rect[3]


def innermost_frame(schematic, rect):
    frames = [
        part for part in schematic.parts if part.kind in ("unit", "fold", "lot") and holds(part.rect, *middle(rect))
    ]
    return min(frames, key=lambda part: part.rect[2] * part.rect[3])


def check_nothing_is_folded_away(schematic):
    report, cluster = schematic.scene.report, schematic.cluster
    wiring, seats = cluster.wiring, report.scenario.seats
    differing = [("slowed" if speed else "failed", element) for element, speed in cluster.health.of_element.items()]
    differing += [("note", find_element(wiring, note.at)) for note in report.scenario.notes]
    differing += [("bottleneck", find_element(wiring, report.bottleneck.where))] if report.runnable else []
    moved = [device for _, device in seats.moves]
    differing += [("moved", cluster.gpu_element(device)) for device in moved]
    odd_units = {element.owner for _, element in differing if element.kind in ("part", "link")}
    odd_units |= set(cluster.unit_of[np.setdiff1d(seats.default, seats.devices)].tolist())
    # No card or lot holds both a unit that differs and one that does not.
    frames = {}
    for owner in range(wiring.units):
        frame = innermost_frame(schematic, schematic.device_rects[wiring.first_gpu[owner]])
        assert frames.setdefault(frame.id, owner in odd_units) == (owner in odd_units), frame.id
    # Each difference has the sign of its kind in the frame that it is anchored in.
    for kind, element in differing:
        if kind == "note" and any(part.elements == (element,) for part in schematic.parts):
            continue
        is_in_unit = element.kind in ("part", "link")
        area = (
            innermost_frame(schematic, schematic.device_rects[wiring.first_gpu[element.owner]]).rect
            if is_in_unit and wiring.unit(element.owner).hosts == 1
            else schematic.bounds
        )
        assert any(mark.kind == kind and holds(area, mark.x, mark.y) for mark in schematic.marks), (kind, element)
    # The words account for every fault, by name or by number.
    for verb, kind in (("failed", "failed"), ("slowed to", "slowed")):
        remarks = remarks_of(schematic, kind)
        assert all(verb in text for text in remarks)
        told = sum(sum(map(int, re.findall(r"(?:^|, )(\d+) ", text))) or 1 for text in remarks)
        assert told == sum(each == kind for each, _ in differing)


def remarks_of(schematic, kind):
    """The lines that follow each sign of this kind, as a reader would join them."""
    em, signs, texts = schematic.text_px, [mark for mark in schematic.marks if mark.kind not in ("fold", "unfold")], []
    for sign in (mark for mark in signs if mark.kind == kind):
        lines, y = [], sign.y
        while line := [
            each.text
            for each in schematic.labels
            if abs(each.rect[0] - sign.x - 0.8 * em) < 0.01 and abs(middle(each.rect)[1] - y) < 0.01
        ]:
            lines, y = lines + line, y + 1.25 * em
            if any(abs(other.x - sign.x) + abs(other.y - y) < 0.01 for other in signs):
                break
        texts += [" ".join(lines)] * bool(lines)
    return texts


SYSTEMS = [
    ("dgx-1v", 3),
    ("dgx-h100", 70),
    ("gb200-nvl72", 2),
    ("superpod-gb200", 2),
    ("superpod-gb300", 4),
    ("dgx-a100", 1),
]


@pytest.mark.parametrize("seed", range(18))
def test_what_differs_is_never_folded_away(seed):
    rng, page = random.Random(seed), (COLUMN, PAGE, SCREEN)[(seed + seed // 6) % 3]
    scenario = troubled(with_job(system(*SYSTEMS[seed % 6])), rng, (1, 5, 300)[seed // 6])
    schematic = drawn(scenario, page)
    check_nothing_is_folded_away(schematic)
    assert flaws(schematic, page) == []


def test_a_rack_shows_its_trays_beside_a_labelled_one_that_has_no_room_for_them(monkeypatch):
    open_trays = UnitBlock._open_trays
    monkeypatch.setattr(UnitBlock, "_open_trays", lambda rack, room: open_trays(rack, 0 if rack.is_labelled else room))
    schematic = drawn(system("gb200-nvl72", 2), SCREEN, unfolded=frozenset({0, 18}))
    assert ("Tray 0" in words(schematic), "Compute tray 0" in words(schematic)) == (True, False)
