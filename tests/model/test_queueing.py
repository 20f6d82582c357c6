"""The queueing formulas, against figures worked out by hand.

A request has 100 output tokens. A decode step takes 10 ms and a lone prefill 50 ms, of which 20 ms hold up the others.
A new request waits for two steps, so its first token takes 70 ms on an idle engine.
"""

import math
from dataclasses import replace

import numpy as np
import pytest
from msgspec.structs import replace as replace_record
from shardscope.model import evaluate
from shardscope.model.cost.queueing import Demand, Paces, running_batch, settled_batch, under_load
from shardscope.model.cost.serving import lockstep_factor
from shardscope.model.workload.job import ParallelConfig

PACES = Paces(batch=10, step_s=0.01, full_step_s=0.02, limit=10, prefill_s=0.05, prompt_s=0.02)


@pytest.fixture(scope="module")
def serve(scenario_of):
    inputs = evaluate(scenario_of(kind="serving", concurrency=1, output_len=100)).program.inputs[0]
    serving = replace_record(inputs.serving, waiting_steps=2, handover_ms=30, drain=0)

    def served(demand, paces=PACES, **layout):
        return under_load(inputs._replace(serving=serving, job=replace(inputs.job, **layout)), demand, paces)

    return served


def test_clients_are_stalled_by_each_others_prefills(serve):
    service = serve(Demand(10, None, None))
    # Nine others stall a request for 180 ms. It waits behind a prefill for 0.18 / 1.05 × 20 ms / 2 = 1.714 ms.
    assert service.tpot_s == pytest.approx(0.01 + 0.18 / 100)
    assert service.ttft_s == pytest.approx(0.071714, rel=1e-4)
    assert service.tokens_per_s == pytest.approx(10 * 100 / (0.071714 + 0.99 + 0.18), rel=1e-4)


def test_clients_beyond_the_limit_wait_their_turn(serve):
    service = serve(Demand(30, None, None))
    # A request holds its place for 0.05 + 0.99 + 0.18 = 1.22 s, and two others are before it.
    assert (service.batch, service.tokens_per_s) == (10, pytest.approx(1000 / 1.22))
    assert service.ttft_p50_s == pytest.approx(0.071714 + 2 * 1.22, rel=1e-4)


def test_an_offline_queue_is_worked_off_in_equal_waves():
    assert running_batch(Demand(25, None, 25), 25, 10) == pytest.approx(25 / 3)
    assert running_batch(Demand(25, None, None), 25, 10) == 10


def test_arrivals_wait_as_in_a_queue_with_one_steady_server(serve):
    service = serve(Demand(None, 5, None), PACES._replace(limit=100))
    # Prefills take a tenth of the time. When it is full, a request takes 100 × 20 ms / 100 + 20 ms of the group.
    assert (service.tpot_s, service.utilisation) == pytest.approx((0.01 / 0.9, 5 * 0.04))
    assert service.batch == pytest.approx(5 * 100 * 0.01 / 0.9)
    assert (service.ttft_s, service.ttft_p50_s) == pytest.approx((0.07 + 0.1 * 0.02 / 1.8, 0.07))
    assert service.ttft_p99_s == pytest.approx(0.08 + 0.02 / 1.8 * math.log(10), rel=1e-3)


def test_arrivals_wait_for_one_of_few_places(serve):
    service = serve(Demand(None, 3.5, None), PACES._replace(limit=7, full_step_s=0.01, prompt_s=0))
    # Seven places, each held for a second, are half taken: one in 2^(√16 − 1) waits, for 1/7 s on average.
    assert service.ttft_s == pytest.approx(0.07 + 1 / 8 / 7)


def test_past_capacity_the_queue_grows_for_as_long_as_requests_come(serve):
    short, long = (serve(Demand(None, 50, count), PACES._replace(limit=100)) for count in (1100, 2100))
    assert (short.utilisation, short.tokens_per_s) == pytest.approx((2, 25 * 100))
    # Each further request adds 1/25 − 1/50 s to the last one's wait, and half of that to the mean.
    assert long.ttft_s - short.ttft_s == pytest.approx(1000 * 0.02 / 2, rel=0.03)


def test_a_prefill_pool_spares_the_tokens_and_adds_a_hand_over(serve):
    service = serve(Demand(None, 0.01, None), PACES._replace(transfer_s=0.004), role="decode")
    assert (service.tpot_s, service.ttft_p50_s) == pytest.approx((0.01, 0.07 + 0.03 + 0.004))


def test_clients_pile_up_before_a_prefill_pool_that_limits(serve):
    service = serve(Demand(1000, None, None), PACES._replace(limit=500, prompt_s=0.1), role="decode")
    # Ten requests a second get through, so by Little's law each takes 100 s, of which it decodes for one.
    assert (service.tokens_per_s, service.ttft_s, service.batch) == pytest.approx((1000, 99, 10), rel=1e-3)


def test_drafts_divide_a_step_by_the_tokens_gained(serve):
    assert serve(Demand(1, None, None), draft_tokens=3, accepted_length=2.5).tpot_s == pytest.approx(0.004)


def test_groups_that_share_experts_stall_together():
    layout = ParallelConfig(dp=8, ep=8, output_len=100, unrouted_share=0.5)
    # One prompt in a step: the most of eight groups is 1 + √(2 ln 8) = 3.04. With few, they all add up.
    assert (lockstep_factor(layout, 100), lockstep_factor(layout, 1)) == pytest.approx((2.02, 4.5), rel=1e-3)
    assert lockstep_factor(replace(layout, ep=1), 100) == 1


def test_the_batch_settles_where_it_implies_itself():
    assert settled_batch(np.array([1.0, 2, 4, 8]), np.array([3.0, 3, 3, 3])) == 3
