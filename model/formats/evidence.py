"""Adds what logs and tests tell of the real run to a scenario, and diagnoses it."""

import os
from collections.abc import Iterable

from ..analysis.diagnosis import Diagnosis, diagnosis_of
from ..core.errors import ShardscopeError
from ..core.progress import Progress, unwatched
from ..core.text import AnyPath
from ..scenario.records import Scenario, check_is_scenario
from .importers.reading import Answers, ImportResult, stated
from .opening import EVIDENCE_FORMATS, read_file


def with_evidence(scenario: Scenario, reading: ImportResult, answers: Answers) -> Scenario:
    """Only the measurements are taken: the system, the job and the placement stay as they were planned."""
    if reading.format == "megatron-log":  # its job may not run here, and is not needed
        told = {"step_time_s": reading.facts["step_time_s"], "reserved_mib": reading.facts["max_reserved_mib"]}
        scenario = scenario.changed({"observed": stated(told)})
        return with_evidence(scenario, reading.nccl_log, {}) if reading.nccl_log else scenario
    if reading.format not in EVIDENCE_FORMATS:
        raise ShardscopeError(
            f"{reading.summary} is no evidence. That is a log of NCCL or Megatron-LM, the output of nccl-tests, "
            "a bandwidth matrix, nvidia-smi nvlink -s or a host list."
        )
    tables = reading.apply(scenario, {**answers, "calibrate": "no"}).scenario.own_tables()
    return scenario.rebuilt(
        scenario.own_tables() | {key: tables[key] for key in ("observed", "measured") if key in tables}
    )


def diagnose(
    scenario: Scenario,
    step_time_s: float | None = None,
    *,
    evidence: AnyPath | Iterable[AnyPath] = (),
    progress: Progress = unwatched,
) -> Diagnosis:
    """Why a run is slower than predicted. The step time may also come from a log among the files of `evidence`."""
    check_is_scenario(scenario)
    for path in [evidence] if isinstance(evidence, str | os.PathLike) else evidence:
        scenario = with_evidence(scenario, read_file(path), {})
    return diagnosis_of(scenario.changed({"observed": stated({"step_time_s": step_time_s})}), progress)
