import re

import pytest
from shardscope.model import load, save
from shardscope.model.formats.scenario_file import scenario_text

TYPED = """\
# Capacity review
title = 'Run #4'   # as in the wiki

# Two boxes for now
[system]
preset = "DGX H100"
count = 2 # ask for more
fabric.oversubscription = 2

[model]
preset = "llama3.1-8b"
layers = 32 # as published

[job]
tp    = 4 # inside a box
pp    = 1
dp    = 2
seq_len = 8_192

# What went wrong
[faults]
slowed = { "u1/gpu2" = 0.8 } # hot
failed = [
  "u1/nic3", # ticket 12
  "u1/nic4", # ticket 13
]

# first
[[notes]]
at = "u0/gpu0" # here
text = "One"

# second
[[notes]]
at = "u0/gpu1"
text = '''Two # not a comment'''

# third
[[notes]]
at = "u0/gpu2"
text = "Three" # last
"""
ONE, TWO, THREE = ({"at": f"u0/gpu{i}", "text": text} for i, text in enumerate(["One", "Two # not a comment", "Three"]))
NEW = {"at": "u0/nic0", "text": "New"}
INLINE = """# all on a few lines
system = { preset = "dgx-h100", count = 2 } # boxes
model.preset = "llama3.1-8b" # small
job = { tp = 4, dp = 2 }
notes = [{ at = "u0/gpu0", text = "One" }] # mine"""
SCATTERED = """[system.fabric] # first
oversubscription = 2
[[notes]] # early
at = "u0/gpu0"
text = "One"
[model]
preset = "llama3.1-8b"
[system] # later
preset = "dgx-h100"
count = 2
[[notes]] # late
at = "u0/gpu2"
text = "Three"
"""


@pytest.fixture
def saved(tmp_path):
    def save_changed(changes, text=TYPED):
        path = tmp_path / "typed.shardscope"
        path.write_bytes(text.encode())
        scenario = load(path).changed(changes)
        save(scenario, path)
        assert load(path) == scenario
        return path.read_bytes().decode()

    return save_changed


@pytest.mark.parametrize("text", [TYPED, TYPED.replace("\n", "\r\n"), INLINE + "\n"])
def test_saving_what_was_opened_changes_no_byte(saved, text):
    assert saved({}, text) == text


@pytest.mark.parametrize(
    ("changes", "old", "new"),
    [
        ({"job": {"tp": 8}}, "tp    = 4", "tp    = 8"),
        ({"job": {"zero": 3}}, "8_192\n", "8_192\nzero = 3\n"),
        ({"job": {"tp": 1}}, "tp    = 4 ", ""),
        ({"faults": {"slowed": {"u1/gpu2": 0.5}}}, "0.8", "0.5"),
        ({"notes": [ONE, TWO | {"at": "u0/gpu5"}, THREE]}, "u0/gpu1", "u0/gpu5"),
        ({"notes": [ONE, TWO, THREE, NEW]}, "# last\n", '# last\n\n[[notes]]\nat = "u0/nic0"\ntext = "New"\n'),
    ],
)
def test_an_edit_changes_only_its_own_lines(saved, changes, old, new):
    assert saved(changes) == TYPED.replace(old, new)


@pytest.mark.parametrize("text", [TYPED, INLINE, SCATTERED], ids=["tables", "inline", "scattered"])
@pytest.mark.parametrize(
    "changes",
    [
        {"notes": [ONE, THREE]},
        {"notes": [NEW, THREE, ONE]},
        {"notes": None, "faults": None, "title": None},
        {"faults": {"failed": ["u1/nic4", "u1/nic5"]}},
        {"model": {"preset": "llama3.1-70b"}},
        {"model": None, "job": None},
        {"system": {"fabric": None, "others": [{"preset": "dgx-h200"}], "mig": {"u0/gpu7": ["7g.80gb"]}}},
        {"job": {"tp": 2, "dp": 8}, "placement": {"moves": [[i, 15 - i] for i in range(16)]}},
    ],
)
def test_every_comment_outlives_any_edit(saved, changes, text):
    comments = set(re.findall(r"# [\w ]+$", text, re.MULTILINE))
    assert comments <= set(re.findall(r"# [\w ]+$", saved(changes, text), re.MULTILINE))


def test_a_new_file_takes_the_comments_of_its_origin(tmp_path):
    (tmp_path / "old").write_text(TYPED)
    save(load(tmp_path / "old"), tmp_path / "new", origin=tmp_path / "old")
    assert (tmp_path / "new").read_text() == TYPED


def test_a_file_that_is_no_scenario_lends_nothing(tmp_path, scenario_of):
    (tmp_path / "s").write_text("# not ours\nname = 1\n")
    save(scenario_of(), tmp_path / "s")
    assert (tmp_path / "s").read_text() == scenario_text(scenario_of())


def test_an_entry_of_ones_own_catalog_is_written_in(saved, data_folder):
    (data_folder / "systems").mkdir(parents=True)
    (data_folder / "systems" / "mine.toml").write_text('base = "dgx-h100"\nname = "Mine"')
    text = saved({}, TYPED.replace("DGX H100", "mine"))
    assert ("[system.machine]" in text, '"mine"' in text, "# ask for more" in text) == (True, False, True)
