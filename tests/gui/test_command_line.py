import io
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
    assert printed("validate --json")["sets"][0]["runs"] == 1063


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


@pytest.mark.skipif(sys.platform != "linux", reason="the libraries are Linux's")
def test_on_wayland_the_install_command_names_waylands_libraries(monkeypatch):
    monkeypatch.setattr(system_libraries, "_loads", lambda name: "icccm" not in name and "wayland-cursor" not in name)
    monkeypatch.setenv("WAYLAND_DISPLAY", "wayland-0")
    monkeypatch.delenv("QT_QPA_PLATFORM")
    assert "wayland" in (command := system_libraries.install_command(for_window=True))[-1]
    assert not any("xcb" in word for word in command)
    monkeypatch.setenv("QT_QPA_PLATFORM", "xcb")
    assert "xcb" in system_libraries.install_command(for_window=True)[-1]


def test_redirected_output_is_utf_8_whatever_the_code_page(monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(file := io.BytesIO(), encoding="cp1252"))
    assert main(["eval", "--system", "dgx-h100", "--count", "2"]) == 0
    assert "2 × DGX H100" in file.getvalue().decode("utf-8")


def test_a_flag_that_would_have_no_effect_is_refused_or_noted(capsys):
    job = ["eval", "--system", "dgx-h100", "--model", "gpt2"]
    assert main([*job, "--nic-gbps", "25"]) == 2
    assert "system.fabric.nic_gbps" in capsys.readouterr().err
    assert main([*job, "--kind", "serving", "--seq-len", "512"]) == 0
    assert "ignores --seq-len" in capsys.readouterr().err


INPUTS = Path(__file__).parents[1] / "model" / "inputs"
TYPED = '# mine\n[system]\npreset = "dgx-1"\n[model]\npreset = "gpt2"\n[job]\ntp = 2 # a pair\n'


@pytest.fixture
def folder(tmp_path, monkeypatch, qapp):
    monkeypatch.chdir(tmp_path)
    Path("s.shardscope").write_text(TYPED)
    for name in ("train.sh", "config.json", "pairs.txt"):
        Path(name).write_bytes((INPUTS / name).read_bytes())
    for name in ("README.md", "index.html", "logo.svg", "paper.pdf", "photo.png", "clip.gif", "net.graphml"):
        Path(name).write_text("# My own work")
    return tmp_path


@pytest.mark.parametrize(
    "line",
    [
        "tidy train.sh -o train.sh",
        "plan --system dgx-1 --model . -o config.json",
        "plan s.shardscope -o pairs.txt",
        "compare s.shardscope s.shardscope -o README.md",
        *(f"export s.shardscope -o {name}" for name in ("index.html", "logo.svg", "paper.pdf", "photo.png")),
        "export s.shardscope -o net.graphml",
    ],
)
def test_an_output_replaces_a_users_file_only_by_force(folder, capsys, line):
    target = Path(line.split()[-1])
    before = target.read_bytes()
    assert (main(line.split()), target.read_bytes(), "--force" in capsys.readouterr().err) == (2, before, True)
    assert main([*line.split(), "--force", "--set", "title=Forced", "--count", "2"]) == 0
    assert target.read_bytes() != before


def test_a_scenario_is_updated_in_place_with_its_comments(folder):
    assert main(["tidy", "s.shardscope", "-o", "./s.shardscope", "--set", "title=Tidied"]) == 0
    assert ("# mine" in Path("s.shardscope").read_text(), "Tidied" in Path("s.shardscope").read_text()) == (True, True)


@pytest.mark.parametrize(
    "line",
    [
        "plan s.shardscope -o out.shardscope",
        *(
            f"export s.shardscope --no-scenario -o out.{kind}"
            for kind in ("svg", "png", "pdf", "html", "md", "graphml")
        ),
        "export s.shardscope --image-files -o out.md",
        "export s.shardscope --play all_reduce --area 0-1 -o out.gif",
    ],
)
def test_a_command_replaces_its_own_earlier_output(folder, line):
    assert [main(line.split()), main(line.split())] == [0, 0]


def test_a_saved_scenario_keeps_the_comments_of_its_input(folder):
    assert main(["tidy", "s.shardscope", "--tp", "4", "-o", "out.shardscope"]) == 0
    assert Path("out.shardscope").read_text().startswith(TYPED.replace("tp = 2", "tp = 4"))


def test_every_job_key_is_a_flag(printed, scenario_of):
    expected = evaluate(scenario_of(pp=2, schedule="gpipe", layers_per_stage=[20, 12])).to_dict()
    flags = "--pp 2 --schedule gpipe --layers-per-stage [20,12]"
    assert printed(f"eval --json --system dgx-h100 --model llama3.1-8b {flags}") == expected


def test_inspect_takes_the_answers_to_its_questions(printed):
    facts = printed("inspect --json --gpu rtx-a6000", INPUTS / "pairs.txt")
    assert (facts["answers"], facts["system"]["gpus"]) == ({"gpu": "rtx-a6000"}, 4)
    assert "--gpu" not in [question["flag"] for question in facts["questions"]]


def test_a_broken_catalog_entry_is_named_with_its_cause(data_folder, capsys):
    (data_folder / "gpus").mkdir(parents=True)
    for name in ("mine", "h100"):
        (data_folder / "gpus" / f"{name}.toml").write_text('base = "a100"\nmemory_mib = 0')
    assert main(["eval", "--system", str(INPUTS / "pairs.txt"), "--gpu", "mine"]) == 2
    assert "mine.toml: memory_mib must be at least 1" in capsys.readouterr().err
    (data_folder / "models").mkdir()
    (data_folder / "models" / "tiny.toml").write_text('base = "gpt2"\nlayers = 0')
    assert main(["eval", "--system", "dgx-1", "--model", "tiny"]) == 2
    assert "tiny.toml: model.layers must be" in capsys.readouterr().err
    assert main(["list", "gpus"]) == 0
    assert f"{os.sep}h100.toml was left out. memory_mib" in capsys.readouterr().err


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="there is no full device to write to")
@pytest.mark.parametrize("line", ["eval --system dgx-1", "list --json", "--version"])
def test_a_full_disk_is_one_message(line):
    with open("/dev/full", "w") as full:
        command = [Path(sys.executable).with_name("shardscope"), *line.split()]
        buffered = os.environ | {"PYTHONUNBUFFERED": ""}
        result = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True, env=buffered)
    assert (result.returncode, result.stderr.count("\n"), "No space left" in result.stderr) == (2, 1, True)


@pytest.mark.parametrize("number", ["9" * 400, "0x" + "f" * 5000, "nan"], ids=["long", "longer", "nan"])
@pytest.mark.parametrize(
    "line",
    [
        "eval s.shardscope --tp {}",
        "eval s.shardscope --count {}",
        "eval s.shardscope --set job.recompute_share={}",
        "eval s.shardscope --set format={}",
        "eval s.shardscope --set model.preset={}",
        "eval --system pairs.txt --gpu {}",
        "eval {}",
        "budget s.shardscope --tokens {}",
        "budget s.shardscope --tokens 1T --price {}",
        "collective s.shardscope --bytes {}",
        "export s.shardscope --scale {} -o out.png",
        "export s.shardscope -o out.svg --area {}",
    ],
)
def test_an_absurd_number_is_refused(folder, capsys, line, number):
    assert (main(line.format(number).split()), capsys.readouterr().err.count("shardscope: ")) == (2, 1)


@pytest.mark.parametrize(
    "line", ["eval --explain", "layout", "layout --for torchtitan", "layout --table csv", "layout --table markdown"]
)
def test_no_control_byte_reaches_the_terminal(printed, scenario_of, tmp_path, line):
    names = {"title": "a\x1b[2J", "model": {"name": "b\x1b[2J"}, "system": {"hosts": ["c\x1b[2J"]}}
    save(scenario_of(tp=2, tables=names), tmp_path / "s.shardscope")
    assert "\x1b" not in printed(line, tmp_path / "s.shardscope")


def test_an_error_passes_on_no_control_byte(capsys):
    assert (main(["eval", "a\x1b[2J.shardscope"]), "\x1b" in capsys.readouterr().err) == (2, False)


def test_a_note_says_when_count_overrules_the_size_that_a_file_needs(capsys, tmp_path):
    (hosts := tmp_path / "hosts.txt").write_text("SLURM_JOB_NODELIST=node[01-04]\n")
    for count, is_noted in (("8", True), ("4", False)):
        assert main(["eval", str(hosts), "--system", "dgx-h100", "--count", count]) == 0
        assert (f"--count {count} overrules" in capsys.readouterr().err) == is_noted
