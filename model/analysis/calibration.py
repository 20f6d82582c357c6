"""Scales a system's link rates and latency so that its predicted collective passes through measured points."""

import numpy as np

from ..core.arrays import Floats
from ..core.errors import ShardscopeError
from ..core.units import bytes_text
from ..network.collectives import Collective
from ..scenario.records import Scenario, cluster_of
from .adapt import Adapted

MIN_TELLING_BYTES = 2**24  # smaller messages are mostly latency

# The factors that are tried, on the axes [rate, latency, measured point].
_RATES = np.geomspace(0.01, 4, 601)[:, None, None]
_LATENCIES = np.geomspace(0.1, 50, 81)[None, :, None]
_LATENCY_PULL = 0.01  # a run of large messages says nothing of latency, which should then stay as it is


def measured_devices(scenario: Scenario) -> list[int]:
    """Where the scenario's measured run stands on its system. Fewer than its ranks if the system cannot hold it."""
    assert scenario.measured
    wiring, used_per_host = cluster_of(scenario).wiring, scenario.measured.gpus_per_host
    gpus = np.arange(wiring.gpus)
    if used_per_host:
        host_size = wiring.per_unit([unit.machine.gpus_on_a_host for unit in wiring.kinds])[wiring.unit_of_gpu]
        place_on_host = (gpus - wiring.first_gpu[wiring.unit_of_gpu]) % host_size
        gpus = gpus[(place_on_host < used_per_host) & (host_size >= used_per_host)]
    return gpus[: scenario.measured.gpus].tolist()


def _best_factors(collective: Collective, sizes_bytes: Floats, times_us: Floats) -> dict[str, float]:
    """The [system.calibration] table that comes nearest to the points. Large messages weigh most."""
    tried = _RATES if sizes_bytes.max() >= MIN_TELLING_BYTES else np.ones((1, 1, 1))
    unchanged = np.ones_like(tried)
    if collective.topology.other_s_per_byte:
        # NVLink did not limit the run, so it is not known to be slow. If the run used it, it may have been faster.
        nvlink, other = np.maximum(tried, 1) if collective.topology.nvlink_s_per_byte else unchanged, tried
    else:
        nvlink, other = tried, unchanged
    errors = np.abs(np.log(collective.scaled_time_s(sizes_bytes, nvlink, other, _LATENCIES) * 1e6 / times_us))
    mean_error = np.average(errors, axis=2, weights=np.log2(sizes_bytes + 1) ** 3)
    loss = mean_error + _LATENCY_PULL * np.abs(np.log(_LATENCIES[..., 0]))
    rate, latency = np.unravel_index(loss.argmin(), loss.shape)
    best = {"nvlink": nvlink[rate], "other_links": other[rate], "latency": _LATENCIES[0, latency]}
    return {key: float(f"{factor.item():.3g}") for key, factor in best.items()}


def calibrated(scenario: Scenario) -> Adapted:
    measured = scenario.measured
    if measured is None:
        raise ShardscopeError("There is nothing to calibrate to: open the output of nccl-tests first.")
    plain = scenario.changed({"system": {"calibration": None}})
    if len(devices := measured_devices(plain)) < measured.gpus:
        on_each = f", {measured.gpus_per_host} on each host" if measured.gpus_per_host else ""
        raise ShardscopeError(f"The run had {measured.gpus} GPUs{on_each}, which this system does not have.")
    collective = Collective(cluster_of(plain), devices, measured.op)
    sizes_bytes, times_us = np.array(measured.points, dtype=float).T
    factors = _best_factors(collective, sizes_bytes, times_us)
    latency = f"{factors['latency']:g} times the latency"
    if sizes_bytes.max() < MIN_TELLING_BYTES:
        notice = f"Calibrated: {latency}. Rates need messages of {bytes_text(MIN_TELLING_BYTES)}."
    elif collective.topology.other_s_per_byte:
        notice = (
            f"Calibrated: PCIe and the network at {factors['other_links']:.0%} of the modelled rate, and {latency}."
        )
    else:
        notice = f"Calibrated: NVLink at {factors['nvlink']:.0%} of the modelled rate, and {latency}."
    return Adapted(plain.changed({"system": {"calibration": factors}}), notice)
