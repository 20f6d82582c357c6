"""How far a prediction may be off, going by the published runs that are like it."""

from typing import NamedTuple

from ..core.catalog import resource_table
from ..core.units import plural
from ..scenario.records import Scenario
from ..workload.shards import Shards
from ..workload.traits import unusual_layers
from .neighbours import NeighbourCost
from .timing import Timing

_MIN_TELLING_RUNS = 8  # fewer may agree by luck, so the same kind of job on other GPUs is heard too
_MAX_EXTRAPOLATION = 2  # times the largest like run
_MIN_NOTED_SLOWDOWN = 0.02
_FAMILIES = {"blackwell-ultra": "blackwell", "blackwell-ultra-hgx": "blackwell"}
_TITLES = {"blackwell-rtx": "RTX Blackwell", "hopper-h20": "H20", "gb10": "GB10", "cdna3": "CDNA 3", "cdna4": "CDNA 4"}


class ErrorBand(NamedTuple):
    share: float | None  # nine in ten like runs came within this; None if none was measured
    text: str


def kind_of_run(shards: Shards, architecture: str) -> str:
    density = "mixture-of-experts" if shards.model.experts else "dense"
    family = _FAMILIES.get(architecture, architecture)
    return f"{density} {shards.job.kind} on {_TITLES.get(family, family.capitalize())}"


def coupled_gpus(shards: Shards) -> int:
    """How many GPUs wait for each other. More serving replicas make a run no harder to predict."""
    layout = shards.layout
    return max(layout.tp, layout.ep * layout.expert_tp) * layout.pp if shards.job.is_serving else layout.ranks


def _unlike_any_run(scenario: Scenario, shards: Shards, neighbours: NeighbourCost | None) -> str | None:
    if scenario.placement.moves:
        return "it has moved shards"
    if scenario.faults.failed or scenario.faults.slowed:
        return "it has faults"
    if neighbours and neighbours.slowdown >= _MIN_NOTED_SLOWDOWN:
        return "other jobs slow it"
    model, layout = shards.model, shards.layout
    if model.state_layers.any() or model.compress_ratios or (model.index_topk and not shards.job.is_serving):
        return f"it has {unusual_layers(model)[0]}"
    if not shards.job.is_serving and layout.optimizer == "muon":
        return "its optimizer is Muon"
    if "optimizer" in layout.offload:
        return "its optimizer runs on the CPU"
    return None


def error_band(scenario: Scenario, timing: Timing, neighbours: NeighbourCost | None) -> ErrorBand:
    def unknown(reason: str) -> ErrorBand:
        return ErrorBand(None, f"No measurement is near this run ({reason}), so its error is unknown.")

    cluster, shards = scenario.cluster, timing.program.shards
    gpus = [cluster.gpu_kinds[kind] for kind in cluster.kinds_among(timing.placement)]
    kinds = {kind_of_run(shards, gpu.architecture) for gpu in gpus}
    bands = resource_table("measurements", "accuracy.toml")["bands"]
    if unmeasured := sorted(kinds - set(bands)):
        return unknown(unmeasured[0])
    if reason := _unlike_any_run(scenario, shards, neighbours):
        return unknown(reason)
    for scarce in [kind for kind in kinds if bands[kind]["runs"] < _MIN_TELLING_RUNS]:
        kinds |= {other for other in bands if other.partition(" on ")[0] == scarce.partition(" on ")[0]}
    largest = max(bands[kind]["max_gpus"] for kind in kinds)
    if (size := coupled_gpus(shards)) > _MAX_EXTRAPOLATION * largest:
        return unknown(f"{size:,} GPUs work together in it, and at most {largest:,} in those like it")
    kind = max(sorted(kinds), key=lambda name: bands[name]["share"])
    share, runs = bands[kind]["share"], plural(bands[kind]["runs"], "published run")
    return ErrorBand(share, f"On {runs} of {kind}, each left out of the fit, 90% of errors are under {share:.0%}.")
