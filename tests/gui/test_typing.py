"""What is typed counts, with or without Enter, and is read whole or refused."""

import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from shardscope.gui.commands.opening import open_path
from shardscope.gui.commands.teaching import open_example
from shardscope.gui.widgets.dialogs.questions import Answer
from shardscope.gui.widgets.panels.fields import Field
from shardscope.gui.widgets.panels.number_box import read_number
from shardscope.model import ShardscopeError, load
from shardscope.model.formats.examples import example_titles

WHOLE, FRACTION = Field("n", "N"), Field("x", "X", minimum=0, maximum=64, decimals=2)


@pytest.fixture
def app(open_window, stored):
    opened = open_window(load(stored))
    open_path(opened.window, stored)
    opened.sequence = opened.window.setup.editors["seq_len"]
    return opened


@pytest.mark.parametrize(
    ("text", "field", "value"),
    [
        ("32k", WHOLE, 32768),
        ("1.5 K", WHOLE, 1536),
        ("1M", WHOLE, 2**20),
        ("32,768", WHOLE, 32768),
        ("2e3", WHOLE, 2000),
        (".125", FRACTION, 0.125),
    ],
)
def test_a_number_is_read_whole(text, field, value):
    assert read_number(text, field) == value


@pytest.mark.parametrize(
    ("text", "field", "reason"),
    [
        ("1.024", WHOLE, "not a whole number"),
        ("1.000", WHOLE, "not a whole number"),
        ("1.1k", WHOLE, "not a whole number"),
        ("-4", WHOLE, "out of range"),
        ("9" * 400, WHOLE, "out of range"),
        ("65", FRACTION, "from 0 to 64"),
        ("1,5", FRACTION, "not a number"),
        ("0,125", FRACTION, "not a number"),
        ("8x", WHOLE, "not a number"),
        ("", WHOLE, "not a number"),
    ],
)
def test_or_refused_with_the_reason(text, field, reason):
    with pytest.raises(ShardscopeError, match=reason):
        read_number(text, field)


def test_a_typed_value_is_saved(app, stored):
    app.type_in(app.sequence, "2k")
    app.press_at_focus("Ctrl+S")
    assert (load(stored).job.seq_len, app.sequence.text(), app.window.isWindowModified()) == (2048, "2048", False)


@pytest.mark.parametrize("way_out", ["close", "quit", "example"])
def test_a_typed_value_is_unsaved_work(app, stored, answering, way_out):
    asked = answering(Answer.Save)
    app.type_in(app.sequence, "2048")
    ways = {
        "close": app.window.close,
        "quit": lambda: app.run("quit"),
        "example": lambda: open_example(app.window, next(iter(example_titles()))),
    }
    ways[way_out]()
    assert (asked, load(stored).job.seq_len) == (["Unsaved changes"], 2048)


def test_a_typed_value_is_exported(app, choose_file, tmp_path):
    figure = choose_file(tmp_path / "figure.svg")
    app.type_in(app.sequence, "2048")
    app.press_at_focus("Ctrl+E")
    app.dialog.buttons.buttons()[-1].click()
    assert load(figure).job.seq_len == 2048


def test_a_half_typed_value_is_kept_for_recovery_and_stays_in_its_field(app, data_folder, qtbot):
    app.type_in(app.sequence, "20")
    qtbot.waitUntil(lambda: [load(file).job.seq_len for file in data_folder.glob("recovery/*.shardscope")] == [20])
    app.document.commit("Move", app.document.scenario.move(0, 7))
    QTest.keyClicks(app.sequence, "48")
    assert (app.sequence.text(), app.document.scenario.job.seq_len) == ("2048", None)


def test_escape_drops_what_was_typed(app, data_folder, qtbot):
    app.type_in(app.sequence, "20")
    qtbot.waitUntil(lambda: any(data_folder.glob("recovery/*.shardscope")))
    app.press_at_focus("Esc")
    qtbot.waitUntil(lambda: not any(data_folder.glob("recovery/*.shardscope")))
    assert (app.sequence.text(), app.document.history.count()) == ("4096", 0)


def test_a_mistake_stops_one_command_and_says_why(app):
    refusals = []
    app.document.refused.connect(refusals.append)
    app.type_in(app.sequence, "1.024")
    assert not app.window.close()
    assert refusals[0].startswith("Sequence: '1.024' is not a whole number.")
    assert (app.sequence.text(), app.window.close()) == ("4096", True)


@pytest.mark.parametrize("presses_enter", [True, False])
def test_undo_and_redo_are_the_documents_in_a_field(app, presses_enter):
    app.type_in(app.sequence, "2048")
    if presses_enter:
        QTest.keyClick(app.sequence, Qt.Key.Key_Return)
    app.press_at_focus("Ctrl+Z")
    assert (app.document.scenario.job.seq_len, app.sequence.text()) == (None, "4096")
    app.press_at_focus("Ctrl+Shift+Z")
    assert (app.document.scenario.job.seq_len, app.sequence.text()) == (2048, "2048")


def test_save_and_undo_work_from_a_dialog(app, stored):
    app.run("budget")
    app.type_in(tokens := app.dialog.inputs["tokens"], "2T")
    app.press_at_focus("Ctrl+S")
    assert load(stored).budget.tokens == 2e12
    app.press_at_focus("Ctrl+Z")
    assert (app.document.scenario.budget.tokens, tokens.text()) == (None, "")


def test_closing_a_dialog_keeps_what_was_typed_for_the_document(app):
    app.run("budget")
    app.type_in(app.dialog.inputs["tokens"], "2T")
    app.dialog.close()
    assert app.document.scenario.budget.tokens == 2e12


def test_a_dialogs_button_takes_what_was_typed_or_stays(app):
    app.run("edit_shape")
    dialog, layers = app.dialog, app.dialog.forms[0].editors["layers"]
    app.type_in(layers, "1.2")
    dialog.buttons.buttons()[-1].click()
    assert (dialog.isVisible(), layers.text(), "whole number" in dialog.error.text()) == (True, "1.2", True)
    app.type_in(layers, "12")
    dialog.buttons.buttons()[-1].click()
    assert app.document.scenario.model.layers == 12


def test_a_draft_keeps_its_own_undo_and_cannot_be_quit_from(app):
    app.document.commit("Move", moved := app.document.scenario.move(0, 7))
    app.run("title")
    app.type_in(line := app.dialog.focusWidget(), "Mine")
    app.press_at_focus("Ctrl+Q")
    assert (line.text(), app.window.isVisible()) == ("Mine", True)
    app.press_at_focus("Ctrl+Z")
    assert (line.text(), app.document.scenario) == ("", moved)


def test_typing_goes_before_the_unit(app):
    count = app.window.setup.count.editors["count"]
    app.type_in(count, "")
    QTest.keyClick(count, Qt.Key.Key_End)
    QTest.keyClicks(count, "2\r")
    assert (app.document.scenario.system.count, count.text()) == (12, "12 boxes")
