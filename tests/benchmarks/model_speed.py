"""The model layer, beside llm-analysis. Each measurement yields (what, value, unit, target or None)."""

import logging
import os
import random
import statistics
import tracemalloc

from cases import CASES, job_on, median_ms, time_ms
from shardscope.model import evaluate, plan, tidy


def peer_evaluation():
    os.environ["TRANSFORMERS_VERBOSITY"] = "error"
    from llm_analysis import analysis, config

    logging.disable(logging.CRITICAL)
    model = config.ModelConfig("70b", 80, 64, 8192, 128256, max_seq_len=8192, num_key_value_heads=8)
    gpu, dtype = config.get_gpu_config_by_name("h100-sxm-80gb"), config.get_dtype_config_by_name("w16a16e16")
    layout = config.ParallelismConfig(tp_size=8, pp_size=4, dp_size=2)
    return lambda *_: analysis.LLMAnalysis(model, gpu, dtype, layout).training(
        batch_size_per_gpu=1, seq_len=4096, global_batch_size=128, total_num_tokens=10**12
    )


def new_swap(scenario):
    ranks, pick = range(evaluate(scenario).gpus), random.Random(1)
    return lambda *_: evaluate(scenario.swap(*pick.sample(ranks, 2))).fits


def after_swaps(scenario, count):
    ranks, pick = range(evaluate(scenario).gpus), random.Random(2)
    for _ in range(count):
        scenario = scenario.swap(*pick.sample(ranks, 2))
    return scenario


def swaps():
    """The two take turns, so that a noisy moment slows both."""
    peer = peer_evaluation()
    yield "one llm-analysis evaluation", median_ms(peer, 500), "ms", None
    names = list(CASES)
    trials = [(name, 0, 5) for name in names[:4]] + [(name, 0, 15) for name in names[4:6]]
    for name, earlier, max_peers in trials + [(name, 1000, 25) for name in names[4:6]]:
        swap = new_swap(after_swaps(CASES[name](), earlier))
        ours, theirs = zip(*((median_ms(swap, 20), median_ms(peer, 50)) for _ in range(15)), strict=True)
        yield f"a new swap{f' after {earlier:,}' if earlier else ''}, {name}", statistics.median(ours), "ms", None
        yield "  in peer evaluations", statistics.median(ours) / statistics.median(theirs), "peers", max_peers


def growth():
    figures = []
    for name in ("405B on 9,216 GB300", "405B on 92,160 GB300"):
        tracemalloc.start()
        evaluate(CASES[name]()).to_dict()
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        renewed = CASES[name]().changed({"system": {"fabric": {"nic_gbps": 400}}})  # nothing of it is cached
        figures.append((time_ms(lambda s=renewed: evaluate(s)), median_ms(new_swap(renewed), 60), peak_bytes))
    for what, small, large in zip(("first evaluation", "a new swap", "peak memory"), *figures, strict=True):
        yield f"ten times the GPUs: {what}", large / small, "times", 12


def planning():
    peer, found = peer_evaluation(), []
    evaluate(job_on("dgx-h100", 1, "gpt2"))  # reads the catalog
    before_ms = median_ms(peer, 300)
    plan_ms = time_ms(lambda: found.append(plan(CASES["70B on 64 H100"]())))
    yield f"plan 70B on 64 H100 ({found[0].considered:,} layouts), first call", plan_ms, "ms", None
    yield "  in peer evaluations", 2 * plan_ms / (before_ms + median_ms(peer, 300)), "peers", 1000
    plan_ms = time_ms(lambda: found.append(plan(CASES["DeepSeek-V3 on 9,216 GB300"]())))
    yield f"plan DeepSeek-V3 on 9,216 GB300 ({found[1].considered:,} layouts)", plan_ms, "ms", 3000


def tidying():
    default, found = CASES["405B on 1,024 H100"](), []
    moves = list(enumerate(random.Random(1).sample(range(1024), 1024)))
    shuffled = default.changed({"placement": {"moves": moves}})
    yield "tidy 1,024 shuffled GPUs", time_ms(lambda: found.append(tidy(shuffled))), "ms", 2000
    behind = evaluate(found[0].scenario).step_time_s / evaluate(default).step_time_s - 1
    yield "  its step, over the default's", 100 * behind, "%", 2
