import io

import networkx as nx
import pytest
from shardscope.model import ShardscopeError, topology_graph
from shardscope.model.formats import graph
from shardscope.model.formats.graph import graphml_bytes

FAULTS = {"faults": {"failed": ["u1/gpu0"], "slowed": {"u0/nic0--leaf": 0.5}}, "system": {"hosts": ["<a&b>", "ü"]}}


@pytest.mark.parametrize(
    ("system", "count", "tables"),
    [
        ("dgx-h100", 3, FAULTS),
        ("dgx-spark", 2, {}),
        ("dgx-1", 1, {}),
        ("workstation", 1, {}),
        ("superpod-gb200", 2, {}),
    ],
)
def test_graphml_reads_back_as_the_graph(scenario_of, system, count, tables):
    scenario = scenario_of(system, count, model=None, tables=tables)
    read, built = nx.read_graphml(io.BytesIO(graphml_bytes(scenario))), topology_graph(scenario)
    assert (read.name, dict(read.nodes), dict(read.adj)) == (built.name, dict(built.nodes), dict(built.adj))


def test_graphml_reports_its_progress(scenario_of):
    shares = []
    graphml_bytes(scenario_of(count=40, model=None), shares.append)
    assert (shares == sorted(shares), shares[0], shares[-1] > 0.9) == (True, 0, True)


def test_too_many_edges_are_refused_before_any_work(scenario_of, monkeypatch):
    scenario, shares = scenario_of(count=40, model=None), []
    edges = topology_graph(scenario).number_of_edges()
    monkeypatch.setattr(graph, "MAX_GRAPHML_EDGES", edges - 1)
    with pytest.raises(ShardscopeError, match=f"has {edges:,} edges"):
        graphml_bytes(scenario, shares.append)
    assert not shares
