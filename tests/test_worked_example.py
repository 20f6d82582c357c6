"""The example in docs/model.md: each line's arithmetic gives its result, and each result is the product's."""

import contextlib
import io
import json
import math
import re
import shlex
from pathlib import Path

import pytest
from shardscope.gui.cli.main import main
from shardscope.model.workload.model_table import preset_shape
from shardscope.model.workload.totals import total_parameters, training_flops_per_token

PAGE = (Path(__file__).parents[1] / "docs/model.md").read_text(encoding="utf-8")
EXAMPLE = PAGE.partition("## A worked example\n")[2].partition("\n## ")[0]
LINE = re.compile(r"^(\S.*?) += (.+?) += (.+)$", re.MULTILINE)
LINES = {name: (arithmetic, result) for name, arithmetic, result in LINE.findall(EXAMPLE)}
UNITS = {"µs": 1e-6, "ms": 1e-3, "s": 1, "%": 0.01, "M": 1e6, "MiB": 2**20, "GiB": 2**30}
UNITS |= {"GB/s": 1e9, "GFLOP": 1e9, "TFLOPS": 1e12}
ROUNDING = 0.002  # the page gives three or four figures


def value_of(text):
    def in_base_units(match):
        return f"({match[1]} * {UNITS[match[2]]})"

    arithmetic = re.sub(r"([\d.]+) ([A-Za-zµ%][A-Za-z/]*)", in_base_units, text)
    return eval(arithmetic.replace("×", "*").replace("−", "-").replace("√", "sqrt"), {"sqrt": math.sqrt})


@pytest.fixture(scope="module")
def report():
    (command,) = re.findall(r"^shardscope (.*)$", EXAMPLE, re.MULTILINE)
    with contextlib.redirect_stdout(io.StringIO()) as output:
        assert main([*shlex.split(command), "--json"]) == 0
    return json.loads(output.getvalue())


def test_each_line_adds_up():
    assert len(LINES) == sum(block.count("\n") for block in re.findall(r"```text\n(.*?)```", EXAMPLE, re.DOTALL))
    for name, (arithmetic, result) in LINES.items():
        assert value_of(arithmetic) == pytest.approx(value_of(result), rel=ROUNDING), name


def test_the_results_are_those_of_the_command(report):
    model, memory, time_s, microbatches = preset_shape("llama3.1-70b"), report["memory"], report["time_s"], 32
    computed = {
        "whole model": total_parameters(model),
        "weights": memory["weights_bytes"],
        "gradients": memory["gradients_bytes"],
        "optimizer state": memory["optimizer_bytes"],
        "activations": memory["activations_bytes"],
        "reserve": memory["reserve_bytes"],
        "memory": memory["total_bytes"],
        "compute": time_s["compute"] / microbatches,
        "tensor traffic": time_s["tp"] / microbatches,
        "pipeline traffic": time_s["pp"] / microbatches,
        "data traffic": time_s["dp"],
        "bubble": time_s["bubble"],
        "optimizer's update": time_s["optimizer"],
        "step": report["step_time_s"],
        "FLOPs for a token": training_flops_per_token(model, 4096),
        "MFU": report["mfu"],
    }
    assert {name: value_of(LINES[name][1]) for name in computed} == pytest.approx(computed, rel=ROUNDING)
