"""Scales a system's link rates and latency so that its predicted collective passes through measured points."""

import numpy as np

from .adapt import Adapted
from .errors import ShardscopeError
from .network.collectives import Collective
from .scenario import Scenario, cluster_of

_RATES = np.geomspace(0.01, 4, 601)[:, None, None]
_LATENCIES = np.geomspace(0.1, 50, 81)[None, :, None]
_LATENCY_PULL = 0.01  # a run of large messages says nothing of latency, which should then stay as it is


def calibrated(scenario: Scenario) -> Adapted:
    measured = scenario.measured
    if measured is None:
        raise ShardscopeError("There is nothing to calibrate to: open the output of nccl-tests first.")
    plain = scenario.changed({"system": {"calibration": None}})
    cluster = cluster_of(plain)
    collective = Collective(cluster, range(measured.gpus), measured.op)
    sizes, times_us = np.array(measured.points, dtype=float).T
    # Links that the run did not strain are not known to be slow, but all that it used were at least as fast as it.
    used = np.array([collective.reach.nvlink_s_per_byte, collective.reach.other_s_per_byte]) > 0
    limiting = 1 if used[1] else 0
    rates = [
        _RATES if tier == limiting else np.maximum(_RATES, 1) if used[tier] else np.ones_like(_RATES) for tier in (0, 1)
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
    notice = f"Calibrated: {links} at {values[limiting]:.0%} of the modelled rate, and {values[2]:g} times the latency."
    return Adapted(
        plain.changed(
            {"system": {"calibration": dict(zip(("nvlink", "other_links", "latency"), values, strict=True))}}
        ),
        notice,
    )
