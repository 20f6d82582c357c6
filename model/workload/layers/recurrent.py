"""What gated-delta and Mamba layers have in common: a projection in, a short convolution, a recurrence, and one out.

Each head sums the past into a matrix of fixed size. So a token costs the same wherever it stands, and a request keeps
a state that does not grow. Tensor parallelism divides the heads.
"""

from abc import abstractmethod
from typing import ClassVar, NamedTuple

from ...core.terms import Num, let
from ..job import ParallelConfig
from ..model_config import ModelConfig
from ..operations import MemoryPass, MicroBatch, Op, Phase, Recurrence, Targets
from .layer import Layer, Matrix, Parameters, Saved, Syncs, weights_in

_CONVOLUTION_BYTES = 2  # of each input that the convolution remembers


class Sizes(NamedTuple):
    """A layer's sizes on one rank. The first three are widths of a token."""

    convolved: Num  # queries, keys and values
    values: Num  # and the gate beside them is as wide
    scalars: Num  # a few for each head, which steer its recurrence
    state_values: Num
    small_parameters: Num  # biases, decays and the gated norm
    chunk_elements: Num  # what the chunked kernels read and write for a token
    input_targets: Targets

    @property
    def projected(self) -> Num:
        return let("projected width", self.convolved + self.values + self.scalars)


class Recurrent(Layer):
    name: ClassVar[str]
    products: ClassVar[int]  # with the state, for each token

    @abstractmethod
    def sizes(self, model: ModelConfig, job: ParallelConfig) -> Sizes: ...

    def _matrices(self, model: ModelConfig, sizes: Sizes) -> list[Matrix]:
        return [
            Matrix(f"{self.name} input", model.hidden, sizes.projected, sizes.input_targets),
            Matrix(f"{self.name} output", sizes.values, model.hidden, (("o", model.hidden),)),
        ]

    def parameters(self, model: ModelConfig, job: ParallelConfig) -> Parameters:
        sizes = self.sizes(model, job)
        count = weights_in(self._matrices(model, sizes)) + sizes.convolved * model.conv_kernel + sizes.small_parameters
        return Parameters(let(f"{self.name} parameters", count))

    def operations(self, model: ModelConfig, job: ParallelConfig, batch: MicroBatch) -> list[Op]:
        sizes = self.sizes(model, job)
        # The convolution reads and writes its channels. The norm reads the result and the gate, and writes one.
        passes = 2 * sizes.convolved + 3 * sizes.values
        return [
            *(matrix.applied_to(batch.tokens) for matrix in self._matrices(model, sizes)),
            MemoryPass("convolution and gated norm", batch.tokens * passes),
            Recurrence(
                f"{self.name} recurrence",
                batch.tokens,
                self.products * sizes.state_values,
                self.state_bytes(model, job),
                sizes.chunk_elements,
            ),
        ]

    def saved_bytes(self, model: ModelConfig, job: ParallelConfig, batch: MicroBatch) -> Saved:
        """The states between chunks are not kept: the backward pass works them out again."""
        sizes = self.sizes(model, job)
        # The projection's result, the convolution's and the recurrence's; then the input of the last matrix.
        each_bytes = batch.element_bytes * (sizes.projected + sizes.convolved + sizes.values)
        saved = batch.tokens * (each_bytes + batch.input_bytes * sizes.values)
        workspace = batch.element_bytes * batch.tokens * sizes.chunk_elements / 2  # each is written, then read
        return Saved(let(f"saved by a {self.name} layer", saved, "bytes"), workspace=workspace)

    def syncs(self, model: ModelConfig, job: ParallelConfig, phase: Phase) -> Syncs:
        # Context ranks trade tokens for heads by an all-to-all, and trade back (Jacobs et al. 2023, arXiv:2309.14509).
        # That moves as many bytes as gathering a CP-th of these widths would.
        sizes = self.sizes(model, job)
        return Syncs(tensor_reductions=1, kv_elements=(sizes.projected + sizes.values) / job.cp)

    def state_bytes(self, model: ModelConfig, job: ParallelConfig) -> Num:
        sizes = self.sizes(model, job)
        convolution_bytes = _CONVOLUTION_BYTES * sizes.convolved * model.conv_kernel
        return let(f"{self.name} state", model.state_bits / 8 * sizes.state_values + convolution_bytes, "bytes")
