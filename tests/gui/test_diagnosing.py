"""From pasted logs to a cause on the canvas."""

from pathlib import Path

import pytest
from shardscope.gui.commands.opening import open_paths, take_in
from shardscope.gui.widgets.dialogs.diagnosis import DiagnosisDialog
from shardscope.gui.widgets.dialogs.importing import ImportDialog
from shardscope.model import evaluate
from shardscope.model.formats.opening import recognise

INPUTS = Path(__file__).parents[1] / "model" / "inputs"


def test_dropped_logs_add_up_and_a_cause_can_be_shown_and_hidden(open_window, scenario_of, qtbot):
    window = open_window(scenario_of(model=None)).window
    open_paths(window, [INPUTS / "nccl.log", INPUTS / "megatron.log"])
    for _ in range(2):
        dialog = next(each for each in window.findChildren(ImportDialog) if each.isVisible())
        next(button for button in dialog.buttons.buttons() if button.text() == "Import").click()
    page = [each for each in window.findChildren(DiagnosisDialog) if each.isVisible()][-1]
    qtbot.waitUntil(lambda: page.diagnosis is not None, timeout=20_000)
    planned, cause = window.document.scenario, page.diagnosis.causes[0]
    assert (cause.kind, planned.job.dp, planned.system.fabric.kind) == ("tcp", 8, None)
    page.show_buttons[0].click()
    assert (evaluate(window.document.scenario).step_time_s, page.show_buttons[0].text()) == (cause.step_time_s, "Hide")
    page.show_buttons[0].click()
    assert window.document.scenario == planned


def test_a_logs_sockets_are_drawn_until_the_run_is_forgotten(open_window, scenario_of):
    plain = scenario_of(count=2, dp=16)
    window = open_window(plain).window

    def alarming_pixels():
        image, colour = window.canvas.grab().toImage(), window.state.theme.danger
        return sum(
            image.pixelColor(x, y).name() == colour
            for x in range(0, image.width(), 3)
            for y in range(0, image.height(), 3)
        )

    before = alarming_pixels()
    window.document.commit("Import", plain.changed({"observed": {"connections": [[7, 8, "socket"]]}}))
    assert alarming_pixels() > before + 20
    window.commands["diagnose"].trigger()
    next(each for each in window.findChild(DiagnosisDialog).buttons.buttons() if "Forget" in each.text()).click()
    assert window.document.scenario == plain


@pytest.mark.parametrize("text", ["vllm serve gpt2 -tp $1", "vllm serve my-own-model"])
def test_an_import_waits_for_what_it_has_to_ask(text, open_window, scenario_of):
    window = open_window(before := scenario_of(model=None)).window
    take_in(window, lambda: recognise(text.encode()))
    dialog = window.findChild(ImportDialog)
    next(button for button in dialog.buttons.buttons() if button.text() == "Import").click()
    assert (dialog.isVisible(), window.document.scenario) == (True, before)


def test_forgetting_the_run_keeps_an_edit_made_just_before(open_window, scenario_of):
    app = open_window(scenario_of(dp=8, tables={"observed": {"step_time_s": 60}}))
    app.run("diagnose")
    app.type_in(app.window.setup.editors["seq_len"], "768")
    next(each for each in app.dialog.buttons.buttons() if "Forget" in each.text()).click()
    assert app.document.scenario == scenario_of(dp=8, seq_len=768)


def test_a_cause_is_not_shown_over_a_value_that_was_being_typed(open_window, scenario_of, qtbot):
    slow = {"observed": {"step_time_s": 3 * evaluate(scenario_of()).step_time_s}}
    app = open_window(scenario_of(tables=slow))
    app.run("diagnose")
    qtbot.waitUntil(lambda: bool(app.dialog.show_buttons), timeout=20_000)
    app.type_in(app.window.setup.editors["seq_len"], "768")
    app.dialog.show_buttons[0].click()
    assert app.document.scenario == scenario_of(tables=slow, seq_len=768)
