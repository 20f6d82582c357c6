"""How DeepSeek-V4 makes one key of a run of tokens: each token offers a vector, and gates that weigh it in the mean."""

from typing import NamedTuple

from ...core.terms import Num
from ..model_config import INDEXED_RATIO, ModelConfig
from .layer import Matrix


class Pooling(NamedTuple):
    name: str
    key_dim: Num
    ratio: int

    @property
    def _runs(self) -> int:
        """The runs that a token takes part in: short runs overlap their neighbours."""
        return 2 if self.ratio == INDEXED_RATIO else 1

    def matrix(self, model: ModelConfig) -> Matrix:
        return Matrix(f"{self.name} pooling", model.hidden, 2 * self._runs * self.key_dim)

    @property
    def small_parameters(self) -> Num:
        """A bias of the gates for each place in a run, and the key's norm."""
        return (self.ratio * self._runs + 1) * self.key_dim

    @property
    def pending_bytes(self) -> Num:
        """The vectors and gates, in FP32, of the tokens whose runs are not yet full."""
        return 4 * self._runs * self.ratio * 2 * self._runs * self.key_dim
