"""`bootstrap.py stress` runs this with 20,000 actions."""

import gc
import runpy
import traceback
from pathlib import Path

import psutil
import pytest
from PySide6.QtCore import QtMsgType, qInstallMessageHandler
from PySide6.QtGui import QGuiApplication
from PySide6.QtWidgets import QFileDialog
from shardscope.gui.widgets.dialogs import questions
from shardscope.model.formats.examples import example_scenario

Monkey = runpy.run_path(str(Path(__file__).with_name("monkey.py")))["Monkey"]
WARM_UP_ACTIONS = 5000  # caches are still filling until then
MAX_GROWTH = 1.15
OFFSCREEN_COMPLAINT = "This plugin does not support"
ENOUGH_FOR_EVERY_ACTION = 5000


@pytest.fixture
def qt_warnings():
    """Each with the calls that led to it. pytest-qt does not listen for them under -s, which a long run has."""
    heard = []

    def listen(kind, _context, text):
        if kind not in (QtMsgType.QtDebugMsg, QtMsgType.QtInfoMsg) and not text.startswith(OFFSCREEN_COMPLAINT):
            heard.append("".join([*traceback.format_stack(limit=8), text]))

    earlier = qInstallMessageHandler(listen)
    yield heard
    qInstallMessageHandler(earlier)


@pytest.mark.timeout(7200)
def test_the_window_survives_a_monkey(qt_warnings, open_window, monkeypatch, tmp_path, qtbot, pytestconfig):
    monkey = Monkey(open_window(example_scenario()), pytestconfig.getoption("seed"), tmp_path)
    monkeypatch.setattr(QFileDialog, "getSaveFileName", monkey.file_to_save)
    monkeypatch.setattr(QFileDialog, "getOpenFileName", monkey.file_to_open)
    monkeypatch.setattr(questions, "ask", monkey.answer)
    sizes_mb = []
    for action in range(pytestconfig.getoption("actions")):
        with qtbot.capture_exceptions() as exceptions:
            monkey.act()
        if exceptions:
            raise AssertionError(f"at action {action}") from exceptions[0][1]
        assert not qt_warnings, f"at action {action}: {qt_warnings[0]}"
        if action % 500 == 499:
            gc.collect()
            sizes_mb.append(round(psutil.Process().memory_info().rss / 1e6))
            print(f"{action + 1:,} actions, {sizes_mb[-1]} MB", flush=True)
    QGuiApplication.clipboard().clear()
    print(monkey.tally())
    if pytestconfig.getoption("actions") >= ENOUGH_FOR_EVERY_ACTION:
        assert not monkey.idle_actions
    if len(settled := sorted(sizes_mb[WARM_UP_ACTIONS // 500 :][:10])) == 10:
        assert sorted(sizes_mb[-10:])[5] < MAX_GROWTH * settled[5]
