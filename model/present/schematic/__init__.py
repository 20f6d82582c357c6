"""The schematic view: one box or tray drawn in full, with its siblings folded into cards.

`schematic.py` is the way in. `layout.py` lays a `Draft` out from the top down, through `tiers.py`, `unit.py`, `host.py`
and `nvlinks.py`. `filling.py` then writes one report's colours and figures into the room that was kept for them, so
that a drag needs no new layout. Lengths are multiples of `em`, the size of the type.

These words are used throughout:

- A *host* is a box, or one tray of a rack. A *site* is a host, a unit, a leaf group, a pod or the core.
- A *topic* is one way in which some sites differ from their siblings, such as "failed NICs". A *remark* is its words.
- A *fold* is the card that stands for siblings. Its *lots* are the sets of them that differ in the same way.
- A *gutter* is the column of words on a frame's left. A *meter* is the room in it for the rate on the busiest link.
- *Holdings* are the words that say which shards a lot holds.
"""
