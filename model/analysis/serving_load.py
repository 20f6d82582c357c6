"""The four ways to state a serving job's load, and the change from one to another."""

import math

from ..engine.evaluator import evaluate
from ..scenario.records import Scenario
from ..workload.job import Job

_OPTIONAL_LOAD_KEYS = ("request_rate", "concurrency", "requests")
LOAD_KEYS = (*_OPTIONAL_LOAD_KEYS, "batch")  # the first that is set counts
_STARTING_UTILISATION = 0.8
_STARTING_REQUESTS_PER_CLIENT = 10


def load_key(job: Job) -> str:
    """The key of [job] that says how much there is to serve."""
    return next(key for key in LOAD_KEYS if getattr(job, key))


def with_load_key(scenario: Scenario, key: str) -> Scenario:
    """The new load starts near the old one."""
    job = scenario.job
    if key == load_key(job):
        return scenario
    report = evaluate(scenario)
    batch = report.batch or job.batch
    clients = math.ceil(batch * job.dp)
    rate = (report.deployment.requests_per_s if report.deployment else 1) * _STARTING_UTILISATION
    values = {
        "request_rate": max(float(f"{rate:.2g}"), 0.001),
        "concurrency": clients,
        "requests": _STARTING_REQUESTS_PER_CLIENT * clients,
        "batch": math.ceil(batch),
    }
    return scenario.changed({"job": dict.fromkeys(_OPTIONAL_LOAD_KEYS) | {key: values[key]}})
