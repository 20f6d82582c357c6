"""What differs on macOS, as far as it can be tried on any system."""

from types import SimpleNamespace

import pytest
from PySide6.QtCore import QPoint, QPointF, Qt, QUrl
from PySide6.QtGui import QAction, QNativeGestureEvent, QPointingDevice, QWheelEvent
from PySide6.QtWidgets import QApplication
from shardscope.gui.render import key_names


@pytest.fixture
def app(open_window, scenario_of):
    return open_window(scenario_of(tp=8))


def scroll(app, x, y, keys=Qt.KeyboardModifier.NoModifier):
    point, pixels = QPointF(app.gpu(3)), QPoint(x, y)
    event = QWheelEvent(
        point, point, pixels, 2 * pixels, Qt.MouseButton.NoButton, keys, Qt.ScrollPhase.ScrollUpdate, False
    )
    QApplication.sendEvent(app.canvas, event)


def test_only_quit_moves_to_the_applications_menu(app):
    moved = [name for name, action in app.window.commands.items() if action.menuRole() != QAction.MenuRole.NoRole]
    assert moved == ["quit"]


def test_two_fingers_pan_both_ways_and_zoom_with_the_command_key(app):
    before, scale = app.gpu(3), app.canvas.view.scale
    scroll(app, 0, 0)
    assert app.canvas.is_fitted
    scroll(app, 30, -20)
    assert (app.gpu(3) - before, app.canvas.view.scale) == (QPoint(30, -20), scale)
    scroll(app, 0, 50, Qt.KeyboardModifier.ControlModifier)
    assert app.canvas.view.scale > scale


def test_a_pinch_zooms(app):
    point, scale = QPointF(app.gpu(3)), app.canvas.view.scale
    kind, device = Qt.NativeGestureType.ZoomNativeGesture, QPointingDevice.primaryPointingDevice()
    QApplication.sendEvent(app.canvas, QNativeGestureEvent(kind, device, 2, point, point, point, 0.25, QPointF()))
    assert app.canvas.view.scale == pytest.approx(1.25 * scale)


@pytest.mark.parametrize(("platform", "key"), [("darwin", "Command"), ("linux", "Ctrl")])
def test_the_manual_names_the_systems_own_key(app, monkeypatch, platform, key):
    monkeypatch.setattr(key_names, "sys", SimpleNamespace(platform=platform))
    assert key_names.with_native_keys("Ctrl+Shift+Z, or Ctrl-click") == f"{key}+Shift+Z, or {key}-click"
    app.run("manual")
    app.dialog.follow(QUrl("guide.md"))
    assert f"{key}+K" in app.dialog.reader.toPlainText()
