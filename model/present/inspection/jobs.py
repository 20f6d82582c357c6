"""Several jobs: whose shards stand where, and what each costs the others."""

import numpy as np

from ...core.arrays import Ints
from ...core.units import seconds_text, share_text
from ...engine.report import Report
from .sections import OtherJob, Row, Section, Selection

_MAX_LISTED_JOBS = 12


def selection_of(report: Report, devices: Ints) -> Selection:
    """The job's shards on these devices, and the devices that hold none of them."""
    return Selection(
        tuple(np.flatnonzero(np.isin(report.placement, devices)).tolist()),
        tuple(np.setdiff1d(devices, report.placement).tolist()),
    )


def shards_on(report: Report, device: int) -> list[tuple[int, int]]:
    """Each as its job and its rank, in the order of their chips."""
    return [(job.number, rank) for job in report.jobs for rank in job.ranks_on(device).tolist()]


def job_on(report: Report, devices: Ints) -> Report:
    """This job, unless only others have shards on these devices."""
    return next((job for job in (report, *report.jobs) if np.isin(job.placement, devices).any()), report)


def _pace_text(report: Report) -> str:
    if not (report.neighbours and (pace_s := report.tpot_s or report.step_time_s)):
        return "cannot run"
    text = f"{seconds_text(pace_s)} a {'token' if report.tpot_s else 'step'}"
    if report.neighbours["where"]:
        text += f", {share_text(report.neighbours['slowdown'])} slower than alone"
    return text


def job_sections(report: Report) -> list[Section]:
    """Nothing for a job that is alone."""
    jobs = report.jobs
    if len(jobs) == 1:
        return []
    rows = [
        Row(job.name, _pace_text(job), None if job is report else OtherJob(job.number))
        for job in jobs
        if job.number < _MAX_LISTED_JOBS or job is report
    ]
    if len(rows) < len(jobs):
        rows.append(Row(f"and {len(jobs) - len(rows):,} more"))
    return [Section("Jobs", rows, f"{report.name}: {report.neighbours['text']}" if report.neighbours else "")]
