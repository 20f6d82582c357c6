import itertools

import numpy as np
import pytest
from PySide6.QtCore import QEvent, Qt
from PySide6.QtWidgets import (
    QAbstractButton,
    QAbstractSpinBox,
    QApplication,
    QComboBox,
    QDialog,
    QHeaderView,
    QScrollBar,
    QWidget,
)
from shardscope.gui.render.theme import DARK, LIGHT

# Machado, Oliveira and Fernandes (2009), at full severity, for linear RGB.
VISION = {
    "protanopia": [[0.152286, 1.052583, -0.204868], [0.114503, 0.786281, 0.099216], [-0.003882, -0.048116, 1.051998]],
    "deuteranopia": [[0.367322, 0.860646, -0.227968], [0.280085, 0.672501, 0.047413], [-0.01182, 0.04294, 0.968881]],
    "tritanopia": [[1.255528, -0.076749, -0.178779], [-0.078411, 0.930809, 0.147602], [0.004733, 0.691367, 0.3039]],
}
TO_XYZ = np.array([[0.4124, 0.3576, 0.1805], [0.2126, 0.7152, 0.0722], [0.0193, 0.1192, 0.9505]])


def linear(colour):
    rgb = np.array(colour.getRgbF()[:3])
    return np.where(rgb <= 0.04045, rgb / 12.92, ((rgb + 0.055) / 1.055) ** 2.4)


def lab(colour, vision):
    x, y, z = np.cbrt(np.maximum(TO_XYZ @ (VISION[vision] @ linear(colour)).clip(0, 1) / TO_XYZ.sum(axis=1), 0.009))
    return np.array([116 * y - 16, 500 * (x - y), 200 * (y - z)])


@pytest.mark.parametrize("theme", [DARK, LIGHT], ids=["dark", "light"])
@pytest.mark.parametrize("vision", VISION)
def test_the_palettes_survive_colour_blindness(theme, vision):
    categories = [lab(theme.colour(f"c{i}"), vision) for i in range(8)]
    assert min(np.linalg.norm(a - b) for a, b in itertools.combinations(categories, 2)) > 10
    lightness = np.diff([lab(colour, vision)[0] for colour in theme.ramp[::3]])
    assert (lightness > 0).all() or (lightness < 0).all()


@pytest.mark.parametrize("theme", [DARK, LIGHT], ids=["dark", "light"])
def test_text_has_contrast(theme):
    roles = ("text", "muted", "accent", "good", "warning", "danger")
    for pair in [*((role, "window") for role in roles), *((f"on c{i}", f"c{i}") for i in range(8))]:
        darker, lighter = sorted(TO_XYZ[1] @ linear(theme.colour(role)) + 0.05 for role in pair)
        assert lighter / darker >= 4.4, pair


def test_the_player_steps_and_scrubs_with_the_timeline(open_window, scenario_of):
    app = open_window(scenario_of(pp=4, global_batch=8))
    player = app.window.player
    app.run("play_step")
    player.seek(0)
    app.run("step_on")
    assert player.time_s == player.playback.stops[1]
    before = app.canvas.grab().toImage()
    app.window.charts.view.scrubbed.emit(player.playback.duration_s / 2)
    assert (player.slider.value(), app.canvas.grab().toImage() == before) == (player.slider.maximum() / 2, False)


def test_the_palette_finds_a_system_and_the_gallery_an_example(open_window, scenario_of):
    app = open_window(scenario_of())
    app.run("examples")
    app.dialog.examples.setCurrentRow(1)
    app.dialog.buttons.buttons()[-1].click()
    assert app.document.scenario.system.preset == "dgx-1v"
    app.run("palette")
    app.answer("system gb300 nvl")
    assert app.document.scenario.system.preset == "gb300-nvl72"
    QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
    assert not app.window.findChildren(QDialog)


@pytest.mark.parametrize(
    "command", ["export", "build", "plan", "budget", "edit_shape", "take_away", "working", "go_to"]
)
def test_every_control_has_a_name(open_window, scenario_of, command):
    app = open_window(scenario_of())
    app.run(command)
    inner = (QComboBox, QAbstractSpinBox)
    for widget in app.window.findChildren(QWidget):
        is_part = (
            widget.focusProxy() or isinstance(widget.parent(), inner) or isinstance(widget, QHeaderView | QScrollBar)
        )
        if widget.isVisible() and widget.focusPolicy() & Qt.FocusPolicy.TabFocus and not is_part:
            assert widget.accessibleName() or (isinstance(widget, QAbstractButton) and widget.text()), widget
