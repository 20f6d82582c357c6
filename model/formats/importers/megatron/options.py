"""Megatron-LM's flags for a job's features, optimizer, offload and dispatcher, in both directions."""

from collections.abc import Iterator
from typing import Any, get_args

from ....hardware.constants import Module
from ....workload.job import Feature, Job
from ..settings import Settings

# The flag and its value; True is a bare flag.
_FEATURE_FLAGS: dict[Feature, tuple[str, str | bool]] = {
    "fused_loss": ("cross-entropy-loss-fusion", True),
    "tp_overlap": ("tp-comm-overlap", True),
    "ep_overlap": ("overlap-moe-expert-parallel-comm", True),
    "part_graph": ("cuda-graph-impl", "transformer_engine"),
    "full_graph": ("cuda-graph-scope", "full_iteration"),
    "mxfp8": ("fp8-recipe", "mxfp8"),
    "balanced": ("moe-router-force-load-balancing", True),
}


def unknown_modules(flags: Settings) -> list[str]:
    return [name for name in flags.listed("recompute-modules") if name.isidentifier() and name not in get_args(Module)]


def option_keys(flags: Settings) -> dict[str, Any]:
    """Keys of [job]. None leaves the default."""
    features = [
        feature
        for feature, (name, value) in _FEATURE_FLAGS.items()
        if (name in flags if value is True else flags.choice(name, {str(value): True}))
    ]
    is_flex = flags.choice("moe-token-dispatcher-type", {"flex": True, "alltoall": False})
    is_offloaded = "optimizer-cpu-offload" in flags
    # These say what the model takes for granted, or follow from a flag that it reads.
    flags.choice("transformer-impl", {"transformer_engine": True})
    flags.choice("fp8-recipe", {"delayed": True, "tensorwise": True})
    flags.pass_over(["moe-enable-deepep"])
    if "full_graph" in features:
        flags.pass_over(["cuda-graph-impl"])
    if is_offloaded:
        flags.pass_over(["use-precision-aware-optimizer"])
    if flags.maybe("mtp-num-layers"):
        features.append("mtp")
    backend = "hybridep" if flags.text("moe-flex-dispatcher-backend") == "hybridep" else "deepep"
    return {
        "features": features or None,
        "dispatcher": backend if is_flex else None,
        "optimizer": flags.choice("optimizer", {"muon": "muon", "dist_muon": "muon", "adam": None}),
        "offload": ["optimizer"] if is_offloaded or "cpu-optimizer" in flags else None,
        "recompute_modules": [name for name in flags.listed("recompute-modules") if name in get_args(Module)] or None,
    }


def option_flags(job: Job, has_experts: bool, mtp_layers: int) -> dict[str, Any]:
    flags: dict[str, Any] = dict(_FEATURE_FLAGS[feature] for feature in job.features if feature in _FEATURE_FLAGS)
    if "full_graph" in job.features:
        flags["cuda-graph-impl"] = "local"
    if has_experts and job.dispatcher != "alltoall":
        flags |= {"moe-token-dispatcher-type": "flex", "moe-flex-dispatcher-backend": job.dispatcher}
    if "optimizer" in job.offload:
        flags |= {"optimizer-cpu-offload": True, "use-precision-aware-optimizer": True}
    return flags | {
        "mtp-num-layers": mtp_layers or None,
        "optimizer": job.optimizer == "muon" and "muon",
        "recompute-modules": (job.recompute == "selective" and job.recompute_modules) or None,
    }


def options_without_flags(job: Job) -> Iterator[str]:
    if job.finetune != "full":
        yield f"Fine-tuning with {job.finetune}: these flags train every weight."
    if job.optimizer not in ("adam", "muon"):
        yield f"The optimizer {job.optimizer}: these flags give Adam in FP32."
    if offloaded := [each for each in job.offload if each != "optimizer"]:
        yield f"Offload of {' and '.join(offloaded)}."
    if features := [each for each in job.features if each not in (*_FEATURE_FLAGS, "mtp")]:
        yield f"These features: {', '.join(features)}."
