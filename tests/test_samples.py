"""Real files from other projects, which are kept beside the checkout and not in it."""

import json
from pathlib import Path

import pytest
from shardscope.gui.cli.main import main
from shardscope.model import ShardscopeError, evaluate
from shardscope.model.formats.opening import blank_scenario, read_file, recognise
from shardscope.model.present.diagram.diagram import diagram_of

SHARED = Path(__file__).parents[2] / "shared"


def expectations(folder, starts=""):
    listing = SHARED / folder / "expected.json"
    listed = json.loads(listing.read_text()) if listing.exists() else {}
    return {f"{folder}/{name}": fields for name, fields in listed.items() if name.startswith(starts)}


EXPECTED = expectations("samples") | expectations("more-samples", "c")
ACCEPTED = [name for name, fields in EXPECTED.items() if "refuse" not in fields]
FOR_THE_READER = {"note", "verified", "warn", "cause"}

pytestmark = pytest.mark.skipif(not EXPECTED, reason="the samples are not beside this checkout")


def agrees(found, expected, key=""):
    if key in ("pairs", "pcie_levels"):
        return all(pair in found for pair in expected)
    if isinstance(expected, dict):
        return all(agrees(found[name], value, name) for name, value in expected.items() if name not in FOR_THE_READER)
    return found == expected


@pytest.mark.parametrize("name", EXPECTED)
def test_inspect_gives_the_expected_figures(name, capsys):
    status, expected = main(["inspect", "--json", str(SHARED / name)]), EXPECTED[name]
    assert status == (2 if "refuse" in expected else 0)
    if not status:
        found = json.loads(capsys.readouterr().out)
        assert [key for key, value in expected.items() if not agrees(found, {key: value})] == []
        assert found["warnings"] or "warn" not in expected


@pytest.mark.parametrize("name", ACCEPTED)
def test_an_accepted_sample_becomes_a_scenario_that_draws(name):
    reading = read_file(SHARED / name)
    scenario = reading.apply(
        blank_scenario(), {question.key: question.guess for question in reading.questions}
    ).scenario
    report = evaluate(scenario if scenario.model else scenario.changed({"model": {"preset": "gpt2"}}))
    assert report.runnable
    assert len(diagram_of(report.cluster).device_rects) == report.cluster.devices


@pytest.mark.parametrize("name", [name for name in EXPECTED if (SHARED / name).is_file()])
def test_how_a_file_was_saved_makes_no_difference(name):
    def facts(data):
        try:
            return recognise(data).facts
        except ShardscopeError as error:
            return str(error)

    text = (SHARED / name).read_text(encoding="utf-8")
    saved = (
        text.encode("utf-8-sig"),
        text.encode("utf-16"),
        text.replace("\n", "\r\n").encode(),
        text.expandtabs().encode(),
        text.replace("\t", "  ").encode(),
    )
    assert all(facts(data) == facts(text.encode()) for data in saved)
