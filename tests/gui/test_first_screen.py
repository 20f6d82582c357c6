"""The first screen shows little, and everything else is a click away."""

import pytest
from PySide6.QtWidgets import QAbstractButton, QAbstractSpinBox, QComboBox, QWidget
from shardscope.gui.widgets.stored_layout import restore_layout, store_layout
from shardscope.model import evaluate
from shardscope.model.formats.examples import example_scenario
from shardscope.model.present.inspection.layout_words import layout_sentence


@pytest.fixture
def app(open_window):
    return open_window(example_scenario(), is_plain=True)


def test_it_has_few_controls_and_no_table_of_figures(app):
    kinds = QAbstractButton, QAbstractSpinBox, QComboBox
    controls = [each for each in app.window.findChildren(QWidget) if isinstance(each, kinds) and each.isVisible()]
    assert 10 < len(controls) <= 18
    assert not app.window.inspector.isVisible()


def test_the_layout_is_told_in_plain_words(scenario_of):
    def told(**job):
        return layout_sentence(evaluate(scenario_of(**job)))

    assert told() == "One GPU holds the whole model."
    assert told(dp=8) == "8 copies of the model share the work."
    assert told(dp=8, zero=3) == "8 replicas share the work and the weights."
    assert told(tp=2, pp=4) == "Each layer is cut into 2 slices, and the layers are dealt into 4 stages."


def test_a_study_borrows_the_side_panel_unless_it_was_open(app):
    app.run("budget")
    assert app.window.side.isVisible()
    app.run("close_page")
    assert (app.window.side.isVisible(), app.window.commands["show_side"].isChecked()) == (False, False)
    for command in ("show_side", "budget", "close_page"):
        app.run(command)
    assert app.window.inspector.isVisible()


def test_suggestions_unfold_when_the_job_stops_fitting(app):
    assert not app.window.advice.isVisible()
    app.window.setup.choose_model("llama3.1-70b")
    assert (app.document.report.fits, app.window.advice.isVisible()) == (False, True)


def test_what_was_unfolded_is_so_at_the_next_start(app, open_window):
    app.window.setup.folds["Batch"].set_open(True)
    app.run("budget")
    store_layout(app.window)
    again = open_window(example_scenario(), is_plain=True).window
    restore_layout(again)
    assert [title for title, fold in again.setup.folds.items() if fold.is_open] == ["Batch"]
    assert again.side.isHidden()


def test_the_list_of_systems_leads_to_the_builder(app):
    choice = app.window.setup.system
    choice.setCurrentIndex(last := choice.count() - 1)
    choice.activated.emit(last)
    assert (app.dialog.windowTitle(), choice.currentText()) == ("Build your own", "DGX H100")


def test_a_closed_fold_sums_up_what_it_hides(open_window, scenario_of):
    job = scenario_of(dp=8, zero=3, finetune="qlora", global_batch=16, seq_len=2048)
    folds = open_window(job, is_plain=True).window.setup.folds
    assert folds["Batch"].summary.text() == "16 × 2,048 tokens"
    assert folds["Memory"].summary.text() == "bf16, QLoRA, ZeRO-3"


def test_the_menu_ticks_the_panels_that_were_restored(app, open_window):
    for command in ("show_side", "show_charts"):
        app.run(command)
    store_layout(app.window)
    again = open_window(example_scenario(), is_plain=True).window
    restore_layout(again)
    assert [again.commands[name].isChecked() for name in ("show_side", "show_charts")] == [True, False]


def test_a_drag_from_the_gap_between_two_gpus_takes_a_chip(app):
    gap = (app.gpu(2) + app.gpu(3)) / 2
    assert app.canvas.drawing.hit(app.canvas.view, gap.x(), gap.y()).device is None
    app.drag(gap, app.gpu(13))
    assert (13 in app.placement, app.canvas.is_fitted) == (True, True)


@pytest.mark.parametrize("had_details", [False, True])
@pytest.mark.parametrize("commands", ["budget present present", "present budget present"])
def test_presenting_does_not_change_whose_the_side_panel_is(app, had_details, commands):
    app.window.show_panel(app.window.side, had_details)
    for command in commands.split():
        app.run(command)
    assert app.window.side.currentWidget().isVisible()
    app.run("close_page")
    assert app.window.side.isVisible() == had_details


def test_a_study_that_ends_while_presenting_leaves_no_empty_panel(app):
    app.run("budget")
    app.run("present")
    app.window.side.pages[0].reject()
    app.run("present")
    assert not app.window.side.isVisible()
