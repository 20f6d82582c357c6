"""Recomputation trades memory for time: what a forward pass does not save, the backward pass works out again.

`full` keeps only each block's input (Chen et al. 2016, arXiv:1604.06174). What `selective` means is up to the
framework. Megatron-LM repeats the modules that it is given (arXiv:2205.05198, section 5). PyTorch's policy keeps the
results of attention and of every second matmul, and repeats the rest.
"""

from ..core.terms import Num, where
from ..hardware.constants import Module
from .inputs import Inputs


def by_operation(inputs: Inputs) -> Num:
    """1 where PyTorch's policy is in force, else 0. A job that names no framework is taken to have it under FSDP."""
    job, meaning = inputs.job, inputs.stack.selective
    has_policy = job.zero == 3 if meaning == "by_zero" else meaning == "operations"
    return where(has_policy, 1, 0) * job.recomputes_selectively


def by_module(inputs: Inputs) -> Num:
    """1 where modules are recomputed, else 0."""
    return inputs.job.recomputes_selectively - by_operation(inputs)


def recomputed_modules(inputs: Inputs) -> tuple[Module, ...]:
    return inputs.job.recompute_modules or inputs.stack.recompute_modules
