import pytest
from shardscope.model import Scenario, ShardscopeError, load, save
from shardscope.model.network.parts import find_element
from shardscope.model.scenario.edits import with_note, with_note_moved


def noted(**keys):
    return Scenario.from_dict({"system": {"preset": "dgx-h100"}, "notes": [{"at": "u0/gpu1", "text": "hot", **keys}]})


def test_a_dragged_callout_is_saved_and_outlasts_a_new_text(tmp_path):
    moved = with_note_moved(noted(), 0, (-40.4, 25.6))
    save(moved, tmp_path / "a.shardscope")
    reworded = with_note(load(tmp_path / "a.shardscope"), find_element(moved.cluster.wiring, "u0/gpu1"), "cold")
    assert reworded == noted(text="cold", offset=[-40, 26])
    assert with_note_moved(moved, 0, None).to_dict()["notes"][0] == {"at": "u0/gpu1", "text": "hot"}


@pytest.mark.parametrize("offset", [[1], [1, "up"], [1, 10**6]])
def test_a_bad_offset_is_named(offset):
    with pytest.raises(ShardscopeError, match="offset"):
        noted(offset=offset)
