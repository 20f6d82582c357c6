"""Work off the event loop: its result never replaces a newer document, and it can be cancelled."""

import gc
import threading
import time
import weakref
from functools import partial

import pytest
from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QApplication, QProgressDialog
from shardscope.gui.commands.opening import open_path
from shardscope.gui.state.background import Background, wait_for
from shardscope.gui.state.qt_objects import timer
from shardscope.gui.widgets.dialogs.files import write_when_made
from shardscope.model import Scenario, ShardscopeError, load
from shardscope.model.core.units import seconds_text


@pytest.fixture
def study(qtbot):
    def finished(app, command):
        app.run(command)
        qtbot.waitUntil(lambda: app.dialog.study is not None, timeout=60_000)
        return app.dialog

    return finished


@pytest.mark.parametrize("command", ["plan", "generations", "scaling", "lock_in"])
def test_a_study_of_another_scenario_cannot_be_applied(open_window, scenario_of, study, command):
    app = open_window(scenario_of(model="gpt2", dp=8))
    dialog = study(app, command)
    app.window.setup.choose_model("llama3.1-8b")
    now = app.document.scenario
    dialog.table.row_chosen.emit(len(dialog.study.scenarios) - 1)
    assert (app.document.scenario, dialog.table.isEnabled()) == (now, False)
    app.run("undo")
    assert dialog.table.isEnabled()


@pytest.mark.parametrize("command", ["plan", "generations"])
def test_a_row_changes_only_the_layout(open_window, scenario_of, study, command):
    budget = {"budget": {"tokens": 1e9}}  # the generations are billed, so a later budget would outdate them
    app = open_window(scenario_of(model="gpt2", tp=4, tables=budget if command == "generations" else {}))
    dialog = study(app, command)
    mine = {"title": "Mine", "notes": [{"at": "u0/gpu1", "text": "hot"}], **budget}
    app.document.edit("Edit", lambda scenario: scenario.changed(mine))
    for row in (5, 4):
        dialog.table.row_chosen.emit(row)
        now, planned = app.document.scenario, dialog.study.scenarios[row]
        assert (now.job, now.system, now.title, now.budget.tokens) == (planned.job, planned.system, "Mine", 1e9)
    assert [note.text for note in now.notes] == ["hot"]


def test_an_edit_ends_tidying_and_outdates_advice(open_window, scenario_of, qtbot):
    app = open_window(scenario_of(count=2, tp=8).move(3, 12))
    qtbot.waitUntil(lambda: bool(app.window.advice.advice), timeout=20_000)
    app.window.commands["tidy"].trigger()
    app.document.commit("Title", mine := app.document.scenario.changed({"title": "Mine"}))
    assert not app.window.tidying.is_busy
    app.window.advice.rows[0][2].click()
    assert app.document.scenario == mine


def test_advice_gives_way_to_a_typed_value(open_window, scenario_of, qtbot):
    app = open_window(stray := scenario_of(count=2, tp=8).move(3, 12))
    qtbot.waitUntil(lambda: bool(app.window.advice.advice), timeout=20_000)
    app.type_in(app.window.setup.editors["seq_len"], "2048")
    app.window.advice.rows[0][2].click()
    assert app.document.scenario == stray.changed({"job": {"seq_len": 2048}})


def test_a_latency_limit_is_saved_and_planned_for(open_window, scenario_of, study, choose_file, tmp_path, qtbot):
    app = open_window(scenario_of(kind="serving", tp=8))
    dialog = study(app, "plan")
    app.type_in(dialog.limits[0].editors["max_tpot_ms"], "8")
    file = choose_file(tmp_path / "serving.shardscope")
    app.press_at_focus("Ctrl+S")
    assert load(file).budget.max_tpot_ms == 8
    app = open_window(scenario_of())
    open_path(app.window, file)
    dialog = study(app, "plan")
    dialog.table.row_chosen.emit(0)
    assert dialog.limits[0].editors["max_tpot_ms"].text() == "8 ms"
    assert 0.004 < app.document.report.tpot_s <= 0.008


def test_slow_panels_fill_in_for_the_present_document(open_window, scenario_of, qtbot):
    app = open_window(scenario_of(count=160, tp=8, dp=160))
    window = app.window
    window.charts.show_chart("bandwidth")
    app.run("take_away")
    app.dialog.target.set_value("placement")
    for speed in (0.9, 0.5):
        slowed = {f"u{gpu // 8}/gpu{gpu % 8}": speed for gpu in range(600)}
        app.document.edit("Slow", partial(Scenario.changed, changes={"faults": {"slowed": slowed}}))
    qtbot.waitUntil(lambda: not any(work.is_busy for work in window.findChildren(Background)), timeout=30_000)
    assert window.charts.view.chart.marks
    assert len(app.dialog.text.toPlainText().splitlines()) == 1 + 1280
    app.run("close_page")
    step_text = f"Step time: {seconds_text(app.document.report.step_time_s)}"
    qtbot.waitUntil(lambda: step_text in window.inspector.toPlainText(), timeout=30_000)


def test_the_event_loop_runs_during_an_export(qapp, tmp_path):
    has_run = threading.Event()
    QTimer.singleShot(0, has_run.set)
    write_when_made(str(tmp_path / "out"), lambda _: b"alive" if has_run.wait(20) else b"blocked")
    assert (tmp_path / "out").read_bytes() == b"alive"


def test_a_cancelled_export_writes_nothing(qapp, tmp_path):
    def cancel():
        if isinstance(dialog := QApplication.activeModalWidget(), QProgressDialog):
            dialog.cancel()

    may_end, user = threading.Event(), timer(qapp, 20, cancel)
    user.start()
    with pytest.raises(ShardscopeError, match="Cancelled"):
        write_when_made(str(tmp_path / "out"), lambda _: may_end.wait(20) and b"late")
    user.stop()
    may_end.set()
    assert not (tmp_path / "out").exists()


def test_a_long_name_does_not_widen_the_comparison(open_window, scenario_of):
    app = open_window(scenario_of(tp=8))
    app.run("compare")
    widths = app.dialog.width(), app.window.width()
    app.document.edit("Rename", lambda scenario: scenario.changed({"model": {"name": "llama-" * 2 + "x" * 300}}))
    QApplication.processEvents()
    assert (app.dialog.width(), app.window.width()) == widths


def test_work_that_was_waited_for_does_not_keep_its_result(qapp):
    result = weakref.ref(wait_for("Working", lambda _progress: time.sleep(0.2) or {1}))
    gc.collect()
    assert result() is None
