"""What the window shows while the pointer hovers, with or without a shard."""

import pytest
from PySide6.QtCore import QEvent, QPoint, Qt
from PySide6.QtGui import QHelpEvent
from PySide6.QtWidgets import QApplication
from shardscope.gui.commands.editing import selection_menu
from shardscope.model.core.units import seconds_text
from shardscope.model.formats.examples import example_scenario
from shardscope.model.present.inspection.headline import changes_between, key_figures


@pytest.fixture
def app(open_window):
    return open_window(example_scenario())


def words(lines):
    return [" ".join(" ".join(text for text, _ in line).split()) for line in lines]


def test_the_bandwidth_and_the_panel_follow_a_drag_and_nothing_shifts(app, qtbot):
    window, view = app.window, (app.gpu(0), app.canvas.view)[1]
    assert [figure.key for figure in key_figures(app.document.report)][:3] == ["step_time_s", "bandwidth.tp", "memory"]
    app.carry(app.gpu(1), app.gpu(12))
    before, after = (report.bandwidth["tp"]["busbw_GBps"] for report in (app.document.report, app.document.shown))
    assert after < 50 < before  # it now leaves by one 400 Gb/s NIC
    assert f"{after:.3g} GB/s TP bandwidth" in window.headline.text()
    assert words(app.canvas.gesture.card)[2].startswith(f"TP traffic {before:.0f} GB/s → {after:.3g} GB/s −")
    step_text = f"Step time: {seconds_text(app.document.shown.step_time_s)}"
    qtbot.waitUntil(lambda: step_text in window.inspector.toPlainText())
    assert (app.canvas.view, window.advice.isVisible()) == (view, False)
    app.canvas.cancel_gesture()
    assert step_text not in window.inspector.toPlainText()


def test_a_bandwidth_is_set_against_the_same_kind_of_traffic(open_window, scenario_of):
    app = open_window(scenario_of(count=2, tp=2, dp=8, global_batch=16, seq_len=8192))
    assert key_figures(app.document.report)[1].cause == "dp"
    app.carry(app.gpu(1), app.gpu(12))
    assert key_figures(app.document.shown)[1].cause == "tp"
    assert changes_between(app.document.shown, app.document.report)["bandwidth.tp"].mood == "danger"


def test_the_drop_map_is_painted_while_a_shard_is_held_and_says_what_the_drop_gives(app, qtbot):
    def colour_of(device):
        return app.canvas.grab().toImage().pixelColor(app.gpu(device) - (app.gpu(1) - app.gpu(0)) * 0.36).getRgb()[:3]

    idle = colour_of(14)
    app.carry(app.gpu(1), app.gpu(12))
    drag = app.canvas.gesture
    qtbot.waitUntil(lambda: not drag.is_working)
    (red, green, _), foreseen_s = colour_of(14), drag.drop_map.at(14).pace_s
    assert red > 1.5 * green
    app.hover(app.gpu(14))
    app.release()
    assert (app.document.report.step_time_s, app.placement[1]) == (foreseen_s, 14)
    assert colour_of(15) == idle


def test_shift_maps_sharing_instead(app, qtbot):
    app.carry(app.gpu(1), app.gpu(12))
    app.hover(app.gpu(13), Qt.KeyboardModifier.ShiftModifier)
    drag = app.canvas.gesture
    qtbot.waitUntil(lambda: not drag.is_working)
    assert drag.drop_map.at(0).pace_s > 1.5 * app.document.report.step_time_s


def test_a_large_system_answers_from_the_map_and_previews_a_frame_later(open_window, scenario_of, qtbot):
    app = open_window(scenario_of("superpod-gb300", 2, "llama3.1-70b", tp=8, pp=4, dp=36))
    app.canvas.go_to(tuple(app.canvas.scene.diagram.hall.unit_rects[0]))
    app.carry(app.gpu(1), app.gpu(20))
    drag, target = app.canvas.gesture, app.gpu(40).toPointF()
    qtbot.waitUntil(lambda: drag.drop_map.is_complete)
    drag.move(target, Qt.KeyboardModifier.NoModifier)
    foreseen = words(drag.card)[:2]
    assert (foreseen[0], app.document.shown.placement[1]) == ("Swap with GPU 40", 20)
    qtbot.waitUntil(lambda: drag.is_previewed)
    assert (words(drag.card)[:2], app.document.shown.placement[1]) == (foreseen, 40)
    drag.move(app.gpu(50).toPointF(), Qt.KeyboardModifier.NoModifier)
    app.release()  # before any preview
    assert (app.placement[1], app.document.is_previewing) == (50, False)


def test_a_chip_explains_itself(app):
    point = app.gpu(5)
    QApplication.sendEvent(app.canvas, QHelpEvent(QEvent.Type.ToolTip, point, app.canvas.mapToGlobal(point)))
    assert words(app.canvas.tip[0])[:3] == [
        "Rank 5 on GPU 5",
        "L11-21 layers 11-21: stage 2 of 3",
        "T2/4 slice 2 of 4 of each matrix",
    ]
    app.hover(app.gpu(14))
    assert app.canvas.tip is None


def test_a_callout_is_dragged_saved_and_freed_again(app):
    app.document.edit("Note", lambda scenario: scenario.changed({"notes": [{"at": "u0/gpu1", "text": "hot"}]}))

    def middle_of_callout():
        x, y, width, height = app.canvas.drawing.callouts(app.canvas.view)[0].box
        return QPoint(round(x + width / 2), round(y + height / 2))

    start = (app.gpu(0), middle_of_callout())[1]
    app.drag(start, start + QPoint(60, -30))
    assert (middle_of_callout() - start - QPoint(60, -30)).manhattanLength() <= 2
    assert (app.document.scenario.notes[0].offset is not None, app.document.scenario.placement.moves) == (True, ())
    app.click(middle_of_callout())
    next(each for each in selection_menu(app.window).actions() if "callout" in each.text()).trigger()
    assert app.document.scenario.notes[0].offset is None
