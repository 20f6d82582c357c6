from shardscope.model.present.inspection.spec_sheet import overview, spec_sheet
from shardscope.model.scenario.records import cluster_of


def test_opening_the_spec_sheet_adds_no_row_to_the_overview_or_to_the_next_sheet(scenario_of):
    cluster = cluster_of(scenario_of(count=2))
    labels = [row.label for row in overview(cluster).rows]
    for _ in range(2):
        assert [row.label for row in spec_sheet(cluster)[0].rows] == [*labels, "Fabric bisection", "Power"]
    assert [row.label for row in overview(cluster).rows] == labels
