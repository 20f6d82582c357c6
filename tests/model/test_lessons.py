import pytest
from shardscope.model import ShardscopeError, evaluate
from shardscope.model.core.expressions import value_of
from shardscope.model.formats.examples import example_scenario, example_titles
from shardscope.model.present.lessons.lesson import Lesson, find_lesson, lesson_ids, lesson_table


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
