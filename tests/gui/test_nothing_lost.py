import subprocess
import sys

import pytest
from PySide6.QtCore import Qt, QTimer
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication
from shardscope.gui.commands.opening import open_path
from shardscope.gui.commands.saving import offer_recovery
from shardscope.gui.render.theme import LIGHT
from shardscope.gui.state.preferences import recent_files, stored_theme
from shardscope.gui.widgets.dialogs.crash import report_crashes
from shardscope.gui.widgets.dialogs.questions import Answer
from shardscope.gui.widgets.stored_layout import restore_layout
from shardscope.model import load, save

EDIT_AND_DIE = """
import os, pathlib, sys
from PySide6.QtTest import QTest
from shardscope.gui.render.application import application
from shardscope.gui.commands.opening import open_path
from shardscope.gui.window import MainWindow
from shardscope.model.formats.examples import example_scenario
app, window = application(), MainWindow(example_scenario())
open_path(window, pathlib.Path(sys.argv[1]))
window.document.commit("Move", window.document.scenario.move(0, 7))
QTest.qWait(600)
os.kill(os.getpid(), 9)
"""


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


@pytest.mark.parametrize("lock_text", ["", "12"])
def test_a_broken_lock_does_not_hide_the_work(open_window, scenario_of, stored, answering, data_folder, lock_text):
    subprocess.run([sys.executable, "-c", EDIT_AND_DIE, stored])
    (lock,) = data_folder.glob("recovery/*.lock")
    lock.write_text(lock_text)
    answering(Answer.Yes)
    offer_recovery((app := open_window(scenario_of())).window)
    assert app.placement == [7, 1]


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


def press_enter_in_the_next_question():
    QTimer.singleShot(0, lambda: QTest.keyClick(QApplication.activeModalWidget(), Qt.Key.Key_Return))


def test_enter_does_not_overwrite_a_change_on_disk(open_window, scenario_of, stored, choose_file):
    app = edited(open_window, stored)
    save(theirs := scenario_of(tp=4), stored)
    beside = choose_file(stored.with_name("beside.shardscope"))
    press_enter_in_the_next_question()
    app.run("save")
    assert (load(stored), load(beside)) == (theirs, app.document.scenario)


@pytest.mark.parametrize("suffix", ["shardscope", "html", "svg", "gif"])
def test_a_suffix_that_is_added_replaces_no_file_unasked(open_window, scenario_of, choose_file, tmp_path, suffix):
    app = open_window(scenario_of(tp=2, pp=2))
    (precious := tmp_path / f"thesis.{suffix}").write_text("mine")
    choose_file(tmp_path / "thesis")
    app.run("export" if suffix == "svg" else "play_step")
    writers = {
        "shardscope": lambda: app.run("save_as"),
        "html": lambda: app.run("report"),
        "svg": lambda: app.dialog.buttons.buttons()[-1].click(),
        "gif": app.window.player.save_gif,
    }
    asked = []
    QTimer.singleShot(0, lambda: asked.append(QApplication.activeModalWidget().text()))
    press_enter_in_the_next_question()
    writers[suffix]()
    assert (asked, precious.read_text()) == ([f"thesis.{suffix} exists. Replace it?"], "mine")


def test_opening_the_open_file_and_saving_first_opens_what_was_saved(open_window, stored, answering):
    app = edited(open_window, stored)
    answering(Answer.Save)
    open_path(app.window, stored)
    assert (app.placement, load(stored)) == ([7, 1], app.document.scenario)


def test_a_validation_run_opens_untitled_after_the_question(open_window, stored, answering, qtbot):
    app = edited(open_window, stored)
    app.run("validation")
    qtbot.waitUntil(lambda: not app.dialog.work.is_busy, timeout=30_000)
    run = next(mark for mark in app.dialog.chart.chart.marks if getattr(mark, "tips", ())).subjects[0]
    asked = answering(Answer.Cancel, Answer.Discard)
    app.dialog.chart.clicked.emit(run)
    assert (app.document.path, app.placement) == (stored, [7, 1])
    app.dialog.chart.clicked.emit(run)
    assert (asked, app.document.path, app.document.scenario) == (["Unsaved changes"] * 2, None, run.scenario)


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
    window = open_window(scenario_of()).window
    restore_layout(window)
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
