"""Mistakes that other calculators have shipped, one test for each."""

import pytest
from shardscope.model import evaluate
from shardscope.model.cost.compute import kernels_by_layer
from shardscope.model.hardware.gpu import find_gpu
from shardscope.model.network.collectives import Collective
from shardscope.model.network.pairs import find_route
from shardscope.model.present.inspection.spec_sheet import spec_sheet
from shardscope.model.scenario.records import cluster_of
from shardscope.model.workload.job import ParallelConfig
from shardscope.model.workload.layers import blocks_of
from shardscope.model.workload.layers.attention import Attention
from shardscope.model.workload.model_table import read_shape
from shardscope.model.workload.totals import total_parameters, training_flops_per_token

SMALL = {"layers": 2, "hidden": 64, "heads": 4, "vocab": 1000, "ffn": 100}


def dense_layer_parameters(model, tp):
    (block,) = blocks_of(model)
    return sum(layer.parameters(model, ParallelConfig(tp=tp)).dense for layer in block.layers)


@pytest.fixture
def memory(scenario_of):
    return lambda *system, **job: evaluate(scenario_of(*system, **job)).memory


def test_nvlink_rates_are_not_doubled():
    assert [find_gpu(gpu).link.GBps for gpu in ("v100", "a100", "h100")] == [25, 25, 25]


def test_link_rates_say_which_way_they_count(scenario_of):
    rows = {row.label: row.value for section in spec_sheet(cluster_of(scenario_of())) for row in section.rows}
    assert rows["All 18 links"] == "450 GB/s each way, 900 GB/s both ways"


def test_usable_nvlink_is_below_peak_but_in_switch_bus_bandwidth_above_it(scenario_of):
    cluster = cluster_of(scenario_of())
    assert find_route(cluster, 0, 1).bytes_per_s / 450e9 == pytest.approx(0.8, abs=0.03)
    assert Collective(cluster, range(8), "all_reduce").run(2**34).to_dict()["busbw_GBps"] > 450


def test_an_80_gb_h100_has_81559_mib(memory):
    assert memory()["capacity_bytes"] == 81559 * 2**20


def test_peaks_are_dense(scenario_of):
    assert evaluate(scenario_of(tp=8)).peak_flops_per_s == 8 * 989e12


def test_kv_traffic_counts_kv_heads(scenario_of):
    def read_bytes(kv_heads):
        program = evaluate(scenario_of(model={"preset": "llama3.1-8b", "kv_heads": kv_heads}, kind="serving")).program
        return kernels_by_layer(program.inputs[0], "decode")[Attention()][-1].moved_bytes

    assert read_bytes(32) == 4 * read_bytes(8)


def test_windowed_layers_stop_growing(memory):
    cache_bytes = memory("dgx-h100", 1, "gpt-oss-120b", kind="serving", batch=1, input_len=9000, output_len=1000)[
        "kv_cache_bytes"
    ]
    assert cache_bytes == (18 * 10_000 + 18 * 128) * 2 * 8 * 64 * 2


def test_tied_embeddings_count_once_and_cost_the_same_flops():
    untied, tied = read_shape(SMALL), read_shape(SMALL | {"tied_embeddings": True})
    assert total_parameters(untied) - total_parameters(tied) == 64 * 1000
    assert training_flops_per_token(untied, 128) == training_flops_per_token(tied, 128)


def test_the_mlp_has_its_own_width_and_a_gate():
    assert dense_layer_parameters(read_shape(SMALL), 1) == 4 * 64 * 64 + 3 * 64 * 100 + 2 * 64


def test_norms_are_not_divided_by_tensor_parallelism():
    assert dense_layer_parameters(read_shape(SMALL), 4) == (4 * 64 * 64 + 3 * 64 * 100) / 4 + 2 * 64


def test_the_embedding_has_its_all_reduce(scenario_of):
    decode = evaluate(scenario_of(kind="serving", tp=2)).program.transfers[0]
    assert (decode.exchange.operation, decode.counts[0]) == ("all_reduce", 2 * 32 + 1)


def test_the_head_keeps_a_pipeline_from_scaling_linearly(scenario_of):
    one, eight = (evaluate(scenario_of(kind="serving", pp=pp, batch=8 * pp)).step_time_s / pp for pp in (1, 8))
    assert 4 < one / eight < 7.5


def test_the_heaviest_stage_counts_not_the_mean(scenario_of):
    even, uneven = (evaluate(scenario_of(pp=2, layers_per_stage=split)) for split in ([16, 16], [24, 8]))
    assert uneven.memory["total_bytes"] > 1.3 * even.memory["total_bytes"]
    assert uneven.step_time_s > 1.25 * even.step_time_s


def test_expert_weights_are_divided_by_ep_but_their_activations_are_not(memory):
    whole, spread = (memory("dgx-h100", 1, "mixtral-8x7b", dp=8, ep=ep) for ep in (1, 8))
    assert whole["weights_bytes"] - spread["weights_bytes"] == 7 * 32 * 3 * 4096 * 14336 * 2
    assert spread["activations_bytes"] == whole["activations_bytes"]


def test_gradient_width_is_the_stacks_and_can_be_overridden(memory):
    widths = [
        memory(**job)
        for job in ({"stack": "classic"}, {"stack": "standard"}, {"tables": {"stack": {"gradient_bytes": 2}}})
    ]
    assert [2 * each["gradients_bytes"] / each["weights_bytes"] for each in widths] == [2, 4, 2]


def test_buffers_eat_into_zeros_savings(memory):
    assert memory(dp=8, zero=3)["weights_bytes"] > 2 * memory(dp=8, zero=0)["weights_bytes"] / 8


def test_the_largest_batch_fits_and_one_more_does_not(scenario_of):
    served = scenario_of(kind="serving", input_len=4000, output_len=1000)
    most = evaluate(served).max_batch
    verdicts = [evaluate(served.changed({"job": {"batch": batch}})).memory["verdict"] for batch in (1, most, most + 1)]
    assert verdicts == ["fits", "tight", "does not fit"]
