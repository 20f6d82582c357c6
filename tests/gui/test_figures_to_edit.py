"""The SVG's layers and groups, draw.io's connectors, callouts, crops, and before and after."""

import re
from collections import Counter
from xml.etree import ElementTree

import numpy as np
import pytest
from PySide6.QtGui import QImage, QPainter
from PySide6.QtSvg import QSvgRenderer
from shardscope.gui.cli.main import main
from shardscope.gui.render import callouts
from shardscope.gui.render.export.backends import render, render_image
from shardscope.gui.render.export.figure import FigureOptions, figure_bytes, figure_of
from shardscope.gui.render.export.picture import without_hidden_words
from shardscope.gui.render.export.web_font import CSS_FAMILIES
from shardscope.gui.render.geometry import grown, inside, spans_inside
from shardscope.gui.render.recording import Recorder, cut, extent_of
from shardscope.gui.render.theme import LIGHT
from shardscope.gui.render.typeface import FAMILY, SIZE_ADJUST
from shardscope.model import evaluate, save
from shardscope.model.present.diagram.diagram import View
from shardscope.model.present.diagram.scene import Look, Scene
from shardscope.model.present.diagram.wires import middle, overlapping
from shardscope.model.present.inspection.headline import key_figures
from shardscope.model.present.inspection.sections import Selection
from shardscope.model.scenario.edits import dropped, with_note_moved

pytestmark = pytest.mark.usefixtures("qapp")
LABEL = "{http://www.inkscape.org/namespaces/inkscape}label"
TYPED = '<img src=x onerror="a()"> &amp; ;html=1;'
DETAILED = Look(view="detailed")
VIEWS = [DETAILED, Look(view="schematic")]
NOTED = ["u0/gpu3", "u1/nic2", "leaf2", "u0/nvswitch1", "u1/gpu6"]


@pytest.fixture
def noted(scenario_of):
    return scenario_of(count=2, tp=4, pp=3, tables={"notes": [{"at": at, "text": f"About {at}"} for at in NOTED]})


def in_layer(picture, layer, kind):
    return [shape for shape in picture.shapes if (shape.layer, shape.kind) == (layer, kind)]


def words_of(picture, layer=None):
    return [shape.words.text for shape in picture.shapes if shape.words and layer in (None, shape.layer)]


def rect_of(picture, name):
    return np.array(next(part.rect for part in picture.parts if part.name == name))


def drawio_cells(report, **options):
    root = ElementTree.fromstring(figure_bytes(report, FigureOptions(**options), "drawio"))
    return {cell.get("id"): cell for cell in root.iter("mxCell")}


@pytest.mark.parametrize("look", VIEWS)
def test_an_svg_has_named_layers_and_a_group_for_each_part(noted, look):
    root = ElementTree.fromstring(figure_bytes(evaluate(noted), FigureOptions(look=look), "svg"))
    layers = {layer.get(LABEL): layer for layer in root.findall("{*}g")}
    assert {"Backdrop", "Links", "Parts", "Notes", "Heading", "Legend"} <= set(layers)
    parts = {group.get(LABEL): group for group in layers["Parts"].findall("{*}g")}
    assert all("".join(parts[f"u0/gpu{gpu}"].itertext()).strip() for gpu in range(8))
    ids = [node.get("id") for node in root.iter() if node.get("id")]
    assert len(ids) == len(set(ids))


@pytest.mark.parametrize("look", VIEWS)
def test_an_svg_in_layers_looks_like_the_png(noted, look):
    picture = figure_of(evaluate(noted), FigureOptions(look=look))
    painted = render_image(picture, 1)
    layered = QImage(painted.size(), painted.format())
    # Qt's reader knows neither a list of families nor size-adjust, so both are applied for it.
    svg = render(picture, "svg", 1).decode().replace(CSS_FAMILIES, FAMILY)
    svg = re.sub(r'(?<=font-size=")[\d.]+', lambda size: f"{float(size[0]) * SIZE_ADJUST:.0f}", svg)
    with QPainter(layered) as painter:
        QSvgRenderer(svg.encode()).render(painter)
    first, second = (np.frombuffer(image.constBits(), np.uint8).astype(int) for image in (painted, layered))
    assert (np.abs(first - second) > 128).mean() < 0.01


def test_draw_io_joins_the_gpus_that_the_cube_mesh_joins(scenario_of):
    cells = drawio_cells(evaluate(scenario_of("dgx-1", model=None)), look=DETAILED)
    ends = {tuple(sorted((cell.get("source"), cell.get("target")))) for cell in cells.values() if cell.get("edge")}
    cliques = [(a, b) for base in (0, 4) for a in range(base, base + 4) for b in range(a + 1, base + 4)]
    expected = {(f"u0-gpu{a}", f"u0-gpu{b}") for a, b in [*cliques, *((a, a + 4) for a in range(4))]}
    assert {pair for pair in ends if all("gpu" in end for end in pair)} == expected


def test_a_cable_is_one_connector_from_its_nic_to_its_leaf(scenario_of):
    cells = drawio_cells(evaluate(scenario_of(count=2, model=None)), look=DETAILED, width_mm=340)
    ends = Counter(frozenset((cell.get("source"), cell.get("target"))) for cell in cells.values() if cell.get("edge"))
    assert [ends[frozenset((f"u{box}-nic{rail}", f"leaf{rail}"))] for box in range(2) for rail in range(8)] == [1] * 16


@pytest.mark.parametrize("look", VIEWS)
def test_every_connector_ends_on_cells_and_typed_text_is_never_html(scenario_of, look):
    tables = {"title": TYPED, "notes": [{"at": "u0/gpu1", "text": "<b>hot</b>"}]}
    cells = drawio_cells(evaluate(scenario_of(count=2, tp=8, tables=tables)), look=look)
    edges = [cell for cell in cells.values() if cell.get("edge")]
    assert len(edges) > 16
    assert all(cells[edge.get(end)].get("vertex") for edge in edges for end in ("source", "target"))
    assert any({edge.get("source"), edge.get("target")} == {"u0-gpu1", "note-1"} for edge in edges)
    assert {TYPED, "<b>hot</b>"} <= {cell.get("value") for cell in cells.values()}
    assert all(cell.get("style", "html=0;").endswith("html=0;") for cell in cells.values())


def test_an_edited_draw_io_file_is_not_replaced(tmp_path, capsys):
    command = ["export", "--system", "dgx-1", "-o", str(path := tmp_path / "f.drawio")]
    assert main(command) == main(command) == 0
    path.write_text(path.read_text().replace('host="Shardscope"', 'host="Electron"'))
    assert (main(command), "--force" in capsys.readouterr().err) == (2, True)


@pytest.mark.parametrize("size", ["page", "column", "slide"])
def test_callouts_cover_no_part_no_word_and_no_other_callout(noted, size):
    picture = figure_of(evaluate(noted), FigureOptions(size=size))
    boxes = np.array([rect_of(picture, f"Note {i + 1}") for i in range(len(NOTED))])
    parts = np.array([part.rect for part in picture.parts if re.fullmatch(r"u\d/\w+|leaf\d|spine\d", part.name)])
    words = np.vstack([shape.rects for shape in picture.shapes if shape.words and shape.layer != "Notes"])
    assert [len(overlapping(np.vstack([boxes, parts, words]), box)) for box in boxes] == [1] * len(NOTED)


def test_a_dragged_callout_stands_where_it_was_put_and_its_dot_is_on_the_middle_of_a_side(noted):
    picture = figure_of(evaluate(with_note_moved(noted, 0, (30, 110))), FigureOptions(look=DETAILED))
    gpu, note = rect_of(picture, "u0/gpu3"), rect_of(picture, "Note 1")
    assert np.subtract(middle(note), middle(gpu)) == pytest.approx([30, 110])
    assert in_layer(picture, "Notes", "lines")[0].rows[0, :2] == pytest.approx([middle(gpu)[0], gpu[1] + gpu[3]])


def test_a_dragged_callout_is_nudged_off_the_words_that_it_would_cover_at_this_size(noted):
    picture = figure_of(evaluate(with_note_moved(noted, 0, (0, 0))), FigureOptions(look=DETAILED))
    assert words_of(picture, "Parts") == words_of(figure_of(evaluate(noted), FigureOptions(look=DETAILED)), "Parts")


@pytest.mark.parametrize("look", VIEWS)
def test_a_leader_strikes_no_word(noted, look):
    picture = figure_of(evaluate(noted), FigureOptions(look=look))
    words = np.vstack([shape.rows for shape in picture.shapes if shape.words])
    for piece in np.vstack([shape.rows for shape in in_layer(picture, "Notes", "lines")]):
        enters, leaves = spans_inside(piece, grown(words, -1))
        assert not (enters < leaves).any()


def test_many_notes_are_numbered_and_listed(scenario_of):
    notes = [{"at": f"u{i // 8}/gpu{i % 8}", "text": f"remark {i}"} for i in range(12)]
    words = words_of(figure_of(evaluate(scenario_of(count=2, tables={"notes": notes})), FigureOptions()), "Notes")
    assert (words.count("12"), words[-1].endswith(": remark 11"), len(words)) == (2, True, 3 * 12)


def test_callouts_are_placed_once_for_a_whole_drag_and_follow_a_pan(noted, monkeypatch):
    scene = Scene(evaluate(noted), DETAILED)
    view = View.fitting(scene.diagram.hall.bounds, 1200, 900, margin_px=200)
    first = callouts.callouts_of(scene, view)
    monkeypatch.setattr(callouts, "room_among", None)
    assert callouts.callouts_of(Scene(evaluate(noted.move(0, 15)), DETAILED), view) is first
    panned = callouts.callouts_of(scene, view.panned(5, -7))
    assert np.array([each.box for each in panned]) == pytest.approx(np.add([each.box for each in first], (5, -7, 0, 0)))
    assert callouts.callout_at(panned, *middle(panned[2].box)).note == 2


@pytest.mark.parametrize("gpus", [(2,), (6, 7, 8), (12,)])
def test_a_crop_cuts_through_no_part(scenario_of, gpus):
    report = evaluate(scenario_of(count=2, tp=8))
    picture = figure_of(report, FigureOptions(area=Scene(report, Look()).area_of(Selection(devices=gpus))))
    whole = np.array([part.rect for part in picture.parts if "/" in part.name])
    drawn = np.vstack([shape.rects for shape in in_layer(picture, "Parts", "boxes")])
    shown = extent_of(shape for shape in picture.shapes if shape.layer in ("Backdrop", "Links", "Parts"))
    assert [part for part in whole[~inside(whole, shown)] if inside(drawn, part).any()] == []
    assert {f"GPU {gpu}" for gpu in gpus} <= set(words_of(picture))


def test_lines_and_boxes_are_cut_at_the_edge_and_covered_words_are_left_out():
    ink = Recorder(LIGHT)
    ink.lines([(-10, 0, 30, 20), (50, 50, 60, 60)], "text")
    ink.cells([(15, -5, 10, 10)], "text")
    assert [shape.rows.tolist() for shape in cut(ink.shapes, (0, 0, 20, 20))] == [[[0, 5, 20, 15]], [[15, 0, 5, 5]]]
    for text, y in (("under", 0), ("over", 8), ("clear", 20)):
        ink.text(text, 0, y, 10)
    assert [shape.words.text for shape in without_hidden_words(ink.shapes) if shape.words] == ["over", "clear"]


@pytest.mark.parametrize("look", VIEWS)
def test_a_selected_route_stays_highlighted_with_its_rate(scenario_of, look):
    options = FigureOptions(look=look, selection=Selection(devices=(0, 24)))
    picture = figure_of(evaluate(scenario_of(count=4, model=None)), options)
    assert (words_of(picture, "Selection"), bool(in_layer(picture, "Selection", "lines"))) == (["47 GB/s"], True)


@pytest.mark.parametrize("look", VIEWS)
def test_before_and_after_has_an_arrow_for_each_move_the_change_and_one_legend(scenario_of, look):
    before = scenario_of(count=2, tp=4, pp=3)
    reports = evaluate(before), evaluate(before.swap(3, 8).move(11, 14))
    picture = figure_of(reports[1], FigureOptions(before=reports[0], look=look, width_mm=400))
    tips = [shape.rows[0] for shape in in_layer(picture, "Moves", "polygon")]
    targets = [rect_of(picture, f"after {name}") for name in ("u0/gpu3", "u1/gpu0", "u1/gpu6")]
    assert [sum(inside(np.append(tip, (0, 0)), target, 8) for tip in tips) for target in targets] == [1, 1, 1]
    old, new = (key_figures(report)[0].text for report in reports)
    assert {f"{old} →", new, "After: 3 shards moved"} <= set(words_of(picture, "Heading"))
    assert words_of(picture, "Legend").count("Stage") == 1


def test_the_moves_of_whole_boxes_share_an_arrow(scenario_of):
    before = scenario_of(count=16, tp=8, pp=8)
    after = dropped(before, np.arange(32), np.arange(96, 128))
    picture = figure_of(evaluate(after), FigureOptions(before=evaluate(before), look=DETAILED))
    assert len(in_layer(picture, "Moves", "polygon")) == 4


@pytest.mark.parametrize("kind", ["svg", "png", "pdf", "drawio"])
def test_compare_draws_two_different_systems_in_any_format(scenario_of, tmp_path, kind):
    for name in ("dgx-1", "dgx-h100"):
        save(scenario_of(name, model="gpt2", tp=2), tmp_path / f"{name}.shardscope")
    files, output = sorted(map(str, tmp_path.glob("*.shardscope"))), tmp_path / f"f.{kind}"
    assert main(["compare", *files, "--scale", "1", "-o", str(output)]) == 0
    assert output.stat().st_size > 5000
    assert kind in ("png", "pdf") or "against DGX H100" in output.read_text()


def test_the_schematic_on_the_canvas_is_exported_as_it_is_unfolded(open_window, scenario_of):
    app = open_window(scenario_of(count=4, model=None))
    app.window.state.set_look(view="schematic")
    app.window.state.unfold(frozenset({2}))
    app.run("export")
    assert "u2/gpu0" in [part.name for part in figure_of(app.document.report, app.dialog.options()).parts]
    assert app.dialog.form.editors["subject"].findText("The current view") == -1


def test_the_dialog_sets_the_width_and_offers_before_and_after(qtbot, open_window, scenario_of, tmp_path):
    app = open_window(scenario_of(tp=4))
    app.document.set_baseline(app.document.report)
    app.drag(app.gpu(0), app.gpu(7))
    app.run("export")
    app.dialog.choose(subject="Before and after", size="column")
    assert app.dialog.form.value("width_mm") == 85
    app.dialog.choose(width_mm=100)
    qtbot.waitUntil(lambda: not app.dialog.preview.pixmap().isNull())
    app.dialog.save_to(str(path := tmp_path / "f.svg"))
    assert ('width="100mm"' in path.read_text(), "After: 1 shard moved" in path.read_text()) == (True, True)
