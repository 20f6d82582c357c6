import os
import tomllib
from pathlib import Path

import pytest
from shardscope.model import Scenario, ShardscopeError, evaluate, load, save
from shardscope.model.core import migrations
from shardscope.model.formats.scenario_file import scenario_from_text

TYPED = (
    'title = "Größe"\n[system]\npreset = "DGX H100"\n[model]\npreset = "Llama3.1 8B"\n[job]\ntp = '
    '2\nprecision = "BF16"\n'
)
FORMATS = Path(__file__).parent / "formats"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
def test_typed_files_are_read_kindly(tmp_path, scenario_of, encoding):
    (tmp_path / "s.shardscope").write_bytes(TYPED.replace("\n", "\r\n").encode(encoding))
    assert load(tmp_path / "s.shardscope") == scenario_of(tp=2, precision="bf16", tables={"title": "Größe"})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("[job]\ntp = 2", "system is missing"),
        (TYPED + "micro_bach = 2", "'job.micro_bach'. Did you mean 'micro_batch'"),
        (TYPED + "pp = 0", "job.pp must be at least 1, not 0"),
        (TYPED + "pp = true", "job.pp must be a whole number"),
        (TYPED + "pp = nan", "job.pp must be a whole number"),
        (TYPED + 'recompute = "ful"', "Did you mean 'full'"),
        (TYPED + "layers_per_stage = [31]", "adds up to 31"),
        (TYPED + "[placement]\nmoves = [[0, 8]]", "GPU 8 does not exist"),
        (TYPED + "[placement]\nmoves = [[0, 3], [0, 4]]", "on both"),
        (TYPED + '[faults]\nfailed = ["u0/nvswich1"]', "Did you mean 'nvswitch1'"),
        (TYPED.replace("H100", "H101"), "Did you mean 'dgx-h100'"),
        (TYPED + "pp = ", "line 9|end of document"),
        ("format = 7\n" + TYPED, "format 7, from a newer"),
        ("a = " + "[" * 100_000, "nested too deeply"),
    ],
    ids=lambda value: value[-24:],
)
def test_a_mistake_is_named(text, message):
    with pytest.raises(ShardscopeError, match=message):
        scenario_from_text(text)


def test_a_bare_topology_gives_a_report():
    figures = evaluate(Scenario.from_dict({"system": {"preset": "dgx-1"}})).to_dict()
    assert (figures["runnable"], figures["step_time_s"], len(figures["problems"])) == (False, None, 1)


@pytest.mark.parametrize("version", range(1, migrations.FORMAT + 1))
def test_every_released_format_opens_whole(version):
    scenario = load(FORMATS / f"format-{version}.shardscope")
    assert evaluate(scenario).runnable
    assert (scenario.title, scenario.model.layers, scenario.job.layers_per_stage) == ("Every table", 24, (13, 11))
    assert (scenario.placement.moves, scenario.faults.slowed, scenario.stack.tp_overlap) == (
        ((3, 20),),
        (("u0/gpu1", 0.5),),
        0.5,
    )
    assert (scenario.system.mig, scenario.notes[0].text) == ((("u2/gpu7", ("4g.40gb", "3g.40gb")),), "Look here")


def test_migrations_run_in_order_from_the_files_format(monkeypatch):
    monkeypatch.setattr(migrations, "STEPS", [lambda keys, n=n: keys | {"title": keys["title"] + n} for n in "ab"])
    assert [migrations.migrated({"format": version, "title": ""})["title"] for version in (1, 2, 3)] == ["ab", "b", ""]


@pytest.mark.parametrize("step", ["fsync", "replace"])
def test_a_failed_save_leaves_the_old_file_and_no_litter(tmp_path, monkeypatch, scenario_of, step):
    def fail(*_):
        raise OSError(28, "No space left on device")

    path = tmp_path / "s.shardscope"
    save(scenario_of(tp=2), path)
    monkeypatch.setattr(os, step, fail)
    with pytest.raises(ShardscopeError, match="No space left"):
        save(scenario_of(tp=4), path)
    assert (load(path), list(tmp_path.iterdir())) == (scenario_of(tp=2), [path])


@pytest.mark.parametrize("suffix", [".svg", ".png"])
def test_a_stored_image_opens_whole(suffix):
    assert load(FORMATS / f"format-1{suffix}") == load(FORMATS / "format-1.shardscope")


@pytest.mark.parametrize(
    ("tables", "hint"), [({"job": {"tensor_parallel_size": 8}}, "mean 'tp'"), ({"model": {"tp": 8}}, "under .job.")]
)
def test_another_tools_name_for_a_key_leads_to_ours(scenario_of, tables, hint):
    with pytest.raises(ShardscopeError, match=hint):
        scenario_of(tables=tables)


def test_every_key_of_a_stored_file_is_kept():
    stored = FORMATS / "format-1-details.shardscope"
    assert load(stored).to_dict() == tomllib.loads(stored.read_text().replace("narrow_dispatch", "fp8_dispatch"))
