"""The room that the canvas gets, the studies beside it, and keys that work wherever the focus is."""

import pytest
from PySide6.QtCore import QRect, Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication
from shardscope.gui.commands.teaching import open_lesson
from shardscope.gui.render.key_figures import least_width
from shardscope.model.formats.examples import example_scenario
from shardscope.model.present.lessons.library import lesson_ids


@pytest.fixture
def app(open_window):
    return open_window(example_scenario())


def place_of(widget):
    QApplication.processEvents()
    return QRect(widget.mapTo(widget.window(), widget.rect().topLeft()), widget.size())


@pytest.mark.parametrize("has_side_panel", [True, False])
def test_a_click_never_shifts_the_canvas(app, has_side_panel):
    app.window.side.setVisible(has_side_panel)
    place = place_of(app.canvas)
    app.click(app.gpu(2))
    assert place_of(app.canvas) == place
    app.drag(app.gpu(2), app.gpu(13))
    assert place_of(app.canvas) == place


def test_a_single_bar_gets_little_height_and_a_matrix_more(app):
    assert place_of(app.window.charts).height() < app.window.height() / 6
    app.window.charts.show_chart("bandwidth")
    assert place_of(app.window.charts).height() > app.window.height() / 4


def test_studies_stand_beside_the_canvas_in_tabs_and_the_palette_opens_from_them(open_window, scenario_of):
    app = open_window(scenario_of(model="gpt2", dp=8))
    alone = place_of(app.canvas)
    for command in ("plan", "compare", "budget", "compare"):
        app.run(command)
        assert place_of(app.dialog).left() > place_of(app.canvas).right()
    assert [page.windowTitle() for page in app.window.side.pages] == ["Planner", "Budget", "Compare"]
    app.window.activateWindow()
    assert QTest.qWaitForWindowActive(app.window)
    app.dialog.table.setFocus()
    app.press_at_focus("Ctrl+K")
    palette = app.dialog
    QTest.keyClicks(palette.line, "xyzzy")
    assert palette.nothing.isVisible()
    palette.reject()
    for _ in range(3):
        app.press("Ctrl+W")
    assert (app.window.side.pages, place_of(app.canvas)) == ([], alone)


def test_a_study_follows_the_document(open_window, scenario_of, qtbot):
    app = open_window(scenario_of(model="gpt2", dp=8))
    app.run("plan")
    page = app.dialog
    app.window.setup.choose_model("gpt2-xl")
    qtbot.waitUntil(lambda: page.is_current and page.study is not None, timeout=30_000)
    assert page.study.scenarios[0].model.preset == "gpt2-xl"


def test_a_letter_is_a_command_in_a_number_field_unless_a_number_is_being_typed(app):
    field = app.window.setup.editors["seq_len"]
    app.type_in(field, "2k")
    app.press_at_focus("Return")
    assert app.document.scenario.job.seq_len == 2048
    app.press_at_focus("S")
    assert (app.window.player.isVisible(), field.text()) == (True, "2048")


def test_the_arrow_keys_go_on_from_go_to(app):
    open_lesson(app.window, lesson_ids()[0])
    app.window.lesson.answer(0)
    app.window.canvas_bar.look_button.setFocus()
    app.press("G")
    app.answer("GPU 0")
    app.window.activateWindow()
    assert QTest.qWaitForWindowActive(app.window)
    QTest.keyClick(QApplication.focusWidget(), Qt.Key.Key_Right, Qt.KeyboardModifier.ShiftModifier)
    assert sum(map(len, app.window.state.selection)) == 2


def test_a_larger_interface_keeps_every_figure_and_as_many_steps_lead_back(app):
    app.run("present")
    app.window.showNormal()
    app.window.resize(1366, 768)
    start = app.window.state.scale
    for _ in range(3):
        app.run("larger")
    headline = app.window.headline
    assert (app.window.state.scale, app.window.width()) == (pytest.approx(start + 0.75), 1366)
    assert headline.width() / (headline.height() / 72) >= least_width(app.document.report)
    for _ in range(3):
        app.run("smaller")
    assert app.window.state.scale == pytest.approx(start)


def test_the_model_list_is_short_until_more_is_asked_for(app):
    choice = app.window.setup.model
    titles = [choice.itemText(index) for index in range(choice.count())]
    assert (titles[0], len(titles) < 20, "GPT-2 XL" in " ".join(titles)) == ("Llama 3.1 8B", True, False)
    choice.setCurrentIndex(index := titles.index("More models…"))
    choice.activated.emit(index)
    choice.hidePopup()
    assert (choice.count() > len(titles) + 8, choice.currentText()) == (True, "Llama 3.1 8B")
    assert not app.document.history.count()


def test_a_setting_shows_only_when_it_applies(open_window, scenario_of):
    app = open_window(scenario_of(tp=2))
    editors = app.window.setup.editors
    assert (editors["schedule"].isVisible(), editors["zero"].isVisible()) == (False, False)
    editors["pp"].enter(2)
    editors["dp"].enter(2)
    assert (editors["schedule"].isVisible(), editors["zero"].isVisible()) == (True, True)


def test_a_workstation_has_cards_and_no_count(open_window, scenario_of):
    app = open_window(scenario_of("workstation", model="gpt2"))
    editors = app.window.setup.count.editors
    editors["cards"].enter(4)
    assert (app.document.report.cluster.devices, editors["count"].isVisible()) == (4, False)
