"""The catalog, against the published counts."""

import pytest
from shardscope.model import ShardscopeError, evaluate
from shardscope.model.core.catalog import resource_table
from shardscope.model.hardware.gpu import find_gpu, gpu_ids
from shardscope.model.hardware.machine import find_machine, machine_ids
from shardscope.model.hardware.mig import full_splits, split_profiles
from shardscope.model.present.inspection.spec_sheet import spec_sheet, system_counts, unit_bisection_bytes_per_s
from shardscope.model.scenario.records import cluster_of


@pytest.fixture
def counts(scenario_of):
    return lambda *system, **tables: system_counts(cluster_of(scenario_of(*system, model=None, tables=tables)))


@pytest.mark.parametrize(
    ("preset", "nvswitches", "nvlinks"),
    [
        ("dgx-1", 0, 16),
        ("dgx-1v", 0, 24),
        ("p40-server", 0, 0),
        ("dgx-2", 12, 144),
        ("dgx-a100", 6, 96),
        ("dgx-h100", 4, 144),
        ("dgx-b200", 2, 144),
        ("gb200-nvl72", 18, 1296),
        ("mi300x-server", 0, 28),
    ],
)
def test_switches_and_links(counts, preset, nvswitches, nvlinks):
    assert (counts(preset)["nvswitches"], counts(preset)["nvlinks"]) == (nvswitches, nvlinks)


@pytest.mark.parametrize(
    ("preset", "units", "expected"),
    [
        ("superpod-a100", 7, (1120, 56, 80, 28)),
        ("superpod-h100", 4, (1024, 32, 16, 0)),
        ("superpod-b200", 16, (4096, 128, 128, 64)),
        ("superpod-b200", 64, (16384, 512, 512, 256)),
        ("superpod-b300", 4, (2304, 32, 18, 0)),
        ("superpod-b300", 18, (10368, 144, 72, 0)),
        ("superpod-gb200", 1, (576, 32, 24, 0)),
        ("superpod-gb200", 16, (9216, 512, 384, 144)),
        ("superpod-gb300", 16, (9216, 128, 72, 0)),
    ],
)
def test_superpod_fabrics(counts, preset, units, expected):
    assert tuple(counts(preset, units)[key] for key in ("gpus", "leaves", "spines", "cores")) == expected


def test_the_b300_ethernet_design_has_two_planes(counts):
    found = counts("superpod-b300", 16, system={"fabric": {"kind": "spectrum-x"}})
    assert (found["gpus"], found["leaves"], found["spines"]) == (8192, 256, 128)


@pytest.mark.parametrize("preset", machine_ids())
def test_every_gpu_has_all_its_links_and_a_spec_sheet(scenario_of, preset):
    cluster = cluster_of(scenario_of(preset, 1 if preset == "workstation" else 2, model=None))
    unit = cluster.wiring.kinds[0]
    lanes = {
        sum(unit.links[i].lanes for i in unit.links_of_part[gpu] if unit.links[i].kind == "nvlink")
        for gpu in range(unit.gpus)
    }
    assert lanes == {unit.gpu.link.count if unit.gpu.link else 0}
    assert spec_sheet(cluster)[-1].rows


def test_every_source_is_known():
    records = [*map(find_gpu, gpu_ids()), *map(find_machine, machine_ids())]
    assert {key for record in records for _, keys in record.sources for key in keys.split()} == set(
        resource_table("sources.toml")
    )


@pytest.mark.parametrize(("preset", "GBps"), [("dgx-1", 80), ("dgx-1v", 150), ("dgx-2", 1200), ("gb200-nvl72", 32400)])
def test_bisection(scenario_of, preset, GBps):
    assert unit_bisection_bytes_per_s(cluster_of(scenario_of(preset)).wiring.kinds[0]) == pytest.approx(GBps * 1e9)


def test_too_large_a_system_is_refused_with_the_limit(scenario_of):
    with pytest.raises(ShardscopeError, match="131,072"):
        scenario_of("dgx-h100", 16385)


def test_mig_splits_follow_the_slices():
    a100 = find_gpu("a100")
    assert {("1g.10gb",) * 7, ("4g.40gb", "3g.40gb")} <= set(full_splits(a100))
    for invalid in (["1g.10gb"] * 8, ["4g.40gb"] * 2, ["3g.40gb", "3g.40gb", "1g.10gb"]):
        with pytest.raises(ShardscopeError, match="not a valid MIG split"):
            split_profiles(a100, invalid)


def test_a_mig_instance_has_its_own_memory_and_compute_and_no_nvlink(scenario_of):
    whole = scenario_of("dgx-a100", model="gpt2", tp=2)
    split = whole.changed({"system": {"mig": {"u0/gpu0": ["1g.10gb"] * 7}}})
    report = evaluate(split)
    assert report.placement.tolist() == [0, 8]
    assert report.memory["capacity_bytes"] == 9856 * 2**20
    assert report.time_s["compute"] > evaluate(whole).time_s["compute"]
    loads = report.link_loads.step_bytes(0)
    assert loads.any()
    assert not loads[report.cluster.wiring.channel_is_nvlink].any()


@pytest.mark.parametrize(
    ("system", "precision", "used"),
    [
        ("dgx-1v", "bf16", "fp16"),
        ("p40-server", "fp16", "fp32"),
        ("dgx-a100", "fp8", "bf16"),
        ("dgx-h100", "fp4", "fp8"),
    ],
)
def test_a_missing_precision_falls_back_with_a_warning(scenario_of, system, precision, used):
    assert f"computes in {used}" in evaluate(scenario_of(system, tp=8, precision=precision)).warnings[0]
    assert not evaluate(scenario_of(system, tp=8)).warnings
