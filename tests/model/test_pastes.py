"""Scripts, configurations and logs as people paste them, and how they add up."""

import json
from pathlib import Path

import pytest
from shardscope.gui.cli.main import main
from shardscope.model import ShardscopeError, evaluate
from shardscope.model.formats.opening import blank_scenario, recognise
from shardscope.model.workload.hub_names import format_named, preset_named

INPUTS = Path(__file__).parent / "inputs"
GPT = (
    "--num-layers 8 --hidden-size 1024 --num-attention-heads 16 --micro-batch-size 1 --seq-length 512 --vocab-size 1024"
)


def text_of(name):
    return (INPUTS / name).read_text() if "\n" not in name and " " not in name and (INPUTS / name).exists() else name


def read(text):
    return recognise(text_of(text).encode())


def pasted(*texts, **answers):
    scenario = blank_scenario()
    for text in texts:
        scenario = read(text).apply(scenario, answers).scenario
    return scenario


def keys(record, names):
    return tuple(getattr(record, name) for name in names.split())


@pytest.mark.parametrize(
    ("name", "preset", "weights"),
    [
        ("/models/Meta-Llama-3-8B-Instruct/", "llama3.1-8b", None),
        ("Qwen/Qwen3-235B-A22B-Instruct-2507-FP8", "qwen3-235b-a22b", "fp8"),
        ("/c/models--Qwen--Qwen2.5-72B-Instruct-GPTQ-Int8/snapshots/ab12", "qwen2.5-72b", "int8"),
        ("deepseek-ai/DeepSeek-R1-0528", "deepseek-r1", None),
        ("deepseek-ai/DeepSeek-R1-Distill-Qwen-14B", None, None),
        ("Qwen/Qwen3-VL-8B-Instruct-AWQ", None, "int4"),
    ],
)
def test_a_hub_name_finds_only_a_preset_of_its_own_shape(name, preset, weights):
    assert (preset_named(name), format_named(name)) == (preset, weights)


@pytest.mark.parametrize(
    "command",
    [
        "serve.sh",
        "root@box:~# vllm serve --max-num-seq 128 -tp=4 --kv_cache_dtype fp8 --trust-remote-code Llama-3.3-70B",
        "docker run --gpus all -p 8000:8000\n\nvllm/vllm-openai:v1 --model Llama-3-70B\n-tp 4\n"
        "--max-num-seqs 128 --kv-cache-dtype fp8",
        "ARGS=(--tensor-parallel-size 4 --max-num-seqs 128)\nnohup python -m vllm.entrypoints.openai.api_server "
        '--model Llama-3-70B "${ARGS[@]}" --kv-cache-dtype fp8 > log &',
        'containers:\n- command: ["vllm", "serve", "Llama-3-70B"]\n'
        "  args: [-tp, 4, --max-num-seqs=128, --kv-cache-dtype, fp8]",
    ],
)
def test_a_server_is_the_same_however_it_is_started(command):
    scenario = pasted(command)
    assert keys(scenario.job, "framework tp max_requests kv_precision") == ("vllm", 4, 128, "fp8")
    assert (scenario.model.preset, read(command).warnings) == ("llama3.1-70b", [])


def test_sglang_cuts_its_replicas_out_of_its_tensor_group():
    scenario = pasted("compose.yaml")
    assert keys(scenario.job, "tp dp ep expert_tp max_requests precision") == (4, 4, 16, 1, 64, "fp8")
    assert scenario.system.count == 2


def test_a_server_that_would_not_start_is_named():
    assert "would not start" in read("vllm serve Llama-3.1-70B -tp 2").apply(blank_scenario(), {}).notice
    assert not read("vllm serve Llama-3.1-70B -tp 8").apply(blank_scenario(), {}).notice


def test_a_serving_log_gives_the_job_and_is_held_against_it():
    reading = read("vllm.log")
    assert [reading.facts[key] for key in ("tp", "weights_gib", "kv_gib", "kv_tokens")] == [2, 30.59, 35.0, 286_720]
    assert "enforce-eager" in reading.warnings[0]
    assert "holds 286,720 tokens" in reading.apply(blank_scenario(), {}).notice


@pytest.mark.parametrize(
    ("text", "named"),
    [
        (f"torchrun --rdzv-id 1 train.py {GPT} --lr 1e-4 --save x --brand-new-trick", "them: --brand-new-trick."),
        (f"{GPT} --tensor-parallel-num-weight-shards 4", "--tensor-parallel-num-weight-shards"),
        (f"{GPT} --optimizer sgd --use-precision-aware-optimizer", "--optimizer, --use-precision-aware-optimizer"),
        (f"{GPT} --recompute-granularity full --recompute-num-layers 4", "--recompute-num-layers"),
        ("vllm serve gpt2 --port 1 --cpu-offload-gb 10", "them: --cpu-offload-gb."),
        ('{"zero_optimization": {"stage": 3, "offload_param": {"device": "nvme"}}}', "offload_param.device"),
        ("model_name_or_path: gpt2\nstage: dpo\nuse_galore: true\nuse_badam: false", "them: stage, use_galore."),
    ],
)
def test_what_is_neither_read_nor_harmless_is_named(text, named):
    assert named in " ".join(read(text).warnings)


@pytest.mark.parametrize("name", sorted(path.name for path in INPUTS.glob("*.yaml")) + ["titan.toml", "megatron.log"])
def test_a_plain_file_gets_no_warning(name):
    assert read(name).warnings == []


def test_megatron_flags_that_are_easily_misread():
    windowed = pasted(f"{GPT} --window-size 127,0 --window-attn-skip-freq '[1,1,1,0] * 2'").model
    assert keys(windowed, "sliding_window full_attention_ids") == (128, (3, 7))
    assert pasted(f"{GPT} --use-torch-fsdp2 --torch-fsdp2-no-reshard-after-forward").job.zero == 2
    fork = pasted(f"{GPT} --deepspeed --num-experts 8 --moe-expert-parallel-size 4")
    assert (*keys(fork.model, "experts_per_token dense_layer_ids"), fork.job.ep) == (1, (0, 2, 4, 6), 4)
    assert (
        pasted(f"{GPT} --hybrid-layer-pattern 'M-M*|M-M*' --pipeline-model-parallel-size 2").model.state_layers.sum()
        == 4
    )
    for text, cause in (
        (f"{GPT} --experimental-attention-variant dsa", "sparse"),
        (f"pretrain_bert.py {GPT}", "decoder"),
    ):
        with pytest.raises(ShardscopeError, match=cause):
            read(text)


def test_what_only_a_run_would_tell_is_asked_for(tmp_path, capsys):
    script = f"torchrun --nproc_per_node 8 train.py {GPT} --tensor-model-parallel-size $1 --num-layers $LAYERS"
    assert [question.key for question in read(script).questions] == ["tp", "num-layers"]
    scenario = pasted(script, **{"tp": 2, "num-layers": 12})
    assert (scenario.model.layers, *keys(scenario.job, "tp dp")) == (12, 2, 4)
    (file := tmp_path / "run.sh").write_text(script)
    assert main(["eval", str(file), "--tp", "2"]) == 2
    assert "--answer num-layers=VALUE" in capsys.readouterr().err
    assert main(["eval", str(file), "--tp", "2", "--answer", "num-layers=12", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["step_time_s"] == evaluate(scenario).step_time_s


def test_a_megatron_log_gives_the_job_and_the_median_step_after_the_warm_up():
    scenario = pasted("megatron.log")
    assert keys(scenario.job, "tp dp seq_len precision zero") == (2, 8, 4096, "bf16", 1)
    assert keys(scenario.model, "biases learned_positions kv_heads") == ("none", 0, 8)
    assert keys(scenario.observed, "step_time_s reserved_mib") == (3.3, 52000)
    tail = "\n".join(text_of("megatron.log").split("\n")[-5:])
    assert pasted("titan.toml", tail).observed.step_time_s == 3.3


def test_each_training_tool_gives_its_job():
    assert keys(pasted("factory.yaml").job, "finetune lora_rank zero dp global_batch recompute") == (
        "lora",
        16,
        0,
        8,
        64,
        "full",
    )
    assert keys(pasted("axolotl.yaml").job, "finetune lora_targets zero optimizer") == (
        "qlora",
        ("q", "v"),
        2,
        "adam-8bit",
    )
    assert keys(pasted("titan.toml").job, "dp zero_group pp vpp micro_batch global_batch") == (8, 4, 2, 2, 1, 32)
    template = '{"train_batch_size": ${GLOBAL}, "train_micro_batch_size_per_gpu": MICRO_BATCH,\n'
    template += '"zero_optimization": {"stage": 2},}'
    assert [read(template).facts[key] for key in ("zero", "micro_batch")] == [2, None]


@pytest.mark.parametrize("order", [1, -1])
def test_a_launchers_file_and_a_trainers_add_up_in_either_order(order):
    job = pasted(*("factory.yaml", "accelerate.yaml")[::order], model="gpt2" if order < 0 else "open").job
    assert keys(job, "finetune zero offload dp global_batch") == ("lora", 3, ("weights", "optimizer"), 16, 128)


def test_files_add_up_on_the_command_line_in_any_order(capsys):
    files = [str(INPUTS / name) for name in ("job.txt", "ds_config.json", "factory.yaml", "topology.yaml")]
    assert main(["layout", *files, "--world-size", "16", "--for", "placement", "--table", "csv"]) == 0
    assert [line.split(",")[1] for line in capsys.readouterr().out.split()[1::8]] == ["hpc-07", "hpc-09"]


@pytest.mark.parametrize(
    "hosts",
    ["job.txt", "hpc-[07,09]", "hpc-07\nhpc-09\n", "JOBID USER NODELIST(REASON)\n41 me hpc-[07,09]\n42 me (Priority)"],
)
def test_a_host_list_places_the_job_whether_it_comes_first_or_last(hosts):
    expected = [*range(16, 24), *range(32, 40)]
    for order in (("topology.yaml", "titan.toml", hosts), ("topology.yaml", hosts, "titan.toml")):
        assert evaluate(pasted(*order)).placement.tolist() == expected
    with pytest.raises(ShardscopeError, match="lacks 1 host"):
        pasted("topology.yaml", "titan.toml", "hpc-[07,99]")


def test_slurm_blocks_as_scontrol_shows_them():
    shown = "BlockName=a BlockIndex=0 Nodes=n[1-18] BlockSize=18\nBlockName=b BlockIndex=1\n"
    shown += "AggregatedBlock=a,b Nodes=n[1-18]"
    assert read(shown).facts["nodes"] == 18
    with pytest.raises(ShardscopeError, match=r"includes 'more\.conf'"):
        read("Include more.conf\nSwitchName=s Nodes=a")


def test_an_nccl_log_lands_on_the_hosts_that_it_names():
    observed = pasted("topology.yaml", "nccl.log").observed
    assert observed.rings == ((*range(16, 24), *range(32, 40), 16),)
    assert {each for each in observed.connections if each[2] != "p2p"} == {(23, 32, "socket"), (39, 16, "socket")}
    assert (pasted("nccl.log").cluster.fabric.kind, pasted("nccl.log", calibrate="yes").cluster.fabric.kind) == (
        "infiniband",
        "tcp",
    )


def test_only_the_largest_communicator_of_a_log_is_read():
    start = "hpc-07:310:900 [0] NCCL INFO "
    small = f"{start}comm 0xb rank 0 nRanks 2 nNodes 1\n{start}Channel 00/24 : 0 1\n"
    small += f"{start}Channel 00/0 : 0[0] -> 1[1] via SHM\n"
    assert read(text_of("nccl.log")[1:] + small).facts == read("nccl.log").facts


def test_nccl_lines_in_another_log_are_read_too():
    observed = pasted(text_of("nccl.log") + text_of("megatron.log")).observed
    assert keys(observed, "network step_time_s") == ("socket", 3.3)


def test_nvbandwidth_copies_into_its_rows():
    text = "memcpy CE GPU(row) <- GPU(column) bandwidth (GB/s)\n    0    1\n0   0.00  20.50\n1  270.25   N/A\n"
    assert pasted(text).observed.copy_GBps == ((0, 270.25), (20.5, 0))


def test_alltoallv_is_not_taken_for_another_collective():
    text = "# alltoallv_perf\n1048576 32768 float none -1 50.0 20.97 18.35 0 50.0 20.97 18.35 N/A\n"
    assert read(text).facts["collective"] == "alltoallv"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (
            "a0: &a0 [x, x]\n" + "".join(f"a{i}: &a{i} [*a{i - 1}, *a{i - 1}]\n" for i in range(1, 30)),
            "limit of 100,000",
        ),
        ("a: &a [*a]\n", "limit of 100,000"),
        ("a: " + "[" * 40 + "]" * 40 + "\n", "32 levels"),
        ("a: [\n", "not valid YAML"),
    ],
    ids=["doubling", "endless", "deep", "broken"],
)
def test_yaml_beyond_a_limit_is_refused(text, cause):
    with pytest.raises(ShardscopeError, match=cause):
        read(text + "base_model: gpt2\n")


def test_nothing_in_a_file_is_run(tmp_path):
    mark = tmp_path / "ran"
    read(f"base_model: gpt2\nx: !!python/object/apply:os.mkdir ['{mark}']\n")
    read(f"import torchtitan, os\nconfig.training.steps = os.mkdir('{mark}')\n")
    read(f"vllm serve gpt2 --port $(mkdir {mark})")
    assert not mark.exists()


def test_a_log_that_is_cut_short_is_not_taken_for_whole():
    reading = read(text_of("megatron.log").partition("\n")[2].partition("  sequence_parallel")[0])
    assert {"tp", "pp"} <= {question.key for question in reading.questions}
    assert "cut short" in reading.warnings[-1]


def test_the_defaults_that_a_log_prints_change_nothing():
    defaults = {
        "attention_backend": "AttnBackend.auto",
        "cuda_graph_scope": "full",
        "data_parallel_sharding_strategy": "no_shard",
        "exp_avg_dtype": "torch.float32",
        "hybrid_attention_ratio": 0.0,
        "moe_layer_freq": 1,
        "moe_token_dispatcher_type": "allgather",
        "tp_comm_bulk_dgrad": True,
    }
    log = text_of("megatron.log") + "".join(f"  {name} ..... {value}\n" for name, value in defaults.items())
    assert (pasted(log), read(log).warnings) == (pasted("megatron.log"), [])
    assert "exp-avg-dtype" in read(log.replace("float32", "bfloat16")).warnings[0]
