"""From bytes to records: encodings, pasted spaces, images, and the words of a refusal."""

import io
import sys
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
import pytest
from PIL import Image
from shardscope.model import ShardscopeError
from shardscope.model.core.catalog import data_folder as chosen_folder
from shardscope.model.core.records import AS_TABLE, Count, Record, Share, read_record, write_record
from shardscope.model.core.text import decode
from shardscope.model.formats.embedded import png_with_scenario, scenario_in_png
from shardscope.model.formats.opening import recognise
from shardscope.model.formats.tables import csv_text
from shardscope.model.present.inspection.sections import Table

INPUTS = Path(__file__).parent / "inputs"
SCENARIO = 'title = "{}"\n[system]\npreset = "dgx-1"\n'


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"])
@pytest.mark.parametrize("title", ["a", "é", "8×H100 – 5 €", "Ñandú ÅÄÖ ß", "a\xa0b"])
def test_a_short_file_keeps_its_letters(title, encoding):
    assert recognise(SCENARIO.format(title).encode(encoding)).scenario.title == title


@pytest.mark.parametrize("title", ["日本語のメモ", "→ 🙂🙂 ✓✓ ★", "Привет", "coding: latin-1 é"])
def test_what_was_saved_as_utf8_is_read_as_utf8(title):
    assert decode(SCENARIO.format(title).encode()) == SCENARIO.format(title)


@pytest.mark.parametrize("ending", ["", "\n"])
def test_a_short_coloured_matrix_is_text(ending):
    text = "\t\x1b[4mGPU0\tGPU1\tCPU Affinity\x1b[0m\nGPU0\t X \tNV4\t0-7\nGPU1\tNV4\t X \t0-7" + ending
    assert recognise(text.encode()).facts["gpus"] == 2


def test_a_byte_that_windows_has_no_letter_for_does_not_stop_a_file():
    assert recognise(b"# \x81\xe9\n" + (INPUTS / "topology.conf").read_bytes()).facts["nodes"] == 6


@pytest.mark.parametrize("space", ["\xa0", "\u202f", " \u200b"])
@pytest.mark.parametrize("path", sorted(INPUTS.iterdir()), ids=lambda path: path.name)
def test_pasted_spaces_are_spaces(path, space):
    pasted = path.read_text().replace(" ", space)
    assert recognise(pasted.encode()).facts == recognise(path.read_bytes()).facts


def test_a_pasted_scenario_keeps_the_spaces_of_its_text():
    assert recognise(SCENARIO.format("a b").replace(" ", "\xa0").encode()).scenario.title == "a\xa0b"


def test_a_config_that_was_edited_by_hand_is_read_or_its_line_is_named():
    config = (INPUTS / "config.json").read_text()
    assert recognise(config.replace('"llama"', '" Llama"').encode()).facts["family"] == "llama"
    with pytest.raises(ShardscopeError, match="Line 1: this is not valid JSON"):
        recognise(f"// from the hub\n{config}".encode())


def test_a_png_carries_a_long_text_and_keeps_its_pixels():
    plain, text = io.BytesIO(), "é" * 2**21
    Image.new("RGB", (3, 2), "red").save(plain, "PNG")
    png = png_with_scenario(plain.getvalue(), text)
    assert scenario_in_png(png) == text
    assert Image.open(io.BytesIO(png)).tobytes() == Image.open(plain).tobytes()
    for broken, cause in ((plain.getvalue(), "no scenario"), (png[:99], "damaged"), (png[:70] + png[71:], "damaged")):
        with pytest.raises(ShardscopeError, match=cause):
            scenario_in_png(broken)


def test_a_csv_passes_on_no_control_byte():
    assert csv_text(Table("", ["a\x1b[2Jb"], [["\x07=1"], ["x\ny"]])) == 'a [2Jb\r\n\' =1\r\n"x\ny"\r\n'


@pytest.mark.skipif(sys.platform != "linux", reason="the folders are Linux's")
def test_the_data_folder_stays_where_it_was(monkeypatch, tmp_path):
    monkeypatch.delenv("SHARDSCOPE_DATA")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_DATA_HOME", "")
    assert chosen_folder() == tmp_path / ".local/share/shardscope"
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "elsewhere"))
    assert chosen_folder() == tmp_path / "elsewhere/shardscope"


class Leaf(Record, frozen=True):
    size: Count
    kind: Literal["bf16", "fp8"] = "fp8"
    shares: Annotated[tuple[tuple[str, Share], ...], AS_TABLE] = ()
    pair: tuple[Count, Count] | None = None


class Tree(Record, frozen=True):
    rows: tuple[tuple[Leaf, ...], ...] = ()


def test_nested_records_are_read_kindly_and_written_shortly():
    leaf = {"size": np.int64(2), "kind": "BF 16", "shares": {"b": 1, "a": 0.5}, "pair": [1.0, 2]}
    tree = read_record(Tree, {"rows": [[leaf, {"size": 1, "kind": "fp8"}]]})
    assert tree == Tree(((Leaf(2, "bf16", (("a", 0.5), ("b", 1.0)), (1, 2)), Leaf(1)),))
    assert write_record(tree) == {"rows": [[leaf | {"kind": "bf16"}, {"size": 1}]]}


@pytest.mark.parametrize(
    ("leaf", "message"),
    [
        ({}, "size is missing."),
        ({"size": "2"}, "size must be a whole number, not '2'."),
        ({"size": 10**400}, "size must be at most 2,147,483,648, not 1000"),
        ({"size": 16**5000}, "size must be at most 2,147,483,648, not a number of thousands"),
        ({"size": 1, "shares": {"u0/gpu1": 2}}, "shares.u0/gpu1 must be at most 1, not 2."),
        ({"size": 1, "shares": {"a": 10**400}}, "shares.a "),
        ({"size": 1, "pair": [1]}, "pair must be a list of 2, not [1]."),
        ({"size": 1, "pair": [1, 0]}, "pair[1] must be at least 1, not 0."),
        ({"sise": 1}, "sise'. Did you mean 'size'?"),
    ],
    ids=range(9),
)
def test_a_refusal_names_the_place(leaf, message):
    with pytest.raises(ShardscopeError) as refusal:
        read_record(Tree, {"rows": [[], [{"size": 1}, leaf]]}, "tree")
    assert f"tree.rows[1][1].{message}" in str(refusal.value)
