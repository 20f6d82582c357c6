"""Lessons, homework and examples."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from ...model import Scenario, ShardscopeError, save
from ...model.formats.examples import example_scenario
from ...model.formats.own_catalog import new_own_file
from ...model.formats.scenario_file import SUFFIX
from ...model.present.lessons.attempt import Attempt
from ...model.present.lessons.lesson import Lesson
from ...model.present.lessons.library import find_lesson, lesson_id_titled, lesson_ids, lesson_source, lesson_titles
from ..state.preferences import finished_lessons, preferences
from ..widgets.dialogs import questions
from ..widgets.dialogs.base import ask_text, show_error
from ..widgets.dialogs.choosers import Palette
from ..widgets.dialogs.files import ask_where_to_save
from ..widgets.dialogs.questions import Answer
from ..widgets.lessons.maker import LessonMaker
from ..widgets.lessons.pages import fields_of
from ..widgets.workspace import Workspace
from . import playing
from .saving import may_discard, open_untitled, scenario_stem


def _begin(window: Workspace, attempt: Attempt, lesson_id: str) -> None:
    window.document.start_over(attempt.scenario, None)
    window.lesson_id = lesson_id
    window.lesson.begin(attempt)
    window.canvas.clear_notice()


def _checked(lesson: Lesson) -> Lesson:
    for step in lesson.checked().steps:
        fields_of(step)
    return lesson


def _attempt_at(window: Workspace, lesson: Lesson) -> Attempt:
    earlier = window.lesson.left.get(lesson.title)
    if earlier is None or not earlier.has_begun or earlier.lesson.table != lesson.table or window.presenter.is_on:
        return Attempt(lesson)
    titles = {Answer.Yes: "Go on", Answer.Reset: "Start again"}
    text = "You have already worked on this lesson. Go on where you left it?"
    answer = questions.ask(window, "Lesson", text, Answer.Yes | Answer.Reset, Answer.Yes, titles)
    return Attempt(lesson) if answer == Answer.Reset else earlier


def start_lesson(window: Workspace, lesson: Lesson, lesson_id: str = "") -> None:
    """What a pupil has tried in one lesson is not work that needs saving before the next."""
    _checked(lesson)
    if (window.lesson.attempt and not window.document.path) or may_discard(window):
        window.lesson.leave()
        _begin(window, _attempt_at(window, lesson), lesson_id)


def open_lesson(window: Workspace, lesson_id: str) -> None:
    try:
        start_lesson(window, find_lesson(lesson_id), lesson_id)
    except ShardscopeError as error:
        show_error(window, "Cannot open the lesson", str(error))


def resume(window: Workspace, scenario: Scenario) -> None:
    """A file that was handed in opens with its answers, if its lesson is in the catalog."""
    assert scenario.hand_in
    notice = f"Handed in by {scenario.hand_in.student or 'someone'} for the lesson “{scenario.hand_in.lesson}”"
    try:
        if lesson_id := lesson_id_titled(scenario.hand_in.lesson):
            _begin(window, Attempt.handed_in(_checked(find_lesson(lesson_id)), scenario), lesson_id)
        window.document.noticed.emit(f"{notice}." if lesson_id else f"{notice}, which is not in your catalog.")
    except ShardscopeError as error:
        window.document.refused.emit(f"{notice}, which cannot be taken up again. {error}")


def lesson_entries(window: Workspace) -> dict[str, Callable[[], Any]]:
    """Finished ones are ticked."""
    finished, entries = finished_lessons(), {}
    for name, title in lesson_titles().items():
        _number, _, bare_title = title.partition(". ")
        is_finished = title in finished or bare_title in finished
        entries[f"{title}  ✓" if is_finished else title] = partial(open_lesson, window, name)
    return entries


def choose_lesson(window: Workspace) -> None:
    Palette(window, lesson_entries(window)).open()


def next_lesson(window: Workspace) -> None:
    ids = lesson_ids()
    following = ids.index(window.lesson_id) + 1 if window.lesson_id in ids else 0
    open_lesson(window, ids[following % len(ids)])


def show_page(window: Workspace) -> None:
    """Sets the window as the lesson's page wants it, or as it was before the lesson."""
    attempt = window.lesson.attempt
    window.player.stop()
    window.state.seal(attempt is not None and attempt.is_sealed)
    window.stages.setEnabled(not window.state.is_sealed)
    if attempt:
        step = attempt.step
        window.state.set_look(colour_by=step.table.colour_by)
        if step.table.play and attempt.page.kind in ("text", "prediction") and not attempt.is_sealed:
            if step.table.play == "step":
                playing.play_the_step(window)
            else:
                playing.play(window, step.table.play, step.table.algorithm, runs=False)
        if step.chart:
            window.charts.show_chart(step.chart)
    window.arrange()
    window.canvas.fit()
    show_standing(window)
    window.canvas.setFocus()
    window.lesson.follow_in_tab_order(window.canvas)


def show_standing(window: Workspace) -> None:
    """Whatever would solve an open goal is put away."""
    window.advice.switch_off(window.lesson.has_open_goal)
    window.presenter.show_keys()
    if window.lesson.has_open_goal:
        window.tidying.cancel()
        for page in window.side.pages:
            if page.is_a_search:
                page.accept()


def turn_page(window: Workspace, direction: int) -> None:
    """A collective goes hop by hop first. Nothing is passed before its answer has been seen."""
    lesson, attempt = window.lesson, window.lesson.attempt
    if (window.player.shows_a_collective or not attempt) and window.player.step(direction):
        return
    if attempt is None or attempt.place + direction < 0:
        return
    if direction > 0 and attempt.is_asking:
        lesson.answer(None)
    elif direction > 0 and lesson.goal and window.presenter.is_about_to_solve:
        lesson.goal.show_solution()
    elif attempt.place + direction == len(attempt.pages):
        next_lesson(window)
    else:
        lesson.turn(direction)


def hand_in(window: Workspace) -> None:
    attempt = window.lesson.attempt
    assert attempt
    attempt.keep(window.document.scenario)

    def write(student: str) -> bool:
        if not (student := student.strip()):
            raise ShardscopeError("Give your name, so that the work can be marked as yours.")
        suggested = scenario_stem(f"{student} {attempt.lesson.title}") + SUFFIX
        name, _ = ask_where_to_save(window, "Hand in", suggested, f"Scenarios (*{SUFFIX})", (SUFFIX,))
        if name:
            save(attempt.hand_in(student), Path(name))
            attempt.student = student
            preferences().setValue("student", student)
            window.document.history.setClean()
            window.document.noticed.emit(f"Saved {name}. Give that file to your teacher.")
        return bool(name)

    prompt = "Your name. The file holds it, your answers, your work on each goal, and the help that you used."
    ask_text(window, "Hand in", prompt, write, attempt.student or str(preferences().value("student") or ""))


def make_lesson(window: Workspace) -> None:
    def made(path: Path) -> None:
        open_lesson(window, path.stem)
        window.document.noticed.emit(f"Saved {path}. It is in the Learn menu; edit the file to add steps.")

    window.open_page(LessonMaker(window, window.document, made))


def copy_lesson(window: Workspace) -> None:
    try:
        path = new_own_file("lessons", f"copy of {window.lesson_id}", lesson_source(window.lesson_id) or b"")
        window.document.noticed.emit(f"Copied to {path}. Edit it there; it is in the Learn menu.")
    except ShardscopeError as error:
        show_error(window, "Cannot copy the lesson", str(error))


def open_example(window: Workspace, name: str) -> bool:
    return open_untitled(window, example_scenario(name))


def start_tour(window: Workspace) -> None:
    if open_untitled(window, example_scenario()):
        window.tour.start()
