import pytest
from shardscope.model import Scenario
from shardscope.model.hardware.machine import machine_ids
from shardscope.model.present.diagram.link_classes import fabric_link_classes, unit_link_classes
from shardscope.model.present.diagram.names import part_name, tier_label, trays_label


def wiring_of(preset, count=1, **system):
    return Scenario.from_dict({"system": {"preset": preset, "count": count, **system}}).cluster.wiring


def labels(wiring):
    return [each.full_label for each in (*unit_link_classes(wiring.kinds[0]), *fabric_link_classes(wiring))]


def test_an_h100_superpod_is_named_as_its_reference_architecture_names_it():
    wiring = wiring_of("superpod-h100", 16)
    unit = wiring.kinds[0]
    assert [part_name(unit, kind).counted(count) for kind, count in unit.counts.items()] == [
        *("8 × H100 80 GB", "4 × NVSwitch", "8 × PCIe switch", "2 × Xeon 8480C", "8 × ConnectX-7")
    ]
    assert tier_label(wiring, "leaf") == "128 leaves, Quantum-2"
    assert labels(wiring) == [
        "18 × NVLink 4, 450 GB/s each way per GPU",
        "PCIe 5 x16, 63 GB/s each way",
        "UPI, 22 GB/s for NCCL",
        "8 × 400 Gb/s InfiniBand, 400 GB/s each way per box",
        "32 × 400 Gb/s InfiniBand, 1,600 GB/s each way per leaf",
        "32 × 400 Gb/s InfiniBand, 1,600 GB/s each way per spine",
    ]


@pytest.mark.parametrize(
    ("preset", "label"),
    [
        ("dgx-1v", "6 × NVLink 2, 150 GB/s each way per GPU"),
        ("dgx-2", "48 × NVLink 2, 1,200 GB/s each way per box"),
        ("mi300x-server", "7 × xGMI, 448 GB/s each way per GPU"),
        ("gb200-nvl72", "NVLink-C2C, 225 GB/s each way"),
    ],
)
def test_a_class_of_link_has_its_count_and_rate(preset, label):
    assert label in labels(wiring_of(preset))


def test_a_rack_has_trays_and_grace():
    unit = wiring_of("gb200-nvl72").kinds[0]
    assert (trays_label(unit), part_name(unit, "cpu").full) == ("18 compute trays, 9 switch trays", "Grace")
    assert part_name(wiring_of("p40-server").kinds[0], "gpu").full == "P40 24 GB"


def test_a_product_is_not_named_at_a_rate_or_on_a_medium_that_is_not_its_own():
    slower = wiring_of("dgx-h100", 2, fabric={"nic_gbps": 100})
    assert part_name(slower.kinds[0], "nic").full == "100 Gb/s NIC"
    assert tier_label(slower, "leaf") == "8 leaves, InfiniBand"
    assert tier_label(wiring_of("dgx-h100", 2, fabric={"kind": "tcp"}), "spine") == "1 spine, Ethernet"
    assert tier_label(wiring_of("dgx-b300", 2, fabric={"kind": "spectrum-x"}), "leaf") == "16 leaves, Spectrum-4"


@pytest.mark.parametrize("preset", machine_ids())
def test_every_link_is_in_one_class(preset):
    unit = wiring_of(preset).kinds[0]
    assert sorted(link for each in unit_link_classes(unit) for link in each.links) == list(range(len(unit.links)))
