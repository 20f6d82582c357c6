"""The constants that the fit may move, each with a prior and a physically plausible range."""

from typing import NamedTuple


class Free(NamedTuple):
    path: str
    prior: float
    low: float
    high: float


COLLECTIVES = [
    Free("architectures.pascal.collective_latency_scale", 3.0, 1, 6),
    Free("architectures.ampere.collective_latency_scale", 1.4, 0.5, 3),
    Free("architectures.hopper.collective_latency_scale", 1.0, 0.5, 3),
    Free("architectures.blackwell.collective_latency_scale", 1.4, 0.5, 3),
    Free("architectures.hopper.in_switch_efficiency", 0.85, 0.6, 1),
    Free("architectures.blackwell.in_switch_efficiency", 0.74, 0.6, 1),
    Free("collectives.pipelining", 1.0, 0.3, 2),
    Free("collectives.all_to_all_nvlink_efficiency", 0.9, 0.6, 1),
    Free("collectives.send_efficiency", 0.85, 0.6, 1),
]
TRAINING = [
    Free("architectures.volta.matmul_efficiency", 0.5, 0.3, 0.8),
    Free("architectures.ampere.matmul_efficiency", 0.82, 0.6, 0.92),
    Free("architectures.ada.matmul_efficiency", 0.85, 0.6, 0.97),
    Free("architectures.hopper.matmul_efficiency", 0.67, 0.5, 0.85),
    Free("architectures.blackwell.matmul_efficiency", 0.55, 0.4, 0.8),
    Free("architectures.blackwell-ultra.matmul_efficiency", 0.6, 0.4, 0.8),
    Free("architectures.cdna3.matmul_efficiency", 0.42, 0.3, 0.5),
    Free("architectures.ampere.flash_attention_efficiency", 0.5, 0.25, 0.7),
    Free("architectures.ada.flash_attention_efficiency", 0.7, 0.4, 0.9),
    Free("architectures.hopper.flash_attention_efficiency", 0.3, 0.15, 0.5),
    Free("architectures.hopper.attention_efficiency", 0.45, 0.3, 0.7),
    Free("architectures.blackwell.attention_efficiency", 0.42, 0.3, 0.7),
    Free("architectures.blackwell-ultra.attention_efficiency", 0.5, 0.3, 0.7),
    Free("architectures.hopper.attention_half_rate_tokens", 700, 100, 3000),
    Free("stacks.classic.elementwise_passes", 1.3, 0.8, 2),
    Free("stacks.classic.launch_ms", 2, 0.5, 4),
    Free("stacks.classic.gradient_traffic_passes", 1.5, 1, 4),
    Free("stacks.standard.elementwise_passes", 1.2, 0.8, 2),
    Free("stacks.standard.adapter_passes", 4, 1, 10),
    Free("stacks.standard.quantizing_passes", 0.5, 0, 2),
    Free("stacks.standard.launch_ms", 1.3, 0.5, 3),
    Free("stacks.standard.microbatch_ms", 1, 0, 5),
    Free("stacks.standard.expert_launch_ms", 6, 1, 15),
    Free("stacks.standard.fsdp_overlap", 0.85, 0.65, 1),
    Free("stacks.tuned.matmul_speedup", 1.15, 1, 1.3),
    Free("stacks.tuned.elementwise_passes", 0.8, 0.5, 1),
    Free("stacks.tuned.launch_ms", 0.6, 0.1, 2),
    Free("stacks.tuned.expert_launch_ms", 5, 1, 15),
    Free("stacks.tuned.tp_overlap", 0.66, 0.3, 0.95),
    Free("stacks.tuned.ep_overlap", 0.15, 0, 0.6),
    Free("stacks.tuned.dp_overlap", 0.85, 0.6, 1),
    Free("features.compiled.elementwise_passes", 0.9, 0.5, 1.3),
    Free("features.tp_overlap.tp_overlap", 0.5, 0.2, 0.9),
    Free("features.ep_overlap.ep_overlap", 0.6, 0.2, 0.9),
    Free("features.part_graph.graphed_share", 0.3, 0.1, 0.8),
    Free("features.mxfp8.quantizing_passes", 1, 0.6, 3),
    Free("features.fp8_attention.attention_speedup", 1.3, 1, 1.8),
    Free("kernels.replica_spread", 0.01, 0, 0.04),
    Free("kernels.operand_passes", 1.1, 0.5, 3),
    Free("kernels.score_bytes", 13, 6, 24),
    Free("kernels.expert_efficiency", 0.85, 0.5, 1),
    Free("kernels.launches_per_expert", 0.03, 0, 0.2),
    Free("kernels.routing_bytes", 8, 3, 24),
    Free("kernels.low_precision_efficiency", 0.95, 0.7, 1),
    Free("kernels.per_operation_recompute", 0.5, 0.2, 0.8),
]
MEMORY = [
    Free("stacks.standard.fragmentation", 0.05, 0.02, 0.15),
    Free("stacks.standard.runtime_gib", 1.5, 1, 3),
    Free("stacks.classic.runtime_gib", 2, 1, 4),
    Free("frameworks.deepspeed.habits.fragmentation", 0.08, 0.02, 0.12),
    Free("frameworks.torchtitan.habits.fragmentation", 0.08, 0.02, 0.12),
    Free("frameworks.transformers.habits.fragmentation", 0.08, 0.02, 0.12),
    Free("frameworks.transformers.habits.logit_bytes", 14, 10, 15),
    Free("frameworks.nanotron.habits.logit_bytes", 12, 10, 17),
]
# For each architecture, the priors of its matmuls' efficiency and of a short kernel's time in µs.
_SERVED_ON = {"ampere": (0.75, 6), "ada": (0.7, 3.5), "hopper": (0.63, 3.5), "blackwell": (0.53, 3), "cdna3": (0.4, 4)}
_ENGINES = "vllm", "sglang", "tensorrt-llm"
SERVING = [
    *(Free(f"architectures.{name}.serving_matmul_efficiency", at, 0.3, 0.9) for name, (at, _) in _SERVED_ON.items()),
    Free("architectures.hopper.fp8_attention_speedup", 1.2, 1, 1.8),
    Free("architectures.blackwell.fp8_attention_speedup", 1.6, 1, 1.9),
    *(Free(f"architectures.{name}.serving_memory_efficiency", 0.78, 0.45, 0.92) for name in _SERVED_ON),
    *(Free(f"architectures.{name}.serving_kernel_us", us, 2, 10) for name, (_, us) in _SERVED_ON.items()),
    *(Free(f"engines.{name}.prefill_launch_ms", 0.7, 0.2, 2) for name in _ENGINES),
    *(Free(f"engines.{name}.step_ms", 0.3, 0, 2) for name in _ENGINES),
    *(Free(f"engines.{name}.sequence_us", 6, 0, 20) for name in _ENGINES),
    Free("serving.kernels_per_layer", 10, 3, 20),
    Free("serving.kernels_per_expert_layer", 18, 6, 40),
    Free("serving.graphed_launch_ms", 0.25, 0.05, 1),
    Free("serving.decode_attention_efficiency", 0.15, 0.01, 0.5),
    Free("serving.expert_efficiency", 0.8, 0.4, 1),
    Free("serving.routing_bytes", 6, 2, 24),
    Free("serving.widening_slowdown", 1.2, 1, 2),
    Free("serving.draft_ms", 0.3, 0, 2),
    Free("serving.collective_latency_share", 0.8, 0.3, 1.5),
    Free("serving.network_reduce_us", 30, 0, 100),
    Free("serving.dispatch_us", 25, 15, 60),
    Free("serving.network_dispatch_us", 50, 0, 200),
    Free("serving.batch_overlap", 0.8, 0.3, 1),
    Free("serving.waiting_steps", 1.8, 0.5, 3),
    Free("serving.handover_ms", 150, 0, 400),
    Free("serving.drain", 0.3, 0, 1),
    Free("stacks.classic.repeated_kv_reads", 1.0, 0, 1),
]
