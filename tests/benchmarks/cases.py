"""The scenarios that are measured, and the clock."""

import statistics
import time

from shardscope.model import Scenario


def job_on(system, count, model, **job):
    return Scenario.from_dict({"system": {"preset": system, "count": count}, "model": {"preset": model}, "job": job})


TWO_POOLS = {
    "kind": "serving",
    "precision": "fp4",
    "dp": 32,
    "ep": 32,
    "prefill": {"dp": 40, "ep": 4},
    "concurrency": 3584,
}
CASES = {
    "70B on 64 H100": lambda: job_on("dgx-h100", 8, "llama3.1-70b", tp=8, pp=4, dp=2, global_batch=128),
    "70B on an NVL72": lambda: job_on("gb200-nvl72", 1, "llama3.1-70b", tp=8, pp=4, dp=2),
    "Two pools on an NVL72": lambda: job_on("gb200-nvl72", 1, "deepseek-r1", **TWO_POOLS),
    "405B on 1,024 H100": lambda: job_on("superpod-h100", 4, "llama3.1-405b", tp=8, pp=16, dp=8),
    "405B on 9,216 GB300": lambda: job_on("superpod-gb300", 16, "llama3.1-405b", tp=8, pp=8, dp=144),
    "DeepSeek-V3 on 9,216 GB300": lambda: job_on("superpod-gb300", 16, "deepseek-v3", pp=8, dp=1152, ep=64),
    "405B on 92,160 GB300": lambda: job_on("superpod-gb300", 160, "llama3.1-405b", tp=8, pp=8, dp=1440),
}


def time_ms(work):
    started = time.perf_counter()
    work()
    return (time.perf_counter() - started) * 1000


def median_ms(work, times):
    """`work` is given the number of its turn."""
    return statistics.median(time_ms(lambda turn=turn: work(turn)) for turn in range(times))
