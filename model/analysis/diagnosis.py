"""Why a real run is slower than predicted: the causes that would each reproduce it, weighed by the evidence."""

import math
from dataclasses import dataclass, field
from operator import itemgetter
from typing import Any, Literal, get_args

from ..core.errors import ShardscopeError
from ..core.progress import Progress, unwatched
from ..core.units import seconds_text
from ..engine.evaluator import evaluate
from ..engine.memory_use import TIGHT_SHARE
from ..engine.report import Report
from ..network.parts import Element
from ..scenario.records import Scenario
from .calibration import MIN_TELLING_BYTES
from .suspects import Suspect, Suspects
from .verdicts import SLOW_SHARE, modelled_run, verdicts

Standing = Literal["confirmed", "supported", "hinted", "open", "ruled out"]  # the likeliest first
_UNKNOWN_BAND = 0.2  # about that of the measured runs together
_MAX_MISS = 0.25  # by which a cause of fixed size may miss the measured step, however wide the band
_MIN_HARM = 1.02  # a host list that slows the step by less than this is no cause
_NETWORK_KINDS = ("tcp", "no_gpudirect", "slow_nic", "oversubscribed")
_NAMES = {
    "tcp": "sockets",
    "no_gpudirect": "no GPUDirect",
    "slow_nic": "a slow NIC",
    "straggler": "a slow GPU",
    "scattered": "a scattered allocation",
    "oversubscribed": "oversubscription",
    "near_full": "nearly full memory",
    "software": "slower software",
}


@dataclass(frozen=True)
class Cause:
    kind: str
    text: str
    check: str
    step_time_s: float
    standing: Standing
    evidence: str  # why it stands so; empty while it is open
    scenario: Scenario = field(repr=False)  # with the cause in it
    part: Element | None = field(repr=False)

    @property
    def title(self) -> str:
        return _NAMES[self.kind][0].upper() + _NAMES[self.kind][1:]

    def to_dict(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in ("kind", "text", "check", "step_time_s", "standing", "evidence")}


@dataclass(frozen=True)
class Diagnosis:
    summary: str
    measured_s: float | None
    predicted_s: float | None
    verdicts: list[str]  # of the evidence, against the wiring
    causes: list[Cause] = field(default_factory=list)  # likeliest first
    ruled_out: list[Cause] = field(default_factory=list)

    def to_dict(self) -> dict[str, Any]:
        lists = {key: [cause.to_dict() for cause in getattr(self, key)] for key in ("causes", "ruled_out")}
        return {key: getattr(self, key) for key in ("summary", "measured_s", "predicted_s", "verdicts")} | lists


def _by_log(suspect: Suspect, scenario: Scenario) -> tuple[Standing, str] | None:
    observed, kind = scenario.observed, suspect.kind
    if kind == "tcp" and observed.network == "socket":
        return "confirmed", "The NCCL log shows sockets."
    if kind == "tcp" and observed.network:
        return "ruled out", "The NCCL log shows RDMA."
    if kind == "no_gpudirect" and observed.network == "staged":
        return "confirmed", "The NCCL log shows connections without GDRDMA."
    if kind == "no_gpudirect" and observed.network == "gpudirect":
        return "ruled out", "The NCCL log shows GPUDirect."
    if kind in _NETWORK_KINDS and observed.network == "socket":
        return "ruled out", "The NCCL log shows sockets, so RDMA is not in use at all."
    if kind == "slow_nic" and observed.nics and observed.nics < scenario.cluster.wiring.kinds[0].rails:
        return "supported", "NCCL found fewer NICs than the system has."
    if kind == "near_full" and observed.reserved_mib:
        return "supported", f"The log's memory is over {TIGHT_SHARE:.0%} of the GPU's."
    if kind == "scattered" and observed.hosts:
        return "confirmed", "It is the job's own host list."
    return None


def _by_slow_gpu(suspect: Suspect, slow_gpu: int | None) -> tuple[Standing, str] | None:
    if suspect.kind == "straggler" and slow_gpu is not None:
        return "supported", f"The evidence points to GPU {slow_gpu}."
    return None


def _by_collective(suspect: Suspect, scenario: Scenario) -> tuple[Standing, str] | None:
    """A cause in the network predicts the nccl-tests run too."""
    if suspect.kind not in _NETWORK_KINDS:
        return None
    healthy, with_cause = modelled_run(scenario), modelled_run(suspect.scenario)
    if not healthy or not with_cause or healthy.size_bytes < MIN_TELLING_BYTES:
        return None
    if healthy.share >= SLOW_SHARE:
        if with_cause.share > max(healthy.share, 1) / SLOW_SHARE:
            return "ruled out", f"nccl-tests ran {with_cause.share:.1f} times as fast as this allows."
        return None
    if SLOW_SHARE < with_cause.share < 1 / SLOW_SHARE:
        return "supported", "It would also give the slow rate of nccl-tests."
    may_cross_the_nic = suspect.kind == "slow_nic" and healthy.collective.topology.other_s_per_byte
    if with_cause.share > healthy.share / SLOW_SHARE or may_cross_the_nic:
        return "hinted", "nccl-tests is slow too, though by another factor."
    return None


def _weighed(suspect: Suspect, scenario: Scenario, slow_gpu: int | None) -> Cause:
    weighed = _by_log(suspect, scenario) or _by_slow_gpu(suspect, slow_gpu) or _by_collective(suspect, scenario)
    standing, evidence = weighed or ("open", "")
    return Cause(
        suspect.kind,
        suspect.text,
        suspect.check,
        suspect.step_time_s,
        standing,
        evidence,
        suspect.scenario,
        suspect.part,
    )


def _conclusion(causes: list[Cause], measured_s: float, tolerance: float) -> str:
    if not causes:
        return "No single cause here gives that step, so there may be several at once."
    first = causes[0]
    if first.standing == "confirmed":
        confirmed = f"The evidence confirms one cause: {_NAMES[first.kind]}."
        if _miss(first.step_time_s, measured_s) <= math.log1p(tolerance):
            return confirmed
        return f"{confirmed} Alone it would give {seconds_text(first.step_time_s)}."
    alike = [_NAMES[cause.kind] for cause in causes if cause.standing == first.standing]
    if len(alike) == 1:
        return f"{'The evidence points to' if first.evidence else 'The one cause left is'} {alike[0]}."
    numbers = "The evidence" if first.evidence else "One number"
    names = f"{', '.join(alike[:-1])} and {alike[-1]}"
    return f"{numbers} cannot tell these apart, since each would give that step: {names}."


def _miss(step_s: float, measured_s: float) -> float:
    return abs(math.log(step_s / measured_s))


def _causes(
    report: Report, measured_s: float, tolerance: float, slow_gpu: int | None, progress: Progress
) -> list[Cause]:
    """Those that reproduce the step, or that the evidence confirms. A match that needed no fitting counts for more."""
    assert report.step_time_s
    searches, found = Suspects(report, measured_s, slow_gpu).searches(), []
    max_miss = min(math.log1p(tolerance), _miss(report.step_time_s, measured_s) / 2)
    for done, search in enumerate(searches):
        progress(done / len(searches))
        for suspect in search():
            if not math.isfinite(suspect.step_time_s):
                continue
            cause = _weighed(suspect, report.scenario, slow_gpu)
            is_harmless = cause.kind == "scattered" and cause.step_time_s <= _MIN_HARM * report.step_time_s
            if (cause.standing == "confirmed" and not is_harmless) or _miss(cause.step_time_s, measured_s) <= max_miss:
                rank = get_args(Standing).index(cause.standing), suspect.is_fitted
                found.append((rank, cause))
    return [cause for _, cause in sorted(found, key=itemgetter(0))]


def diagnosis_of(scenario: Scenario, progress: Progress = unwatched) -> Diagnosis:
    """From what the scenario has observed."""
    report, measured_s, found = evaluate(scenario), scenario.observed.step_time_s, verdicts(scenario)
    texts, predicted_s = [verdict.text for verdict in found], report.step_time_s
    if measured_s is None:
        if not found:
            raise ShardscopeError(
                "There is nothing to diagnose: give the measured step time, a log, nccl-tests or a matrix."
            )
        return Diagnosis("Without a measured step time, only the evidence is judged.", None, predicted_s, texts)
    if predicted_s is None or report.error_band is None:
        raise ShardscopeError(
            f"Only a job that runs has a step to compare with. {' '.join(report.problems[:1])}".strip()
        )
    band, ratio = report.error_band.share or _UNKNOWN_BAND, measured_s / predicted_s
    predicted = f"the {seconds_text(predicted_s)} predicted for {report.cluster.wiring.title}"
    compared = f"A step takes {seconds_text(measured_s)}, {ratio:.2f} times {predicted}."
    error = (
        f"the model's error of {band:.0%}"
        if report.error_band.share
        else f"{band:.0%}, taken as the error where no like run was measured"
    )
    if ratio <= 1 + band:
        if ratio < 1 / (1 + band):
            conclusion = f"That is faster by more than {error}: check that the scenario is this run."
        else:
            conclusion = f"That is within {error}, so no cause is named."
        return Diagnosis(f"{compared} {conclusion}", measured_s, predicted_s, texts)
    slow_gpu = next((each.gpu for each in found if each.gpu is not None), None)
    tolerance = min(band, _MAX_MISS)
    weighed = _causes(report, measured_s, tolerance, slow_gpu, progress)
    causes = [cause for cause in weighed if cause.standing != "ruled out"]
    ruled_out = [cause for cause in weighed if cause.standing == "ruled out"]
    summary = f"{compared} {_conclusion(causes, measured_s, tolerance)}"
    return Diagnosis(summary, measured_s, predicted_s, texts, causes, ruled_out)
