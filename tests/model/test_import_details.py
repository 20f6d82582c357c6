"""Corners of real files where a careless reading gives a confident wrong number."""

import json
from pathlib import Path

import pytest
from shardscope.model import ShardscopeError, evaluate
from shardscope.model.analysis.adapt import with_kind
from shardscope.model.analysis.calibration import measured_devices
from shardscope.model.formats.opening import blank_scenario, recognise

INPUTS = Path(__file__).parent / "inputs"
SCRIPT = (INPUTS / "train.sh").read_text().rstrip()
CONFIG = json.loads((INPUTS / "config.json").read_text())
EXPERTS = {"model_type": "mixtral", "num_local_experts": 8, "num_experts_per_tok": 2}


def with_lines(lines):
    return SCRIPT.replace("torchrun", f"{lines}\ntorchrun")


def applied(text, onto=None, **answers):
    return recognise(text.encode()).apply(onto or blank_scenario(), answers)


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        (SCRIPT + '\nusage() { echo "try --tensor-model-parallel-size 4"; }', {"tp": 2}),
        (SCRIPT + "\n: <<'OLD'\ntorchrun old.py --tensor-model-parallel-size 8\nOLD\n", {"tp": 2}),
        (with_lines("big() { TP=8; }"), {"tp": 2}),
        (with_lines("small() {\nTP=$1\n}\nfunction big\n{\nTP=8\n}\nsmall 4"), {"tp": 4}),
        (with_lines("f() { local TP=8; }; f"), {"tp": 2}),
        (SCRIPT.replace("torchrun", "run() {\ntorchrun") + "\n}\nTP=4\nrun", {"tp": 4}),
        (SCRIPT.replace("torchrun", "run() {\ntorchrun") + "\n}", {"tp": 2}),
        (with_lines('let TP*=2; ((TP++)); let "TP = TP - 1"'), {"tp": 4}),
        (with_lines("python3 ask.py <<< yes; BITS=$((1<<TP))"), {"tp": 2}),
        (with_lines("read -r -d '' HELP <<END-OF-TEXT\nTP=8\nEND-OF-TEXT"), {"tp": 2}),
        (SCRIPT.replace("torchrun", "cat <<EOF | sbatch\ntorchrun") + "\nEOF", {"tp": 2}),
        (SCRIPT.replace("torchrun", "cat > job.sh <<EOF\ntorchrun") + "\nEOF", {"tp": 2}),
        (with_lines("DATA=<Specify path>\nTP=4\nSAVE=<Specify path>"), {"tp": 4}),
        (SCRIPT.replace("--bf16", "--load <PATH> --fp16 2>&1 --sequence-parallel"), {"sequence_parallel": True}),
        (with_lines('[ "$TP" = 2 ] && TP=4 || TP=8'), {"tp": 4}),
        (with_lines('[ "$TP" = 3 ] && TP=8 || TP=4; cd /x || TP=8'), {"tp": 4}),
        (with_lines("if [[ $TP -gt 2 || $TP == 1 ]]; then TP=8; elif (( TP < 3 )); then TP=4; fi"), {"tp": 4}),
        (with_lines('case $TP in 1|3) TP=8;; "2") TP=4;; *) TP=8;; esac'), {"tp": 4}),
        (with_lines("unset TP; TP=${TP:-4}"), {"tp": 4}),
        (with_lines("NOTE=a(b c\nTP=4"), {"tp": 4}),
        (with_lines('X="é\n  --fp8-format ${A:-e4m3}\n  --context-parallel-size\n$TP"') + " $X", {"cp": 2}),
        (SCRIPT.replace("${TP:-2}", "$(expr 2 \\* 2)"), {"tp": 4}),
        (SCRIPT.replace("TP=${TP:-2}", "let TP=1+3"), {"tp": 4}),
        (SCRIPT.replace("torchrun --nproc_per_node 8 --nnodes 2", "deepspeed --num_gpus 8 --num_nodes 4"), {"dp": 8}),
        (SCRIPT + " --use-distributed-optimizer --num-distributed-optimizer-instances 2", {"zero_group": 2}),
        (SCRIPT + " --use-megatron-fsdp --data-parallel-sharding-strategy optim_grads", {"zero": 2}),
        (
            SCRIPT + " --recompute-granularity full --recompute-method block --recompute-num-layers 3",
            {"recompute": "full", "recompute_share": 0.25},
        ),
    ],
)
def test_a_script_means_what_the_shell_and_megatron_take_it_for(script, expected):
    job = applied(script).scenario.job
    assert {key: getattr(job, key) for key in expected} == expected


@pytest.mark.parametrize(
    ("lines", "warning"),
    [
        ("", "fallback is used: --tensor-model-parallel-size."),
        ('TP=2; [ -n "$BIG" ] && TP=$((TP * 2))', "first branch is used: --tensor-model-parallel-size."),
        ("TP=2; NOTE=a(b c", "Line 5 could not be read"),
    ],
)
def test_a_value_that_is_not_sure_is_named(lines, warning):
    (only,) = recognise(with_lines(lines).encode()).warnings
    assert warning in only


def test_private_use_characters_are_only_text():
    with pytest.raises(ShardscopeError, match="must be a whole number"):
        applied(with_lines("TP=\ue0014"))


def test_flags_that_are_not_modelled_are_named():
    flags = "--fp8-param-gather --optimizer-cpu-offload --recompute-modules mlp shared_experts"
    warnings = " ".join(recognise(f"{SCRIPT} {flags}".encode()).warnings)
    assert [name in warnings for name in flags.split()[:2] + ["shared_experts"]] == [True, False, True]


def served(quantization, **keys):
    scenario = applied(json.dumps(CONFIG | keys | {"quantization_config": quantization})).scenario
    return evaluate(with_kind(scenario, "serving").scenario.changed({"job": {"input_len": 3000, "batch": 64}}))


def test_what_a_checkpoint_leaves_wide_and_its_scales_take_memory():
    def weights_bytes(group_size, *ignored):
        groups = {"group_0": {"weights": {"num_bits": 4, "group_size": group_size}}}
        table = {"quant_method": "compressed-tensors", "config_groups": groups, "ignore": ["lm_head", *ignored]}
        return served(table, **EXPERTS).memory["weights_bytes"]

    attention = 12 * (2 * 1024 * 1024 + 2 * 1024 * 256)
    assert weights_bytes(32) > weights_bytes(128)
    added = weights_bytes(32, "re:.*self_attn.*") - weights_bytes(32)
    assert added == pytest.approx(attention * (16 - 4.5) / 8, rel=0.01)


def test_a_weights_only_format_does_not_speed_up_the_arithmetic():
    groups = {"group_0": {"weights": {"num_bits": 8}, "input_activations": {"num_bits": 8}}}
    both = served({"quant_method": "compressed-tensors", "config_groups": groups})
    weights_only = served({"quant_method": "gptq", "bits": 8})
    assert [report.program.formats[0].linear for report in (both, weights_only)] == ["int8", "bf16"]


def test_a_sparse_text_config_takes_its_familys_defaults_and_says_so():
    reading = recognise(json.dumps({"model_type": "llava", "text_config": {"model_type": "llama"}}).encode())
    assert (reading.facts["params_total"], "hidden_size = 4096" in reading.assumptions[0]) == (6_738_415_616, True)


def log_of(hosts, sizes, GBps, gpu="H100 80GB HBM3"):
    ranks = "".join(f"#  Rank {i} Group 0 Pid 1 on {host} device 0 [0x10] {gpu}\n" for i, host in enumerate(hosts))
    busbw = GBps * 2 * (len(hosts) - 1) / len(hosts)
    rows = (
        f"{size} {size // 4} float sum -1" + f" {20 + size / GBps / 1e3:.1f} {GBps} {busbw} 0" * 2 for size in sizes
    )
    return f"# Collective test starting: all_reduce_perf\n{ranks}" + "\n".join(rows)


def test_a_run_across_hosts_calibrates_the_network_and_not_nvlink():
    scenario = applied(log_of("aabb", [2**26, 2**28, 2**30], 25), calibrate="yes").scenario
    assert measured_devices(scenario) == [0, 1, 8, 9]
    assert scenario.system.calibration.other_links < 0.6 < scenario.system.calibration.nvlink == 1


def test_a_run_that_cannot_support_a_calibration_does_not_get_one(scenario_of):
    small = applied(log_of("aa", [8, 1024, 32768], 900), calibrate="yes")
    assert (small.scenario.system.calibration.nvlink, "16 MiB" in small.notice) == (1, True)
    assert "A100" in applied(log_of("aa", [2**30], 200, "A100-SXM4-80GB")).notice
    with pytest.raises(ShardscopeError, match="8 on each host"):
        applied(log_of("a" * 8 + "b" * 8, [2**30], 100), scenario_of("gb200-nvl72"), calibrate="yes")


def test_a_gpu_short_of_nvlinks_is_pointed_out():
    def cell(a, b):
        return "X" if a == b else "NV16" if 3 in (a, b) else "NV18"

    rows = [f"GPU{a} " + " ".join(cell(a, b) for b in range(8)) for a in range(8)]
    matrix = "\n".join([" ".join(f"GPU{gpu}" for gpu in range(8)), *rows])
    assert recognise(matrix.encode()).warnings == ["GPU 3 has 16 NVLinks where others have 18, which may be a fault."]


def test_a_machine_without_gpudirect_is_pointed_out():
    xml = (INPUTS / "two-gpus.xml").read_text()
    warnings = [" ".join(recognise(text.encode()).warnings) for text in (xml, xml.replace('gdr="1"', 'gdr="0"'))]
    assert ["GPUDirect" in text for text in warnings] == [False, True]


def test_the_output_of_scontrol_reads_like_the_file():
    leaves = "SwitchName=s0 Level=0 Nodes=n[1-4]\nSwitchName=s1 Level=0 Nodes=n[5-8]\n"
    facts = recognise(f"{leaves}SwitchName=top Level=1 Nodes=n[1-8] Switches=s[0-1]".encode()).facts
    assert (facts["nodes"], facts["levels"]) == (8, 2)


def test_a_script_that_only_mentions_flags_gives_no_job():
    with pytest.raises(ShardscopeError, match="the file does not say"):
        recognise(b'echo "--num-layers 2"').apply(blank_scenario(), {})


@pytest.mark.parametrize(
    "lines", ["f() { f; }; f", "".join(f"f{i}() {{ f{i + 1}; f{i + 1}; f{i + 1}; }}\n" for i in range(20)) + "f0"]
)
def test_functions_that_multiply_are_refused(lines):
    with pytest.raises(ShardscopeError, match="beyond the limit"):
        applied(with_lines(lines))


def test_a_cut_rank_list_places_the_ranks_or_asks():
    def keeping(*ranks):
        lines = log_of("aaaabbbb", [2**30], 50).split("\n")
        return "\n".join(line for line in lines if "Rank" not in line or int(line.split()[2]) in ranks)

    assert measured_devices(applied(keeping(0, 3, 4, 7)).scenario) == [0, 1, 2, 3, 8, 9, 10, 11]
    assert "gpus_per_node" in [question.key for question in recognise(keeping(0, 7).encode()).questions]
    assert measured_devices(applied(keeping(0, 7), gpus_per_node=2).scenario)[:3] == [0, 1, 8]


@pytest.mark.parametrize(
    ("table", "precision", "layers"),
    [
        ({"quant_method": "awq", "bits": 4, "modules_to_not_convert": ["self_attn.kv_a_proj"]}, "int4", "all"),
        ({"quant_method": "fp8", "ignored_layers": [f"layers.{i}.self_attn" for i in range(12)]}, "fp8", "experts"),
        ({"quant_method": "w4afp8"}, "int4", "all"),
    ],
)
def test_a_checkpoints_format_and_reach(table, precision, layers):
    model = served(table, **EXPERTS).scenario.model
    assert (model.weights_precision, model.quantized_layers) == (precision, layers)
