"""Runs what the README and docs/ show. A block whose first line is `# NAME` is a file that the commands may use."""

import re
import runpy
import shlex
import shutil
from pathlib import Path

import pytest
from msgspec.structs import fields
from shardscope import model
from shardscope.gui.cli.main import main
from shardscope.model.analysis.adapt import with_count, with_model
from shardscope.model.formats.examples import example_scenario
from shardscope.model.hardware.constants import Stack
from shardscope.model.present.inspection.headline import key_figures
from shardscope.model.workload.job import Job
from shardscope.model.workload.model_config import ModelConfig
from shardscope.model.workload.model_table import preset_shape

ROOT = Path(__file__).parents[1]
PAGES = {path.name: path for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))}
TEXTS = {name: path.read_text(encoding="utf-8") for name, path in PAGES.items()}
BLOCKS = {name: re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL) for name, text in TEXTS.items()}


@pytest.mark.parametrize("page", [name for name, blocks in BLOCKS.items() if blocks])
def test_what_a_page_shows_works(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "tests/model/inputs", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    for language, text in (*BLOCKS["scenarios.md"], *BLOCKS[page]):
        if language == "python":
            exec(text, {})
        elif language == "sh":
            for words in filter(None, (shlex.split(line, comments=True) for line in text.splitlines())):
                if words[0] == "shardscope":
                    assert main(words[1:]) == 0, words
                else:
                    assert words[2] in runpy.run_path(ROOT / words[1])["TASKS"]
        elif text.startswith("# "):
            name, _, content = text.removeprefix("# ").partition("\n")
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_text(content, encoding="utf-8")


def test_every_link_leads_somewhere():
    for name, text in TEXTS.items():
        for target, anchor in re.findall(r"\]\(([^)#]+)#?([^)]*)\)", text):
            assert (path := PAGES[name].parent / target).exists(), (name, target)
            assert not anchor or f"# {anchor.replace('-', ' ')}\n" in path.read_text(encoding="utf-8").lower()


def test_the_readme_s_pictures_are_there():
    pictures = re.findall(r'<img src="([^"]+)"', TEXTS["README.md"])
    assert [(ROOT / picture).is_file() for picture in pictures] == [True, True]


def test_the_tutorial_s_figures_are_the_product_s():
    welcome = example_scenario()
    larger = with_model(welcome, preset_shape("llama3.1-70b")).scenario
    planned = model.plan(with_count(larger, 8).scenario).best[0]
    step, memory = 0, 2  # places among the key figures
    for scenario, place, sentence in (
        (welcome, step, "step takes {}, and"),
        (welcome, memory, "the fullest GPU uses {}."),
        (welcome.move(3, 13), step, "the step would take {}."),
        (larger, memory, "would need {}."),
        (planned, step, "now fits, and a step takes {}."),
    ):
        assert sentence.format(key_figures(model.evaluate(scenario))[place].text) in " ".join(
            TEXTS["tutorial.md"].split()
        )


def test_the_reference_is_complete():
    keys = {"scenarios.md": [*fields(Job), *fields(ModelConfig)], "model.md": fields(Stack)}
    assert [key.name for page in keys for key in keys[page] if f"`{key.name}`" not in TEXTS[page]] == []
    assert [name for name in model.__all__ if f"`{name}" not in TEXTS["python.md"]] == []


def test_the_stated_accuracy_is_the_measured_one(capsys):
    assert main(["validate"]) == 0
    measured = re.findall(r"(\d+) +([\d.]+%) +([\d.]+%) +([\d.]+%)", capsys.readouterr().out)
    assert measured == re.findall(r"\| (\d+) \| ([\d.]+%) \| ([\d.]+%) \| ([\d.]+%) \|", TEXTS["model.md"]) != []
    assert set(re.findall(r"\| ([\d.]+%) \| ([\d.]+%) \|", TEXTS["README.md"])) <= {row[1::2] for row in measured}
