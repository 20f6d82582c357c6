import numpy as np
import pytest
from shardscope.model import evaluate
from shardscope.model.core.units import seconds_text
from shardscope.model.hardware.machine import machine_ids
from shardscope.model.present.charts.marks import Bars
from shardscope.model.present.charts.report_charts import step_time_chart
from shardscope.model.present.charts.timeline_chart import timeline_chart
from shardscope.model.present.diagram.diagram import diagram_of
from shardscope.model.scenario.records import cluster_of


def overlaps(rects):
    low, high = rects[:, :2], rects[:, :2] + rects[:, 2:]
    meets = (np.minimum(high[:, None], high) - np.maximum(low[:, None], low) > 0.01).all(axis=2)
    return int(meets.sum() - meets.diagonal().sum())


def crossings(segments, rects, inset):
    along = np.linspace(0, 1, 60)[:, None, None]
    points = (segments[:, :2] * (1 - along) + segments[:, 2:] * along).reshape(-1, 2)
    return sum(
        int(((points > rect[:2] + inset) & (points < rect[:2] + rect[2:] - inset)).all(axis=1).sum()) for rect in rects
    )


@pytest.mark.parametrize("elevation", [False, True])
@pytest.mark.parametrize("preset", machine_ids())
def test_nothing_overlaps_and_no_link_runs_under_a_gpu_or_a_unit(scenario_of, preset, elevation):
    count = 1 if preset == "workstation" else 2 if "superpod" in preset else 5
    hall = diagram_of(cluster_of(scenario_of(preset, count, model=None)), elevation).hall
    drawing, wires = hall.drawings[0], hall.unit_wires[0]
    assert overlaps(drawing.rects) == overlaps(np.vstack([hall.unit_rects, *hall.switch_rects.values()])) == 0
    assert (
        crossings(wires.segments, drawing.rects[: drawing.unit.gpus], 5)
        == crossings(hall.wires.segments, hall.unit_rects, 1)
        == 0
    )
    assert {link for links in wires.subjects for link in links} == set(range(len(drawing.unit.links)))


def test_a_shortened_timeline_ends_at_the_steps_own_time(scenario_of):
    report = evaluate(scenario_of(pp=4, global_batch=512))
    chart = timeline_chart(report)
    assert (chart.x.high < report.step_time_s / 2, chart.x.ticks[-1][1]) == (True, seconds_text(report.step_time_s))


def test_a_serving_jobs_bar_ends_at_its_time_for_a_token(scenario_of):
    report = evaluate(scenario_of(kind="serving"))
    bars = [mark for mark in step_time_chart([("", report)]).marks if isinstance(mark, Bars)]
    assert report.step_time_s < bars[-1].x1[0] == pytest.approx(report.tpot_s)
