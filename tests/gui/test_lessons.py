import gc
import weakref

import pytest
from PySide6.QtCore import QEvent, QPoint, Qt, QUrl
from PySide6.QtGui import QTextDocument
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication
from shardscope.gui.commands.opening import open_path
from shardscope.gui.commands.teaching import lesson_entries, open_lesson
from shardscope.gui.render.export.animation import shoot
from shardscope.gui.render.export.figure import FigureOptions, figure_bytes
from shardscope.gui.render.theme import DARK, LIGHT
from shardscope.gui.widgets.dialogs.manual import Manual, manual_pages
from shardscope.gui.widgets.dialogs.questions import Answer
from shardscope.gui.widgets.panels.prose import Prose
from shardscope.model import load
from shardscope.model.present.lessons.library import lesson_ids
from shardscope.model.present.playback.collective import Way, play_collective


@pytest.fixture
def app(open_window, scenario_of):
    return open_window(scenario_of(count=2, tp=4, pp=2, global_batch=8))


def on_show(window):
    return {name for name in ("setup", "charts", "side", "lesson", "advice") if getattr(window, name).isVisible()}


def test_a_lesson_is_taught_in_presenter_mode(app):
    window = app.window
    open_lesson(window, "05-leaving-the-box")
    app.press("F5")
    assert (window.state.theme, on_show(window), window.state.scale > 1.3) == (LIGHT, {"lesson"}, True)
    assert window.presenter.keys.text().startswith("Lesson 5 of 17")
    app.press("1")
    assert [option.role for option in window.lesson.prediction.options] == ["danger", "muted", "good"]
    assert on_show(window) == {"lesson", "charts"}
    app.press("PgDown")
    app.drag(app.gpu(12), app.gpu(3))
    assert window.lesson.is_met
    app.press("PgDown")
    assert [title[:2] for title in lesson_entries(window) if title.endswith("✓")] == ["5."]
    app.press("F5")
    window.lesson.leave()
    assert (window.state.theme, on_show(window) - {"advice"}, window.state.scale) == (
        DARK,
        {"setup", "charts", "side"},
        1,
    )


def test_a_clicker_alone_gets_through_every_lesson(app):
    open_lesson(app.window, lesson_ids()[0])
    app.press("F5")
    while not (app.window.lesson_id == lesson_ids()[-1] and app.window.lesson.attempt.page.kind == "end"):
        app.press("PgDown")
    assert all(title.endswith("✓") for title in lesson_entries(app.window))


def test_nothing_tells_before_the_prediction_and_nothing_solves_an_open_goal(app):
    window, commands = app.window, app.window.commands
    app.run("plan")
    open_lesson(window, "02-cube-mesh")
    start, look = app.document.scenario, window.state.look
    app.drag(app.gpu(5), app.gpu(4))
    assert (on_show(window), app.document.scenario, look.rates or look.load or look.memory) == (
        {"lesson"},
        start,
        False,
    )
    assert not any(letter.isdigit() for letter in window.headline.text())
    assert not any(
        commands[name].isEnabled() for name in ("show_charts", "export", "working", "spec_sheet", "layer_rates")
    )
    app.press("2")
    app.press("PgDown")
    assert (on_show(window), window.side.pages, window.state.look.rates) == ({"lesson", "charts", "side"}, [], True)
    assert not any(commands[name].isEnabled() for name in ("plan", "tidy"))
    app.drag(app.gpu(5), app.gpu(4))
    assert (commands["plan"].isEnabled(), commands["tidy"].isEnabled(), window.advice.isHidden()) == (True, True, False)


def test_tab_reaches_the_answers_first(app):
    open_lesson(app.window, "04-will-it-fit")
    for key in (Qt.Key.Key_Tab, Qt.Key.Key_Tab, Qt.Key.Key_Space):
        QTest.keyClick(QApplication.focusWidget(), key)
    assert app.window.lesson.attempt.chosen(0) == 1


def test_a_letter_in_a_lessons_number_box_is_still_a_command(app):
    open_lesson(app.window, "06-pipeline-bubbles")
    app.press("1")
    app.press("PgDown")
    app.type_in(app.window.lesson.goal.controls.editors["vpp"], "2")
    app.press_at_focus("Return")
    app.press_at_focus("S")
    assert (app.document.scenario.job.vpp, app.window.player.isVisible()) == (2, True)


def test_homework_is_handed_in_and_taken_up_again(app, choose_file, tmp_path):
    lesson = app.window.lesson
    open_lesson(app.window, "15-lora")
    app.press("3")
    app.press("PgDown")
    lesson.goal.show_hint()
    app.document.edit("Recompute", lambda scenario: scenario.changed({"job": {"recompute": "full"}}))
    app.press("PgDown")
    choose_file(path := tmp_path / "ann.shardscope")
    app.run("hand_in")
    app.answer("Ann")
    first, second = load(path).hand_in.steps
    assert (first.answer, first.used_hint, second.used_hint) == ("The activations", True, False)
    open_path(app.window, path)
    app.press("PgDown")
    assert (lesson.attempt.student, lesson.attempt.is_right(0), lesson.is_met) == ("Ann", True, True)


@pytest.mark.parametrize(("answer", "chosen"), [(Answer.Yes, 1), (Answer.Reset, None)])
def test_a_lesson_that_was_left_can_go_on(app, answering, answer, chosen):
    open_lesson(app.window, "04-will-it-fit")
    app.press("2")
    app.run("next_lesson")
    answering(answer)
    open_lesson(app.window, "04-will-it-fit")
    assert app.window.lesson.attempt.chosen(0) == chosen


def test_a_lesson_is_made_from_the_scenario(app, answering):
    app.drag(app.gpu(1), app.gpu(12))
    start = app.document.scenario
    app.run("make_lesson")
    (maker,) = app.window.side.pages
    maker.title.setText("Come home")
    app.drag(app.gpu(12), app.gpu(1))
    answering(Answer.Discard)
    maker.buttons.buttons()[-1].click()
    assert (app.document.scenario, app.window.lesson.is_met, lesson_ids()[-1]) == (start, False, "come-home")
    app.drag(app.gpu(12), app.gpu(1))
    assert app.window.lesson.is_met


def test_a_lessons_text_is_markdown_and_never_html(qtbot):
    qtbot.addWidget(prose := Prose("**Bold** <b>x</b> <img src='a.png'> ![alt](/a.png) 2 < 3"))
    assert prose.toPlainText() == "Bold <b>x</b> <img src='a.png'> alt 2 < 3"


def test_the_tour_is_offered_once_and_waits_for_a_drag(app):
    tour = app.window.tour
    assert (tour.offer(), tour.offer()) == (True, False)
    for _ in range(2):
        tour.onward.click()
    app.run("theme")
    assert (tour.text.text()[:8], tour.onward.isVisible()) == ("Now drag", False)
    app.drag(app.gpu(1), app.gpu(12))
    assert "and now takes" in tour.text.text()


def test_the_manual_opens_searches_and_follows_its_links(app):
    app.run("manual")
    manual = app.window.findChild(Manual)
    assert manual.contents.count() == len(manual_pages()) > 10
    manual.search.setText("clicker")
    assert manual.reader.textCursor().selectedText() == "clicker"
    manual.follow(QUrl("imports.md#your-own-catalog"))
    assert manual.reader.cursorForPosition(QPoint(5, 5)).position() > 2000
    assert "Your own catalog" in manual.reader.toPlainText()


def test_a_piece_and_its_gpu_light_each_other_and_a_piece_is_dragged_onto_a_gpu(app):
    app.run("show_model_view")
    QApplication.processEvents()
    view, state = app.window.model_view, app.window.state
    x, y, width, height = next(piece.rect for piece in view.pieces().pieces if piece.rank == 5)
    piece, at_rest = QPoint(round(x + width / 2) + 8, round(y + height / 2) + 8), (app.canvas.grab(), view.grab())
    for widget, point, other in ((view, piece, 0), (app.canvas, app.gpu(5), 1)):
        state.point_at(())
        app.hover(point, widget=widget)
        assert state.pointed == (5,)
        assert (app.canvas, view)[other].grab().toImage() != at_rest[other].toImage()
    app.drag(piece, view.mapFromGlobal(app.canvas.mapToGlobal(app.gpu(12))), widget=view)
    assert app.placement[5] == 12
    before = app.document.scenario
    app.carry(piece, view.mapFromGlobal(app.canvas.mapToGlobal(app.gpu(14))), widget=view)
    app.hover(piece + QPoint(9, 9), widget=view)
    app.release(view)
    assert (app.document.scenario, app.document.is_previewing) == (before, False)


def test_c_plays_the_jobs_collective_in_the_chosen_way(app):
    player, fitted = app.window.player, app.canvas.view.scale
    app.press("C")
    assert (len(player.playback.collective.devices), app.canvas.view.scale > fitted) == (4, True)
    assert "tensor group" in player.playback.frame(0).caption
    player.ways.setCurrentText("In-switch")
    player.ways.activated.emit(player.ways.currentIndex())
    assert "switch" in player.playback.frame(player.playback.stops[1]).caption
    app.press("Esc")
    QApplication.processEvents()
    assert app.canvas.view.scale == pytest.approx(fitted)


def test_a_gif_follows_the_speed(app):
    report = app.document.report
    playback = play_collective(app.canvas.scene.diagram, report, Way("ring"))
    usual, quick = (shoot(report, playback, FigureOptions(size="column"), speed) for speed in (1, 4))
    assert len(usual.changes) * usual.frame_ms == pytest.approx(4 * len(quick.changes) * quick.frame_ms, rel=0.02)


def test_the_model_view_exports_as_a_figure(app):
    drawn = figure_bytes(app.document.report, FigureOptions(shows_model=True), "svg").decode()
    assert all(text in drawn for text in ("L16-31", "T4/4", "GPU 7", "2 stages × 4 tensor slices"))
    assert "NVSwitch" not in drawn


def test_a_lesson_that_was_left_keeps_no_system_alive(open_window, scenario_of):
    app = open_window(scenario_of("workstation", model="gpt2"))
    open_lesson(app.window, "04-will-it-fit")
    attempt = app.window.lesson.attempt
    report = weakref.ref(attempt.lesson._report_of(attempt.step.solution))
    app.window.lesson.leave()
    gc.collect()
    assert report() is None
    assert not any("cluster" in vars(each) for each in (*attempt.work, attempt.step.solution))


def test_measuring_a_text_leaves_no_copy_of_it(qtbot):
    prose = Prose("Some words that take more lines where there is less room for them.")
    qtbot.addWidget(prose)
    own = len(prose.findChildren(QTextDocument))
    assert prose.heightForWidth(80) > prose.heightForWidth(800)
    assert len(prose.findChildren(QTextDocument)) > own  # a copy without a parent could never be freed
    QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
    assert len(prose.findChildren(QTextDocument)) == own
