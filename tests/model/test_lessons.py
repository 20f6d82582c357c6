import pytest
from shardscope.model import ShardscopeError, evaluate
from shardscope.model.core.expressions import value_of
from shardscope.model.formats.examples import example_scenario, example_titles
from shardscope.model.present.lessons.library import Lesson, find_lesson, lesson_ids, lesson_table


@pytest.mark.parametrize("number", range(17))
def test_each_goal_starts_unmet_and_can_be_met_and_each_prediction_has_one_answer(number):
    steps = find_lesson(lesson_ids()[number]).checked().steps
    for step in filter(lambda step: step.goal, steps):
        assert not step.standing(evaluate(step.start)).is_met
        assert step.standing(solved := evaluate(step.solution)).is_met
        assert solved.fits
    assert [sum(step.right_options()) for step in steps] == [bool(step.prediction) for step in steps]
    assert steps[-1].goal


def test_a_lesson_takes_its_numbers_from_the_model():
    table = lesson_table("05-leaving-the-box")
    on_a100 = table | {"scenario": table["scenario"] | {"system": {"preset": "dgx-a100", "count": 2}}}
    assert len({Lesson(each).steps[0].text(table["prediction"]["answer"]) for each in (table, on_a100)}) == 2


@pytest.mark.parametrize("cheat", [{"job": {"seq_len": 128}}, {"faults": {"slowed": {"u1/gpu7": 0.5}}}])
def test_a_goal_is_not_met_by_changing_the_question(cheat):
    (step,) = find_lesson("05-leaving-the-box").steps
    assert "lesson's own" in step.standing(evaluate(step.solution.changed(cheat))).text


@pytest.mark.parametrize("text", ["__import__('os')", "(1).__class__", "9 ** 9 ** 9", "[x for x in y]", "1 +"])
def test_an_expression_cannot_run_code(text):
    (step,) = find_lesson("01-eight-gpus").steps
    with pytest.raises(ShardscopeError):
        step.text(f"{{{text}}}")
    assert value_of("1 < 2 * 3 <= 6", {}.__getitem__)
    assert step.text(r"\{a\} {1 + 1}") == r"\{a\} 2"


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"steps": []}, "must be tables"),
        ({"steps": [{"text": "a"}, {}]}, "Step 2: A step needs a text"),
        ({"steps": [{"text": "a"}, {"text": "{step_tim_s}"}]}, "Step 2: Unknown figure .*step_time_s"),
        ({"steps": [{"text": "a", "solution": {"job": {"dp": 2}}}]}, "belong to a goal"),
        ({"steps": [{"text": "a"}], "goal": {}}, "as steps.goal"),
        ({"steps": [{"text": "a", "chart": "memry"}]}, "memory"),
        ({"steps": [{"prediction": {"question": "?", "options": [{"text": "a"}]}}]}, "No option"),
    ],
)
def test_a_mistake_in_a_lesson_is_named(keys, message):
    with pytest.raises(ShardscopeError, match=message):
        Lesson({"title": "t", "scenario": lesson_table("01-eight-gpus")["scenario"]} | keys).checked()


@pytest.mark.parametrize("name", example_titles())
def test_an_example_runs_and_fits(name):
    report = evaluate(example_scenario(name))
    assert (report.runnable, report.fits) == (True, True)
