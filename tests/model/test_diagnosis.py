"""A cause that is put into a run is found again from its step time, and evidence sorts the rest."""

import json
from pathlib import Path

import pytest
from shardscope.gui.cli.main import main
from shardscope.model import ShardscopeError, diagnose, evaluate
from shardscope.model.formats.opening import recognise
from shardscope.model.network.collectives import Collective

INPUTS = Path(__file__).parent / "inputs"
SOCKETS = {"system": {"fabric": {"kind": "tcp"}}}


@pytest.fixture(scope="module")
def job(scenario_of):
    return scenario_of(count=2, dp=16, zero=3, seq_len=2048, tables={"system": {"fabric": {"nic_gbps": 200}}})


def step_with(scenario, changes):
    return evaluate(scenario.changed(changes)).step_time_s


def kinds(causes):
    return [cause.kind for cause in causes]


@pytest.mark.parametrize(
    ("kind", "changes", "size"),
    [
        ("tcp", SOCKETS, "sockets."),
        ("straggler", {"faults": {"slowed": {"u1/gpu7": 0.4}}}, "40%"),
        ("software", {"stack": {"matmul_speedup": 0.4, "attention_speedup": 0.4}}, "40%"),
    ],
)
def test_a_cause_is_found_at_its_size(kind, changes, size, job):
    measured_s = step_with(job, changes)
    cause = next(each for each in diagnose(job, measured_s).causes if each.kind == kind)
    assert size in cause.text
    assert evaluate(cause.scenario).step_time_s == cause.step_time_s == pytest.approx(measured_s, rel=0.02)


def test_causes_in_the_fabric_and_the_placement_are_found(scenario_of):
    job = scenario_of(count=8, tp=8, dp=8, seq_len=2048, tables={"system": {"fabric": {"leaf_sizes": [2] * 4}}})
    dealt = {"placement": {"moves": [[rank, rank % 8 * 8 + rank // 8] for rank in range(64)]}}
    faults = {
        "scattered": dealt,
        "oversubscribed": {"system": {"fabric": {"oversubscription": 8}}},
        "slow_nic": {"faults": {"slowed": {"u7/nic7": 0.1}}},
    }
    for kind, changes in faults.items():
        assert kind in kinds(diagnose(job, step_with(job, changes)).causes)


def test_without_gpudirect_the_nics_of_a_socket_share_its_pcie_links(scenario_of):
    direct = scenario_of("dgx-a100", 2, None)
    staged = direct.changed({"system": {"fabric": {"gpudirect": False}}})
    times_s = [Collective(each.cluster, range(16), "all_gather").run(2**33).time_s for each in (direct, staged)]
    assert times_s[1] > 1.5 * times_s[0]


@pytest.mark.parametrize("ratio", [0.3, 1.0, 1.08])
def test_a_run_that_is_not_slow_has_no_cause(ratio, job):
    found = diagnose(job, ratio * evaluate(job).step_time_s, evidence=[INPUTS / "nccl.log"])
    assert found.causes == []
    assert ("faster" in found.summary) == (ratio < 1)


def test_one_number_leaves_several_causes_and_a_log_decides(job, tmp_path):
    measured_s = step_with(job, SOCKETS)
    assert "cannot tell" in diagnose(job, measured_s).summary
    confirmed = diagnose(job, measured_s, evidence=[INPUTS / "nccl.log"])
    assert (confirmed.causes[0].kind, confirmed.causes[0].standing) == ("tcp", "confirmed")
    healthy = (INPUTS / "nccl.log").read_text().replace("NET/Socket/0", "NET/IB/0/GDRDMA").replace("k Socket", "k IB")
    (file := tmp_path / "log").write_text(healthy)
    cleared = diagnose(job, measured_s, evidence=[file])
    assert "tcp" in set(kinds(cleared.ruled_out)) - set(kinds(cleared.causes))
    file.write_text(healthy.replace("/GDRDMA", ""))
    assert diagnose(job, measured_s, evidence=[file]).causes[0].kind == "no_gpudirect"


@pytest.mark.parametrize(("changes", "verdict", "where"), [({}, "healthy", "ruled_out"), (SOCKETS, "slow", "causes")])
def test_nccl_tests_is_predicted_with_each_cause(changes, verdict, where, job):
    time_us = Collective(job.changed(changes).cluster, range(16), "all_reduce").run(2**30).time_s * 1e6
    tested = job.changed({"measured": {"op": "all_reduce", "gpus": 16, "points": [[2**30, time_us]]}})
    found = diagnose(tested, step_with(job, SOCKETS))
    assert f"InfiniBand is {verdict}" in found.verdicts[0]
    assert getattr(found, where)[0].kind == "tcp"


def test_a_matrix_names_the_slow_gpu(job):
    found = diagnose(job, 2 * evaluate(job).step_time_s, evidence=[INPUTS / "p2p.txt"])
    assert found.verdicts[0].startswith("GPU 2 is slow on NVLink, at 3")  # 120 GB/s of about 370
    assert (found.causes[0].kind, "such as GPU 2," in found.causes[0].text) == ("straggler", True)


def test_memory_is_a_cause_only_where_it_is_nearly_full(job):
    def found(reserved_mib):
        return kinds(diagnose(job.changed({"observed": {"reserved_mib": reserved_mib}}), 9).causes)

    assert (found(80_000)[0], "near_full" in found(50_000)) == ("near_full", False)


def test_the_command_reads_the_step_from_a_log(capsys):
    assert main(["diagnose", str(INPUTS / "megatron.log"), "--evidence", str(INPUTS / "nccl.log"), "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert (found["measured_s"], found["causes"][0]["kind"]) == (3.3, "tcp")
    assert {"kind", "text", "check", "step_time_s"} <= set(found["causes"][0])


@pytest.mark.parametrize(
    ("step", "evidence", "cause"),
    [(None, [], "nothing to diagnose"), (-1, [], "step_time_s"), (2, [INPUTS / "serve.sh"], "no evidence")],
)
def test_a_diagnosis_that_cannot_be_made_says_why(step, evidence, cause, job):
    with pytest.raises(ShardscopeError, match=cause):
        diagnose(job, step, evidence=evidence)


UP = ["26.562 GB/s"] * 18
TWO_DOWN = ["<inactive>"] * 2 + UP[2:]


def nvlink_status(gpus, first=0):
    lines = []
    for gpu, rates in enumerate(gpus, first):
        lines.append(f"GPU {gpu}: NVIDIA H100 (UUID: x)")
        lines += [f"\t Link {link}: {rate}" for link, rate in enumerate(rates)]
        if not rates:
            lines.append("NVML: Unable to retrieve NVLink information as all links are inActive")
    return "\n".join(lines)


@pytest.mark.parametrize(
    ("gpus", "verdicts"),
    [
        ([UP, TWO_DOWN], ["GPU 1 has 16 of its 18 NVLinks up."]),
        ([UP, []], ["GPU 1 has 0 of its 18 NVLinks up."]),
        ([[]], ["GPU 0 has 0 of its 18 NVLinks up."]),
        ([UP] * 8, ["Every NVLink of the wiring is up."]),
        ([UP] * 7, ["The status lists only 7 of a host's 8 GPUs. Their NVLinks are all up."]),
        (
            [TWO_DOWN] * 8,
            [*(f"GPU {gpu} has 16 of its 18 NVLinks up." for gpu in range(3)), "NVLinks are down on 5 more GPUs."],
        ),
    ],
)
def test_a_link_that_is_down_names_its_gpu(gpus, verdicts, job, tmp_path):
    (file := tmp_path / "status").write_text(nvlink_status(gpus))
    assert diagnose(job, evidence=file).verdicts == verdicts


@pytest.mark.parametrize(
    "pasted",
    [
        lambda text: text.replace(" (UUID: x)", ""),
        lambda text: text.replace(": 26", ":  26"),
        lambda text: "GPU 0: NVIDIA H100 (UUID: x)\nGPU 1: NVIDIA H100 (UUID: x)\n" + text,
        lambda text: "\n".join(f"node7: {line}" for line in text.split("\n")),
    ],
)
def test_a_status_reads_alike_however_it_was_pasted(pasted):
    assert recognise(pasted(nvlink_status([UP, TWO_DOWN])).encode()).facts["active_links"] == [18, 16]


def test_a_status_that_is_cut_short_blames_no_gpu():
    reading = recognise(nvlink_status([UP, UP[:5]]).encode())
    assert reading.facts["active_links"] == [18]
    assert reading.warnings == ["The text ends before all links of GPU 1 are listed, so that GPU is left out."]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (nvlink_status([TWO_DOWN], first=3), "Line 1: GPU 3 stands where GPU 0 should"),
        (nvlink_status([UP]) + "\n" + nvlink_status([UP]), "Line 20: GPU 0 stands where GPU 1 should"),
        (nvlink_status([UP]).partition("\n")[2], "Line 1: the line that names the GPU of link 0 is missing"),
    ],
    ids=["one GPU", "two hosts", "no first line"],
)
def test_a_status_that_is_not_of_one_whole_host_is_refused(text, cause):
    with pytest.raises(ShardscopeError, match=cause):
        recognise(text.encode())
