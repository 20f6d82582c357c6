"""How far a prediction may be off, going by the published runs that are most like it."""

from typing import NamedTuple

import numpy as np

from ..core.arrays import Ints
from ..core.catalog import resource_table
from ..core.units import plural
from ..workload.shards import Shards

_MIN_TELLING_RUNS = 8  # fewer may agree by luck, so the same kind of job on other GPUs is heard too
_FAMILIES = {"blackwell-ultra": "blackwell", "blackwell-ultra-hgx": "blackwell"}


class ErrorBand(NamedTuple):
    share: float | None  # nine in ten like runs came within this; None if none was measured
    text: str


def kind_of_run(shards: Shards, architecture: str) -> str:
    experts = "mixture-of-experts " if shards.model.experts else "dense "
    return f"{experts}{shards.job.kind} on {_FAMILIES.get(architecture, architecture).capitalize()}"


def error_band(shards: Shards, placement: Ints) -> ErrorBand:
    cluster = shards.cluster
    gpus = [cluster.gpu_kinds[kind] for kind in np.flatnonzero(np.bincount(cluster.kind_of[placement]))]
    kinds = {kind_of_run(shards, gpu.architecture) for gpu in gpus}
    bands = resource_table("measurements", "accuracy.toml")["bands"]
    if unmeasured := sorted(kinds - set(bands)):
        return ErrorBand(None, f"No measurement is near this run ({unmeasured[0]}), so its error is unknown.")
    for scarce in [kind for kind in kinds if bands[kind]["runs"] < _MIN_TELLING_RUNS]:
        kinds |= {other for other in bands if other.partition(" on ")[0] == scarce.partition(" on ")[0]}
    kind = max(sorted(kinds), key=lambda name: bands[name]["share"])
    share, runs = bands[kind]["share"], plural(bands[kind]["runs"], "published run")
    return ErrorBand(share, f"On {runs} of {kind}, each left out of the fit, 90% of errors are under {share:.0%}.")
