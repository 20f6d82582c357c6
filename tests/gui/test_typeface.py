import ast
import base64
import io
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from fontTools.ttLib import TTFont
from PySide6.QtGui import QFontDatabase, QTextLayout
from shardscope.gui.render.export.figure import FigureOptions, figure_bytes
from shardscope.gui.render.lettering import font_of, text_width
from shardscope.gui.render.typeface import FAMILY, font_file
from shardscope.model import evaluate

ROOT = Path(__file__).parents[2]


def letters_of(font_bytes):
    return set(map(chr, TTFont(io.BytesIO(font_bytes)).getBestCmap()))


def strings_in(source):
    """Docstrings and regular expressions are never drawn."""
    nodes = list(ast.walk(ast.parse(source)))
    unseen = {node.value for node in nodes if isinstance(node, ast.Expr)}
    unseen |= {node.args[0] for node in nodes if isinstance(node, ast.Call) and ast.unparse(node.func) == "re.compile"}
    return "".join(str(node.value) for node in nodes if isinstance(node, ast.Constant) and node not in unseen)


def drawn_text(path):
    text = path.read_text("utf-8")
    if path.suffix == ".py":
        return "" if text.isascii() else strings_in(text)
    return re.sub(r"(?s)```.*?```", "", text)  # the manual's code is set in the system's fixed-width font


def test_the_font_has_every_letter_that_the_app_can_draw():
    known = letters_of(font_file(bold=False)) & letters_of(font_file(bold=True))
    patterns = ("gui/**/*.py", "model/**/*.py", "resources/**/*.toml", "resources/**/*.shardscope", "docs/*.md")
    used = {letter: path.name for pattern in patterns for path in ROOT.glob(pattern) for letter in drawn_text(path)}
    assert "×" in used
    assert {letter: name for letter, name in used.items() if letter.isprintable() and letter not in known} == {}


def test_figures_are_all_as_wide(qapp):
    assert len({text_width(digit * 4, 12) for digit in "0123456789"}) == 1


def test_another_script_falls_back_on_a_system_font(qapp):
    if not QFontDatabase.families(QFontDatabase.WritingSystem.Hebrew):
        pytest.skip("No font here has Hebrew.")
    layout = QTextLayout("GPUשלום", font_of(12))
    layout.beginLayout()
    layout.createLine()
    layout.endLayout()
    runs = layout.glyphRuns()
    assert sorted(run.rawFont().familyName() == FAMILY for run in runs) == [False, True]
    assert all(0 not in run.glyphIndexes() for run in runs)  # glyph 0 is the box


def test_an_svg_carries_the_letters_that_it_needs(qapp, scenario_of):
    svg = figure_bytes(evaluate(scenario_of()), FigureOptions(title="Привет"), "svg").decode()
    regular, bold = (letters_of(base64.b64decode(data)) for data in re.findall(r"font/woff;base64,([^)]+)", svg))
    assert set("".join(re.findall(r">([^<]+)</text>", svg))) <= regular == bold
    assert "П" in bold and "Ж" not in bold


def test_a_host_without_fonts_draws_the_same_png(tmp_path):
    (tmp_path / "fonts.conf").write_text("<fontconfig/>")
    program = "import sys; from shardscope.gui.cli.main import main; sys.exit(main())"
    words = ["export", "--system", "dgx-h100", "--model", "llama3.1-8b", "--tp", "8", "--scale", "1", "-o"]
    for name, setting in (("usual.png", {}), ("bare.png", {"FONTCONFIG_FILE": str(tmp_path / "fonts.conf")})):
        subprocess.run([sys.executable, "-c", program, *words, tmp_path / name], env=os.environ | setting, check=True)
    assert (tmp_path / "bare.png").read_bytes() == (tmp_path / "usual.png").read_bytes()
