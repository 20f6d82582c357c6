"""The schematic on the canvas: it is clicked and dragged as the detailed view is."""

import pytest
from PySide6.QtCore import QEvent, Qt
from PySide6.QtGui import QHelpEvent
from PySide6.QtWidgets import QApplication


@pytest.fixture
def app(open_window, scenario_of):
    app = open_window(scenario_of(count=8, tp=8, pp=2, dp=2), size=(1600, 1000))
    app.press("V")
    return app


def is_in_full(app, device):
    return app.canvas.drawing.is_in_full(app.canvas.view, device)


def test_the_key_and_the_bar_switch_between_the_views(app):
    assert (app.canvas.is_schematic, app.looks()["Schematic"].isChecked()) == (True, True)
    app.looks()["Every part"].trigger()
    assert (app.canvas.is_schematic, app.window.commands["schematic"].isChecked()) == (False, False)


def test_a_click_unfolds_a_box_and_another_system_forgets_it(app):
    assert not is_in_full(app, 44)
    point = app.gpu(44)
    QApplication.sendEvent(app.canvas, QHelpEvent(QEvent.Type.ToolTip, point, app.canvas.mapToGlobal(point)))
    assert "unfold box 5" in app.canvas.tip[0][0][0][0]
    app.click(point)
    assert (is_in_full(app, 44), app.document.history.count()) == (True, 0)
    app.window.setup.count.editors["count"].enter(4)
    assert not app.window.state.unfolded


def test_a_chip_is_dragged_into_a_fold_and_nothing_shifts_until_the_drop(app, qtbot):
    chip = next(device for device in range(32) if is_in_full(app, device))
    start, target = app.gpu(chip), app.gpu(44)
    app.carry(start, target)
    qtbot.waitUntil(lambda: not app.canvas.gesture.is_working)
    assert (app.gpu(44), app.document.shown.placement[chip]) == (target, 44)
    app.release()
    assert (app.placement[chip], is_in_full(app, chip)) == (44, True)


def test_a_route_can_be_selected_and_a_playback_returns_to_the_detailed_view(app):
    chip = next(device for device in range(32) if is_in_full(app, device))
    plain = app.canvas.grab().toImage()
    app.click(app.gpu(chip))
    app.click(app.gpu(chip + 1), Qt.KeyboardModifier.ControlModifier)
    assert "Route" in app.window.inspector.toPlainText()
    assert app.canvas.grab().toImage() != plain
    app.run("play_step")
    assert (app.canvas.is_schematic, app.canvas.playback is not None) == (False, True)
    app.press("V")
    assert not app.window.player.isVisible()


def test_the_rates_can_be_switched_off(app):
    worded = app.canvas.grab().toImage()
    app.run("layer_rates")
    assert (app.window.state.look.rates, app.canvas.grab().toImage() != worded) == (False, True)
