import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from shardscope.gui.cli import system_libraries
from shardscope.gui.cli.main import main
from shardscope.model import evaluate, save


@pytest.fixture
def printed(capsys):
    def run(line, *more):
        assert main([*line.split(), *map(str, more)]) == 0
        text = capsys.readouterr().out
        return json.loads(text) if "--json" in line else text

    return run


def run_installed(*words, **environment):
    kept = {
        key: value for key, value in os.environ.items() if key not in ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM")
    }
    return subprocess.run(
        [Path(sys.executable).with_name("shardscope"), *words], env=kept | environment, capture_output=True, text=True
    )


def test_eval_takes_a_file_flags_or_both(printed, scenario_of, tmp_path):
    save(scenario_of(tp=2), tmp_path / "s.shardscope")
    expected = evaluate(scenario_of(count=2, tp=2, dp=8, seq_len=2048)).to_dict()
    assert printed("eval --json --count 2 --dp 8 --set job.seq_len=2048", tmp_path / "s.shardscope") == expected
    assert (
        printed("eval --json --system dgx-h100 --count 2 --model llama3.1-8b --tp 2 --dp 8 --seq-len 2048") == expected
    )


def test_eval_explains(printed):
    text = printed("eval --system dgx-h100 --model llama3.1-8b --tp 8 --explain")
    assert "step time = compute in the step + " in text
    assert "Assumes: " in text


def test_collective_inspect_list_and_validate(printed):
    assert printed("collective --json --system dgx-1 --gpus 0-3 --op all_reduce --bytes 1GiB")[
        "busbw_GBps"
    ] == pytest.approx(52, rel=0.05)
    assert printed("inspect --json superpod-gb200 --count 16")["nvlink_domains"] == [72] * 128
    assert "dgx-h100" in printed("list")
    assert printed("validate --json")["sets"][0]["runs"] == 110


@pytest.mark.parametrize(
    "line",
    [
        "eval",
        "evl",
        "eval --system dgx-h1000",
        "eval --system dgx-1 --tp 0",
        "eval --system dgx-1 --set nonsense",
        "eval --frob",
        "eval missing.shardscope",
        "collective --system dgx-1 --gpus 0-8",
        "collective --system dgx-1 --bytes lots",
        "export --system dgx-1 -o figure.bmp",
        "export --system dgx-1 -o /no/such/folder/f.svg",
        "inspect nothing",
    ],
)
def test_bad_input_exits_2_with_one_message(capsys, qapp, line):
    assert main(line.split()) == 2
    out, error = capsys.readouterr()
    assert (out, error.count("\n"), error.startswith("shardscope: ")) == ("", 1, True)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can lack a display")
@pytest.mark.parametrize("environment", [{}, {"QT_QPA_PLATFORM": "no-such-platform"}])
def test_without_a_display_it_says_what_works_instead(environment):
    result = run_installed(**environment)
    assert (result.returncode, "shardscope export" in result.stderr) == (2, True)


def test_export_needs_no_display(tmp_path):
    assert run_installed("export", "--system", "dgx-1", "-o", tmp_path / "f.svg").returncode == 0
    assert "GPU 7" in (tmp_path / "f.svg").read_text()


def test_eval_never_imports_qt():
    code = (
        "import sys; from shardscope.gui.cli.main import main; main(['eval', '--system', 'dgx-1']); "
        "print('PySide6' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout.endswith("False\n")


@pytest.mark.skipif(sys.platform != "linux", reason="the libraries are Linux's")
def test_a_missing_library_gives_the_install_command(monkeypatch):
    monkeypatch.setattr(system_libraries, "_loads", lambda name: "icccm" not in name)
    assert system_libraries.install_command(for_window=True)[-1] in ("libxcb-icccm4", "xcb-util-wm")
    assert system_libraries.install_command(for_window=False) == []


def test_a_flag_that_would_have_no_effect_is_refused_or_noted(capsys):
    job = ["eval", "--system", "dgx-h100", "--model", "gpt2"]
    assert main([*job, "--nic-gbps", "25"]) == 2
    assert "system.fabric.nic_gbps" in capsys.readouterr().err
    assert main([*job, "--kind", "serving", "--seq-len", "512"]) == 0
    assert "ignores --seq-len" in capsys.readouterr().err
