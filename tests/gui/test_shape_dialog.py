"""The Model shape dialog, with models that have further kinds of layer."""

import pytest
from shardscope.model.workload.model_table import preset_shape


@pytest.mark.parametrize(
    ("preset", "page"),
    [("nemotron3-nano-30b", "Mamba layers"), ("deepseek-v4-flash", "Compressed attention")],
)
def test_it_opens_at_the_models_own_page_and_loses_nothing(open_window, scenario_of, preset, page):
    app = open_window(scenario_of(model=preset))
    app.run("edit_shape")
    assert (app.dialog.page.currentText(), app.dialog.shape()) == (page, preset_shape(preset))
    app.dialog.pattern.setText("MX")
    app.dialog.buttons.buttons()[-1].click()
    assert "model.layer_pattern has 'X'" in app.dialog.error.text()
    app.dialog.reject()
