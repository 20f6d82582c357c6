"""Play, pause, single steps, a scrubber and the speed, for a collective or a whole step."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import QElapsedTimer, Qt, Signal
from PySide6.QtGui import QFontMetrics
from PySide6.QtWidgets import QApplication, QSlider, QWidget

from ....model import ShardscopeError
from ....model.core.progress import Progress, part_of
from ....model.network.algorithms import Algorithm
from ....model.present.playback.collective import CollectivePlayback, Way
from ....model.present.playback.playback import Playback
from ....model.present.playback.step import StepPlayback
from ...render.export.animation import gif_bytes, shoot
from ...render.export.figure import FigureOptions
from ...render.export.options import SPEEDS
from ...render.ink import Ink
from ...render.sprites import paint_frame
from ...state.qt_objects import configured, timer
from ..canvas.canvas import Canvas
from ..dialogs.files import ask_where_to_save, write_when_made
from .widgets import Choice, button, column, label, row

_SLIDER_STEPS = 2000


class Player(QWidget):
    time_changed = Signal(object)  # seconds into a step, or None when no step is on show
    opened_or_closed = Signal()

    def __init__(self, canvas: Canvas) -> None:
        super().__init__(accessibleName="Player")
        self._canvas, self._document = canvas, canvas.document
        self._make: Callable[[Way], Playback] | None = None
        self._way = Way()
        self.playback: Playback | None = None
        self.time_s = 0.0
        self._clock = QElapsedTimer()
        self._timer = timer(self, 16, self._advance)
        self._toggle = button("Pause", self.toggle)
        self.slider = configured(
            QSlider(Qt.Orientation.Horizontal),
            maximum=_SLIDER_STEPS,
            singleStep=10,
            pageStep=100,
            accessibleName="Position",
        )
        self.slider.valueChanged.connect(self._follow_slider)
        self.ways = Choice("Algorithm and ring", on_choice=self._choose_way)
        self.ways.setSizeAdjustPolicy(Choice.SizeAdjustPolicy.AdjustToContents)
        self.speed = Choice("Speed", [(speed, f"{speed:g}×") for speed in SPEEDS])
        self.speed.set_value(1.0)
        self.caption = label(wraps=True)
        steps = button("‹", partial(self.step, -1), "One step back"), button("›", partial(self.step, 1), "One step on")
        ends = button("GIF…", self.save_gif), button("×", self.stop, "Close the player")
        # Two lines are kept for the caption, so that its length never shifts the canvas.
        self.caption.setAlignment(Qt.AlignmentFlag.AlignTop)
        controls = row(self._toggle, *steps, self.slider, self.ways, self.speed, *ends)
        self.setLayout(column(self.caption, controls, margins=(12, 3, 8, 4), spacing=2))
        canvas.state.theme_changed.connect(self._restyle)
        self._restyle()
        self.hide()
        canvas.layers.append(self._paint)
        for signal in (self._document.shown_changed, canvas.state.look_changed):
            signal.connect(self._follow)

    @property
    def shows_a_collective(self) -> bool:
        return isinstance(self.playback, CollectivePlayback)

    def _restyle(self) -> None:
        self.caption.setFixedHeight(2 * QFontMetrics(QApplication.font()).lineSpacing() + 2)

    def play(self, make: Callable[[Way], Playback], algorithm: Algorithm | None = None, runs: bool = True) -> None:
        """`make` is called again whenever the scenario changes, so the playback follows a drop."""
        if self._canvas.is_schematic:  # data travel along the links of the detailed view
            self._canvas.state.set_look(view=None)
        way = Way(algorithm)
        try:
            self._take(make(way), 0.0)
        except ShardscopeError as error:
            self._document.refused.emit(str(error))
            return
        self._make, self._way = make, way
        self.show()
        self._set_running(runs)
        self.opened_or_closed.emit()

    def _take(self, playback: Playback, share: float) -> None:
        self.playback = playback
        self._canvas.show_playback(playback)
        self.ways.setVisible(isinstance(playback, CollectivePlayback) and len(playback.ways) > 1)
        if isinstance(playback, CollectivePlayback):
            self.ways.set_options(playback.ways.items())
            self.ways.set_value(playback.way)
        self._show_time(share * playback.duration_s)

    def _choose_way(self, way: Way) -> None:
        self._way, self.time_s = way, 0.0
        self._follow()

    def stop(self) -> bool:
        was_open, self.playback, self._make = self._make is not None, None, None
        self._canvas.show_playback(None)
        self._timer.stop()
        self.hide()
        self.time_changed.emit(None)
        if was_open:
            self.opened_or_closed.emit()
        return was_open

    def _follow(self) -> None:
        if self._make and self._canvas.is_schematic:
            self.stop()
        elif self._make and self.playback and not self._document.is_previewing:
            try:
                self._take(self._make(self._way), self.time_s / self.playback.duration_s)
            except ShardscopeError:
                self.stop()

    def _set_running(self, is_running: bool) -> None:
        if is_running:
            self._timer.start()
        else:
            self._timer.stop()
        self._clock.start()
        self._toggle.setText("Pause" if is_running else "Play")

    def toggle(self) -> None:
        self._set_running(self.playback is not None and not self._timer.isActive())

    def seek(self, time_s: float) -> None:
        if self.playback:
            self._set_running(False)
            self._show_time(min(max(time_s, 0.0), self.playback.duration_s))

    def _follow_slider(self, position: int) -> None:
        if self.playback:
            self.seek(position / _SLIDER_STEPS * self.playback.duration_s)

    def step(self, direction: int) -> bool:
        """Returns whether there was a step left to take."""
        before_s = self.time_s
        if self.playback:
            self.seek(self.playback.stop_from(self.time_s, direction))
        return self.time_s != before_s

    def _advance(self) -> None:
        elapsed_s = self._clock.restart() / 1000 * self.speed.value()
        if self.playback and not self._document.is_previewing:
            played_s = elapsed_s / self.playback.screen_s * self.playback.duration_s
            self._show_time((self.time_s + played_s) % self.playback.duration_s)

    def _show_time(self, time_s: float) -> None:
        assert self.playback
        self.time_s, self._frame = time_s, self.playback.frame(time_s)
        self.slider.blockSignals(True)
        self.slider.setValue(round(time_s / self.playback.duration_s * _SLIDER_STEPS))
        self.slider.blockSignals(False)
        self.caption.setText(self._frame.caption)
        self.time_changed.emit(time_s if isinstance(self.playback, StepPlayback) else None)
        self._canvas.update()

    def _paint(self, ink: Ink) -> None:
        if self.playback and not self._document.is_previewing:
            paint_frame(ink, self._canvas.scene, self._canvas.view, self._frame)

    def save_gif(self) -> None:
        name, _ = ask_where_to_save(self, "Save the animation", "animation.gif", "GIF (*.gif)", (".gif",))
        canvas, report, playback = self._canvas, self._document.report, self.playback
        if not (name and playback):
            return
        options = FigureOptions(
            key_figures=False,
            assumptions=False,
            look=canvas.state.look,
            theme=canvas.state.theme.name,
            area=None if canvas.is_fitted else canvas.view.world,
        )
        speed = self.speed.value()

        def make(progress: Progress) -> bytes:
            film = shoot(report, playback, options, speed, part_of(progress, 0, 2))
            return gif_bytes(film, part_of(progress, 1, 2))

        self._set_running(False)
        try:
            write_when_made(name, make)
            self._document.noticed.emit(f"Saved {name}")
        except ShardscopeError as error:
            self._document.refused.emit(str(error))
