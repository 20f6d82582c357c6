"""Lessons, examples and playbacks."""

from ...model import ShardscopeError
from ...model.core.records import choose
from ...model.formats.examples import example_scenario
from ...model.formats.own_catalog import new_own_file
from ...model.present.charts.chart_menu import CHART_TITLES
from ...model.present.lessons.lesson import Lesson, find_lesson, lesson_ids, lesson_source
from ..widgets.dialogs.base import show_error
from ..widgets.workspace import Workspace
from .saving import may_discard, open_untitled


def start_lesson(window: Workspace, lesson: Lesson, lesson_id: str = "") -> None:
    """What a pupil has tried in one lesson is not work that needs saving before the next."""
    chart = choose(lesson.checked().texts.chart, CHART_TITLES, "chart")
    if (window.lesson.lesson and not window.document.path) or may_discard(window):
        window.document.start_over(lesson.scenario, None)
        window.lesson_id = lesson_id
        window.lesson.show_lesson(lesson, has_next=lesson_id in lesson_ids()[:-1])
        window.setup.hide()
        window.share_out_width()
        window.charts.show_chart(chart)
        window.state.set_look(colour_by=lesson.texts.colour_by)
        window.canvas.clear_notice()
        window.canvas.setFocus()


def open_lesson(window: Workspace, lesson_id: str) -> None:
    try:
        start_lesson(window, find_lesson(lesson_id), lesson_id)
    except ShardscopeError as error:
        show_error(window, "Cannot open the lesson", str(error))


def next_lesson(window: Workspace) -> None:
    ids = lesson_ids()
    open_lesson(window, ids[(ids.index(window.lesson_id) + 1) % len(ids)] if window.lesson_id in ids else ids[0])


def copy_lesson(window: Workspace) -> None:
    try:
        path = new_own_file("lessons", f"copy of {window.lesson_id}", lesson_source(window.lesson_id) or b"")
        window.document.noticed.emit(f"Copied to {path}. Edit it there; it is in the Learn menu.")
    except ShardscopeError as error:
        show_error(window, "Cannot copy the lesson", str(error))


def open_example(window: Workspace, name: str) -> bool:
    return open_untitled(window, example_scenario(name))
