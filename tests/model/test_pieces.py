import numpy as np
import pytest
from shardscope.model import evaluate
from shardscope.model.formats.examples import example_scenario, example_titles
from shardscope.model.present.diagram.pieces import cut_text, model_pieces


def test_interleaved_chunks_stand_in_the_order_of_their_layers(scenario_of):
    shards = evaluate(scenario_of(tp=2, pp=2, vpp=2, dp=2, global_batch=8)).shards
    pieces = model_pieces(shards, 500, 400).pieces
    first_column = sorted(
        (piece for piece in pieces if piece.rect[0] == pieces[0].rect[0]), key=lambda each: each.rect[1]
    )
    assert [(shards.stage_of[piece.rank], piece.layers) for piece in first_column] == [(0, 8), (1, 8), (0, 8), (1, 8)]
    assert np.bincount([piece.rank for piece in pieces]).tolist() == [2] * 8
    assert cut_text(shards) == "32 layers, cut into 2 stages × 2 tensor slices; 2 replicas"


def test_experts_are_dealt_out_over_the_replicas(scenario_of):
    shards = evaluate(scenario_of(model="mixtral-8x7b", dp=4, ep=4, global_batch=8)).shards
    assert [each.label for each in model_pieces(shards, 500, 400).pieces if each.experts] == [
        "E0-1",
        "E2-3",
        "E4-5",
        "E6-7",
    ]


@pytest.mark.parametrize("name", example_titles())
def test_any_rank_can_be_brought_on_show_within_the_room(name):
    shards = evaluate(example_scenario(name)).shards
    for rank in (0, shards.ranks // 2, shards.ranks - 1):
        layout = model_pieces(shards, 300, 320, rank)
        rects = np.array([piece.rect for piece in layout.pieces])
        assert rank in [piece.rank for piece in layout.pieces]
        assert ((rects[:, :2] + rects[:, 2:]).max(axis=0) <= (300.01, 320.01)).all()
