"""The detailed view: what it says, how legibly, and that a patched picture equals a fresh one."""

import itertools
import random
import re

import numpy as np
import pytest
from PySide6.QtCore import QSize
from PySide6.QtGui import QImage, QPainter
from shardscope.gui.render.cached_scene import CachedScene
from shardscope.gui.render.highlights import paint_selection
from shardscope.gui.render.ink import Ink
from shardscope.gui.render.legend import legend_entries
from shardscope.gui.render.legend_drawing import paint_entries
from shardscope.gui.render.painter import is_legible, marks_of, paint_scene
from shardscope.gui.render.recording import Recorder
from shardscope.gui.render.sprites import kept_apart, paint_frame
from shardscope.gui.render.theme import LIGHT, THEMES
from shardscope.model import evaluate
from shardscope.model.hardware.machine import machine_ids
from shardscope.model.present.diagram.diagram import View
from shardscope.model.present.diagram.link_classes import TECHNOLOGIES
from shardscope.model.present.diagram.scene import Look, Scene
from shardscope.model.present.inspection.sections import Selection
from shardscope.model.present.playback.step import play_step

pytestmark = pytest.mark.usefixtures("qapp")
NEIGHBOUR = {"name": "neighbour", "model": {"preset": "llama3.1-8b"}, "job": {"dp": 4, "zero": 3}}


def shown(scenario, width=1000, height=620, **look):
    scene = Scene(evaluate(scenario), Look(**look))
    return scene, View.fitting(scene.diagram.hall.bounds, width, height)


def shapes_of(scene, view, theme=LIGHT):
    paint_scene(ink := Recorder(theme), scene, view)
    return ink.shapes


def words_of(shapes):
    return [shape.words.text for shape in shapes if shape.words]


def legend_words(scene, view, playback=None):
    paint_entries(ink := Recorder(LIGHT), legend_entries(scene, view, playback), 0, 0, view.width_px)
    return words_of(ink.shapes)


def contrast(first, second):
    """As WCAG 2 defines it."""

    def luminance(colour):
        rgb = np.array(colour.getRgbF()[:3])
        return np.where(rgb <= 0.04045, rgb / 12.92, ((rgb + 0.055) / 1.055) ** 2.4) @ (0.2126, 0.7152, 0.0722)

    darker, lighter = sorted(luminance(colour) + 0.05 for colour in (first, second))
    return lighter / darker


@pytest.mark.parametrize("theme", THEMES.values(), ids=THEMES)
def test_every_line_has_a_contrast_of_three_on_whatever_it_runs_over(theme):
    lines = *TECHNOLOGIES, "edge", "selection", "danger", "warning"
    lines += (*(f"r{step}" for step in range(16)), *(f"rail{rail}" for rail in range(8)))
    for line, ground in itertools.product(lines, ("canvas", "region", "unit", "tray", "pale nvlink")):
        assert contrast(theme.colour(line), theme.colour(ground)) >= 3, (line, ground)


@pytest.mark.parametrize("theme", THEMES.values(), ids=THEMES)
def test_no_chip_looks_like_an_idle_gpu_or_shares_a_colour_with_a_link(theme):
    chips = [theme.colour(f"c{i}") for i in range(16)]
    idle = np.array([theme.colour(role).getRgb() for role in ("gpu", "faint")])
    assert min(np.abs(idle - chip.getRgb()).max(axis=1).min() for chip in chips) >= 30
    if theme.name != "print":
        links = {theme.colour(role).name() for role in (*TECHNOLOGIES, *(f"r{step}" for step in range(16)))}
        assert not links & {chip.name() for chip in chips}


def struck_words(shapes):
    """Those that a line crosses, before or after, with no opaque plate painted over it."""
    points = np.empty((0, 2))

    def is_inside(rect, inset):
        return ((points > rect[:2] + inset) & (points < rect[:2] + rect[2:] - inset)).all(axis=1)

    for shape in shapes:
        if shape.kind == "lines":
            steps = np.ceil(np.abs(shape.rows[:, 2:] - shape.rows[:, :2]).max(axis=1) / 3).astype(int) + 2
            along = np.concatenate([np.linspace(0, 1, count) for count in steps])[:, None]
            rows = shape.rows.repeat(steps, axis=0)
            points = np.vstack([points, rows[:, :2] * (1 - along) + rows[:, 2:] * along])
        elif shape.kind == "boxes" and shape.fill and len(shape.rows) == 1:
            points = points[~is_inside(shape.rows[0], 0)]
    return [shape.words.text for shape in shapes if shape.words and is_inside(shape.rows[0], 1).any()]


def overlapping_words(shapes):
    words = [shape for shape in shapes if shape.words]
    rects = np.array([shape.rows[0] for shape in words]).reshape(-1, 4)
    low, high = rects[:, :2], rects[:, :2] + rects[:, 2:]
    meets = (np.minimum(high[:, None], high) - np.maximum(low[:, None], low) > 0.3).all(axis=2)
    return [(words[a].words.text, words[b].words.text) for a, b in np.argwhere(np.triu(meets, 1))]


@pytest.mark.parametrize("preset", machine_ids())
def test_words_are_legible_apart_and_unstruck_on_every_system(scenario_of, preset):
    count = 1 if preset == "workstation" else 2
    cases = (scenario_of(preset, model=None), 610), (scenario_of(preset, count, pp=2), 1000), (scenario_of(preset), 300)
    for scenario, width in cases:
        shapes = shapes_of(*shown(scenario, width))
        assert (struck_words(shapes), overlapping_words(shapes)) == ([], []), width
        assert min((shape.words.size_px for shape in shapes if shape.words), default=8) >= 8


def test_a_bare_box_names_its_parts_and_labels_each_class_of_link_once(scenario_of):
    words = words_of(shapes_of(*shown(scenario_of(model=None), 610)))
    assert [words.count(name) for name in ("H100 80 GB", "ConnectX-7", "Xeon 8480C", "DGX H100")] == [8, 8, 2, 0]
    assert sorted(word for word in words if "GB/s" in word) == [
        "18 × NVLink 4, 450 GB/s each way per GPU",
        "8 × 400 Gb/s InfiniBand, 400 GB/s each way per box",
        "PCIe 5 x16, 63 GB/s each way",
        "UPI, 22 GB/s for NCCL",
    ]
    scene, view = shown(scenario_of(model=None), rates=False)
    assert not [word for word in words_of(shapes_of(scene, view)) + legend_words(scene, view) if "GB/s" in word]


def test_what_has_no_room_in_the_picture_is_in_the_legend(scenario_of):
    scene, view = shown(scenario_of("gb200-nvl72", model=None), 610)
    said = " ".join(words_of(shapes_of(scene, view)) + legend_words(scene, view))
    for text in ("GB200 186 GB", "Grace", "ConnectX-7", "Compute trays", "9 switch trays", "NVLink-C2C, 225 GB/s"):
        assert text in said


def test_the_legend_keys_only_what_is_drawn(scenario_of):
    assert "NVLink domain" in legend_words(*shown(scenario_of(model=None)))
    assert "NVLink domain" not in legend_words(*shown(scenario_of("superpod-h100", model=None)))
    assert legend_words(*shown(scenario_of(model=None), host=False, network=False)) == ["NVLink 4", "NVLink domain"]
    assert {"layers", "tensor slice 1 of 4", "Link busy"} <= set(legend_words(*shown(scenario_of(tp=4, pp=2))))


def test_layers_that_are_off_take_no_room(scenario_of):
    diagram = shown(scenario_of("dgx-1", model=None), host=False, network=False)[0].diagram
    assert diagram.device_rects[:, 1].min() - diagram.hall.bounds[1] < diagram.device_rects[0, 3]


def test_the_busiest_link_shows_the_mean_rate_that_it_carries(scenario_of):
    """Two stages in two boxes: the one cable carries each micro-batch's activations, 8,192 × 4,096 × 2 bytes."""
    scene, view = shown(scenario_of(count=2, pp=2, global_batch=16, seq_len=8192).move(1, 8))
    rate_GBps = 16 * 8192 * 4096 * 2 / scene.report.step_time_s / 1e9
    assert f"{rate_GBps:.2f} of 50 GB/s" in words_of(shapes_of(scene, view))


def test_gpus_are_labelled_alike(scenario_of):
    for width in (500, 640, 800, 1000, 1500):
        shapes = shapes_of(*shown(scenario_of("gb200-nvl72", 4, model=None), width, 1.1 * width))
        numbers = [s.words for s in shapes if s.words and s.layer == "Parts" and re.match(r"GPU \d", s.words.text)]
        assert len(numbers) in (0, 288)
        assert len({words.size_px for words in numbers}) <= 1
    assert len(numbers) == 288


def test_every_overflowing_gpu_has_a_badge_that_agrees_with_the_report(scenario_of):
    scene, view = shown(scenario_of(count=32, model="llama3.1-405b", tp=8, dp=32), 2400, 1400)
    assert sum(word[0] in "!+" for word in words_of(shapes_of(scene, view))) == len(scene.overflowing) == 256
    amount = scene.report.memory_use.overflow_text().split()[3]
    assert all(amount in text for text in scene.memory_texts(0)[:-1])


def test_every_job_is_drawn_and_keyed(scenario_of):
    scenario = scenario_of(tp=2, pp=2, tables={"jobs": [NEIGHBOUR]})
    scene, view = shown(scenario)
    assert words_of(shapes_of(scene, view)).count("neighbour") == 4
    assert "J2: neighbour" in legend_words(scene, view)
    assert scene.pair_load.sum() > shown(scenario_of(tp=2, pp=2))[0].pair_load.sum()
    words = words_of(shapes_of(*shown(scenario.selecting(1))))
    assert (words.count("Job 1"), words.count("neighbour"), words.count("D4/4")) == (4, 0, 1)


def test_a_large_hall_is_not_legible_in_detail_but_a_box_is(scenario_of):
    verdicts = [
        is_legible(*shown(scenario_of(system, count, tp=8), width))
        for system, count, width in (("dgx-h100", 1, 300), ("dgx-h100", 4, 300), ("superpod-h100", 1, 610))
    ]
    assert verdicts == [True, False, False]


def test_a_step_plays_in_the_stages_own_colours_with_its_passes_keyed(scenario_of):
    scene, view = shown(scenario_of(pp=4, global_batch=8))
    playback = play_step(scene.diagram, scene.report)
    frame = playback.frame(0.45 * playback.duration_s)
    paint_frame(ink := Recorder(LIGHT), scene, view, frame)
    fills = [shape.fill for shape in ink.shapes if shape.kind == "boxes"][1:]
    assert fills == [LIGHT.colour(f"c{spell.devices[0]}") for spell in frame.spells] != []
    assert {"Stage", "F1", "B1", "Waiting"} <= set(legend_words(scene, view, playback))


def test_dots_that_meet_step_aside():
    points = kept_apart(np.zeros((12, 2)), 7)
    assert min(np.hypot(*(a - b)) for a, b in itertools.combinations(points, 2)) >= 12


def test_a_selected_route_strikes_no_label(scenario_of):
    scene, view = shown(scenario_of(count=2, model=None))
    paint_scene(ink := Recorder(LIGHT), scene, view)
    drawn = len(ink.shapes)
    paint_selection(ink, scene, view, Selection(devices=(3, 12)), shows_route=True)
    assert [shape.kind for shape in ink.shapes[drawn:] if shape.outline == LIGHT.colour("selection")].count("lines")
    assert struck_words(ink.shapes) == []


def pixels(picture):
    image = picture.pixmap.toImage().convertToFormat(QImage.Format.Format_RGBX8888)
    return np.frombuffer(image.constBits(), np.uint8).astype(int)


@pytest.mark.parametrize(
    ("system", "count", "ratio"), [("dgx-h100", 2, 1), ("dgx-1v", 2, 2), ("gb200-nvl72", 1, 1), ("superpod-h100", 2, 1)]
)
def test_a_patched_picture_equals_a_fresh_one(scenario_of, system, count, ratio):
    tables = {"jobs": [NEIGHBOUR], "faults": {"slowed": {"u0/gpu1": 0.5}}}
    start = scenario_of(system, count, tp=2, pp=3, precision="fp16", tables=tables)
    (scene, view), pick, picture = shown(start, 700, 400), random.Random(1), CachedScene()
    settings = view, LIGHT, QSize(700 * ratio, 400 * ratio), ratio
    picture.update(scene, *settings)
    shares = []
    for target in (0, 7, *pick.sample(range(start.cluster.devices), 3)):
        scene, fresh = shown(start.move(pick.randrange(6), target))[0], CachedScene()
        shares.append(sum(rect.width() * rect.height() for rect in picture.update(scene, *settings)) / 700 / 400)
        fresh.update(scene, *settings)
        assert np.abs(pixels(picture) - pixels(fresh)).max() <= 4
    assert 0 < max(shares) < 0.8
    assert marks_of(scene, view).changes_from(marks_of(scene, view)).size == 0


def test_a_box_with_no_room_is_left_out_without_a_warning(qtlog):
    image = QImage(20, 20, QImage.Format.Format_RGB32)
    with QPainter(image) as painter:
        Ink(painter, LIGHT).boxes((8, 8, 6, -5), "danger", None, 3)
    assert qtlog.records == []
