"""The drop map equals what each drop then gives, though it tries only a few."""

import numpy as np
import pytest
from shardscope.model import evaluate
from shardscope.model.analysis.drop_map import DropMap, Verdict
from shardscope.model.engine.evaluator import Evaluator
from shardscope.model.present.inspection.drop_grades import GRADE_TITLES, grades_of
from shardscope.model.scenario.carrying import block_carry_of, carry_of
from shardscope.model.scenario.edits import dropped


def map_of(scenario, ranks, shares=False, block=None):
    evaluator, ranks = Evaluator(), np.array(ranks)
    report = evaluator.evaluate(scenario)
    carry = block_carry_of(scenario, ranks, block) if block else carry_of(scenario, ranks, report.placement[ranks[0]])
    return DropMap(report, carry, shares, evaluator.evaluate)


def completed(drops):
    next(None for _ in drops.work if drops.is_complete)
    return drops


def finished(drops):
    list(drops.work)
    return drops


def assert_equals_the_drops(drops, devices):
    for device in (device for device in devices if drops.carry.shift_to[device]):
        after = evaluate(dropped(drops.report.scenario, drops.carry.ranks, drops.carry.landing(device), drops.shares))
        pace_s = after.tpot_s or after.step_time_s
        if drops.at(device).verdict == Verdict.CANNOT_RUN:
            assert pace_s is None or after.is_stranded.any(), device
        else:
            assert drops.at(device).pace_s == pytest.approx(pace_s, rel=1e-9), device


@pytest.mark.parametrize(("system", "count", "most"), [("gb200-nvl72", 1, 12), ("dgx-h100", 8, 16)])
def test_a_few_evaluations_complete_a_regular_system(scenario_of, system, count, most):
    drops = completed(map_of(scenario_of(system, count, "llama3.1-70b", tp=8, pp=4, dp=2), [11]))
    assert drops.evaluations <= most
    assert_equals_the_drops(drops, range(drops.report.cluster.devices))


def test_a_system_too_large_to_try_in_full_is_mapped_by_classes(scenario_of):
    scenario = scenario_of("superpod-gb300", 2, "llama3.1-70b", tp=8, pp=4, dp=36).swap(3, 700)
    drops = finished(map_of(scenario, [650]))
    assert drops.evaluations < 1152 / 3
    assert_equals_the_drops(drops, np.random.default_rng(1).permutation(1152)[:60].tolist())


NEIGHBOUR = {"jobs": [{"model": {"preset": "gpt2"}, "job": {"dp": 6}}]}
FAULTS = {"faults": {"failed": ["u2/gpu5", "u0/nic1"], "slowed": {"u1/gpu2": 0.5, "leaf3": 0.25}}}


@pytest.mark.parametrize(
    ("system", "count", "tables", "job", "ranks", "shares"),
    [
        ("dgx-1", 2, None, {"tp": 4, "dp": 3}, [5], False),
        ("dgx-h100", 3, FAULTS, {"tp": 4, "pp": 2, "dp": 2}, [1], False),
        ("dgx-h100", 3, NEIGHBOUR, {"tp": 4, "pp": 3}, [9], False),
        ("dgx-h100", 2, None, {"tp": 2, "pp": 4}, [2], True),
        ("dgx-h100", 3, None, {"tp": 4, "pp": 3}, [4, 5, 6, 7], False),
        ("dgx-h100", 3, None, {"tp": 4, "pp": 3}, [1, 5, 9], False),
        ("dgx-h100", 3, FAULTS, {"kind": "serving", "tp": 2, "dp": 5}, [3], False),
    ],
)
def test_the_finished_map_equals_every_drop(scenario_of, system, count, tables, job, ranks, shares):
    drops = finished(map_of(scenario_of(system, count, tables=tables, **job), ranks, shares))
    assert_equals_the_drops(drops, range(drops.report.cluster.devices))


def test_a_box_has_one_landing_on_each_other_box(scenario_of):
    drops = finished(map_of(scenario_of(count=4, tp=8, pp=2), range(8), block=range(8)))
    assert drops.evaluations == 3
    assert_equals_the_drops(drops, [8, 15, 16, 31])


def test_the_best_place_for_a_stray_shard_is_with_its_group(scenario_of):
    drops = completed(map_of(scenario_of(count=2, tp=8).move(3, 12), [3]))
    grades = [GRADE_TITLES[grade] for grade in grades_of(drops)]
    assert (drops.best(), grades[3], grades[13], drops.at(12).verdict) == (3, "faster", "±0.5%", Verdict.HOME)


def test_a_place_that_is_too_small_or_dead_is_marked_and_never_best(scenario_of):
    """Llama 70B's weights are 131.4 GiB: half of them fit on an H100, and all of them do not."""
    tables = {"faults": {"failed": ["u0/gpu2"]}}
    scenario = scenario_of(model="llama3.1-70b", tables=tables, kind="serving", pp=2, batch=2)
    drops = finished(map_of(scenario, [0], shares=True))
    assert drops.verdicts[:4].tolist() == [Verdict.HOME, Verdict.OVERFLOWS, Verdict.CANNOT_RUN, Verdict.FITS]
    assert drops.best() == 3


def test_a_job_that_cannot_run_is_mapped_against_its_best_rescue(scenario_of):
    drops = finished(map_of(scenario_of(count=2, tables={"faults": {"failed": ["u0/gpu1"]}}, tp=4), [1]))
    assert (drops.best(), drops.reference_s) == (4, drops.at(4).pace_s)
    assert drops.at(0).verdict == Verdict.CANNOT_RUN  # rank 0 would take its place on the dead GPU
