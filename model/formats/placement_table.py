"""Where each rank stands, for a launcher."""

from ..core.units import ranges_text
from ..present.inspection.sections import Table
from ..scenario.records import Scenario, placed_shards, placement_of


def placement_table(scenario: Scenario) -> Table:
    """Each rank's host, and its GPU as that host numbers them."""
    shards = placed_shards(scenario)
    cluster, wiring, placement = scenario.cluster, scenario.cluster.wiring, placement_of(scenario)
    columns, rows = ["rank", "host", "local_gpu", "gpu", "pp_rank", "dp_rank", "cp_rank", "tp_rank", "layers"], []
    if shards.prefill:
        columns.append("pool")
    for pool, first in shards.pools:
        grid, role = pool.mesh, [pool.layout.role] if shards.prefill else []
        layers = [
            ranges_text((layer for run in runs for layer in run), most=shards.model.layers)
            for runs in pool.partition.layers_of_stage
        ]
        for rank, device in enumerate(placement[first : first + grid.ranks].tolist()):
            _, part, owner = cluster.gpu_element(int(cluster.gpu_of[device]))
            host, local = divmod(part, wiring.unit(owner).machine.gpus_on_a_host)
            instance = f":{cluster.instance_of[device]}" if cluster.gpu_of[device] in cluster.splits else ""
            places = (str(index[rank]) for index in (grid.stage_of, grid.replica_of, grid.context_of, grid.tensor_of))
            where = wiring.host_name(owner, host), f"{local}{instance}", str(device)
            rows.append([str(first + rank), *where, *places, layers[grid.stage_of[rank]], *role])
    return Table("Placement", columns, rows)
