import numpy as np
import pytest
from shardscope.model import evaluate
from shardscope.model.analysis.dominant import dominant_collective
from shardscope.model.network.collectives import Collective
from shardscope.model.present.diagram.diagram import diagram_of
from shardscope.model.present.playback.collective import CollectivePlayback, Way, play_collective
from shardscope.model.present.playback.rounds import script_of
from shardscope.model.present.playback.step import play_step
from shardscope.model.scenario.records import Scenario, cluster_of

GROUPS = [
    ("dgx-h100", 1, range(8)),
    ("dgx-h100", 1, [1, 6]),
    ("dgx-h100", 3, [0, 1, 2, 3, 8, 9, 10, 11, 20, 21, 22, 23]),
    ("dgx-h100", 7, range(0, 56, 8)),
    ("dgx-h100", 2, [0, 1, 2, 9, 12]),
    ("dgx-1v", 1, range(8)),
    ("gb200-nvl72", 1, range(72)),
]


def cluster(preset, count=1):
    return cluster_of(Scenario.from_dict({"system": {"preset": preset, "count": count}}))


def wanted(operation, start):
    """What NCCL's manual says that each operation leaves."""
    count, half = len(start), start.shape[1] // 2
    match operation:
        case "all_reduce":
            return np.tile(start.sum(axis=0), (count, 1))
        case "reduce_scatter":
            return np.diag(start.sum(axis=0))
        case "all_gather":
            return np.tile(np.diag(start), (count, 1))
        case "broadcast":
            return np.tile(start[0], (count, 1))
        case "all_to_all":
            return np.hstack([0 * start[:, :half], start[:, :half].T])
        case "send_recv":
            return np.hstack([0 * start[:, :1], np.roll(start[:, :1], 1, axis=0)])


@pytest.mark.parametrize("group", GROUPS, ids=str)
@pytest.mark.parametrize(
    "operation", ["all_reduce", "reduce_scatter", "all_gather", "broadcast", "all_to_all", "send_recv"]
)
def test_every_algorithm_leaves_the_right_numbers_in_every_buffer(group, operation):
    collective = Collective(cluster(*group[:2]), list(group[2]), operation)
    for algorithm in collective.algorithms:
        script = script_of(collective, algorithm, ring=-1)
        buffers = start = script.start * np.random.default_rng(0).integers(1, 10**9, script.start.shape)
        for each in script.rounds:
            source, cell, _, _ = each.columns()
            assert buffers[source, cell].all(), "a GPU sends what it does not have"
            buffers = each.arrived(buffers)
        assert (buffers == wanted(operation, start)).all(), algorithm


def test_the_groups_try_every_algorithm():
    tried = {
        name for *system, devices in GROUPS for name in Collective(cluster(*system), devices, "all_gather").algorithms
    }
    assert tried == {"ring", "nvls", "pat"}


def test_a_ring_of_four_as_worked_by_hand():
    playback = CollectivePlayback(diagram_of(cluster("dgx-h100")), range(4), "all_reduce", Way("ring"))
    frames = [playback.frame(time_s) for time_s in playback.stops]
    assert [frame.buffers.parts[1].tolist() for frame in frames] == [
        [1, 1, 1, 1],
        [0, 1, 1, 2],  # it has passed slice 1 to GPU 2, and has slice 4 from GPU 0
        [0, 1, 3, 0],
        [0, 4, 0, 0],
        [4, 4, 0, 0],
        [4, 4, 0, 4],
        [4, 4, 4, 4],
        [4, 4, 4, 4],
    ]
    assert frames[1].caption.endswith("GPU 0 sends slice 4, and GPU 1 then has 2 of the 4 parts of it.")
    assert [len(frame.arrows) for frame in frames] == [0, 4, 4, 4, 4, 4, 4, 0]


def test_one_ring_plays_unless_all_are_asked_for():
    diagram = diagram_of(cluster("dgx-1v"))
    one, every = (CollectivePlayback(diagram, range(8), "all_reduce", Way("ring", ring)) for ring in (0, None))
    assert [len(each.frame(each.stops[1]).arrows) for each in (one, every)] == [8, 64]
    assert list(one.ways.values())[-3:] == ["Ring 8", "8 rings at once", "Tree"]


@pytest.mark.parametrize("algorithm", ["ring", "tree", "nvls"])
def test_a_collective_stays_inside_its_box(algorithm):
    diagram = diagram_of(cluster("dgx-h100", 2))
    playback = CollectivePlayback(diagram, range(8), "all_reduce", Way(algorithm))
    x = [dot.x for time_s in np.linspace(0, playback.duration_s, 40) for dot in playback.frame(time_s).dots]
    left, _, width, _ = diagram.hall.unit_rects[0]
    assert left < min(x) < max(x) < left + width


def test_the_job_decides_which_collective_plays(scenario_of):
    torn = evaluate(scenario_of(count=2, tp=4, dp=3, global_batch=12).move(5, 15))
    assert dominant_collective(torn).devices == [4, 6, 7, 15]
    experts = evaluate(scenario_of(count=2, model="mixtral-8x7b", dp=16, ep=8, global_batch=256))
    caption = play_collective(diagram_of(experts.cluster), experts, Way()).frame(0).caption
    assert caption.startswith("The all-to-all of the expert group")
    assert dominant_collective(evaluate(scenario_of(pp=2, global_batch=8))).operation == "send_recv"


def test_a_step_plays_its_micro_batches_down_the_pipeline(scenario_of):
    report = evaluate(scenario_of(pp=4, global_batch=8))
    playback = play_step(diagram_of(report.cluster), report)
    frames = (playback.frame(time_s) for time_s in np.linspace(0, playback.duration_s, 400))
    visits = [int(spell.devices[0]) for frame in frames for spell in frame.spells if spell.label == "F1"]
    assert list(dict.fromkeys(visits)) == [0, 1, 2, 3]
    assert playback.duration_s == pytest.approx(report.step_time_s, rel=0.05)
