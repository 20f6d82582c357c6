"""A further job to start from: small, ordinary, and on GPUs of its own."""

from ..core.errors import ShardscopeError
from ..core.units import plural
from ..scenario.edits import with_job_added
from ..scenario.records import Scenario
from ..scenario.spares import free_slots
from ..workload.job import Job
from ..workload.model_table import preset_shape
from .adapt import Adapted, with_free_leaves, with_starting_job, with_system

_MODEL = "llama3.1-8b"
_MAX_GPUS = 8


def with_new_job(scenario: Scenario) -> Adapted:
    """It is selected. A system that has no GPU to spare grows by one box, rack or scalable unit."""
    added, growth = with_job_added(scenario, preset_shape(_MODEL), Job()), ""
    if not len(free_slots(added, None)):
        system = with_free_leaves(scenario.to_dict()["system"]) | {"count": scenario.system.count + 1}
        try:
            grown = with_system(scenario, system).scenario
        except ShardscopeError as error:
            raise ShardscopeError(f"No GPU is free for another job, and the system cannot grow. {error}") from error
        added = with_job_added(grown, preset_shape(_MODEL), Job())
        growth = f" No GPU was free, so the system grew to {grown.cluster.wiring.title}."
    job = with_starting_job(added).job
    added = added.changed({"job": {"tp": job.tp, "pp": job.pp, "dp": min(job.dp, _MAX_GPUS // (job.tp * job.pp) or 1)}})
    name = added.job_names[added.selected]
    return Adapted(added, f"{name} starts on {plural(added.job.ranks, 'GPU')}. Click a chip to choose its job.{growth}")


def with_job_name(scenario: Scenario, name: str) -> Scenario:
    """Of the selected job. With an empty name it goes by its number."""
    renamed = scenario.changed({"job_name": name.strip()})
    if renamed.job_names.count(renamed.job_names[renamed.selected]) > 1:
        raise ShardscopeError("Another job has that name.")
    return renamed
