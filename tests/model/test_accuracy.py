"""Predictions against the published measurements."""

import pytest
from shardscope.model import ShardscopeError, evaluate
from shardscope.model.analysis.validation.compare import predict, scores, wrong_verdicts
from shardscope.model.analysis.validation.runs import published_measurements, published_predictions
from shardscope.model.formats.own_runs import measurements_from_csv


@pytest.fixture(scope="module")
def predictions():
    return published_predictions()


@pytest.mark.parametrize(
    ("name", "runs", "max_error"),
    [
        ("training, korthikanti-2022", 8, 0.05),
        ("training", 1063, 0.08),
        ("training, each family weighing alike", 1063, 0.09),
        ("memory, allocated", 67, 0.05),
        ("memory, reserved and device", 353, 0.10),
        ("serving, time per token and throughput", 58, 0.15),
        ("under load, time per token", 462, 0.15),
        ("under load, throughput", 277, 0.15),
        ("collectives, 16 MiB and more", 69, 0.08),
        ("collectives", 113, 0.15),
    ],
)
def test_mean_error(predictions, name, runs, max_error):
    (score,) = (score for score in scores(predictions) if score.name == name)
    assert score.runs == runs
    assert score.mean_error <= max_error


def test_serving_meets_its_target_even_if_the_old_engines_are_taken_for_todays():
    runs = [
        run._replace(scenario=run.scenario.changed({"job": {"stack": None}}))
        for run in published_measurements()
        if run.is_asserted and run.figure in ("time per token", "throughput") and not run.scenario.job.has_load
    ]
    assert sum(abs(prediction.error) for prediction in predict(runs)) / len(runs) <= 0.15


def test_nine_in_ten_training_runs_are_within_18_percent(predictions):
    assert scores(predictions)[0].ninth_decile_error <= 0.18


def test_the_median_first_token_under_load_is_within_24_percent(predictions):
    (score,) = (score for score in scores(predictions) if score.name == "under load, time to first token")
    assert score.median_error <= 0.24


def test_verdicts_are_right_and_the_runs_that_were_timed_fit(predictions):
    failed = [p for p in predictions if p.measurement.figure == "verdict" and not p.measurement.measured]
    timed = [p for p in predictions if p.measurement.figure == "step time"]
    wrongly_fit, wrongly_overflow = wrong_verdicts(predictions)
    assert (len(failed), len(timed)) == (61, 1073)
    assert len(wrongly_fit) == sum(p.fits for p in failed) <= 0.1 * len(failed)
    assert sum(not p.fits for p in timed) <= len(wrongly_overflow) <= 0.03 * len(timed)


@pytest.mark.parametrize(("tp", "pp", "vpp"), [(8, 4, 1), (4, 2, 1), (4, 4, 1), (4, 4, 5), (4, 8, 1)])
def test_llama_65b_on_2048_gpus(scenario_of, tp, pp, vpp):
    layout = {"tp": tp, "pp": pp, "vpp": vpp, "dp": 2048 // tp // pp}
    report = evaluate(scenario_of("dgx-a100", 256, "llama-65b", global_batch=2048, seq_len=2048, **layout))
    assert report.fits
    assert report.tokens_per_s / 2048 == pytest.approx(380, rel=0.2)


def test_the_error_band_is_that_of_like_runs_or_says_there_are_none(scenario_of):
    dense, experts = (
        evaluate(scenario_of("dgx-b200", model=model, tp=8)).error_band for model in ("llama3.1-8b", "mixtral-8x7b")
    )
    assert 0 < dense.share < experts.share
    assert evaluate(scenario_of("dgx-a100", model="mixtral-8x7b", tp=8)).error_band == experts  # Ampere has too few
    for system in ("dgx-1", "vera-rubin-nvl72"):
        band = evaluate(scenario_of(system, tp=8)).error_band
        assert (band.share, "No measurement" in band.text) == (None, True)


def test_a_users_csv_is_read_like_the_published_runs(scenario_of):
    (prediction,) = predict(
        measurements_from_csv("My runs\nModel;System;GPUs;tp;step_time_s\n\nllama3.1-8b;DGX H100;8;2;2.5\n")
    )
    assert (prediction.measurement.measured, prediction.predicted) == (
        2.5,
        evaluate(scenario_of(tp=2, dp=4)).step_time_s,
    )


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("gpt2,dgx-h100,8,fast", "step_time_s must be"),
        ("gpt2,dgx-h10,8,1", "dgx-h100"),
        ("gpt2,dgx-h100,8,", "no measured figure"),
    ],
)
def test_a_bad_row_is_refused_with_its_line(row, cause):
    with pytest.raises(ShardscopeError, match=f"Line 2: .*{cause}"):
        measurements_from_csv(f"model,system,gpus,step_time_s\n{row}\n")
