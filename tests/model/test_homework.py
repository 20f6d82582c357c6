import csv
import io
import json
from pathlib import Path

import pytest
from shardscope.gui.cli.main import main
from shardscope.model import ShardscopeError, evaluate, load, save
from shardscope.model.core.toml import parse_toml, toml_text
from shardscope.model.present.lessons.attempt import Attempt
from shardscope.model.present.lessons.drafting import Draft, drafted
from shardscope.model.present.lessons.lesson import Lesson
from shardscope.model.present.lessons.library import find_lesson, lesson_source, lesson_table

LORA = "15-lora"


def worked(solves=(0, 1), answer=2):
    attempt = Attempt(find_lesson(LORA))
    attempt.answer(answer)
    for attempt.place in (1, 2):
        if attempt.page.step in solves:
            attempt.keep(attempt.step.solution)
    attempt.note(used_hint=True)
    return attempt


@pytest.fixture
def mark(capsys):
    def run(*arguments):
        assert not main(["mark", *map(str, arguments)])
        return capsys.readouterr().out

    return run


def test_a_hand_in_opens_again_with_every_answer_and_the_work_on_each_goal(tmp_path):
    attempt = worked()
    save(attempt.hand_in("Zoë"), path := tmp_path / "zoe.shardscope")
    again = Attempt.handed_in(attempt.lesson, load(path))
    assert (again.student, again.work, again.is_right(0), again.marks[1].used_hint) == ("Zoë", attempt.work, True, True)


def test_the_first_answer_stands_and_a_text_before_a_prediction_is_sealed():
    table = lesson_table(LORA)
    attempt = Attempt(Lesson(table | {"steps": [{"text": "Read this first."}, *table["steps"]]}))
    assert attempt.is_sealed
    attempt.place = 1
    for option in (7, 0, 2):
        attempt.answer(option)
    assert (attempt.chosen(1), attempt.is_sealed) == (0, False)


def test_marks_are_worked_out_from_the_scenarios(tmp_path, mark):
    lesson = find_lesson(LORA)
    scenarios = {
        "all": worked().hand_in("Ann"),
        "second": worked(solves=[1], answer=0).hand_in("Bo"),
        "edited": worked().hand_in("Cy").changed({"job": {"finetune": "lora"}}),
        "shortened": worked().hand_in("Di").changed({"job": {"seq_len": 128}}),
        "plain": lesson.steps[0].solution,
        "other": worked().hand_in("Ed").changed({"hand_in": {"lesson": "Another"}}),
    }
    for name, scenario in scenarios.items():
        save(scenario, tmp_path / f"{name}.shardscope")
    (tmp_path / "verdict.shardscope").write_text((tmp_path / "edited.shardscope").read_text() + "met = true\n")
    (tmp_path / "lesson.toml").write_bytes(lesson_source(LORA))
    files = [tmp_path / f"{name}.shardscope" for name in (*scenarios, "verdict", "missing")]
    rows = json.loads(mark(tmp_path / "lesson.toml", *files, "--json"))["rows"]
    assert [row["file"] for row in rows] == list(map(str, files))
    assert [(row["met"], row["goals_met"], row["answers_right"], row["hints_used"]) for row in rows] == [
        (True, 2, 1, 1),
        (False, 1, 0, 1),
        (False, 1, 1, 1),
        (False, 1, 1, 1),
        (False, 1, 0, 0),
        (True, 2, 1, 1),
        (False, 0, 0, 0),
        (False, 0, 0, 0),
    ]
    assert "own seq len" in rows[3]["remark"]
    assert "Another" in rows[5]["remark"]
    assert rows[7]["remark"].startswith("Cannot be marked")


def test_a_students_name_stays_text_in_the_csv(tmp_path, mark):
    save(worked().hand_in('=SUM(A1), "Al"'), path := tmp_path / "al.shardscope")
    (row,) = csv.DictReader(io.StringIO(mark(LORA, path, "--table", "csv")))
    assert (row["Student"], row["Met"], row["Goals met of 2"]) == ('\'=SUM(A1), "Al"', "yes", "2")


def test_the_lesson_must_come_first(tmp_path, capsys):
    save(worked().hand_in("Ann"), path := tmp_path / "ann.shardscope")
    assert main(["mark", str(path), str(path)])
    assert "is not a lesson" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["04-will-it-fit", "05-leaving-the-box", "08-one-a100-as-seven", "17-noisy-neighbour"])
def test_a_drafted_lesson_has_the_teachers_solution(name):
    (own,) = find_lesson(name).steps
    draft = Draft("Mine", "*Try* it.", "speed", question="Well?", options="No\n * Yes\n")
    (step,) = Lesson(parse_toml(toml_text(drafted(draft, own.start, own.solution)))).steps
    assert (step.start, step.solution, step.right_options()) == (own.start, own.solution, [False, True])
    assert not step.standing(evaluate(step.solution.changed({"job": {"seq_len": 64}}))).is_met


@pytest.mark.parametrize("load", ["request_rate", "concurrency"])
def test_a_drafted_serving_lesson_is_not_met_by_changing_the_load(scenario_of, load):
    start = scenario_of(model="llama3.1-70b", kind="serving", **{load: 2})
    (step,) = Lesson(drafted(Draft("Mine", "Try.", "fit"), start, start.changed({"job": {"tp": 8}}))).steps
    assert step.standing(evaluate(step.solution)).is_met
    standing = step.standing(evaluate(step.solution.changed({"job": {load: 1}})))
    assert (standing.is_met, load.replace("_", " ") in standing.text) == (False, True)


@pytest.mark.parametrize(
    ("draft", "message"),
    [
        (Draft(" ", "a"), "needs a title"),
        (Draft("t", "a", "speed"), "does not meet the goal yet"),
        (Draft("t", "a", question="?", options="a\nb"), "before the right one"),
        (Draft("t", ""), "needs a text"),
    ],
)
def test_a_draft_that_cannot_be_taught_is_refused(draft, message):
    start = find_lesson("04-will-it-fit").scenario
    with pytest.raises(ShardscopeError, match=message):
        drafted(draft, start, start)


def test_a_stored_lesson_of_several_steps_marks_a_stored_hand_in(mark):
    folder = Path(__file__).parent / "formats" / "homework-1"
    (row,) = json.loads(mark(folder / "lesson.toml", folder / "handed-in.shardscope", "--json"))["rows"]
    assert list(row.values())[1:] == ["Zoë", True, 2, 1, 1, 0, ""]
