"""The main job, with real mouse events."""

import xml.etree.ElementTree as ElementTree

import pytest
from PySide6.QtCore import QPoint, QPointF, Qt
from PySide6.QtGui import QImage, QWheelEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication
from shardscope.gui.commands.editing import selection_menu
from shardscope.model import evaluate, load
from shardscope.model.analysis.adapt import with_starting_job
from shardscope.model.formats.examples import example_scenario
from shardscope.model.hardware.machine import machine_ids
from shardscope.model.network.parts import Element
from shardscope.model.present.inspection.sections import Selection

SHIFT, CONTROL = Qt.KeyboardModifier.ShiftModifier, Qt.KeyboardModifier.ControlModifier


@pytest.fixture
def app(open_window):
    return open_window(example_scenario())


def test_drag_undo_save_reopen_and_export(app, tmp_path, choose_file, qtbot):
    start, figures, picture = app.document.scenario, app.window.headline.text(), app.canvas.scene.pair_load
    app.carry(app.gpu(0), app.gpu(15))
    assert app.document.scenario == start
    assert app.document.shown.step_time_s > 1.2 * app.document.report.step_time_s
    assert "NIC 7 of box 1" in app.window.headline.text()
    assert app.canvas.scene.pair_load.max() > 2 * picture.max()
    qtbot.waitUntil(lambda: [text for _, text in app.window.charts.view.chart.y.ticks] == ["Now", "If dropped"])
    app.release()
    assert app.document.scenario == start.move(0, 15)
    app.press("Ctrl+Z")
    assert (app.document.scenario, app.window.headline.text()) == (start, figures)
    app.press("Ctrl+Shift+Z")
    path = choose_file(tmp_path / "moved.shardscope")
    app.press("Ctrl+S")
    assert (load(path), app.window.isWindowModified()) == (start.move(0, 15), False)
    app.document.start_over(start, None)
    app.press("Ctrl+O")
    assert app.placement[0] == 15
    for name in ("figure.png", "figure.svg"):
        choose_file(tmp_path / name)
        app.press("Ctrl+E")
        app.dialog.buttons.buttons()[-1].click()
    assert QImage(str(tmp_path / "figure.png")).width() == 1926  # 170 mm at 96 dpi, three times over
    assert "NIC 7 of box 1" in "".join(ElementTree.parse(tmp_path / "figure.svg").getroot().itertext())


def test_a_drop_on_a_chip_swaps(app):
    app.drag(app.gpu(0), app.gpu(5))
    assert (app.placement[0], app.placement[5]) == (5, 0)


def test_shift_or_free_space_shares(app):
    app.drag(app.gpu(0), app.gpu(5), SHIFT)
    x, y, width, height = app.canvas.scene.diagram.device_rects[6]
    app.drag(app.gpu(1), app.point((x, y + 0.85 * height, width, 0.1 * height)))
    assert app.placement[:7] == [5, 6, 2, 3, 4, 5, 6]


def test_escape_cancels_and_a_drop_on_nothing_does_nothing(app):
    app.carry(app.gpu(0), app.gpu(15))
    app.press("Esc")
    assert not app.document.is_previewing
    app.release()
    app.drag(app.gpu(0), QPoint(5, 5))
    assert app.document.history.count() == 0


def test_a_whole_group_drags_and_reset_restores(app):
    app.click(app.gpu(1))
    QTest.mouseDClick(app.canvas, Qt.MouseButton.LeftButton, pos=app.gpu(1))
    app.drag(app.gpu(1), app.gpu(14))
    assert app.placement[:4] == [12, 13, 14, 15]
    app.press("Ctrl+R")
    assert app.placement == list(range(12))


def test_layers_drag_to_the_next_stage_and_a_stage_can_be_selected(app):
    strip = app.window.stages
    app.carry(QPoint(round(strip.x_of(8.5)), 12), QPoint(round(strip.x_of(15)), 12), widget=strip)
    assert app.document.shown.scenario.job.layers_per_stage == (8, 14, 10)
    app.release(strip)
    assert app.document.scenario.job.layers_per_stage == (8, 14, 10)
    QTest.mouseClick(strip, Qt.MouseButton.LeftButton, pos=QPoint(round(strip.x_of(15)), 12))
    assert app.window.state.selection.ranks == (4, 5, 6, 7)


def test_the_keyboard_does_what_a_drag_does(app):
    for key in (Qt.Key.Key_Right, Qt.Key.Key_Right):
        QTest.keyClick(app.canvas, key)
    app.press("M")
    app.answer("99")
    assert "the last is 15" in app.dialog.error.text()
    app.dialog.focusWidget().clear()
    app.answer("14")
    assert app.placement[1] == 14


def test_selections_show_their_figures(app):
    inspector, diagram = app.window.inspector, app.canvas.scene.diagram
    app.click(app.gpu(2))
    assert {"Rank 2: L0-10 T3/4", "Tensor group", "Weights"} <= {
        " ".join(line.split()) for line in inspector.toPlainText().splitlines()
    }
    app.click(app.gpu(11), CONTROL)
    assert "47 GB/s usable" in inspector.toPlainText()
    app.click(app.point(diagram.element_rect(Element("part", 9, 0))))
    assert inspector.toPlainText().startswith("NVSwitch 1")
    cable = diagram.hall.wires.segments[0]
    app.click(app.point((*(0.8 * cable[2:] + 0.2 * cable[:2]), 0, 0)))
    assert "1 × InfiniBand" in inspector.toPlainText()


def test_one_kind_of_traffic_can_be_shown(app):
    everything = app.canvas.scene.pair_load
    app.looks()["PP traffic"].trigger()
    assert 0 < app.canvas.scene.pair_load.max() < everything.max() / 5


def test_the_wheel_zooms_at_the_pointer_and_f_fits(app):
    fitted, point = app.canvas.view, QPointF(app.gpu(3))
    wheel = QWheelEvent(
        point,
        point,
        QPoint(),
        QPoint(0, 480),
        Qt.MouseButton.NoButton,
        Qt.KeyboardModifier.NoModifier,
        Qt.ScrollPhase.NoScrollPhase,
        False,
    )
    QApplication.sendEvent(app.canvas, wheel)
    assert app.canvas.view.scale > 2 * fitted.scale
    assert app.canvas.view.to_world(*point.toTuple()) == pytest.approx(fitted.to_world(*point.toTuple()))
    app.press("F")
    assert app.canvas.view == fitted


def test_a_fault_strands_a_shard_and_the_offer_moves_it(app):
    app.click(app.gpu(2))
    next(action for action in selection_menu(app.window).actions() if action.text() == "&Fail").trigger()
    assert "GPU 2 has failed" in app.window.headline.text()
    app.run("rescue")
    assert (list(app.placement[:4]), app.document.report.runnable) == ([12, 13, 14, 15], True)
    for _ in range(2):
        app.press("Ctrl+Z")
    assert app.document.scenario == example_scenario()


def test_a_mig_instance_is_a_drop_target(app):
    app.document.edit(
        "Split", lambda scenario: scenario.changed({"system": {"mig": {"u1/gpu7": ["4g.40gb", "3g.40gb"]}}})
    )
    app.drag(app.gpu(0), app.gpu(16))
    assert (app.placement[0], app.document.report.memory["capacity_bytes"]) == (16, 40448 * 2**20)


def test_a_tray_drags_by_its_handle(open_window, scenario_of):
    app = open_window(scenario_of("gb200-nvl72", tp=8))
    tray = next(panel for panel in app.canvas.scene.diagram.hall.drawings[0].panels if panel.gpus)
    app.drag(app.point(tray.handle), app.gpu(42))
    assert app.placement == [40, 41, 42, 43, 4, 5, 6, 7]


def test_a_rack_drags_from_afar_and_go_to_zooms_down_to_a_gpu(open_window, scenario_of, qtbot):
    app = open_window(scenario_of("superpod-gb300", 16, tp=8, dp=9))
    app.drag(app.gpu(5), app.gpu(9000))
    assert app.placement == list(range(9000, 9072))
    app.press("G")
    app.answer("rank 20")
    assert [title for title, _ in app.canvas.scene.diagram.places_around(app.canvas.view)][1:3] == [
        "Scalable unit 15",
        "Rack 125",
    ]
    left = app.canvas.view.x
    app.carry(app.gpu(9020), QPoint(3, 200))
    qtbot.waitUntil(lambda: app.canvas.view.x < left)


def test_one_overflowing_gpu_among_9216_is_visible(open_window, scenario_of):
    fitting = scenario_of("superpod-gb300", 16, "llama3.1-405b", tp=8, pp=2, dp=576)
    crowded = fitting.move(1, 0)
    assert (evaluate(fitting).fits, int((evaluate(crowded).memory_use.fill > 1).sum())) == (True, 1)
    app = open_window(crowded)
    centre, image, danger = app.gpu(0), app.canvas.grab().toImage(), app.window.state.theme.colour("danger")
    assert sum(image.pixelColor(centre + QPoint(x, y)) == danger for x in range(-14, 15) for y in range(-14, 15)) > 50


@pytest.mark.parametrize("preset", machine_ids())
def test_a_chip_drags_on_every_system(open_window, scenario_of, preset):
    app = open_window(with_starting_job(scenario_of(preset, 2 if preset in ("dgx-spark", "dgx-station") else 1)))
    app.canvas.go_to(app.canvas.scene.area_of(Selection(devices=(0, 1))))
    app.drag(app.gpu(0), app.gpu(1))
    assert app.placement[:2] == [1, 0]


def test_a_box_dragged_onto_the_other_pool_joins_it(open_window, scenario_of):
    pools = scenario_of(count=4, kind="serving", dp=24, prefill={"dp": 8}, concurrency=4096, input_len=8000)
    app = open_window(pools)
    titles = app.canvas.scene.diagram.hall.unit_rects * (1, 1, 0, 0) + (30, 8, 0, 0)
    app.carry(app.point(titles[2]), app.gpu(28))
    assert app.document.shown.tokens_per_s > 1.5 * app.document.report.tokens_per_s
    app.release()
    assert (app.document.scenario.job.dp, app.document.scenario.job.prefill.dp) == (16, 16)
    assert app.placement == list(range(32))
    app.press("Ctrl+Z")
    assert app.document.scenario == pools
