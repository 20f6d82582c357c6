"""What the schematic says, and how it answers the pointer."""

import re

import numpy as np
import pytest
from shardscope.gui.render.lettering import text_width
from shardscope.model import Scenario, evaluate
from shardscope.model.formats.examples import example_scenario
from shardscope.model.network.parts import Element
from shardscope.model.present.diagram.diagram import Hit, View
from shardscope.model.present.diagram.scene import Look, Scene
from shardscope.model.present.diagram.wires import middle
from shardscope.model.present.schematic.schematic import schematic_of
from shardscope.model.present.schematic.sheet import Page

pytestmark = pytest.mark.usefixtures("qapp")

PAGE = Page(900, text_width, max_text_px=9)
VIEW = View(0, 0, 1, 2000, 2000)


def scene_of(scenario):
    return Scene(evaluate(scenario), Look())


def drawn(scenario, **choices):
    return schematic_of(scene_of(scenario), PAGE, **choices)


def bare(preset, count=1, **system):
    return Scenario.from_dict({"system": {"preset": preset, "count": count, **system}})


def words(schematic):
    return " ".join(label.text for label in schematic.labels)


def at_label(schematic, text):
    return middle(next(label.rect for label in schematic.labels if label.text == text))


@pytest.mark.parametrize(
    ("scenario", "phrases"),
    [
        (
            bare("superpod-h100", 4),
            "16 spines|8 leaves|32 × 400 Gb/s|1,600 GB/s each way|8 × ConnectX-7|8 × H100 80 GB|4 × NVSwitch|rail 7|"
            "18 × NVLink 4|450 GB/s each way|Boxes 1–31|× 31|Scalable units 1–3|1,024 × H100 80 GB, 128 boxes",
        ),
        (bare("gb200-nvl72"), "one of 18|× 17|9 switch trays|18 × NVSwitch|2 × Grace|18 × NVLink 5|900 GB/s each way"),
        (bare("dgx-1v"), "6 × NVLink 2|150 GB/s each way|a line is 25 GB/s|QPI"),
        (
            bare("dgx-h100", 3, others=[{"preset": "dgx-a100", "count": 2}]),
            "18 × NVLink 4|12 × NVLink 3|per DGX A100|24 × H100 80 GB, 16 × A100 80 GB, 5 boxes",
        ),
    ],
)
def test_it_names_and_counts_the_parts_and_rates_the_links(scenario, phrases):
    text = words(drawn(scenario))
    assert [phrase for phrase in phrases.split("|") if phrase not in text] == []


def test_the_cube_mesh_has_a_line_for_each_of_its_24_nvlinks_and_a_rack_has_few():
    def nvlinks(preset):
        return sum(link.technology == "nvlink" for link in drawn(bare(preset)).links)

    assert nvlinks("dgx-1v") == 8 * 6 // 2
    assert nvlinks("gb200-nvl72") == 4 + 1 + 9  # a tray's GPUs, the other trays, and the switch trays


def test_each_rail_has_a_colour_of_its_own_from_nic_to_spine():
    schematic = drawn(bare("superpod-h100", 2))
    colours = [
        {
            link.colour
            for link in schematic.links
            if link.technology == "network" and link.target in (f"leaf{rail}", f"u0/nic{rail}")
        }
        for rail in range(8)
    ]
    assert all(len(each) == 1 for each in colours) and len(set.union(*colours)) == 8


def test_a_trunk_tells_what_it_carries_and_a_fold_what_it_holds():
    """One of two boxes sends a stage's output to the other: 8 micro-batches of 1,024 tokens, 768 wide, in bf16."""
    job = {"pp": 2, "global_batch": 8, "micro_batch": 1, "seq_len": 1024}
    tables = {"model": {"preset": "gpt2"}, "job": job, "placement": {"gpus_per_unit": 1}}
    schematic = drawn(bare("dgx-h100", 3).changed(tables))
    carried_GBps = float(re.findall(r"busiest NIC\D+([\d.]+) of 50 GB/s", words(schematic))[0])
    sent_bytes = 8 * 1024 * 768 * 2 + 50257 * 768 * 4  # and the tied embedding's gradient, in fp32
    assert carried_GBps == pytest.approx(sent_bytes / schematic.scene.report.step_time_s / 1e9, rel=0.01)
    assert re.search(r"stage [12]; 15 GPUs idle", words(schematic))


def test_every_gpu_can_be_aimed_at_and_a_folded_box_is_picked_up_whole():
    schematic = drawn(example_scenario("h100-pod"), unfolded=frozenset([0]))
    for device in range(0, 1024, 7):
        assert schematic.nearest_device(VIEW, *middle(schematic.device_rects[device])) == device
    assert schematic.hit(VIEW, *middle(schematic.device_rects[3])) == Hit(3)
    assert schematic.hit(VIEW, *middle(schematic.device_rects[701])) == Hit(carries=range(696, 704))
    assert schematic.hit(VIEW, *at_label(schematic, "Box 0")) == Hit(carries=range(8))
    assert schematic.hit(VIEW, *at_label(schematic, "Leaf 5")) == Hit(elements=(Element("leaf", 5),))
    assert schematic.nearest_device(VIEW, *at_label(schematic, "Spine 0")) is None


def test_a_click_unfolds_and_another_folds_again():
    scenario = bare("superpod-h100", 4)
    folded = drawn(scenario)
    assert folded.toggled(VIEW, *at_label(folded, "Box 0")) is None  # one always stays
    point = middle(folded.device_rects[701])
    assert folded.tip(VIEW, *point).endswith("click to unfold box 87")
    opened = drawn(scenario, unfolded=folded.toggled(VIEW, *point))
    assert np.flatnonzero(opened.is_in_full).tolist() == [*range(8), *range(696, 704)]
    again = drawn(scenario, unfolded=opened.toggled(VIEW, *at_label(opened, "Box 87")))
    assert again.parts == folded.parts


def test_a_tray_unfolds_beside_the_first():
    folded = drawn(bare("gb200-nvl72"))
    opened = drawn(bare("gb200-nvl72"), unfolded=folded.toggled(VIEW, *middle(folded.device_rects[41])))
    assert np.flatnonzero(opened.is_in_full).tolist() == [0, 1, 2, 3, 40, 41, 42, 43]


def test_nothing_shifts_during_a_drag_though_the_figures_follow_it():
    scenario = example_scenario("nine-boxes")
    schematic = drawn(scenario)
    hovering = schematic.showing(scene_of(scenario.swap(0, 30)))
    assert hovering.parts is schematic.parts and hovering.device_rects is schematic.device_rects
    assert sum(mark.kind == "moved" for mark in hovering.marks) == 2
    readings = [[label.text for label in each.labels if "busiest NIC" in label.text] for each in (schematic, hovering)]
    assert len(readings[0]) == 1 and readings[0] != readings[1]


def test_before_and_after_share_a_layout_and_each_tells_only_its_own_moves():
    before = example_scenario("h100-pod").swap(3, 600)
    after = drawn(example_scenario("h100-pod").swap(9, 900), before=evaluate(before))
    earlier = after.showing(scene_of(before))
    assert "to GPU 900" in words(after) and "to GPU 600" not in words(after)
    assert "to GPU 600" in words(earlier) and "to GPU 900" not in words(earlier)


def test_hundreds_that_differ_fold_into_counted_lots_of_their_own():
    failed, slowed = [f"u{box}/nic0" for box in range(32, 332)], {f"u{box}/gpu1": 0.5 for box in range(400, 600)}
    scenario = bare("superpod-h100", 20).changed({"faults": {"failed": failed, "slowed": slowed}})
    text = words(drawn(scenario, unfolded=frozenset([0])))
    for phrase in ("× 300 Boxes 32–331", "300 NICs failed", "200 boxes", "200 GPUs slowed to 50%", "108 other boxes"):
        assert phrase in text
