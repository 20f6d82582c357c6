"""What is said when two systems are set against each other, and when a job is handed on."""

import pytest
from shardscope.model import compare, evaluate
from shardscope.model.formats.frameworks.targets import nearest_target
from shardscope.model.present.inspection.pairs import pair_figures, pair_names, pair_title


@pytest.fixture
def pair(scenario_of):
    budget = {"budget": {"tokens": 1e11, "price_per_gpu_hour": 2}}
    return scenario_of(count=2, dp=16, tables=budget), scenario_of("dgx-b200", dp=8, tables=budget)


def keys_of(first, second):
    return [figure.key for figure in pair_figures(evaluate(first), evaluate(second))[1]]


def test_systems_are_set_against_each_other_by_the_whole_run(pair):
    reports = [evaluate(scenario) for scenario in pair]
    assert pair_title(*reports) == "Llama 3.1 8B on 2 × DGX H100 against DGX B200"
    assert pair_names(*reports) == ("2 × DGX H100", "DGX B200")
    days, gpus, cost, *_ = pair_figures(*reports)[0]
    assert (gpus.value, cost.value) == (16, pytest.approx(days.value * 24 * 16 * 2))
    study = compare(*pair)
    assert study.summary.startswith(f"With failures, 100 B tokens take {days.text} on A's 16 GPUs")
    assert [row[0] for row in study.table.rows[2:7]] == ["GPUs", "Days", "Cost", "Energy", "Goodput"]


def test_other_pairs_are_compared_by_their_steps(pair):
    first, second = pair
    assert keys_of(first, first.move(0, 9))[0] == "step_time_s"
    fewer_tokens = second.changed({"budget": {"tokens": 1e9}})
    assert keys_of(first, fewer_tokens)[0] == "step_time_s"
    assert "With failures" not in compare(first, fewer_tokens).summary


@pytest.mark.parametrize(
    ("job", "target"),
    [
        ({}, "megatron"),
        ({"framework": "torchtitan"}, "torchtitan"),
        ({"finetune": "qlora"}, "deepspeed"),
        ({"framework": "transformers"}, "deepspeed"),
        ({"kind": "serving"}, "vllm"),
        ({"kind": "serving", "framework": "sglang"}, "sglang"),
    ],
)
def test_settings_are_first_offered_for_the_job_s_own_framework(scenario_of, job, target):
    assert nearest_target(scenario_of(**job)) == target
