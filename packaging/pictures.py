"""Works the real window, off screen, and saves the pictures of the README and the tutorial in docs/pictures/."""

# pyright: reportMissingImports=false
# An editable install finds the package through an import hook, which pyright cannot follow.

import os
import tempfile

import numpy as np
from environments import ROOT
from gallery import small_png
from PIL import Image, ImageDraw, ImageQt
from PySide6.QtCore import QEvent, QPoint, QPointF, Qt
from PySide6.QtGui import QMouseEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication
from shardscope.gui.cli.qt_guard import require_qt
from shardscope.gui.render.application import application
from shardscope.gui.state.background import Background
from shardscope.gui.window import MainWindow
from shardscope.model.formats.examples import example_scenario
from shardscope.model.present.diagram.wires import middle

_FOLDER = ROOT / "docs" / "pictures"
_WINDOW_PX = 1280, 720
_REST_MS = 700  # longer than any panel waits before it starts work
_FRAME_MS, _FRAMES_A_GLIDE = 50, 12
_ARROW = np.array([(0, 0), (0, 19), (5, 15), (8, 22), (11, 21), (8, 14), (14, 14)])
_LEFT, _NO_BUTTON, _NO_KEYS = Qt.MouseButton.LeftButton, Qt.MouseButton.NoButton, Qt.KeyboardModifier.NoModifier


def open_window() -> MainWindow:
    window = MainWindow(example_scenario())
    window.resize(*_WINDOW_PX)
    window.show()
    settle(window)
    return window


def settle(window: MainWindow) -> None:
    QTest.qWait(_REST_MS)
    while any(work.is_busy for work in window.findChildren(Background)):
        QTest.qWait(_REST_MS)


def screenshot(window: MainWindow) -> Image.Image:
    return ImageQt.fromqpixmap(window.grab()).convert("RGB")


def with_palette(image: Image.Image) -> Image.Image:
    """It takes a third of the bytes. Octrees keep the small patches of strong colour."""
    return image.quantize(256, Image.Quantize.FASTOCTREE, dither=Image.Dither.NONE)


class Film:
    """A pointer that moves over the canvas, and the frames that show it."""

    def __init__(self, window: MainWindow) -> None:
        self._window, self._canvas = window, window.canvas
        self._pointer, self._buttons = QPointF(90, 60), _NO_BUTTON
        self.frames: list[Image.Image] = []
        self._durations_ms: list[int] = []

    def _send(self, kind: QEvent.Type, button: Qt.MouseButton = _NO_BUTTON) -> None:
        on_screen = self._canvas.mapToGlobal(self._pointer)
        QApplication.sendEvent(
            self._canvas, QMouseEvent(kind, self._pointer, on_screen, button, self._buttons, _NO_KEYS)
        )

    def _shoot(self, duration_ms: int) -> None:
        frame, tip = screenshot(self._window), self._canvas.mapTo(self._window, QPoint()) + self._pointer.toPoint()
        ImageDraw.Draw(frame).polygon((_ARROW + (tip.x(), tip.y())).ravel().tolist(), "white", "black")
        self.frames.append(frame)
        self._durations_ms.append(duration_ms)

    def hold(self, duration_ms: int) -> None:
        settle(self._window)
        self._shoot(duration_ms)

    def glide_to(self, gpu: int) -> None:
        start, end = self._pointer, QPointF(*middle(self._canvas.drawing.device_rects_px(self._canvas.view)[gpu]))
        for share in (1 - np.cos(np.linspace(0, np.pi, _FRAMES_A_GLIDE)[1:])) / 2:  # it eases in and out
            self._pointer = start + (end - start) * float(share)
            self._send(QEvent.Type.MouseMove)
            QTest.qWait(4 * _FRAME_MS)
            self._shoot(_FRAME_MS)

    def press(self) -> None:
        self._buttons = _LEFT
        self._send(QEvent.Type.MouseButtonPress, _LEFT)

    def release(self) -> None:
        self._buttons = _NO_BUTTON
        self._send(QEvent.Type.MouseButtonRelease, _LEFT)

    def save(self, name: str) -> None:
        """With one palette, so that a frame stores only what has changed."""
        palette = with_palette(Image.fromarray(np.vstack([np.asarray(frame) for frame in self.frames[::4]])))
        first, *rest = (frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in self.frames)
        first.save(_FOLDER / name, save_all=True, append_images=rest, duration=self._durations_ms, loop=0)


def save_still(image: Image.Image, name: str) -> None:
    with_palette(image).save(_FOLDER / name, optimize=True)


def film_the_drag() -> None:
    film = Film(window := open_window())
    save_still(screenshot(window), "first-screen.png")
    film.hold(900)
    film.glide_to(3)
    film.press()
    film.glide_to(5)
    film.hold(1500)
    film.glide_to(13)
    film.hold(2500)
    save_still(film.frames[-1], "drag.png")
    film.release()
    film.hold(2000)
    film.save("drag.gif")


def follow_the_tutorial() -> None:
    window = open_window()
    window.setup.choose_model("llama3.1-70b")
    window.canvas.clear_notice()
    settle(window)
    save_still(screenshot(window), "too-large.png")

    window.setup.count.editors["count"].enter(8)
    window.commands["plan"].trigger()
    settle(window)
    planner = window.side.pages[0]
    planner.table.row_chosen.emit(0)
    window.canvas.clear_notice()
    settle(window)
    save_still(screenshot(window), "planner.png")
    (_FOLDER / "figure.png").write_bytes(small_png(window.document.scenario))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as os.environ["SHARDSCOPE_DATA"]:  # without the user's own settings
        require_qt(for_window=False)
        application()
        _FOLDER.mkdir(exist_ok=True)
        film_the_drag()
        follow_the_tutorial()
