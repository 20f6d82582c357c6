"""The keys of [job] as flags and columns offer them. They come from the record, so a new key needs no entry here."""

from collections.abc import Iterator
from typing import Any

from msgspec import inspect as kinds

from .job import Job

SERVING_ONLY = (
    "batch",
    "input_len",
    "output_len",
    "batching",
    "kv_precision",
    "concurrency",
    "request_rate",
    "requests",
    "max_requests",
    "max_step_tokens",
    "memory_fraction",
    "cached_len",
    "speculative_tokens",
    "accepted_length",
    "redundant_experts",
)
TRAINING_ONLY = (
    "seq_len",
    "global_batch",
    "micro_batch",
    "cp",
    "vpp",
    "zero",
    "zero_group",
    "recompute",
    "recompute_share",
    "recompute_modules",
    "schedule",
    "finetune",
    "lora_rank",
    "lora_targets",
    "optimizer",
    "offload",
)


def keys_of(record: Any, prefix: str = "") -> Iterator[tuple[str, kinds.Type]]:
    """Each key with its type. The keys of an inner table have dotted names."""
    for field in record.fields:
        kind = field.type
        if isinstance(kind, kinds.UnionType):
            kind = next(option for option in kind.types if not isinstance(option, kinds.NoneType))
        if isinstance(kind, kinds.StructType):
            yield from keys_of(kind, f"{prefix}{field.encode_name}.")
        else:
            yield prefix + field.encode_name, kind


JOB_KEYS = dict(keys_of(kinds.type_info(Job)))
