import subprocess
import sys

import pytest
from PySide6.QtCore import QTimer
from shardscope.gui.commands import saving
from shardscope.gui.commands.opening import open_path
from shardscope.gui.commands.saving import Answer, offer_recovery
from shardscope.gui.dialogs.crash import report_crashes
from shardscope.gui.preferences import recent_files, restore_layout, stored_theme
from shardscope.gui.theme import LIGHT
from shardscope.model import load, save

EDIT_AND_DIE = """
import os, pathlib, sys
from PySide6.QtTest import QTest
from shardscope.gui.launch import application
from shardscope.gui.commands.opening import open_path
from shardscope.gui.window import MainWindow
from shardscope.model.examples import example_scenario
app, window = application(), MainWindow(example_scenario())
open_path(window, pathlib.Path(sys.argv[1]))
window.document.commit("Move", window.document.scenario.move(0, 7))
QTest.qWait(600)
os.kill(os.getpid(), 9)
"""


@pytest.fixture
def answering(monkeypatch):
    """Returns the titles of the questions asked."""

    def prepare(*answers):
        asked, left = [], list(answers)
        monkeypatch.setattr(saving, "ask", lambda _window, title, *_: asked.append(title) or left.pop(0))
        return asked

    return prepare


@pytest.fixture
def stored(scenario_of, tmp_path):
    (tmp_path / "work").mkdir()
    save(scenario_of(tp=2), path := tmp_path / "work" / "mine.shardscope")
    return path


def edited(open_window, path):
    app = open_window(load(path))
    open_path(app.window, path)
    app.drag(app.gpu(0), app.gpu(7))
    return app


def test_work_is_recovered_after_a_kill_once(open_window, scenario_of, stored, answering):
    assert subprocess.run([sys.executable, "-c", EDIT_AND_DIE, stored]).returncode == -9
    assert list(stored.parent.iterdir()) == [stored]
    asked, first, second = answering(Answer.Yes), open_window(scenario_of()), open_window(scenario_of())
    for app in (first, second):
        offer_recovery(app.window)
    assert (asked, first.placement, first.document.path) == (["Recover unsaved work"], [7, 1], stored)
    assert (first.window.isWindowModified(), second.placement) == (True, [0])


def test_saving_or_undoing_leaves_nothing_to_recover(open_window, stored, data_folder, qtbot):
    app = edited(open_window, stored)
    for mend in ("undo", "save"):
        qtbot.waitUntil(lambda: any(data_folder.glob("recovery/*.shardscope")))
        app.run(mend)
        qtbot.waitUntil(lambda: not any(data_folder.glob("recovery/*")))
        app.window.commands["redo"].trigger()
    assert load(stored) == app.document.scenario


def test_closing_asks(open_window, stored, answering):
    app = edited(open_window, stored)
    answering(Answer.Cancel, Answer.Save)
    assert (app.window.close(), load(stored).placement.moves) == (False, ())
    assert (app.window.close(), load(stored).placement.moves) == (True, ((0, 7),))


def test_a_change_on_disk_is_noticed(open_window, scenario_of, stored, answering):
    app = edited(open_window, stored)
    save(theirs := scenario_of(tp=4), stored)
    asked = answering(Answer.Cancel, Answer.Yes)
    app.run("save")
    assert (asked, load(stored)) == (["Changed on disk"], theirs)
    app.run("save")
    assert load(stored) == app.document.scenario


def test_a_failed_save_says_so_and_keeps_the_work(open_window, stored, choose_file, tmp_path):
    app = edited(open_window, stored)
    choose_file(tmp_path / "gone" / "s.shardscope")
    app.run("save_as")
    assert ("Cannot write" in app.dialog.text(), app.window.isWindowModified(), app.document.path) == (
        True,
        True,
        stored,
    )


def test_the_theme_layout_and_recent_files_persist(open_window, scenario_of, stored):
    app = open_window(scenario_of())
    open_path(app.window, stored)
    for command in ("theme", "show_charts", "larger"):
        app.run(command)
    app.window.close()
    restore_layout(window := open_window(scenario_of()).window)
    assert (stored_theme(), recent_files(), window.charts.isHidden(), window.state.scale) == (
        LIGHT,
        [stored],
        True,
        1.25,
    )


@pytest.mark.qt_no_exception_capture
def test_an_unexpected_exception_shows_a_report_and_the_document_survives(open_window, stored, monkeypatch, qtbot):
    app = edited(open_window, stored)
    monkeypatch.setattr(sys, "excepthook", sys.excepthook)
    report_crashes(app.window)
    QTimer.singleShot(0, lambda: 1 / 0)
    qtbot.wait(100)
    assert "ZeroDivisionError" in app.dialog.report.toPlainText()
    app.run("save")
    assert load(stored).placement.moves == ((0, 7),)
