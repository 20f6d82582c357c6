"""Measured runs, from the packaged publications or from a user's CSV."""

from functools import cache

from msgspec import inspect as kinds

from ...core.catalog import resource_table
from ...scenario.records import forget_caches
from ...workload.job_keys import JOB_KEYS
from .compare import Prediction, predict
from .measurement import Measurement, measurements_of

KINDS = ("training", "memory", "serving", "deployments", "collectives")


@cache
def published_measurements() -> list[Measurement]:
    switches = {key for key, kind in JOB_KEYS.items() if isinstance(kind, kinds.BoolType)}  # written as 0 and 1
    found = []
    for kind in KINDS:
        table = resource_table("measurements", f"{kind}.toml")
        for study in table["studies"]:
            for run in study["runs"]:
                cells = study | study.get("shared", {})
                cells |= zip(study.get("columns") or table["columns"], run, strict=True)
                row = {key: bool(cell) if key in switches else cell for key, cell in cells.items() if cell != ""}
                found += measurements_of(row)
    return found


@cache
def published_predictions() -> list[Prediction]:
    """They take some seconds, and depend on nothing that can change."""
    predictions = predict(published_measurements())
    for run in published_measurements():
        forget_caches(run.scenario)
    return predictions
