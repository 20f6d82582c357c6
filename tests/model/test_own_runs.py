import msgspec
import pytest
from shardscope.model import ShardscopeError, evaluate
from shardscope.model.analysis.validation.compare import predict, scores
from shardscope.model.formats.own_runs import COLUMNS, measurements_from_csv
from shardscope.model.present.validation import verdict_line
from shardscope.model.workload.job import Job

RUN = {"system": "dgx-a100", "gpus": 8, "model": "gpt2", "tp": 2, "step_time_s": 2}


def sheet(delimiter=",", **cells):
    row = {key: str(cell) for key, cell in (RUN | cells).items() if cell is not None}
    return f"{delimiter.join(row)}\n{delimiter.join(row.values())}\n"


def only_run(text):
    (run,) = measurements_from_csv(text)
    return run


def test_every_key_of_a_job_is_a_column():
    assert {field.name for field in msgspec.structs.fields(Job)} <= {name.partition(".")[0] for name in COLUMNS}
    keys = {"pp": 2, "dp": 2, "schedule": "GPipe", "layers_per_stage": "7 5", "rank_order": "dp-tp", "sparsity": "yes"}
    job = only_run(sheet(**keys, recompute_share=0.5)).scenario.job
    expected = {"layers_per_stage": (7, 5), "rank_order": "dp-tp", "sparsity": True, "recompute_share": 0.5}
    assert job == Job(tp=2, pp=2, dp=2, schedule="gpipe", **expected)


def test_other_tools_names_are_read():
    text = sheet(tp=None, **{"Tensor Parallel Size": 4, "gbs": 64, "seq-length": 512})
    assert only_run(text.replace("step_time_s", "Step time (s)")).scenario.job == Job(
        tp=4, dp=2, global_batch=64, seq_len=512
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (sheet(global_bach=64), "'global_bach'. Did you mean 'global_batch'"),
        (sheet(dp=2), "Line 2: gpus is 8, but .* = 4"),
        (sheet(tensor_parallel=2), "Columns 4 and 6 both give tp"),
        (sheet(kind="serving"), "needs input_len"),
        (sheet(kind="training", input_len=128), "training, but input_len"),
        (sheet(output_len=16), "output_len makes it a serving run"),
        (sheet(time_us=30, bytes=1024), "needs op"),
        (sheet(op="all_reduce", time_us=30, bytes=1024), "step_time_s is a job's"),
        (sheet(model=None), "needs model"),
        (sheet(";", step_time_s="12.345"), "12.345 is ambiguous"),
        (sheet(step_time_s='"12,345"'), "12,345 is ambiguous"),
        (sheet(step_time_s="9" * 400), "plain number"),
        (sheet(gpus="9" * 300), "gpus must be"),
        (sheet(step_time_s="1e-320"), "must be from"),
        (sheet(reported_only="perhaps"), "true or false"),
        (sheet(gpus_per_unit=9), "a box has 8"),
    ],
    ids=lambda value: value[-20:],
)
def test_what_would_mislead_is_refused(text, cause):
    with pytest.raises(ShardscopeError, match=cause):
        measurements_from_csv(text)


@pytest.mark.parametrize(
    ("text", "note"),
    [
        (sheet(batch_per_gpu=4), "'batch_per_gpu' is not used. The nearest valid column is"),
        (sheet(**{"": "x"}), "Column 6 has no name"),
        (sheet() + "#dgx-a100,8,gpt2,4,3\n", "Line 3: It starts with #"),
        (sheet() + "Measured in May\n", "Line 3: It holds no run"),
        ("dgx-a100,8,gpt2,4,3\n" + sheet(), "Line 1: It stands above"),
        (sheet(input_len=64, zero=2), "zero is not used in serving"),
        (sheet(tokens_per_s=0), "tokens_per_s is 0"),
        (sheet("\t", step_time_s="12.345"), "decimal point"),
        (sheet(system="gb200-nvl72", gpus=128), "8 GPUs of each rack"),
    ],
    ids=lambda value: value[-20:],
)
def test_what_is_assumed_or_not_used_is_named(text, note):
    assert note in verdict_line(predict([only_run(text)]))


def test_a_clean_file_has_no_notes():
    assert only_run("# runs.csv\n" + sheet() + ",,,,\n").notes == ()


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        (sheet(step_time_s="12.345"), 12.345),
        (sheet(";", step_time_s="2,5"), 2.5),
        (sheet(";", step_time_s="12.345", recompute_share="0,5"), 12345),
        (sheet(";", step_time_s="12.345", recompute_share="0.5"), 12.345),
        (sheet(step_time_s='"1,234.5"'), 1234.5),
        (sheet(";", step_time_s="1\xa0234,5"), 1234.5),
    ],
)
def test_numbers_are_read_as_the_file_spells_them(text, seconds):
    assert only_run(text).measured == seconds


def test_a_run_may_be_called_number_one():
    assert only_run("id," + sheet().replace("\n", "\n#1,", 1)).id == "#1"


def test_memory_is_compared_without_its_kind():
    assert [run.figure for run in measurements_from_csv(sheet(peak_memory_gib=9))] == ["step time", "device memory"]
    assert only_run(sheet(step_time_s=None, peak_memory_gib=9)).measured == 9 * 2**30


@pytest.mark.parametrize(("gpus", "racks"), [(72, 1), (144, 2), (128, 2), (64, 1)])
def test_a_run_takes_the_racks_that_it_fills(gpus, racks):
    assert only_run(sheet(system="gb200-nvl72", gpus=gpus)).scenario.system.count == racks


def test_a_training_throughput_is_the_whole_jobs():
    run = only_run(sheet(step_time_s=None, tokens_per_s=1000))
    predictions = predict([run])
    assert (predictions[0].predicted, scores(predictions)[0].name) == (evaluate(run.scenario).tokens_per_s, "training")
