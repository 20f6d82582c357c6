"""Scales a system's link rates and latency so that its predicted collective passes through measured points."""

import numpy as np

from ..core.errors import ShardscopeError
from ..core.units import bytes_text
from ..network.collectives import Collective
from ..scenario.records import Scenario, cluster_of
from .adapt import Adapted

_RATES = np.geomspace(0.01, 4, 601)[:, None, None]
_LATENCIES = np.geomspace(0.1, 50, 81)[None, :, None]
MIN_TELLING_BYTES = 2**24  # smaller messages are mostly latency
_LATENCY_PULL = 0.01  # a run of large messages says nothing of latency, which should then stay as it is


def measured_devices(scenario: Scenario) -> list[int]:
    """Where the scenario's measured run stands on its system. Fewer than its ranks if the system cannot hold it."""
    assert scenario.measured
    cluster, most = cluster_of(scenario), scenario.measured.gpus_per_host
    wiring, gpus = cluster.wiring, np.arange(cluster.wiring.gpus)
    on_a_host = wiring.per_unit([unit.machine.gpus_on_a_host for unit in wiring.kinds])[wiring.unit_of_gpu]
    if most:
        gpus = gpus[(gpus - wiring.first_gpu[wiring.unit_of_gpu]) % on_a_host < most * (on_a_host >= most)]
    return gpus[: scenario.measured.gpus].tolist()


def calibrated(scenario: Scenario) -> Adapted:
    measured = scenario.measured
    if measured is None:
        raise ShardscopeError("There is nothing to calibrate to: open the output of nccl-tests first.")
    plain = scenario.changed({"system": {"calibration": None}})
    if len(devices := measured_devices(plain)) < measured.gpus:
        on_each = f", {measured.gpus_per_host} on each host" if measured.gpus_per_host else ""
        raise ShardscopeError(f"The run had {measured.gpus} GPUs{on_each}, which this system does not have.")
    collective = Collective(cluster_of(plain), devices, measured.op)
    sizes, times_us = np.array(measured.points, dtype=float).T
    # Links that the run did not strain are not known to be slow, but all that it used were at least as fast as it.
    used = np.array([collective.topology.nvlink_s_per_byte, collective.topology.other_s_per_byte]) > 0
    limiting = 1 if used[1] else 0
    shows_rates = sizes.max() >= MIN_TELLING_BYTES
    tried = _RATES if shows_rates else np.ones((1, 1, 1))
    rates = [
        tried if tier == limiting else np.maximum(tried, 1) if used[tier] else np.ones_like(tried) for tier in (0, 1)
    ]
    errors = np.abs(np.log(collective.scaled_time_s(sizes, rates[0], rates[1], _LATENCIES) * 1e6 / times_us))
    loss = np.average(errors, axis=2, weights=np.log2(sizes + 1) ** 3) + _LATENCY_PULL * np.abs(
        np.log(_LATENCIES[..., 0])
    )
    rate, latency = np.unravel_index(loss.argmin(), loss.shape)
    values = [
        float(f"{value:.3g}") for value in (rates[0][rate].item(), rates[1][rate].item(), _LATENCIES[0, latency].item())
    ]
    links = "PCIe and the network" if limiting else "NVLink"
    notice = (
        f"Calibrated: {links} at {values[limiting]:.0%} of the modelled rate, and {values[2]:g} times the latency."
        if shows_rates
        else f"Calibrated: {values[2]:g} times the latency. Rates need messages of {bytes_text(MIN_TELLING_BYTES)}."
    )
    return Adapted(
        plain.changed(
            {"system": {"calibration": dict(zip(("nvlink", "other_links", "latency"), values, strict=True))}}
        ),
        notice,
    )
