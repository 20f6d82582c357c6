"""The panels, charts and dialogs around the canvas."""

import sys

import pytest
from PySide6.QtCore import QObject, QPoint, Qt
from PySide6.QtTest import QTest
from shardscope.model.formats.examples import example_scenario
from shardscope.model.present.charts.chart_menu import CHART_TITLES
from shardscope.model.present.inspection.sections import Selection


def test_the_canvas_has_most_of_a_small_screen(open_window):
    app = open_window(example_scenario())
    assert (app.window.width(), app.window.height()) == (1366, 768)
    assert app.canvas.width() * app.canvas.height() > 0.4 * 1366 * 768
    app.run("show_side")
    assert app.canvas.width() * app.canvas.height() > 0.5 * 1366 * 768


def test_the_setup_panel_edits_and_adapts_and_undo_restores(open_window):
    app = open_window(example_scenario())
    setup, history = app.window.setup, [app.document.scenario]
    for change in (
        lambda: setup.editors["tp"].stepBy(-1),
        lambda: setup.count.editors["count"].enter(1),
        lambda: setup.system.set_value("dgx-spark") or setup.system.activated.emit(0),
    ):
        change()
        history.append(app.document.scenario)
    assert (history[1].job.tp, history[3].system.preset) == (2, "dgx-spark")
    assert (history[2].job.ranks, history[3].system.count) == (6, 8)
    while app.document.history.canUndo():
        app.run("undo")
    assert (app.document.scenario, setup.editors["tp"].value()) == (history[0], 4)


def test_a_refused_edit_changes_nothing(open_window):
    app, refusals = open_window(example_scenario()), []
    app.document.refused.connect(refusals.append)
    app.window.setup.count.editors["count"].enter(100_000)
    assert ("131,072" in refusals[0], app.window.setup.count.value("count"), app.document.history.count()) == (
        True,
        2,
        0,
    )


@pytest.mark.parametrize("kind", ["training", "serving"])
def test_every_chart_draws_in_both_themes(open_window, scenario_of, kind):
    app = open_window(scenario_of("dgx-1v", model="mixtral-8x7b", kind=kind, tp=2, pp=2, dp=2, ep=2))
    app.window.state.select(Selection(devices=(0, 1, 2, 3)))
    for name in [name for name in CHART_TITLES if kind == "serving" or name != "latency"]:
        app.window.charts.show_chart(name)
        before = app.window.grab().toImage()
        app.run("theme")
        assert app.window.charts.view.chart.marks, name
        assert app.window.grab().toImage() != before


def test_a_click_on_a_figure_shows_its_working(open_window):
    app = open_window(example_scenario())
    app.window.headline.grab()
    QTest.mouseClick(app.window.headline, Qt.MouseButton.LeftButton, pos=QPoint(30, 15))
    assert "Step time = compute in the step + tensor traffic in the step" in app.dialog.text.toPlainText()


def test_a_typed_shape_becomes_the_model(open_window):
    app = open_window(example_scenario())
    app.run("edit_shape")
    app.dialog.forms[0].editors["layers"].enter(12)
    app.dialog.buttons.buttons()[-1].click()
    assert app.document.scenario.model.layers == 12


def test_validation_plots_every_training_run(open_window, qtbot):
    app = open_window(example_scenario())
    app.run("validation")
    qtbot.waitUntil(lambda: not app.dialog.work.is_busy, timeout=30_000)
    assert sum(len(mark.x) for mark in app.dialog.chart.chart.marks if getattr(mark, "tips", ())) == 1073


def test_qt_does_not_lose_references_to_none(qapp):
    """PySide6 6.12.0 dropped one in each void call, and aborted after a few thousand."""
    thing, before = QObject(), sys.getrefcount(None)
    for _ in range(2000):
        thing.setObjectName("name")
    assert sys.getrefcount(None) > before - 500
