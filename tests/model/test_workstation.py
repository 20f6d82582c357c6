"""The workstation preset, host memory, and the GPUs that only a catalog entry or a PCI id brings."""

import json

import pytest
from shardscope.gui.cli.main import main
from shardscope.model import Scenario, ShardscopeError, evaluate, plan
from shardscope.model.formats.importers.gpu_names import gpu_named
from shardscope.model.formats.importers.nccl_xml import _GPUS_BY_DEVICE_ID
from shardscope.model.hardware.gpu import find_gpu, gpu_ids
from shardscope.model.hardware.machine import find_machine
from shardscope.model.hardware.mig import full_splits
from shardscope.model.present.studies.sweeps import scaling


def with_system(**system):
    return Scenario.from_dict({"system": {"preset": "workstation"} | system})


@pytest.mark.parametrize("cards", [1, 3, 8])
def test_each_card_has_one_slot_of_the_one_cpu(cards):
    unit = with_system(gpu="RTX 3090", cards=cards).cluster.wiring.kinds[0]
    assert (unit.gpu.name, unit.gpus, unit.counts["cpu"]) == ("RTX 3090", cards, 1)
    assert [link.technology for link in unit.links] == ["PCIe 4 x16"] * cards


def test_the_slots_are_as_fast_as_the_card():
    assert with_system(gpu="h100-pcie").cluster.wiring.kinds[0].links[0].technology == "PCIe 5 x16"


def test_the_choice_is_saved_as_it_was_made():
    saved = with_system(gpu="RTX 5090", cards=4).to_dict()
    assert saved["system"] == {"preset": "workstation", "gpu": "rtx-5090", "cards": 4}


def test_an_own_card_is_written_into_the_scenario(tmp_path, monkeypatch):
    monkeypatch.setenv("SHARDSCOPE_DATA", str(tmp_path))
    (tmp_path / "gpus").mkdir()
    (tmp_path / "gpus" / "modded.toml").write_text('base = "rtx-4090"\nname = "Modded"\nmemory_mib = 49140\n')
    saved = with_system(gpu="modded", cards=3).to_dict()
    (tmp_path / "gpus" / "modded.toml").unlink()
    unit = Scenario.from_dict(saved).cluster.wiring.kinds[0]
    assert (unit.gpu.memory_mib, unit.gpus) == (49140, 3)


@pytest.mark.parametrize(
    ("system", "words"),
    [
        ({"cards": 9}, "at most 8"),
        ({"count": 4}, "system.cards"),
        ({"gpu": "rtx-5009"}, "rtx-5090"),
        ({"preset": "dgx-h100", "cards": 4}, "only with preset"),
    ],
)
def test_what_a_workstation_cannot_be_is_named(system, words):
    with pytest.raises(ShardscopeError, match=words):
        with_system(**system)


def test_host_memory_is_that_of_a_whole_rack():
    assert find_machine("gb200-nvl72").host_memory_GB == 18 * 2 * 480
    assert find_machine("dgx-spark").host_memory_GB == 0


def test_an_h800_computes_as_an_h100_and_exchanges_more_slowly(scenario_of):
    h100, h800 = (evaluate(scenario_of(system, tp=8)).time_s for system in ("dgx-h100", "h800-server"))
    assert h800["compute"] == h100["compute"]
    assert h800["tp"] > 1.8 * h100["tp"]


@pytest.mark.parametrize("gpu", [gpu for gpu in gpu_ids() if find_gpu(gpu).mig])
def test_no_mig_split_has_more_than_its_gpu(gpu):
    spec = find_gpu(gpu)
    profiles = {profile.name: profile for profile in spec.mig}
    for split in full_splits(spec):
        assert sum(profiles[name].memory_mib for name in split) <= spec.memory_mib
        assert sum(profiles[name].sms for name in split) <= spec.sms


def test_every_pci_id_names_a_gpu_of_the_catalog():
    assert set(_GPUS_BY_DEVICE_ID.values()) <= set(gpu_ids())


@pytest.mark.parametrize(
    ("name", "gpu"),
    [
        ("NVIDIA H20", "h20"),
        ("NVIDIA H200", "h200"),
        ("NVIDIA H800", "h800"),
        ("NVIDIA H800 PCIe", None),
        ("NVIDIA GeForce RTX 5090", "rtx-5090"),
        ("NVIDIA RTX PRO 6000 Blackwell Server Edition", "rtx-pro-6000"),
    ],
)
def test_a_drivers_name_finds_its_gpu(name, gpu):
    assert gpu_named(name) == gpu


def test_the_command_line_chooses_the_card_and_the_number(capsys):
    assert main(["inspect", "workstation", "--gpu", "RTX 5090", "--cards", "4"]) == 0
    assert "4 × RTX 5090" in capsys.readouterr().out
    flags = ["--system", "workstation", "--gpu", "rtx-5090", "--cards", "4", "--model", "gpt2", "--dp", "4"]
    assert main(["eval", "--json", *flags]) == 0
    assert json.loads(capsys.readouterr().out)["memory"]["capacity_bytes"] == 32607 * 2**20


def test_studies_add_cards_of_the_chosen_kind():
    serving = {"model": {"preset": "qwen3-32b"}, "job": {"kind": "serving", "batch": 1}}
    scenario = with_system(gpu="rtx-5090", cards=1).changed(serving)
    assert plan(scenario).gpus_needed == 3  # 61 GiB of weights, and a reserve, on cards of 31.8 GiB
    assert [row[0] for row in scaling(scenario).table.rows] == ["1", "2", "4", "8"]
