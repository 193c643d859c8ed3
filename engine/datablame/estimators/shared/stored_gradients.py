"""The training rows' projected gradients, kept in the cache in blocks, and what is derived from them.

A block depends on its number alone, so building resumes after a kill and spreads over a cluster. Only one is in
memory at a time. Gradients are kept as 16-bit integers with a scale for each row.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from datablame.errors import TooLargeError
from datablame.estimators.declaration import Problem
from datablame.estimators.shared.model_bank import Bank, Work
from datablame.models.capabilities import PROJECTOR
from datablame.models.capabilities.projections import Projection
from datablame.numerics.arrays import FLOPS, Array
from datablame.numerics.low_rank_inverse import LowRankInverse, leading_eigenvectors
from datablame.progress import track
from datablame.store import cache
from datablame.store.cache import Cache

BLOCK_ROWS = 128
"""Small, so that stopped work loses little and a block of wide gradients stays in memory."""
RANK = 256
"""Eigenvectors that are kept. Memory, and the cost of each pass, grow in proportion."""
_LARGEST = np.iinfo(np.int16).max


class Block(NamedTuple):
    positions: Array
    gradients: Array
    """Of the rows' margins."""
    outputs: Array


@dataclass(frozen=True, eq=False)
class StoredGradients:
    problem: Problem
    dimensions: int
    whitened: bool

    @cached_property
    def projection(self) -> Projection:
        return self.problem.model.get(PROJECTOR).projection(
            self.dimensions, seed=self.problem.seed, whitened=self.whitened
        )

    @property
    def cache(self) -> Cache:
        """The study's own, also where the targets have made-up labels."""
        return (self.problem.model_cache or self.problem.cache).within(
            "gradient index", self.dimensions, self.projection.whitened
        )

    def blocks(self) -> Iterator[Block]:
        """Those that are missing are computed on the way."""
        self._require_room()
        order = self.projection.order

        def prepare() -> Work:
            self.projection.prepare()
            return partial(_compute_block, self.projection, order)

        bank = Bank(
            problem=replace(self.problem, cache=self.cache),
            key="blocks",
            prepare=prepare,
            stage="Indexing the gradients",
            seconds_each=min(BLOCK_ROWS, len(order)) * self.problem.model.size.row_seconds,
            uses_all_cores=True,
        )
        for number, stored in enumerate(bank.blocks(self._block_count)):
            yield Block(_positions(order, number), stored["gradients"] * stored["scales"], stored["outputs"])

    @cached_property
    def inverse(self) -> LowRankInverse:
        """Of Σ_i w_i φ_i φ_iᵀ."""
        return LowRankInverse(**self.cache.remember("inverse", lambda: vars(self._fit_inverse())))

    def _fit_inverse(self) -> LowRankInverse:
        for _ in self.blocks():  # Built first, so that each stage tells its own time.
            pass
        root_weights = np.sqrt(self.problem.train.weights, dtype=np.float32)

        def weighted() -> Iterator[Array]:
            for block in track(self.blocks(), "Measuring the curvature", self.inverse_seconds / 2, self._block_count):
                yield block.gradients * root_weights[block.positions, None]

        def times_gram(rows: Array) -> Array:
            return self.projection.times_gram(rows, weighted())

        return leading_eigenvectors(times_gram, width=self.projection.size, rank=RANK, seed=self.problem.seed)

    @property
    def inverse_seconds(self) -> float:
        return 8 * RANK * self.projection.size * (len(self.problem.train) + RANK) / FLOPS

    @property
    def _block_count(self) -> int:
        return math.ceil(len(self.problem.train) / BLOCK_ROWS)

    def _require_room(self) -> None:
        """An index that the cache cannot hold would be built again for each pass."""
        size = 2 * len(self.problem.train) * self.projection.size
        if size > 0.8 * cache.limit():
            raise TooLargeError(
                f"The gradient index needs {size / 1e6:,.0f} MB, and the cache may take {cache.limit() / 1e6:,.0f} MB "
                "in all; raise DATABLAME_CACHE_MB, or ask for fewer dimensions."
            )


def _positions(order: Array, number: int) -> Array:
    """Blocks of long and of short rows take turns, which keeps the estimate of the time left steady."""
    count = math.ceil(len(order) / BLOCK_ROWS)
    place = count - 1 - number // 2 if number % 2 else number // 2
    return order[place * BLOCK_ROWS : (place + 1) * BLOCK_ROWS]


def _compute_block(projection: Projection, order: Array, number: int) -> dict[str, Array]:
    gradients, outputs = projection.of_train(_positions(order, number))
    scales = np.abs(gradients).max(axis=1, keepdims=True) / _LARGEST
    rounded = np.rint(gradients / np.where(scales > 0, scales, 1)).astype(np.int16)
    return {"gradients": rounded, "scales": scales.astype(np.float32), "outputs": outputs}
