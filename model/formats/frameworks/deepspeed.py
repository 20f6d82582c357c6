"""A training job as DeepSpeed's JSON."""

import json
from typing import Any

from ...core.phrases import applying
from ...engine.report import Report
from ...workload.frameworks import framework
from ...workload.shards import Shards
from .export import Export, recomputation, torchrun


def deepspeed(report: Report, shards: Shards) -> Export:
    assert report.program
    job, layout, formats = shards.job, shards.layout, report.program.formats[0]
    offloads = {
        "offload_optimizer": "optimizer" in job.offload and job.zero,
        "offload_param": "weights" in job.offload and job.zero == 3,
    }
    zero: dict[str, Any] = {"stage": job.zero}
    zero |= {key: {"device": "cpu", "pin_memory": True} for key in applying(offloads)}
    has_groups = 0 < layout.zero_group < layout.dp * layout.cp and job.zero > 0
    if has_groups and job.zero == 3:
        zero["mics_shard_size"] = layout.zero_group
    config: dict[str, Any] = {
        "train_batch_size": layout.global_batch,
        "train_micro_batch_size_per_gpu": layout.micro_batch,
        "gradient_accumulation_steps": layout.num_microbatches,
        "zero_optimization": zero,
    }
    if formats.unquantized in ("bf16", "fp16"):
        config[formats.unquantized] = {"enabled": True}
    if layout.tp > 1:
        config["tensor_parallel"] = {"autotp_size": layout.tp}
    in_code = {
        f"PP {layout.pp}": layout.pp > 1,
        f"CP {layout.cp}": layout.cp > 1,
        f"EP {layout.ep}": layout.ep > 1,
        f"{recomputation(shards)} recomputation": recomputation(shards) != "none",
        job.finetune: job.finetune != "full",
        f"the optimizer {job.optimizer}": job.optimizer != "adam",
        formats.linear: formats.linear != formats.unquantized,
    }
    left_to_code = applying(in_code)
    limits = {
        f"These are set in the training program, and not in this file: {', '.join(left_to_code)}.": left_to_code,
        f"Offload of {' and '.join(job.offload)} at ZeRO-{job.zero}.": len(applying(offloads)) < len(job.offload),
        f"Sharding within groups of {layout.zero_group}, below ZeRO-3.": has_groups and job.zero < 3,
    }
    remark = f"Start your program with {torchrun(report)}, on sequences of {layout.seq_len} tokens."
    return Export(json.dumps(config), applying(limits) + framework("deepspeed").objections(layout), [remark])
