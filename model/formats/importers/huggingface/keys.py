"""One level of a config.json, and the keys that many families spell alike."""

from collections.abc import Collection
from typing import Any

from ....core.errors import ShardscopeError, quoted
from ....workload.model_config import MAX_LAYERS

Keys = dict[str, Any]

_MISSING = object()


class Config:
    """One level of the file. A null is an absent key, and whatever is taken by default is noted."""

    def __init__(self, keys: Keys, text: str) -> None:
        self.keys = keys
        self._text = text
        self.defaults_taken: list[str] = []

    def refusal(self, key: str, reason: str) -> ShardscopeError:
        at = self._text.find(f'"{key}"')
        line = self._text.count("\n", 0, at) + 1
        return ShardscopeError(f"Line {line}: {reason}" if at >= 0 else reason)

    def number(self, *names: str, default: Any = _MISSING) -> int:
        name = next((name for name in names if self.keys.get(name) is not None), None)
        if name is None:
            if default is _MISSING:
                raise ShardscopeError(f"The config has no {names[0]}, so the model's size is unknown.")
            return default
        value = self.keys[name]
        if (
            isinstance(value, bool)
            or not isinstance(value, int | float)
            or not 0 <= value < 2**31
            or value != int(value)
        ):
            raise self.refusal(name, f"{name} must be a whole number, not {quoted(value)}.")
        return int(value)

    def usual(self, name: str, default: int) -> int:
        """A size for which the family has a default of its own."""
        if self.keys.get(name) is None:
            self.defaults_taken.append(f"{name} = {default}")
        return self.number(name, default=default)

    def flag(self, name: str, default: bool = False) -> bool:
        value = self.keys.get(name)
        if value not in (None, True, False):
            raise self.refusal(name, f"{name} must be true or false, not {quoted(value)}.")
        return default if value is None else bool(value)

    def items(self, name: str) -> list[Any] | None:
        value = self.keys.get(name)
        if value is not None and not isinstance(value, list):
            raise self.refusal(name, f"{name} must be a list, not {quoted(value)}.")
        return value

    def nullable(self, name: str, default: int) -> int:
        """A size that null switches off, and that has the family's default if the key is absent."""
        return self.number(name, default=0) if name in self.keys else self.usual(name, default)

    def by_layer(self, name: str, layers: int, kinds: Collection[Any], may_be_longer: bool = False) -> list[Any] | None:
        """A list with one of these kinds for each layer."""
        listed = self.items(name)
        if not listed:
            return None
        if len(listed) < layers or (len(listed) > layers and not may_be_longer):
            raise self.refusal(name, f"{name} lists {len(listed)} layers, but the model has {layers}.")
        for kind in listed[:layers]:
            if kind not in list(kinds):
                known = ", ".join(map(str, kinds))
                raise self.refusal(name, f"{name} has {quoted(kind)}, which is not modelled. This family has {known}.")
        return listed[:layers]

    def refuse_flags(self, *names: str, usual: bool = False) -> None:
        """Switches that would change the parameters in a way that no published model has."""
        for name in names:
            if self.flag(name, usual) != usual:
                raise self.refusal(name, f"{name} = {str(not usual).lower()} is not modelled for this family.")


def common(config: Config, tied: bool = False, **usual: int) -> Keys:
    """The sizes that every family has. `usual` holds the family's own defaults, by their keys in the file."""

    def size(*names: str, otherwise: Any = _MISSING) -> int:
        if names[0] in usual:
            return config.usual(names[0], usual[names[0]])
        return config.number(*names, default=otherwise)

    hidden, heads = size("hidden_size", "n_embd", "n_embed"), size("num_attention_heads", "n_head")
    layers = size("num_hidden_layers", "n_layer")
    if layers > MAX_LAYERS:
        raise config.refusal("num_hidden_layers", f"A model has at most {MAX_LAYERS:,} layers, not {layers:,}.")
    return {
        "layers": layers,
        "hidden": hidden,
        "heads": heads,
        "kv_heads": size("num_key_value_heads", otherwise=heads),
        "head_dim": size("head_dim", otherwise=hidden // max(heads, 1)),
        "vocab": size("vocab_size"),
        "context": size("max_position_embeddings", "n_positions", otherwise=0),
        "tied_embeddings": config.flag("tie_word_embeddings", tied),
    }


def gated(config: Config, tied: bool = False, all_experts: bool = False, **usual: int) -> Keys:
    """Llama's keys. A family whose layers are `all_experts` may give no width for a dense MLP."""
    biases = {(False, False): "none", (True, False): "attention", (False, True): "mlp", (True, True): "all"}
    return common(config, tied, **usual) | {
        "gated_mlp": True,
        "ffn": config.number("intermediate_size", *(["moe_intermediate_size"] if all_experts else [])),
        "biases": biases[config.flag("attention_bias"), config.flag("mlp_bias")],
        "sliding_window": config.number("sliding_window", default=0),
    }


def experts(config: Config) -> Keys:
    return {
        "experts": config.number("num_local_experts", "num_experts", "n_routed_experts"),
        "experts_per_token": config.number("num_experts_per_tok", "experts_per_token"),
        "expert_ffn": config.number("moe_intermediate_size", "intermediate_size"),
    }


def positions(kinds: list[Any], wanted: Any) -> list[int]:
    return [layer for layer, kind in enumerate(kinds) if kind == wanted]


def full_attention(kinds: list[Any], full: Any = "full_attention") -> Keys:
    """The shortest way to say which layers attend to everything."""
    ids = positions(kinds, full)
    if ids and ids == list(range(ids[0], len(kinds), ids[0] + 1)):
        return {"full_attention_every": ids[0] + 1, "full_attention_ids": []}
    return {"full_attention_every": 0, "full_attention_ids": ids}


def dense_layers(kinds: list[Any], dense: Any = "dense") -> Keys:
    ids = positions(kinds, dense)
    if ids == list(range(len(ids))):
        return {"dense_layers": len(ids)}
    return {"dense_layers": 0, "dense_layer_ids": ids}
