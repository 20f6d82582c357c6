from shardscope.model import advise, compare, evaluate, scaling


def test_a_difference_of_rounding_reads_as_the_same(scenario_of):
    home = scenario_of(count=2, tp=8)
    assert "spends the same time on the GPUs' own work" in compare(home, home.move(3, 12)).summary


def test_the_scaling_sentence_quotes_its_table(scenario_of):
    study = scaling(scenario_of(model="gpt2", dp=8, global_batch=64))
    rates = {int(row["name"]): row["tokens_per_s"] / row["gpus"] for row in study.figures["rows"]}
    kept = {gpus: rate / max(rates.values()) for gpus, rate in rates.items()}
    gpus = max(gpus for gpus, share in kept.items() if share >= 0.75)
    assert f"keeps {kept[gpus]:.0%} of its best rate per GPU on {gpus}." in study.summary
    assert [row[3] for row in study.table.rows if row[0] == str(gpus)] == [f"{kept[gpus]:.0%}"]


def test_advice_gives_its_gain_in_time_as_a_drag_does(scenario_of):
    stray = scenario_of(count=2, tp=8).move(3, 12)
    advice = advise(stray)[0]
    saved = 1 - evaluate(stray).tokens_per_s / evaluate(advice.scenario).tokens_per_s
    assert advice.gain_text == f"−{saved:.0%} time"
