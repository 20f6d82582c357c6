import numpy as np
import pytest
from shardscope.model import ShardscopeError, evaluate
from shardscope.model.core.expressions import value_of
from shardscope.model.formats.examples import example_scenario, example_titles
from shardscope.model.present.diagram.diagram import diagram_of
from shardscope.model.present.diagram.playback import play_collective, play_step
from shardscope.model.present.lessons.lesson import Lesson, find_lesson, lesson_ids, lesson_table
from shardscope.model.scenario.records import cluster_of


@pytest.mark.parametrize("number", range(12))
def test_a_lesson_starts_unsolved_and_can_be_solved(number):
    lesson = find_lesson(lesson_ids()[number]).checked()
    assert not lesson.standing(evaluate(lesson.scenario)).is_met
    assert lesson.standing(solved := evaluate(lesson.solution)).is_met
    assert (solved.fits, sum(lesson.right_options())) == (True, 1)


def test_a_lesson_takes_its_numbers_from_the_model():
    table = lesson_table("05-leaving-the-box")
    on_a100 = Lesson(table | {"scenario": table["scenario"] | {"system": {"preset": "dgx-a100", "count": 2}}})
    assert on_a100.text(table["prediction"]["answer"]) != Lesson(table).text(table["prediction"]["answer"])


def test_a_goal_is_not_met_by_changing_the_question():
    lesson = find_lesson("05-leaving-the-box")
    assert not lesson.standing(evaluate(lesson.scenario.changed({"job": {"seq_len": 128}}))).is_met


@pytest.mark.parametrize("text", ["__import__('os')", "(1).__class__", "9 ** 9 ** 9", "[x for x in y]", "1 +"])
def test_an_expression_cannot_run_code(text):
    lesson = find_lesson("01-eight-gpus")
    with pytest.raises(ShardscopeError):
        lesson.text(f"{{{text}}}")
    assert value_of("1 < 2 * 3 <= 6", {}.__getitem__)


@pytest.mark.parametrize("name", example_titles())
def test_an_example_runs_and_fits(name):
    report = evaluate(example_scenario(name))
    assert (report.runnable, report.fits) == (True, True)


@pytest.mark.parametrize(("algorithm", "stops"), [("ring", 14), ("tree", 4), ("nvls", 2)])
def test_a_collective_plays_hop_by_hop_inside_its_box(scenario_of, algorithm, stops):
    diagram = diagram_of(cluster_of(scenario_of(count=2)))
    playback = play_collective(diagram, range(8), "all_reduce", algorithm)
    frames = [playback.frame(time_s) for time_s in np.linspace(0, playback.duration_s, 40)[1:-1]]
    x = np.array([chunk[0] for frame in frames for chunk in frame.chunks])
    left, _, width, _ = diagram.hall.unit_rects[0]
    assert len(playback.stops) > stops
    assert left < x.min() < x.max() < left + width


def test_a_step_plays_its_micro_batches_down_the_pipeline(scenario_of):
    report = evaluate(scenario_of(pp=4, global_batch=8))
    playback = play_step(diagram_of(report.cluster), report)
    frames = (playback.frame(time_s) for time_s in np.linspace(0, playback.duration_s, 400))
    visits = [int(spell.devices[0]) for frame in frames for spell in frame.spells if spell.label == "F1"]
    assert list(dict.fromkeys(visits)) == [0, 1, 2, 3]
    assert playback.duration_s == pytest.approx(report.step_time_s, rel=0.05)
