import numpy as np
import pytest
from PySide6.QtCore import QPoint, QPointF, Qt
from PySide6.QtGui import QImage, QPainter, QWheelEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication
from shardscope.gui.render.charts.colours import chart_colours
from shardscope.gui.render.charts.frame import Frame
from shardscope.gui.render.charts.heat import heat_colour
from shardscope.gui.render.charts.painter import paint_chart
from shardscope.gui.render.ink import Ink
from shardscope.gui.render.theme import THEMES
from shardscope.gui.widgets.charts.plot import ChartView
from shardscope.model import evaluate
from shardscope.model.present.charts.chart_menu import CHART_TITLES, ChartRequest, chart_of
from shardscope.model.present.charts.marks import CAUSE_COLOURS, Bars, Heat
from shardscope.model.workload.schedules import SCHEDULES

pytestmark = pytest.mark.usefixtures("qapp")
WIDTH, HEIGHT = 610, 300


class Reader(Ink):
    """Keeps each piece of text with its middle and its width."""

    def text(self, text, x, y, size_px, colour="text", align=0.0, bold=False):
        width = super().text(text, x, y, size_px, colour, align, bold)
        if self.painter.transform().m12() == 0:
            corner = self.painter.transform().map(QPointF(x - align * width, y))
            self.words.append((text, corner.x() + width / 2, corner.y(), width))
        return width


def drawn(name, scenario):
    chart = chart_of(name, ChartRequest(evaluate(scenario), devices=range(8), width_px=WIDTH))
    image, frame = QImage(WIDTH, HEIGHT, QImage.Format.Format_RGB32), Frame(chart, (0, 0, WIDTH, HEIGHT))
    image.fill("white")
    with QPainter(image) as painter:
        ink = Reader(painter, THEMES["light"], is_export=True)
        ink.words = []
        paint_chart(ink, frame)
    return frame, ink.words, image


def inside(frame, words):
    return [text for text, x, y, _ in words if frame.left < x and frame.upper < y < frame.lower]


def bars_named(chart, name):
    return next(mark for mark in chart.marks if isinstance(mark, Bars) and mark.name == name)


@pytest.mark.parametrize(("schedule", "vpp"), [*((name, 1) for name in SCHEDULES), ("1f1b", 2)])
def test_every_schedule_numbers_its_micro_batches_and_keys_its_passes(scenario_of, schedule, vpp):
    frame, words, _ = drawn("timeline", scenario_of(pp=4, tp=2, global_batch=8, schedule=schedule, vpp=vpp))
    assert all(inside(frame, words).count(str(number)) >= 2 * 4 for number in range(1, 9))
    names, splits = {entry.text for entry in frame.key}, schedule not in ("1f1b", "gpipe")
    assert ({"B: backward, inputs", "W: backward, weights"} <= names) == splits
    assert {"Tensor traffic", "Pipeline traffic"} <= names


def test_the_lane_holds_all_of_a_stages_traffic(scenario_of):
    """With nothing overlapped, a stage's tensor lane adds up to the step's tensor time."""
    report = evaluate(scenario_of(tp=8, global_batch=4, tables={"stack": {"tp_overlap": 0}}))
    lane = bars_named(chart_of("timeline", ChartRequest(report)), "Tensor traffic")
    assert (len(lane.x0), (lane.x1 - lane.x0).sum()) == (2 * 4, pytest.approx(report.time_s["tp"]))


def test_passes_too_thin_to_tell_apart_are_one_even_band(scenario_of):
    frame, _, image = drawn("timeline", scenario_of(count=4, pp=32, global_batch=64))
    y = round(float(frame.down(31 - 0.15)))
    steady = [image.pixelColor(round(float(frame.across(s * frame.chart.x.high))), y) for s in np.linspace(0.3, 0.6)]
    assert np.ptp([colour.lightness() for colour in steady]) <= 2


def test_the_matrix_has_its_values_and_the_fastest_is_the_colour_of_good(scenario_of):
    frame, words, _ = drawn("bandwidth", scenario_of("dgx-1v", model=None))
    # In the cube mesh each GPU has two double links, two single ones, and three peers with none.
    assert [inside(frame, words).count(text) for text in ("40", "20", "6")] == [16, 16, 24]
    shares = next(mark for mark in frame.chart.marks if isinstance(mark, Heat)).shares
    best = heat_colour(THEMES["light"], np.nanmax(shares))
    assert abs(best.hue() - THEMES["light"].colour("good").hue()) <= 2
    assert best.lightness() < heat_colour(THEMES["light"], np.nanmin(shares)).lightness()


def test_the_roofline_names_its_limits_and_its_kernels(scenario_of):
    frame, words, _ = drawn("roofline", scenario_of())
    # 989 TFLOPS over 3.35 TB/s
    wanted = {"989 TFLOPS in bf16", "memory, 3,350 GB/s", "ridge: 295 FLOPs/byte", "attention", "MLP", "QKV"}
    assert wanted <= set(inside(frame, words))


@pytest.mark.parametrize("name", CHART_TITLES)
def test_no_word_is_cut_off(scenario_of, name):
    _, words, _ = drawn(name, scenario_of(kind="serving", tp=2, pp=2))
    assert all(
        x - width / 2 >= -0.5 and x + width / 2 <= WIDTH + 0.5 and 5 <= y <= HEIGHT - 5 for _, x, y, width in words
    )


@pytest.mark.parametrize("theme", ["light", "dark"])
def test_no_cause_of_time_has_a_stages_colour(theme):
    image = QImage(1, 1, QImage.Format.Format_RGB32)
    with QPainter(image) as painter, chart_colours(ink := Ink(painter, THEMES[theme])):
        causes = np.array([ink.theme.colour(role).getRgb() for role in CAUSE_COLOURS.values()])
    stages = np.array([THEMES[theme].colour(f"c{i}").getRgb() for i in range(8)])
    assert np.linalg.norm(causes[:, None] - stages, axis=2).min() > 30


def test_one_bar_asks_for_little_room_and_the_wheel_zooms_the_timeline(qtbot, scenario_of):
    request, view = ChartRequest(evaluate(scenario_of(pp=4, global_batch=16))), ChartView(THEMES["dark"])
    qtbot.addWidget(view)
    view.resize(900, 200)
    view.show()
    view.show_chart(chart_of("time", request), THEMES["dark"])
    assert view.sizeHint().height() <= 70
    view.show_chart(chart_of("timeline", request), THEMES["dark"])
    probe, middle = QPointF(200, 145), QPointF(450, 100)
    whole = view.under(probe)[0]
    place = middle, view.viewport().mapToGlobal(middle), QPoint(), QPoint(0, 960)
    plain = Qt.MouseButton.NoButton, Qt.KeyboardModifier.NoModifier, Qt.ScrollPhase.NoScrollPhase, False
    QApplication.sendEvent(view.viewport(), QWheelEvent(*place, *plain))
    assert "on stage 4" in whole != view.under(probe)[0]
    QTest.mouseDClick(view.viewport(), Qt.MouseButton.LeftButton)
    assert view.under(probe)[0] == whole


def test_measured_points_outlast_a_click_on_the_background(open_window, scenario_of):
    app = open_window(scenario_of(tables={"measured": {"op": "all_reduce", "gpus": 4, "points": [[2**20, 40.0]]}}))
    app.window.charts.show_measured()
    app.click(QPoint(3, 3))
    assert not app.window.state.selection
    assert "Measured" in [getattr(mark, "name", "") for mark in app.window.charts.view.chart.marks]


def test_the_timeline_shows_a_cursor_at_a_time_from_numpy(open_window, scenario_of, qtbot):
    charts = open_window(scenario_of(pp=4)).window.charts
    charts.show_chart("timeline")
    qtbot.waitUntil(lambda: "imeline" in charts.view.chart.title)
    before = charts.view.grab().toImage()
    charts.show_time(np.float64(charts.view.chart.x.high / 2))
    assert charts.view.grab().toImage() != before


def test_a_lone_bar_does_not_fill_a_tall_pane(qapp, scenario_of):
    chart = chart_of("time", ChartRequest(evaluate(scenario_of())))
    assert (chart.rows, Frame(chart, (0, 0, 500, 400)).area[3] < 100) == (1, True)
