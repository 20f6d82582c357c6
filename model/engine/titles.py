"""The parts of a step and of a GPU's memory, in words."""

from ..cost.memory import Memory
from ..workload.schedules.schedule import Pass

CAUSE_TITLES = {
    "compute": "Compute",
    "tp": "Tensor traffic",
    "cp": "Context traffic",
    "ep": "Expert traffic",
    "pp": "Pipeline traffic",
    "dp": "Data traffic",
    "bubble": "Bubble",
    "optimizer": "Optimizer",
    "offload": "Offload traffic",
    "kv": "KV cache traffic",  # between two pools, and so outside any step
}
PART_TITLES = dict(
    zip(Memory._fields, ("Weights", "Gradients", "Optimizer", "Activations", "KV cache", "Reserve"), strict=True)
)
PASS_TITLES = {
    Pass.FORWARD: "Forward",
    Pass.BACKWARD: "Backward",
    Pass.INPUT_GRADIENT: "Backward, inputs",
    Pass.WEIGHT_GRADIENT: "Backward, weights",
}
