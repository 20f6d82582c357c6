import io
import re
from urllib.parse import unquote
from xml.etree import ElementTree

import pytest
from PIL import Image
from PySide6.QtGui import QGuiApplication
from shardscope.gui.cli.main import main
from shardscope.gui.render.export.figure import FigureOptions, figure_bytes
from shardscope.gui.render.export.report import report_bytes
from shardscope.model import ShardscopeError, evaluate, load, save
from shardscope.model.hardware.machine import machine_ids
from shardscope.model.present.charts.chart_menu import CHART_TITLES

TYPED = "<b>R&D</b> ]]> -- 集群 مرحبا"
pytestmark = pytest.mark.usefixtures("qapp")


@pytest.fixture
def annotated(scenario_of):
    return scenario_of(count=2, tp=8, tables={"title": TYPED, "notes": [{"at": "u0/gpu1", "text": "a < b & c"}]})


def texts_of(svg):
    return ["".join(node.itertext()) for node in ElementTree.fromstring(svg).findall(".//{*}text")]


def test_typed_text_stays_text(annotated):
    report = evaluate(annotated)
    text = "".join(texts_of(figure_bytes(report, FigureOptions(), "svg")))
    assert all(piece in text for piece in (*TYPED.split(), "a < b & c"))
    for name in ("r.html", "r.md"):
        assert "<b>R" not in report_bytes([report], name).decode()


@pytest.mark.parametrize("kind", ["svg", "png"])
def test_an_image_is_reproducible_and_carries_its_scenario_unless_told_not_to(annotated, tmp_path, kind):
    save(annotated, source := tmp_path / "s.shardscope")
    first, second, bare = (tmp_path / f"{name}.{kind}" for name in "abc")
    for output, flags in ((first, []), (bare, ["--no-scenario"])):
        assert main(["export", str(source), "--scale", "1", "-o", str(output), *flags]) == 0
    assert main(["export", str(first), "--scale", "1", "-o", str(second)]) == 0
    assert (load(first), first.read_bytes()) == (annotated, second.read_bytes())
    with pytest.raises(ShardscopeError, match="scenario"):
        load(bare)


def test_a_pdf_is_vectors_with_real_text(annotated):
    data = figure_bytes(evaluate(annotated), FigureOptions(), "pdf")
    assert (data[:4], b"/ToUnicode" in data, b"/Subtype /Image" in data) == (b"%PDF", True, False)


def test_themes_and_scale(annotated):
    def image(**options):
        return Image.open(io.BytesIO(figure_bytes(evaluate(annotated), FigureOptions(**options), "png"))).convert(
            "RGBA"
        )

    red, green, blue, _ = image(theme="print", scale=1).split()
    assert red.tobytes() == green.tobytes() == blue.tobytes()
    assert (image(theme="transparent", scale=0.5).getpixel((0, 0))[3], image(scale=0.5).getpixel((0, 0))[3]) == (0, 255)
    assert image(scale=2).width == 2 * red.width


@pytest.mark.parametrize("system", machine_ids())
def test_every_system_exports_small(scenario_of, system):
    svg = figure_bytes(evaluate(scenario_of(system, 16 if "pod" in system else 1)), FigureOptions(), "svg")
    assert (len(svg) < 3e6, b"<image" in svg, "Stage" in texts_of(svg)) == (True, False, True)


def test_many_scenarios_and_every_chart_export(scenario_of, tmp_path):
    for name, kind in (("a", "training"), ("b", "serving")):
        save(scenario_of(kind=kind, tp=2, pp=2), tmp_path / f"{name}.shardscope")
    for chart in CHART_TITLES:
        files = [str(tmp_path / f"{name}.shardscope") for name in "ab"]
        assert main(["export", *files, "--chart", chart, "-o", str(tmp_path / f"{{name}}-{chart}.svg")]) == 0
    assert len({path.read_bytes() for path in tmp_path.glob("*.svg")}) == 2 * len(CHART_TITLES)


@pytest.mark.parametrize("kind", ["training", "serving"])
def test_a_report_is_one_file_even_for_a_comparison(scenario_of, kind):
    page = report_bytes(
        [evaluate(scenario_of(system, kind=kind, tp=8)) for system in ("dgx-h100", "dgx-b200")], "r.html"
    ).decode()
    assert {source[:5] for source in re.findall(r'src="([^"]+)', page)} == {"data:"}
    assert all(word in page for word in ("DGX H100", "DGX B200", "Assumptions", "Sources"))


@pytest.mark.parametrize(
    ("flags", "limit"),
    [
        ("--count 4096 --tp 8 --pp 16 --dp 256", "up to 15,000 shards, not 32,768"),
        ("--count 32 --pp 256 --set model.layers=256", "up to 128 pipeline stages, not 256"),
    ],
)
def test_a_gif_that_would_take_minutes_is_refused_by_name(tmp_path, capsys, flags, limit):
    job = ["--system", "dgx-h100", "--model", "llama3.1-405b", *flags.split()]
    assert main(["export", *job, "-o", str(tmp_path / "a.gif")]) == 2
    assert limit in capsys.readouterr().err


def test_a_gif_moves(tmp_path):
    assert (
        main(["export", "--system", "dgx-1", "--play", "all_reduce", "--size", "column", "-o", str(tmp_path / "a.gif")])
        == 0
    )
    with Image.open(tmp_path / "a.gif") as film:
        assert film.n_frames > 20


def test_the_dialog_exports_the_selection_and_copy_fills_the_clipboard(open_window, annotated):
    app = open_window(annotated)
    app.click(app.gpu(2))
    app.run("copy_image")
    assert QGuiApplication.clipboard().image().width() > 1000
    app.run("export")
    app.dialog.choose(subject="The selection", legend=False)
    texts = texts_of(figure_bytes(app.document.report, app.dialog.options(), "svg"))
    assert ("GPU 2" in texts, "GPU 15" in texts, "Memory used" in texts) == (True, False, False)
    QGuiApplication.clipboard().clear()


def test_a_markdown_report_holds_its_images_or_keeps_them_beside_it(tmp_path):
    def addresses(name, *flags):
        assert main(["export", "--system", "dgx-h100", "--model", "gpt2", "-o", str(tmp_path / name), *flags]) == 0
        return re.findall(r"!\[.*\]\((.*)\)", (tmp_path / name).read_text())

    inside = addresses("one.md")
    assert {address.split(";")[0] for address in inside} == {"data:image/png"}
    assert [path.name for path in tmp_path.iterdir()] == ["one.md"]
    beside = addresses("my (2nd) doc.md", "--image-files")
    assert len(beside) == len(inside)
    assert all(texts_of((tmp_path / unquote(address)).read_bytes()) for address in beside)
