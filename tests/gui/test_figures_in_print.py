"""Sizes are read back from the files themselves."""

import io
from xml.etree import ElementTree

import numpy as np
import pytest
from pdfminer.converter import PDFPageAggregator
from pdfminer.layout import LTChar
from pdfminer.pdfinterp import PDFPageInterpreter, PDFResourceManager
from pdfminer.pdfpage import PDFPage
from PIL import Image
from shardscope.gui.cli.main import main
from shardscope.gui.render.export.figure import FigureOptions, figure_bytes, figure_of
from shardscope.gui.render.recording import extent_of
from shardscope.model import evaluate
from shardscope.model.hardware.machine import machine_ids
from shardscope.model.present.charts.chart_menu import CHART_TITLES, ChartRequest, chart_of
from shardscope.model.present.diagram.scene import Look
from shardscope.model.scenario.edits import with_job_added

pytestmark = pytest.mark.usefixtures("qapp")
MM_PER_POINT = 25.4 / 72


class Letters(PDFPageAggregator):
    def paint_path(self, *_):
        """Only the text is wanted, and paths take most of the time."""


def read_pdf(data):
    """The page's size in points, its smallest type, and each word with its box."""
    (page,), device = PDFPage.get_pages(io.BytesIO(data)), Letters(resources := PDFResourceManager())
    PDFPageInterpreter(resources, device).process_page(page)
    letters, words, last = [each for each in device.get_result() if isinstance(each, LTChar)], [], None
    for letter in letters:
        box = np.array(letter.bbox)
        along = 0 if letter.upright else 1
        follows = last is not None and abs(box[along] - last[along + 2]) < 2 and box[1 - along] == last[1 - along]
        if not letter.get_text().strip():
            box = None
        elif follows:
            words[-1] = words[-1][0] + letter.get_text(), np.append(words[-1][1][:2], box[2:])
        else:
            words.append((letter.get_text(), box))
        last = box
    return page.mediabox[2:], min(each.height if each.upright else each.width for each in letters), words


def check_legible(data, width_mm):
    size_pt, least_pt, words = read_pdf(data)
    boxes = np.array([box for _, box in words])
    shared = np.minimum(boxes[:, None, 2:], boxes[:, 2:]) - np.maximum(boxes[:, None, :2], boxes[:, :2])
    overlaps = [(words[i][0], words[j][0]) for i, j in np.argwhere((shared > 0.05).all(axis=2)) if i < j]
    outside = [text for text, box in words if box.min() < 0 or (box[2:] > size_pt).any()]
    assert (size_pt[0] * MM_PER_POINT, overlaps, outside) == (pytest.approx(width_mm, abs=0.18), [], [])
    assert least_pt >= 6 - 1e-3
    return " ".join(text for text, _ in words)


@pytest.mark.parametrize("width_mm", [85, 170])
@pytest.mark.parametrize("system", machine_ids())
def test_every_system_is_legible_at_its_printed_size(scenario_of, system, width_mm):
    """With a job at one width, and bare at the other."""
    has_job = (machine_ids().index(system) + width_mm) % 2
    scenario = scenario_of(system, 2 if "pod" in system else 1, "gpt2" if has_job else None)
    assert "GB/s" in check_legible(figure_bytes(evaluate(scenario), FigureOptions(width_mm=width_mm), "pdf"), width_mm)


@pytest.mark.parametrize("name", CHART_TITLES)
def test_every_chart_is_legible_in_a_column(scenario_of, name):
    report = evaluate(scenario_of(count=2, kind="serving", tp=4, pp=2))
    chart = chart_of(name, ChartRequest(report, devices=range(16), width_px=321))
    assert chart.marks
    check_legible(figure_bytes(report, FigureOptions(size="column", chart=chart), "pdf"), 85)


@pytest.mark.parametrize("view", ["detailed", "schematic"])
def test_notes_faults_and_a_comparison_are_legible_in_a_column(scenario_of, view):
    notes = [{"at": f"u{i % 2}/gpu{i}", "text": f"Remark{i} on this GPU"} for i in range(5)]
    before = scenario_of(count=2, tp=4, pp=2, tables={"notes": notes, "faults": {"slowed": {"u1/gpu1": 0.5}}})
    options = FigureOptions(size="column", before=evaluate(before), look=FigureOptions().look._replace(view=view))
    text = check_legible(data := figure_bytes(evaluate(before.move(3, 12)), options, "pdf"), 85)
    assert read_pdf(data)[0][1] * MM_PER_POINT < 250
    assert all(word in text for word in ("Before", "After", *(f"Remark{i}" for i in range(5))))


@pytest.mark.parametrize(
    ("flags", "size_mm"),
    [("", (170,)), ("--size column", (85,)), ("--width-mm 123", (123,)), ("--size slide", (338.67, 190.5))],
)
def test_each_format_knows_its_size_on_paper(tmp_path, flags, size_mm):
    for kind in ("svg", "png", "pdf"):
        assert main(["export", "--system", "dgx-1", "--scale", "1", *flags.split(), "-o", f"{tmp_path}/f.{kind}"]) == 0
    svg = ElementTree.parse(tmp_path / "f.svg").getroot()
    with Image.open(tmp_path / "f.png") as png:
        sizes_mm = [
            [float(svg.get(side).removesuffix("mm")) for side in ("width", "height")],
            np.divide(png.size, png.info["dpi"]) * 25.4,
            np.multiply(read_pdf((tmp_path / "f.pdf").read_bytes())[0], MM_PER_POINT),
        ]
    assert np.array(sizes_mm)[:, : len(size_mm)] == pytest.approx(np.array([size_mm] * 3), abs=0.18)


@pytest.mark.parametrize("width", ["20", "5000", "nan", "-85"])
def test_a_width_out_of_range_is_refused(tmp_path, capsys, width):
    assert main(["export", "--system", "dgx-1", f"--width-mm={width}", "-o", str(tmp_path / "f.svg")]) == 2
    assert ("from 70 to 1,200 mm" in capsys.readouterr().err, list(tmp_path.glob("f.*"))) == (True, [])


@pytest.mark.parametrize("view", ["detailed", "schematic"])
def test_in_greys_each_other_job_has_a_pattern_of_its_own(qapp, scenario_of, view):
    scenario = scenario_of(model="gpt2")
    for _ in range(5):
        scenario = with_job_added(scenario, scenario.model, scenario.job)
    picture = figure_of(evaluate(scenario), FigureOptions(theme="print", look=Look(view=view)))
    patterns = [
        np.round((shape.rows - np.tile(shape.rows.min(axis=0)[:2], 2)) / extent_of([shape])[2], 2).tolist()
        for shape in picture.shapes
        if (shape.kind, shape.layer, shape.width_px) == ("lines", "Parts", 0.6)
    ]
    assert len(patterns) == len(set(map(str, patterns))) == 5


def test_a_search_of_a_pdf_finds_words_that_could_have_ligatures(scenario_of):
    data = figure_bytes(evaluate(scenario_of()), FigureOptions(title="traffic left"), "pdf")
    assert "traffic left" in check_legible(data, 170)
