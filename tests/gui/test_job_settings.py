"""Every key of a job can be set in the window, and shows only where it applies."""

from shardscope.gui.widgets.panels.job_fields import JOB_FIELDS
from shardscope.model.present.inspection.settings import job_settings
from shardscope.model.present.inspection.summaries import job_summary
from shardscope.model.workload.job_keys import JOB_KEYS


def choose(editor, text):
    editor.setCurrentIndex(index := next(i for i in range(editor.count()) if editor.itemText(i).lstrip("☐☑ ") == text))
    editor.activated.emit(index)


def test_every_key_has_a_field():
    assert {key for key in JOB_KEYS if key not in JOB_FIELDS} == {"layers_per_stage"}  # that is the Layers strip


def test_lora_brings_its_own_settings(open_window, scenario_of):
    app, refusals = open_window(scenario_of(dp=8)), []
    app.document.refused.connect(refusals.append)
    editors = app.window.setup.editors
    app.window.setup.folds["More settings"].set_open(True)
    assert [editors[key].isVisible() for key in ("lora_rank", "lora_targets", "dispatcher")] == [False] * 3
    choose(editors["finetune"], "QLoRA")
    choose(editors["framework"], "DeepSpeed")
    for target in ("k", "v", "o", "gate", "up", "down"):
        choose(editors["lora_targets"], target)
    editors["lora_targets"].activated.emit(1)  # the last one, which cannot go
    assert (app.document.scenario.job.lora_targets, editors["lora_targets"].currentText(), len(refusals)) == (
        ("q",),
        "q",
        1,
    )
    assert "QLoRA of rank 16, DeepSpeed" in job_summary(app.document.report)
    choose(editors["framework"], "any")
    assert app.document.scenario.job.framework is None


def test_the_host_s_memory_shows_once_something_is_offloaded(open_window, scenario_of):
    app = open_window(scenario_of(dp=8))
    assert "Host" not in app.window.inspector.toPlainText()
    choose(app.window.setup.editors["offload"], "optimizer")
    # 8.03e9 parameters at 12 bytes of state and 4 of gradient are 119.7 GiB, and each replica has an eighth.
    assert "Host: 119.7 of" in app.window.inspector.toPlainText()
    assert "15.0 GiB" in app.window.inspector.toPlainText()
    app.run("undo")
    assert app.window.setup.editors["offload"].currentText() == "nothing"


def test_a_field_shows_a_value_larger_than_can_be_typed(open_window, scenario_of):
    app = open_window(scenario_of(dp=8, micro_batch=2**30))
    field = app.window.setup.editors["global_batch"]
    assert int(field.text()) == job_settings(app.document.report)["global_batch"] >= 2**33


def test_a_tick_that_the_gpu_cannot_honour_does_not_stay_and_is_explained(open_window, scenario_of):
    app = open_window(scenario_of("dgx-1v", model="gpt2", dp=8))
    tick = app.window.setup.editors["flash_attention"]
    for _ in range(2):  # the second click changes nothing in the scenario
        tick.click()
        assert not tick.isChecked()
    assert "This GPU has no flash attention, so attention is unfused." in app.document.report.warnings
