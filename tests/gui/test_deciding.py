from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtGui import QGuiApplication
from PySide6.QtTest import QTest
from shardscope.gui.commands.opening import open_path, take_in
from shardscope.gui.commands.teaching import open_lesson
from shardscope.model import evaluate
from shardscope.model.formats.opening import read_file
from shardscope.model.hardware.machine import machine_ids
from shardscope.model.present.lessons.library import lesson_ids

INPUTS = Path(__file__).parents[1] / "model" / "inputs"


def press(dialog, text):
    next(button for button in dialog.buttons.buttons() if button.text() == text).click()


def test_a_click_in_the_planner_applies_a_layout_undoably(open_window, scenario_of, qtbot):
    app = open_window(start := scenario_of(tp=8))
    app.run("plan")
    qtbot.waitUntil(lambda: app.dialog.study is not None, timeout=20_000)
    app.dialog.table.row_chosen.emit(0)
    assert app.document.report.step_time_s < evaluate(start).step_time_s
    app.run("undo")
    assert app.document.scenario == start


def test_a_long_plan_can_be_cancelled(open_window, scenario_of):
    app = open_window(scenario_of("superpod-gb300", 16, "deepseek-v3", pp=8, dp=1152, ep=8))
    app.run("plan")
    work = app.dialog.work
    assert work.is_busy
    app.dialog.reject()
    assert not work.is_busy


def test_tidy_and_advice_mend_a_stray_shard(open_window, scenario_of, qtbot):
    app = open_window(stray := scenario_of(count=2, tp=8).move(3, 12))
    qtbot.waitUntil(lambda: bool(app.window.advice.advice), timeout=20_000)
    app.window.advice.rows[0][2].click()
    assert app.document.report.step_time_s < evaluate(stray).step_time_s
    app.run("undo")
    app.run("tidy")
    qtbot.waitUntil(lambda: app.document.scenario != stray, timeout=20_000)
    assert sorted(app.placement) == list(range(8))


def test_the_comparison_follows_the_window(open_window, scenario_of):
    app = open_window(scenario_of(count=2, tp=8))
    app.run("compare")
    app.drag(app.gpu(3), app.gpu(12))
    assert "more waiting for the interconnect" in app.dialog.summary.text()


def test_a_paste_asks_only_what_it_cannot_say(open_window, scenario_of):
    app = open_window(scenario_of(model="gpt2", tp=8))
    QGuiApplication.clipboard().setText("$ nvidia-smi topo -m\n" + (INPUTS / "pairs.txt").read_text() + "\nThanks!")
    app.run("paste")
    assert list(app.dialog.form.editors) == ["gpu", "nic_gbps"]
    press(app.dialog, "Import")
    assert (app.document.report.runnable, app.document.report.cluster.devices) == (True, 4)
    QGuiApplication.clipboard().clear()


def test_a_refused_file_leaves_the_scenario_alone(open_window, scenario_of, tmp_path):
    app = open_window(start := scenario_of())
    (tmp_path / "config.json").write_text('{"model_type": "<i>t5</i>"}')
    open_path(app.window, tmp_path)
    assert ("<i>t5</i>" in app.dialog.text(), app.document.scenario) == (True, start)


def test_the_builder_changes_a_preset_and_saves_it(open_window, scenario_of):
    app = open_window(scenario_of(tp=4))
    app.run("build")
    app.dialog.box.show_values({"gpus": 4, "style": "pcie"})
    app.dialog.figures.show_values({"memory_mib": 40960})
    press(app.dialog, "Save to my catalog")
    press(app.dialog, "Use it")
    assert (app.document.report.cluster.devices, app.document.report.memory["capacity_bytes"]) == (4, 40 * 2**30)
    assert machine_ids()[-1] == "my-dgx-h100"


def test_a_price_may_have_its_currency_and_a_mistake_stays_on_show(open_window, scenario_of):
    app = open_window(scenario_of(tp=8))
    app.run("budget")
    price, storage = (app.dialog.inputs[key] for key in ("price_per_gpu_hour", "storage_GBps"))
    for line, text in ((price, "$3.50"), (storage, "40"), (price, "cheap")):
        app.type_in(line, text)
        QTest.keyClick(line, Qt.Key.Key_Return)
    assert app.document.scenario.budget.price_per_gpu_hour == 3.5
    assert (price.text(), app.dialog.error.isVisible()) == ("cheap", True)


def test_a_lesson_drops_the_baseline_and_an_import_ends_the_lesson(open_window, scenario_of):
    app = open_window(scenario_of(tp=8))
    app.run("baseline")
    open_lesson(app.window, lesson_ids()[1])
    assert (app.document.baseline, bool(app.window.lesson.attempt)) == (None, True)
    config = INPUTS / "config.json"
    take_in(app.window, lambda: read_file(config))
    assert (app.window.lesson.attempt, app.window.setup.isVisible()) == (None, True)


def test_the_budget_of_a_job_that_cannot_run_leaves_no_old_table_to_save(open_window, scenario_of):
    app = open_window(scenario_of(dp=8, tables={"budget": {"tokens": 1e9}}))
    app.run("budget")
    assert app.dialog.table.table.rows
    app.document.edit("Fail", lambda scenario: scenario.changed({"faults": {"failed": ["u0/gpu0"]}}))
    assert app.dialog.summary.text().startswith("A budget needs a job that runs.")
    assert app.dialog.table.table.rows == []
