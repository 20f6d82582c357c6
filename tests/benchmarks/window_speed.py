"""The real window at 1600x1000. A frame is one input event and all the work and painting that follow from it."""

import compileall
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
from cases import CASES, median_ms, time_ms
from PySide6.QtCore import QEvent, QPointF, Qt
from PySide6.QtGui import QMouseEvent
from PySide6.QtTest import QTest
from shardscope import gui, model
from shardscope.gui.render.application import application
from shardscope.gui.render.export.figure import FigureOptions, figure_bytes
from shardscope.gui.window import MainWindow
from shardscope.model import evaluate, save
from shardscope.model.present.diagram.wires import middle

LARGEST = "405B on 9,216 GB300"
LEFT = Qt.MouseButton.LeftButton
# The canvas is patched once the app has imported it, so that everything loads in the app's own order.
_LAUNCH = """
import os, sys
def patch(event, _):
    canvas = event == "import" and getattr(sys.modules.get("shardscope.gui.widgets.canvas.canvas"), "Canvas", None)
    if canvas and canvas.paintEvent.__name__ == "paintEvent":
        paint = canvas.paintEvent
        canvas.paintEvent = lambda *arguments: (paint(*arguments), os._exit(0))
sys.addaudithook(patch)
from shardscope.gui.cli.main import main
main(sys.argv[1:])
"""


class Stage:
    def __init__(self, name):
        self.app, self.window = application(), MainWindow(CASES[name]())
        self.canvas = self.window.canvas
        self.window.advice.hide()  # it works in a thread once a scenario rests, and never during a drag
        self.window.resize(1600, 1000)
        self.window.show()
        QTest.qWait(300)

    def send(self, kind, point):
        button = Qt.MouseButton.NoButton if kind == QEvent.Type.MouseMove else LEFT
        where = QPointF(*point)
        self.app.sendEvent(self.canvas, QMouseEvent(kind, where, where, button, LEFT, Qt.KeyboardModifier.NoModifier))
        self.app.processEvents()
        self.app.processEvents()

    def gpus_in_view(self):
        """The middles of those that are clear of the minimap, and of the edges that pan."""
        view, diagram = self.canvas.view, self.canvas.scene.diagram
        points = [middle(rect) for rect in view.rects_px(diagram.rects_at(diagram.level(view)))]
        return [(x, y) for x, y in points if 30 < x < view.width_px - 200 and 30 < y < view.height_px - 30]

    def views(self):
        diagram = self.canvas.scene.diagram
        yield "whole"
        if len(diagram.hall.unit_rects) > 8:
            x, y, width, height = diagram.hall.unit_rects[0]
            self.canvas.go_to((x, y, 5 * width, height))
            yield "a few units"
            self.canvas.go_to(tuple(diagram.hall.unit_rects[0]))
        self.canvas.zoom(2)
        yield "close"

    def frames_ms(self):
        QTest.qWait(200)
        points = self.gpus_in_view()
        random.Random(1).shuffle(points)
        self.send(QEvent.Type.MouseButtonPress, points[0])
        target = median_ms(lambda turn: self.send(QEvent.Type.MouseMove, points[(turn + 1) % len(points)]), 60)
        assert self.canvas.gesture, "no drag began"
        x, y = points[60 % len(points)]
        hover = median_ms(lambda turn: self.send(QEvent.Type.MouseMove, (x + turn % 2 / 4, y)), 60)
        self.canvas.cancel_gesture()

        def move(change):
            change()
            self.app.processEvents()

        canvas = self.canvas
        pan = median_ms(lambda turn: move(lambda: canvas.set_view(canvas.view.panned(6 - turn % 2 * 12, 0))), 60)
        zoom = median_ms(lambda turn: move(lambda: canvas.zoom(1.03 if turn < 10 else 1 / 1.03)), 20)
        return hover, target, max(pan, zoom)


def frames():
    for name, target_ms in zip(CASES, (33, 33, 50, 50, 50), strict=False):
        stage = Stage(name)
        hover, target, moving = map(max, zip(*(stage.frames_ms() for _ in stage.views()), strict=True))
        yield f"{name}, at its slowest zoom: hover frame", hover, "ms", 16
        yield "  new target hovered", target, "ms", target_ms
        yield "  pan or zoom frame", moving, "ms", 16
        stage.window.close()


def memory():
    stage, pick = Stage(LARGEST), random.Random(1)
    points, sizes_mb = stage.gpus_in_view(), []
    for drag in range(1, 1001):
        start, end = pick.sample(points, 2)
        stage.send(QEvent.Type.MouseButtonPress, start)
        stage.send(QEvent.Type.MouseMove, end)
        stage.send(QEvent.Type.MouseButtonRelease, end)
        if drag % 500 == 0:
            sizes_mb.append(psutil.Process().memory_info().rss / 1e6)
    assert stage.window.document.history.count() > 400, "the drags did nothing"
    stage.send(QEvent.Type.MouseButtonPress, points[0])
    hover_ms = median_ms(lambda _: stage.send(QEvent.Type.MouseMove, pick.choice(points)), 40)
    yield (
        f"new target hovered with {len(stage.window.document.scenario.placement.moves):,} shards astray",
        hover_ms,
        "ms",
        50,
    )
    yield "memory at 9,216 GPUs, after 1,000 drags", sizes_mb[-1], "MB", 400
    yield "  growth over the last 500, once the undo history is full", sizes_mb[-1] - sizes_mb[0], "MB", 10


def launch():
    def first_paint_ms(*arguments):
        return time_ms(lambda: subprocess.run([sys.executable, "-c", _LAUNCH, *arguments], check=True, timeout=60))

    for package in (gui, model):  # as pip does when it installs, and Python on a first run unless told not to
        compileall.compile_dir(package.__path__[0], quiet=1)
    with tempfile.TemporaryDirectory() as folder:
        save(CASES[LARGEST](), path := Path(folder) / "largest.shardscope")
        pairs = [(first_paint_ms(), first_paint_ms(str(path))) for _ in range(9)]  # in turn, to share the noise
        yield "launch to first paint", statistics.median(plain for plain, _ in pairs), "ms", 1500
        yield "  more, to open 9,216 GPUs", statistics.median(large - plain for plain, large in pairs), "ms", 1000


def export():
    application()
    started = time.perf_counter()
    made = figure_bytes(evaluate(CASES[LARGEST]()), FigureOptions(), "svg")
    yield "evaluate and export 9,216 GPUs as SVG", (time.perf_counter() - started) * 1000, "ms", 1000
    yield "  its size", len(made) / 1e6, "MB", 3
