"""The kinds of layer beyond attention and the MLP, against figures worked out by hand on toy models of width 64.

A training micro-batch has 256 tokens. A decode step has 8 requests with 128 tokens each.
"""

import numpy as np
import pytest
from shardscope.model import ShardscopeError, evaluate, plan
from shardscope.model.core.terms import plain, traced
from shardscope.model.cost.compute import kernels_by_layer
from shardscope.model.workload.job import ParallelConfig
from shardscope.model.workload.layers import blocks_of
from shardscope.model.workload.layers.attention import Attention
from shardscope.model.workload.layers.compressed_attention import CompressedAttention
from shardscope.model.workload.layers.experts import Experts
from shardscope.model.workload.layers.gated_delta import GatedDelta
from shardscope.model.workload.layers.hyper_connections import HyperConnections
from shardscope.model.workload.layers.indexer import Indexer
from shardscope.model.workload.layers.mamba import Mamba
from shardscope.model.workload.layers.norms import Norms
from shardscope.model.workload.layers.sparse_attention import SparseAttention
from shardscope.model.workload.model_table import read_shape, write_shape
from shardscope.model.workload.operations import DotProductAttention, KeySelection, MicroBatch
from shardscope.model.workload.rules import valid_tensor_degrees
from shardscope.model.workload.traits import unusual_layers

DENSE = {"layers": 4, "hidden": 64, "heads": 4, "kv_heads": 2, "ffn": 128, "vocab": 1000}
ROUTED = {"experts": 8, "experts_per_token": 2, "expert_ffn": 32}
INDEX = {"index_topk": 32, "index_heads": 2, "index_head_dim": 8}
# Keys are 2 × 8 = 16 wide and values 4 × 16 = 64, so 96 channels are convolved and 96 + 64 + 8 = 168 projected.
DELTA = DENSE | {"linear_heads": 4, "linear_key_heads": 2, "linear_key_dim": 8, "linear_value_dim": 16}
DELTA |= {"full_attention_every": 4, "attention_gate": True}
# Values are 8 × 16 = 128 wide and keys 2 × 8 = 16, so 160 channels are convolved and 160 + 128 + 8 = 296 projected.
MAMBA = DENSE | ROUTED | {"mamba_heads": 8, "mamba_head_dim": 16, "mamba_state_dim": 8, "mamba_groups": 2}
MAMBA |= {
    "layer_pattern": "M*-E",
    "gated_mlp": False,
    "expert_latent": 16,
    "shared_experts": 1,
    "shared_expert_ffn": 48,
}
SPARSE = DENSE | INDEX | {"q_lora_rank": 32, "kv_lora_rank": 16, "qk_nope": 12, "qk_rope": 4, "v_head_dim": 8}
COMPRESSED = DENSE | ROUTED | INDEX | {"kv_heads": 1, "q_lora_rank": 32, "o_lora_rank": 8, "o_groups": 2}
COMPRESSED |= {"sliding_window": 16, "compress_ratios": [0, 4, 128, 4], "residual_streams": 2}
UNEVEN = DENSE | {"sliding_window": 32, "full_attention_every": 2, "full_kv_heads": 1, "full_head_dim": 32}
UNEVEN |= {"full_shares_kv": True, "windowed_sinks": True}
NARROW_VALUES = DENSE | {"v_head_dim": 8, "qk_norm_across_heads": True}
MODELS = {"delta": DELTA, "mamba": MAMBA, "sparse": SPARSE, "compressed": COMPRESSED, "uneven": UNEVEN}

TRAINING, PREFILL = MicroBatch("training", 256, 1, 256), MicroBatch("prefill", 256, 1, 256)
DECODE = MicroBatch("decode", 8, 8, 128)
SERVING = {"kind": "serving", "batch": 8, "input_len": 100, "output_len": 56}


@pytest.mark.parametrize(
    ("model", "layer", "tp", "count"),
    [
        (DELTA, GatedDelta(), 1, 64 * 168 + 64 * 64 + 96 * 4 + 8 + 16),
        (DELTA, GatedDelta(), 2, 64 * 84 + 32 * 64 + 48 * 4 + 4 + 16),  # the heads share one norm
        (DELTA, Attention(), 1, 64 * (64 + 64 + 64) + 64 * 64),  # queries, the gate, keys and values
        (MAMBA, Mamba(), 1, 64 * 296 + 128 * 64 + 160 * 5 + 24 + 128),
        (MAMBA, Mamba(), 4, 64 * 82 + 32 * 64 + 48 * 5 + 6 + 32),  # with a whole copy of one group
        (MAMBA, Norms(1), 1, 64),
        (MAMBA, Experts(), 1, 8 * 64 + 2 * 64 * 16 + 2 * 64 * 48 + 8 * 2 * 16 * 32),
        (SPARSE, Indexer(), 4, 32 * 16 + 64 * 8 + 16 + 64 * 2),
        (COMPRESSED, CompressedAttention(), 1, 64 * 48 + 48 + 32 * 64 + 64 * 8 + 16 * 64 + 4),
        (COMPRESSED, CompressedAttention(), 2, 64 * 48 + 48 + 32 * 32 + 32 * 8 + 8 * 64 + 2),
        (COMPRESSED, CompressedAttention(4), 1, 6708 + 64 * 64 + 9 * 16),
        (COMPRESSED, CompressedAttention(128), 1, 6708 + 64 * 32 + 129 * 16),
        (COMPRESSED, Indexer(4), 1, 64 * 32 + 9 * 8 + 32 * 16 + 64 * 2),
        (COMPRESSED, HyperConnections(), 2, 2 * (8 * 128 + 8 + 3)),
        (UNEVEN, Attention(is_windowed=True), 1, 64 * 128 + 64 * 64 + 4),
        (UNEVEN, Attention(), 1, 64 * (128 + 32) + 128 * 64),
        (NARROW_VALUES, Attention(), 1, 64 * (64 + 32 + 16) + 32 * 64 + 96),
    ],
)
def test_parameters(model, layer, tp, count):
    assert sum(layer.parameters(read_shape(model), ParallelConfig(tp=tp))) == count


def name_of(operation):
    return {DotProductAttention: "attention", KeySelection: "selection"}.get(type(operation)) or operation.name


@pytest.mark.parametrize(
    ("model", "layer", "batch", "tp", "name", "flops"),
    [
        (DELTA, GatedDelta(), TRAINING, 1, "gated-delta input", 2 * 256 * 64 * 168),
        (DELTA, GatedDelta(), TRAINING, 1, "gated-delta recurrence", 2 * 256 * 3 * 4 * 8 * 16),
        (DELTA, GatedDelta(), DECODE, 2, "gated-delta recurrence", 2 * 8 * 3 * 2 * 8 * 16),
        (MAMBA, Mamba(), PREFILL, 1, "Mamba recurrence", 2 * 256 * 2 * 8 * 16 * 8),
        (MAMBA, Mamba(), PREFILL, 2, "Mamba output", 2 * 256 * 64 * 64),
        (MAMBA, Experts(), TRAINING, 1, "experts up", 2 * 512 * 16 * 32),
        (MAMBA, Experts(), TRAINING, 2, "into the experts' latent", 2 * 128 * 64 * 16),
        (SPARSE, Indexer(), PREFILL, 2, "selection", 2 * 256 * 128 * 2 * 8),
        (SPARSE, Indexer(), TRAINING, 1, "selection", 2 * 256 * (128 + 30 + 30) / 3 * 2 * 8),
        (SPARSE, Indexer(), DECODE, 1, "selection", 2 * 8 * 128 * 2 * 8),
        # 224 queries meet 32 keys, and the first 32 meet 16. A key is 20 wide in the latent, and a value 16.
        (SPARSE, SparseAttention(), PREFILL, 1, "attention", 2 * 256 * 30 * 4 * (20 + 16)),
        (SPARSE, SparseAttention(), DECODE, 2, "attention", 2 * 8 * 32 * 2 * (20 + 16)),
        (COMPRESSED, CompressedAttention(), PREFILL, 1, "attention", 4 * 256 * 15.5 * 64),
        # Half of the queries have 32 pooled keys or more to choose from, and the others 16 on average.
        (COMPRESSED, CompressedAttention(4), PREFILL, 1, "attention", 4 * 256 * (15.5 + 24) * 64),
        (COMPRESSED, CompressedAttention(128), DECODE, 1, "attention", 4 * 8 * (16 + 1) * 64),
        (COMPRESSED, CompressedAttention(), PREFILL, 1, "output by groups", 2 * 256 * 2 * 32 * 8),
        (COMPRESSED, Indexer(4), DECODE, 1, "selection", 2 * 8 * 32 * 2 * 8),
        (COMPRESSED, HyperConnections(), PREFILL, 1, "stream mixing", 2 * 2 * 256 * 128 * 8),
        (UNEVEN, Attention(), PREFILL, 1, "attention", 4 * 256 * 128 * 4 * 32),
        (NARROW_VALUES, Attention(), PREFILL, 1, "attention", 2 * 256 * 128 * 4 * (16 + 8)),
    ],
)
def test_flops(model, layer, batch, tp, name, flops):
    operations = layer.operations(read_shape(model), ParallelConfig(tp=tp), batch)
    assert {name_of(each): each.flops for each in operations}[name] == pytest.approx(flops)


@pytest.mark.parametrize(
    ("model", "layer", "tp", "bytes_of_a_token"),
    [
        (DELTA, GatedDelta(), 1, 2 * (168 + 96 + 64 + 64)),
        (DELTA, GatedDelta(), 2, 168 + 96 + 64 + 64),
        (DELTA, Attention(), 1, 2 * (64 + 64 + 64 + 2 * 64)),  # Q, K and V, the output, the gate and their product
        (MAMBA, Mamba(), 1, 2 * (296 + 160 + 128 + 128)),
        (MAMBA, Norms(1), 1, 2 * 2 * 64),
        (SPARSE, Indexer(), 2, 2 * (16 + 8 + 2) + 4 * 30),
        (COMPRESSED, CompressedAttention(4), 1, 2 * (2 * 48 + 64 + 64 + 64 + 16)),
        (COMPRESSED, HyperConnections(), 1, 2 * 2 * (128 + 64)),
    ],
)
def test_saved_bytes(model, layer, tp, bytes_of_a_token):
    assert layer.saved_bytes(read_shape(model), ParallelConfig(tp=tp), TRAINING).activations == 256 * bytes_of_a_token


@pytest.mark.parametrize(
    ("model", "layer", "tp", "elements", "state_bytes"),
    [
        (DELTA, GatedDelta(), 1, 0, 4 * 512 + 2 * 96 * 4),
        (DELTA | {"state_bits": 16}, GatedDelta(), 2, 0, 2 * 256 + 2 * 48 * 4),
        (MAMBA, Mamba(), 1, 0, 4 * 1024 + 2 * 160 * 4),
        (SPARSE, SparseAttention(), 2, 256 * 20, 0),
        (SPARSE, Indexer(), 2, 256 * 8, 0),
        (COMPRESSED, CompressedAttention(), 2, 16 * 16, 0),
        (COMPRESSED, CompressedAttention(4), 2, (16 + 64) * 16, 4 * 8 * 64),  # 8 tokens' vectors and gates wait
        (COMPRESSED, CompressedAttention(128), 1, (16 + 2) * 16, 4 * 128 * 32),
        (COMPRESSED, Indexer(4), 1, 64 * 8, 4 * 8 * 32),
        (UNEVEN, Attention(), 2, 256 * 64, 0),  # keys and values differ by their norms, so both are kept
        (NARROW_VALUES, Attention(), 2, 256 * 24, 0),
    ],
)
def test_what_a_request_of_256_tokens_keeps(model, layer, tp, elements, state_bytes):
    shape, job = read_shape(model), ParallelConfig(tp=tp)
    assert (layer.cached_elements(shape, job, 256), layer.state_bytes(shape, job)) == (elements, state_bytes)


@pytest.fixture
def run(scenario_of):
    return lambda model, **job: evaluate(scenario_of(model=model, **{"seq_len": 256} | job))


def test_the_state_takes_memory_whatever_the_caches_format(run):
    for kv_precision, width in (("bf16", 2), ("fp8", 1)):
        memory = run(DELTA, **SERVING, kv_precision=kv_precision).memory
        assert memory["kv_cache_bytes"] == 8 * (3 * 2816 + 156 * 64 * width)


@pytest.mark.parametrize(
    ("model", "job", "layer", "name", "moved_bytes"),
    [
        (DELTA, SERVING, GatedDelta(), "gated-delta recurrence", 8 * 2 * 2816),
        (DELTA, {}, GatedDelta(), "gated-delta recurrence", 2 * 256 * (4 * (56 + 96 + 384 + 4) + 64)),
        (MAMBA, {}, Mamba(), "Mamba recurrence", 2 * 256 * (384 + 64 + 48 + 1024)),
        (SPARSE, SERVING, SparseAttention(), "attention", 8 * 32 * 20 * 2),
        (SPARSE, SERVING, Indexer(), "indexer", 8 * 128 * (8 * 2 + 16)),
    ],
)
def test_bytes_moved(run, model, job, layer, name, moved_bytes):
    program = run(model, **job).program
    kernels = kernels_by_layer(program.inputs[0], program.phase)[layer]
    assert {kernel.name: kernel.moved_bytes for kernel in kernels}[name] == moved_bytes


def test_sparse_attention_gains_nothing_from_fewer_than_64_heads(run):
    def attention_s(tp):
        inputs = run({"preset": "deepseek-v3.2"}, **SERVING, tp=tp).program.inputs[0]
        return kernels_by_layer(inputs, "decode")[SparseAttention()][-1].time_s

    assert attention_s(1) > attention_s(2) == pytest.approx(attention_s(8))


@pytest.mark.parametrize(
    ("model", "job", "name", "sent_bytes"),
    [
        # Forward and back, four layers of one part each sum once, and the two ends once each.
        (MAMBA, {"tp": 2, "sequence_parallel": False}, "tensor all-reduce", (2 * 4 + 2) * 32768),
        (DELTA, {"tp": 2, "sequence_parallel": False}, "tensor all-reduce", (2 * 8 + 2) * 32768),
        (COMPRESSED, {"tp": 2, "sequence_parallel": False}, "tensor all-reduce", (2 * 4 + 2) * 32768),
        (DELTA, {"cp": 2}, "context KV exchange", 3 * 2 * 256 * (3 * (168 + 64) / 2 + 64)),
        (SPARSE | {"shared_index_ids": [1]}, {"cp": 2}, "context KV exchange", 3 * 2 * 256 * (4 * 20 + 3 * 8)),
        (COMPRESSED, {"cp": 2}, "context KV exchange", 3 * 2 * 256 * (2 * (4 + 2) + 1 / 8)),
        (MAMBA, {"dp": 2, "ep": 2}, "expert all-to-all", 4 * 2 * 512 * 16),
        (COMPRESSED, {"pp": 2}, "pipeline send", 2 * 32768),
    ],
)
def test_bytes_exchanged(run, model, job, name, sent_bytes):
    transfers = {each.exchange.name: each for each in run(model, **job).program.transfers}
    assert transfers[name].size_bytes[0] * transfers[name].counts[0] == pytest.approx(sent_bytes)


def test_experts_in_fp4_beside_matrices_in_fp8(run):
    mixed = DENSE | ROUTED | {"weights_precision": "fp4", "quantized_layers": "experts"}

    def saving(precision):
        wide, narrow = (run(mixed | {"dense_weights_fp8": on}, **SERVING, precision=precision) for on in (False, True))
        return wide.memory["weights_bytes"] - narrow.memory["weights_bytes"]

    assert (saving("fp4"), saving("bf16")) == (4 * (64 * 128 + 64 * 64 + 8 * 64 + 128), 0)


@pytest.mark.parametrize(
    ("model", "kinds"),
    [
        (DELTA, {"dense layer": [3], "gated-delta dense layer": [0, 1, 2]}),
        (
            MAMBA | {"layers": 6},
            {"Mamba layer": [0, 4], "attention layer": [1, 5], "dense layer": [2], "expert layer": [3]},
        ),
        (SPARSE | {"shared_index_ids": [1, 3]}, {"indexing dense layer": [0, 2], "sparse dense layer": [1, 3]}),
        (
            COMPRESSED,
            {"windowed expert layer": [0], "4:1 compressed expert layer": [1, 3], "128:1 compressed expert layer": [2]},
        ),
    ],
)
def test_which_layers_are_of_which_kind(model, kinds):
    blocks = blocks_of(read_shape(model))
    assert {block.name: np.flatnonzero(is_it).tolist() for block, is_it in blocks.items()} == kinds


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("batch", [TRAINING, DECODE], ids=["training", "decode"])
def test_numbers_arrays_and_terms_agree(name, batch):
    shape = read_shape(MODELS[name])

    def figures(layer, model, job):
        return [
            sum(layer.parameters(model, job)),
            sum(operation.flops for operation in layer.operations(model, job, batch)),
            layer.saved_bytes(model, job, batch).activations,
            layer.cached_elements(model, job, 256) + layer.state_bytes(model, job),
            sum(layer.syncs(model, job, batch.phase)),
        ]

    for layer in {layer for block in blocks_of(shape) for layer in block.layers}:
        numbers = figures(layer, shape, ParallelConfig(tp=2, cp=2))
        arrays = figures(layer, shape, ParallelConfig(tp=np.array([1, 2]), cp=np.array([1, 2])))
        terms = figures(layer, traced(shape), traced(ParallelConfig(tp=2, cp=2)))
        assert [np.ravel(each)[-1] for each in arrays] == pytest.approx(numbers)
        assert list(map(plain, terms)) == pytest.approx(numbers)


@pytest.mark.parametrize("name", MODELS)
def test_each_kind_is_planned_and_saved(scenario_of, name):
    scenario = scenario_of(model=MODELS[name], seq_len=256, global_batch=8)
    assert read_shape(write_shape(scenario.model)) == scenario.model
    assert evaluate(plan(scenario, pin=["pp", "vpp", "zero", "micro_batch", "recompute"]).best[0]).runnable


@pytest.mark.parametrize(
    ("model", "degrees", "words"),
    [
        (DELTA, [1, 2], "2 linear key heads"),
        (COMPRESSED, [1, 2], "2 output groups"),
        (MAMBA | {"mamba_heads": 6}, [1, 2], "6 Mamba heads"),
    ],
)
def test_tensor_parallelism_must_divide_every_kind_of_head(run, model, degrees, words):
    assert valid_tensor_degrees(read_shape(model)) == degrees
    assert f"{words} do not divide by TP 4" in run(model, tp=4).to_dict()["problems"][0]


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (DENSE | {"linear_heads": 4}, "also needs model.linear_key_heads"),
        (DELTA | {"sliding_window": 8}, "does not go with model.sliding_window"),
        (DELTA | {"linear_heads": 0}, "model.linear_key_heads also needs model.linear_heads"),
        (MAMBA | {"layer_pattern": "MA"}, "has 'A'; its letters are M for Mamba"),
        (DENSE | {"layer_pattern": "*E"}, "needs model.experts"),
        (MAMBA | {"mamba_groups": 3}, "multiple of model.mamba_groups"),
        (DENSE | INDEX, "needs latent attention"),
        (COMPRESSED | {"compress_ratios": [8]}, "one of 0, 4, 128"),
        (COMPRESSED | {"kv_heads": 2}, "one KV head"),
    ],
)
def test_a_shape_that_makes_no_sense_is_refused(model, words):
    with pytest.raises(ShardscopeError, match=words):
        read_shape(model)


def test_what_a_plain_description_would_leave_out_is_named():
    assert unusual_layers(read_shape(DENSE | ROUTED)) == []
    assert unusual_layers(read_shape(DELTA)) == ["gated-delta layers", "a gate on attention's output"]
    assert all(unusual_layers(read_shape(model)) for model in MODELS.values())
