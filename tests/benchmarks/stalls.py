"""The longest that each command keeps the event loop from a heartbeat timer, at 9,216 GPUs."""

import gc
import tempfile
import time
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
from PySide6.QtCore import QEventLoop, Qt, QTimer
from PySide6.QtGui import QGuiApplication
from PySide6.QtWidgets import QDialog, QFileDialog
from shardscope.gui.commands import editing, opening, teaching, viewing
from shardscope.gui.state.background import Background
from shardscope.gui.widgets.dialogs import questions
from shardscope.model import save
from shardscope.model.formats.examples import example_titles
from shardscope.model.network.parts import Element
from shardscope.model.present.charts.chart_menu import CHART_TITLES
from shardscope.model.present.inspection.jobs import selection_of
from shardscope.model.present.inspection.sections import Selection
from window_speed import LARGEST, Stage

TARGET_MS = 200
LISTED_FROM_MS = 100
BEAT_MS, QUIET_S, MAX_WAIT_S = 2, 0.45, 12
LEFT_ALONE = {"quit", "data_folder", "detect", "present"}  # they leave the window or its size, or start a program


def longest_stall_ms(window, act):
    """From `act` until the work that it started has ended and the window has come to rest."""
    loop, beats = QEventLoop(), [time.perf_counter()]
    busy_at, is_acting = beats[0], True

    def start():
        nonlocal is_acting
        try:
            act()
        finally:
            is_acting = False

    def beat():
        nonlocal busy_at
        now = time.perf_counter()
        if is_acting or now - beats[-1] > 0.1 or any(work.is_busy for work in window.findChildren(Background)):
            busy_at = now
        beats.append(now)
        if now - busy_at > QUIET_S or now - beats[0] > MAX_WAIT_S:
            loop.quit()

    heartbeat = QTimer(timerType=Qt.TimerType.PreciseTimer, interval=BEAT_MS, timeout=beat)
    heartbeat.start()
    QTimer.singleShot(0, start)
    loop.exec()
    heartbeat.stop()
    return 1000 * max(later - earlier for earlier, later in pairwise(beats))


def open_dialogs(window):
    return [dialog for dialog in window.findChildren(QDialog) if dialog.isVisible()]


def press(window, text):
    next(button for button in open_dialogs(window)[-1].buttons.buttons() if button.text() == text).click()


def trials(window, file):
    """Each is a name, the steps that lead up to it, and the step that is timed."""
    run = {name: action.trigger for name, action in window.commands.items()}
    setup = window.setup

    def select(count):
        return lambda: window.state.select(selection_of(window.document.report, np.arange(count)))

    def serve():
        setup.editors["kind"].set_value("serving")
        setup.editors["kind"].activated.emit(1)

    def show_placement():
        target = open_dialogs(window)[-1].target
        target.set_value("placement")
        target.activated.emit(target.currentIndex())

    def exporting_as(kind):
        return [run["export"], lambda: open_dialogs(window)[-1].form.editors["format"].set_value(kind)]

    for name in run:
        if name not in LEFT_ALONE:
            yield name, [select(1)], run[name]
    slow = partial(editing.set_health, window, 0.5)
    yield "select all", [], select(9216)
    for name in ("fail", "pin", "move_to", "note", "export", "play_collective"):
        yield f"select all, {name}", [select(9216)], run[name]
    yield "select all, slow", [select(9216)], slow
    yield "select all, slow, undo, redo", [select(9216), slow, run["undo"]], run["redo"]
    yield "select all, slow, save", [select(9216), slow], run["save_as"]
    yield "select all, slow, repair", [select(9216), slow], run["repair"]
    yield "select all, slow, select none", [select(9216), slow], run["escape"]
    yield "select all, fail, zoom to a rack", [select(9216), run["fail"]], partial(viewing.reveal, window, "rack 7")
    cables = tuple(Element("link", link, owner) for owner in range(128) for link in range(18))
    yield "fail 2,304 links", [partial(window.state.select, Selection(elements=cables))], run["fail"]
    yield "select all, its menu", [select(9216)], lambda: editing.selection_menu(window).close()
    for name in CHART_TITLES:
        yield f"chart: {name}", [select(9216)], partial(window.charts.show_chart, name)
    for kind in ("svg", "png", "pdf"):
        yield f"save a figure as {kind}", exporting_as(kind), partial(press, window, "Save…")
    yield "save a GIF", [run["play_step"]], window.player.save_gif
    yield "open 9,216 GPUs", [], partial(opening.open_path, window, file)
    yield "a report on a comparison", [run["compare"]], lambda: open_dialogs(window)[-1].saves.actions()[-1].trigger()
    yield "another system", [], partial(setup.choose_system, "superpod-h100")
    yield "another model", [], partial(setup.choose_model, "deepseek-v3")
    yield "TP 4", [], partial(setup.editors["tp"].enter, 4)
    yield "serving", [], serve
    yield "serving, its latency chart", [serve], partial(window.charts.show_chart, "latency")
    deep = partial(window.document.edit, "", lambda scenario: scenario.changed({"job": {"pp": 64, "dp": 18}}))
    yield "play a step of 64 stages", [deep], run["play_step"]
    yield "the placement table", [run["take_away"]], show_placement
    boxes = partial(teaching.open_example, window, next(iter(example_titles())))
    yield "a count of 16,384 boxes", [boxes], partial(setup.count.editors["count"].enter, 16384)


def stalls(only=()):
    stage = Stage(LARGEST)
    window, start = stage.window, stage.window.document.scenario
    look = window.state.look
    gc.freeze()  # as the app does once it has started
    with tempfile.TemporaryDirectory() as folder:
        save(start.move(0, 9), file := Path(folder) / "large.shardscope")
        QFileDialog.getOpenFileName = lambda *_: (str(file), "")
        QFileDialog.getSaveFileName = lambda _parent, _title, name, *_: (
            f"{folder}/{time.time_ns()}{Path(name).suffix}",
            "",
        )
        questions.ask = lambda *_: questions.Answer.Discard
        found = {}
        for name, steps, act in trials(window, file):
            if only and not any(word in name for word in only):
                continue
            for step in steps:
                longest_stall_ms(window, step)
            stage.app.processEvents()
            found[name] = longest_stall_ms(window, act)
            if found[name] > LISTED_FROM_MS:
                yield f"longest stall: {name}", found[name], "ms", TARGET_MS
            for dialog in open_dialogs(window):
                dialog.reject()
            if name.startswith(("show_", "theme")):
                act()
            if window.state.scale != 1:
                window.state.set_scale(1.0)
            window.document.start_over(start, None)
            window.state.set_look(**look._asdict())
            window.charts.show_chart("time")
            window.canvas.fit()
        QGuiApplication.clipboard().clear()
    yield (
        f"commands that stall for over {TARGET_MS} ms, of {len(found)}",
        sum(ms > TARGET_MS for ms in found.values()),
        "",
        0,
    )
