"""The frozen inputs of an evaluation, and the pure edits on them."""
