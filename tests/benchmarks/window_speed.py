"""The real window at 1600x1000. A frame is one input event and all the work and painting that follow from it."""

import compileall
import gc
import itertools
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
from shardscope.gui.render.callouts import callout_at
from shardscope.gui.render.export.figure import FigureOptions, figure_bytes
from shardscope.gui.window import MainWindow
from shardscope.model import evaluate, save
from shardscope.model.present.diagram.diagram import Hit
from shardscope.model.present.diagram.wires import middle

LARGEST = "405B on 9,216 GB300"
NOTES = {"notes": [{"at": f"u{rack}/gpu0", "text": "A note on this rack"} for rack in range(20)]}
WINDOW_CASES = dict(list(CASES.items())[:6])
WINDOW_CASES["the same with twenty notes"] = lambda: CASES["DeepSeek-V3 on 9,216 GB300"]().changed(NOTES)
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
        self.app, self.window = application(), MainWindow(WINDOW_CASES[name]())
        self.canvas = self.window.canvas
        self.window.resize(1600, 1000)
        self.window.side.show()
        self.window.show()
        QTest.qWait(500)
        while self.window.advice.work.is_busy:  # it works in a thread once a scenario rests, and never during a drag
            time.sleep(0.05)
            self.app.processEvents()
        gc.freeze()  # as the app does once it has started

    def post(self, kind, point):
        button = Qt.MouseButton.NoButton if kind == QEvent.Type.MouseMove else LEFT
        where = QPointF(*point)
        self.app.sendEvent(self.canvas, QMouseEvent(kind, where, where, button, LEFT, Qt.KeyboardModifier.NoModifier))
        self.paint()

    def paint(self):
        """What is due, without any timer's work."""
        self.app.sendPostedEvents()

    def send(self, kind, point):
        self.post(kind, point)
        self.app.processEvents()
        self.paint()

    def gpus_in_view(self):
        """The middles of those that are clear of the minimap, the callouts, and the edges that pan."""
        view, drawing = self.canvas.view, self.canvas.drawing
        points, callouts = [middle(rect) for rect in drawing.device_rects_px(view)], drawing.callouts(view)
        inside = [(x, y) for x, y in points if 30 < x < view.width_px - 200 and 30 < y < view.height_px - 30]
        return [point for point in inside if not callout_at(callouts, *point)]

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
        self.window.state.set_look(view="schematic")
        yield "schematic"

    def pick_up(self, points):
        """Returns the time until the drop map is complete and painted."""
        start = next(point for point in points if self.canvas.drawing.hit(self.canvas.view, *point) != Hit())
        self.post(QEvent.Type.MouseButtonPress, start)
        turns_ms = [time_ms(lambda: self.post(QEvent.Type.MouseMove, (start[0] + 3, start[1] + 3)))]
        while not self.canvas.gesture.drop_map.is_complete:
            turns_ms.append(time_ms(self.turn))
        return sum(turns_ms) + time_ms(self.paint)

    def turn(self):
        self.app.processEvents()
        self.paint()

    def target_ms(self, point):
        """The pointer's own frame, the longest turn of the event loop after it, and the sum of them all."""
        drag, document = self.canvas.gesture, self.window.document
        turns_ms = [time_ms(lambda: self.post(QEvent.Type.MouseMove, point))]
        while not (drag.is_previewed and document.is_settled):
            time.sleep(0.002)
            turns_ms += [time_ms(self.app.processEvents) + time_ms(self.paint)]
        return turns_ms[0], max(turns_ms[1:], default=0), sum(turns_ms)

    def frames_ms(self):
        QTest.qWait(200)
        points = self.gpus_in_view()
        random.Random(1).shuffle(points)
        self.pick_up(points)
        drag, times_ms = self.canvas.gesture, []
        for point in itertools.cycle(points):
            card = drag.card[:1]
            both_ms = self.target_ms(point)
            times_ms += [both_ms] * (drag.card[:1] != card)  # two points may lie on one target
            if len(times_ms) == 60:
                break
        x, y = point
        hover = median_ms(lambda turn: self.post(QEvent.Type.MouseMove, (x + turn % 2 / 4, y)), 60)
        self.canvas.cancel_gesture()

        def move(change):
            change()
            self.app.processEvents()

        canvas = self.canvas
        pan = median_ms(lambda turn: move(lambda: canvas.set_view(canvas.view.panned(6 - turn % 2 * 12, 0))), 60)
        zoom = median_ms(lambda turn: move(lambda: canvas.zoom(1.03 if turn < 10 else 1 / 1.03)), 20)
        return hover, *map(statistics.median, zip(*times_ms, strict=True)), max(pan, zoom)


def frames():
    for name in WINDOW_CASES:
        stage = Stage(name)
        hover, own, later, whole, moving = map(max, zip(*(stage.frames_ms() for _ in stage.views()), strict=True))
        yield f"{name}, in its slowest view: hover frame", hover, "ms", 16
        yield "  new target: the pointer's frame", own, "ms", 16
        yield "  new target: the longest of the frames that follow", later, "ms", 16
        yield "  new target: all of them, until the chart and panel have followed", whole, "ms", None
        yield "  pan or zoom frame", moving, "ms", 16
        stage.window.close()


def drops():
    """From picking up one chip to the painted map, in the window."""
    for name, target_ms in zip(WINDOW_CASES, (150, 150, 150, 1000, 1000, 1000), strict=False):
        stage, times_ms, counts = Stage(name), [], []
        stage.canvas.go_to(tuple(stage.canvas.scene.diagram.hall.unit_rects[0]))
        QTest.qWait(200)
        held = stage.window.document.report.placement
        view, drawing = stage.canvas.view, stage.canvas.drawing
        points = [middle(rect) for rect in drawing.chip_areas_px(view, held[:8])]
        for point in points[1:6]:
            times_ms.append(stage.pick_up([point]))
            counts.append(stage.canvas.gesture.drop_map.evaluations)
            stage.canvas.cancel_gesture()
        yield (
            f"{name}: drop map, from {statistics.median(counts)} evaluations",
            statistics.median(times_ms),
            "ms",
            target_ms,
        )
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
    stage.send(QEvent.Type.MouseMove, points[-1])
    hover_ms = statistics.median(stage.target_ms(pick.choice(points))[2] for _ in range(40))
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
