"""The models that the window offers: a short list first, and the rest of the catalog on request."""

from ...core.catalog import resource_table
from ...workload.model_table import is_popular, model_ids

_LEADING = (
    "llama3.1-8b",
    "llama3.1-70b",
    "llama3.1-405b",
    "llama4-maverick",
    "qwen3-32b",
    "qwen3-235b-a22b",
    "qwen3.5-397b-a17b",
    "deepseek-v3",
    "deepseek-r1",
    "deepseek-v4-pro",
    "kimi-k2",
    "glm-5",
    "gpt-oss-120b",
    "gemma3-27b",
    "mixtral-8x7b",
)


def listed_models(is_whole: bool) -> list[str]:
    """The user's own models are always listed. The stand-ins of published benchmarks never are."""
    offered, built_in = [name for name in model_ids() if is_popular(name)], resource_table("models.toml")
    leading = [name for name in _LEADING if name in offered] + [name for name in offered if name not in built_in]
    return leading + [name for name in offered if name not in leading] if is_whole else leading
