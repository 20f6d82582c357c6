from shardscope.model import evaluate
from shardscope.model.network.parts import Element
from shardscope.model.present.diagram.chips import chip_meanings, chip_texts, longest_chip_texts
from shardscope.model.present.inspection.cards import chip_lines
from shardscope.model.present.inspection.facts import facts_about
from shardscope.model.present.inspection.sections import Selection
from shardscope.model.present.inspection.spec_sheet import overview, spec_sheet
from shardscope.model.scenario.records import cluster_of


def test_opening_the_spec_sheet_adds_no_row_to_the_overview_or_to_the_next_sheet(scenario_of):
    cluster = cluster_of(scenario_of(count=2))
    labels = [row.label for row in overview(cluster).rows]
    for _ in range(2):
        assert [row.label for row in spec_sheet(cluster)[0].rows] == [*labels, "Fabric bisection", "Power"]
    assert [row.label for row in overview(cluster).rows] == labels


def values(sections):
    return {row.label: row.value for section in sections for row in section.rows}


def socket_link(report):
    unit = report.cluster.wiring.unit(0)
    (index,) = (i for i, link in enumerate(unit.links) if {link.first, link.second} == set(unit.parts("cpu")))
    return values(facts_about(report, Selection(elements=(Element("link", index, 0),)))[:1])


def test_the_rate_that_nccl_plans_with_is_not_given_as_a_socket_links_own(scenario_of):
    report = evaluate(scenario_of())
    link = socket_link(report)
    assert (link["For NCCL"], "Each way" in link, "Both ways" in link) == ("22 GB/s", False, False)
    assert values(spec_sheet(report.cluster))["UPI"].startswith("22 GB/s for NCCL")
    element = Element("part", report.cluster.wiring.unit(0).part_by_name["cpu0"], 0)
    cpu = values(facts_about(report, Selection(elements=(element,))))
    assert (cpu["All ports"], cpu["UPI"]) == ("252 GB/s each way", "22 GB/s for NCCL")  # four PCIe links of 63


def test_a_socket_link_with_a_rated_speed_gives_both_rates(scenario_of):
    assert socket_link(evaluate(scenario_of("dgx-1")))["Each way"] == "38.4 GB/s, 6 GB/s usable"


def test_redundant_experts_are_named_as_copies(scenario_of):
    # 256 experts and 32 copies are 6 on each of 48 ranks, so rank 42 has the last 4 experts and 2 copies.
    report = evaluate(scenario_of("gb200-nvl72", model="deepseek-r1", kind="serving", precision="fp8", dp=48, ep=48))
    shards, ranks = report.shards, (41, 42, 47)
    assert [shards.slice_labels(rank)[0] for rank in ranks] == ["E246-251", "E252-255+2", "copies"]
    meanings = [
        "experts 246-251 of 256",
        "experts 252-255 of 256, and 2 redundant copies",
        "6 redundant copies of experts",
    ]
    assert [chip_lines(report, rank)[2][1][0] for rank in ranks] == meanings
    details = [values(facts_about(report, Selection(ranks=(rank,))))["Experts"] for rank in ranks]
    assert details == ["246-251", "252-255, and 2 redundant copies", "6 redundant copies"]
    assert chip_texts(shards, 42) in longest_chip_texts(shards)
    assert ("E252-255+2", "experts + copies") in chip_meanings(chip_texts(shards, 42), 0)
