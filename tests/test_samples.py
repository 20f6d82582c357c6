"""Real files from other projects, which are kept beside the checkout and not in it."""

import json
from functools import reduce
from operator import getitem
from pathlib import Path

import pytest
from shardscope.gui.cli.main import main
from shardscope.model import ShardscopeError, evaluate
from shardscope.model.formats.opening import blank_scenario, read_file, recognise
from shardscope.model.present.diagram.diagram import diagram_of

SHARED = Path(__file__).parents[2] / "shared"


def expectations(folder):
    listing = SHARED / folder / "expected.json"
    listed = json.loads(listing.read_text()) if listing.exists() else {}
    return {f"{folder}/{name}": fields for name, fields in listed.items()}


EXPECTED = expectations("samples") | expectations("more-samples")
ACCEPTED = [name for name, fields in EXPECTED.items() if "refuse" not in fields]
FOR_THE_READER = {"note", "verified", "warn", "cause", "or_refuse"}

_OUTCOMES = SHARED / "more-samples" / "outcomes.json"
OUTCOMES = json.loads(_OUTCOMES.read_text()) if _OUTCOMES.exists() else []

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
    start = blank_scenario().changed({"model": {"preset": "llama3.1-8b"}})
    scenario = reading.apply(start, {question.key: question.guess for question in reading.asked(start)}).scenario
    report = evaluate(scenario)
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


def test_nearly_all_reported_outcomes_are_met(capsys, monkeypatch):
    monkeypatch.chdir(SHARED / "more-samples")
    missed = []
    for case in (case for case in OUTCOMES if "weak evidence" not in case.get("note", "")):
        assert main(case["args"]) == 0
        found = reduce(getitem, case["key"].split("."), json.loads(capsys.readouterr().out))
        missed += [case["id"]] * (abs(found - case["expected"]) > case["tolerance"] * abs(case["expected"]))
    assert missed == ["gpt18b_v100_step"]
