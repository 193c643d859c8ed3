"""The gradient index: an influence function on a short sketch φ of each row's gradient, which is kept on disk.

    score = φ*ᵀ (Σ_j w_j φ_j φ_jᵀ + λ)⁻¹ φ_i · w_i (e* · r_i)

with e* minus the slope of the target's loss. For a language model, φ is the projected gradient of the text's log
probability, and r is 1. Without preconditioning, the score is TracIn's at the final weights.

A network that fits its classes or numbers leaves its rows no error, and their gradients point one way. So there φ is
pooled: each layer's input, averaged over the tokens or pixels by their gradients' sizes. And r_i is the row's residual
under a ridge regression of the labels on φ, which is damped too much to learn a row by heart.

A block of the index depends on its number alone, so building resumes after a kill and spreads over a cluster. Only
one is in memory at a time. A new target costs one backward pass and one read.

Unit: ranking only. After Choe and others, arXiv 2405.13954.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from datablame.data.rows import Rows
from datablame.errors import TooLargeError
from datablame.estimators.declaration import Estimator, Problem, Scores, option
from datablame.estimators.shared.model_bank import Bank, Work
from datablame.models.capabilities import PROJECTOR
from datablame.models.capabilities.projections import Projected, Projection
from datablame.models.text_input import Token
from datablame.numerics.arrays import FLOPS, Array
from datablame.numerics.low_rank_inverse import LowRankInverse, leading_eigenvectors
from datablame.progress import expect, track
from datablame.remarks import Remark
from datablame.results import Unit
from datablame.store import cache

BLOCK_ROWS = 128
"""Small, so that stopped work loses little and a block of wide gradients stays in memory."""
_RANK = 256
"""Eigenvectors that are kept. Memory, and the cost of each pass, grow in proportion."""
_DAMPING_ROWS, _HEAD_DAMPING_ROWS = 8, 30
"""The least damping of pooled gradients, in rows: a direction that so many rows share is learned by half. The first
gives the best LDS in `benchmarks/networks/nets.py`. Under a lower second, mislabelled rows excuse each other in
`benchmarks/networks/fitted_texts.py`."""
_TARGETS_TOGETHER = 1024
"""The index is read once for each batch of targets, so batches are as large as memory allows."""


@dataclass(frozen=True)
class Options:
    dimensions: int | None = option(
        None, "Numbers kept for each row: 4,096, or 16,384 of a whole gradient.", int, least=64, most=262_144
    )
    precondition: bool = option(True, "Divide by the curvature. Without that, it is TracIn at the final weights.")
    damping: float | None = option(
        None, "Added to the summed curvature. By default, from its eigenvalues.", float, least=1e-30
    )
    normalise: bool | None = option(
        None, "Divide out each row's own size (RelatIF). By default, for a language model.", bool
    )


def pairwise(problem: Problem, options: Options) -> Scores:
    return of_rows(problem, options, problem.targets, problem.joint_shares)


def of_rows(problem: Problem, options: Options, targets: Rows, shares: Array | None = None) -> Scores:
    """For any rows as targets, be they the study's or not."""
    index = _Index(problem, options)
    values = np.empty((len(targets) if shares is None else 1, len(problem.train)))
    if shares is None:
        for start in range(0, len(targets), _TARGETS_TOGETHER):
            together = np.arange(start, min(start + _TARGETS_TOGETHER, len(targets)))
            parts = [part for _, part in index.of_targets(targets.take(together))]
            gradients, errors, _ = map(np.concatenate, zip(*parts, strict=True))
            directions = index.solved(gradients)
            for positions, block in index.read():
                by_error = errors @ index.factors(positions, block).T
                values[np.ix_(together, positions)] = directions @ block.gradients.T * by_error
    else:
        parts_by_output = (part.errors.T * shares[some] @ part.gradients for some, part in index.of_targets(targets))
        directions = index.solved(np.asarray(sum(parts_by_output)))
        for positions, block in index.read():
            values[0, positions] = (block.gradients @ directions.T * index.factors(positions, block)).sum(axis=1)
    return Scores(values, notes=index.notes())


def self_influence(problem: Problem, options: Options) -> Scores:
    index = _Index(problem, replace(options, normalise=bool(options.normalise)))
    values = index.squared_norms.copy()
    for positions, block in index.read():
        values[positions] *= (block.errors * index.factors(positions, block)).sum(axis=1)
    return Scores(values, notes=index.notes())


def by_token(problem: Problem, options: Options, target: Rows, position: int) -> tuple[Sequence[Token], Array]:
    """The tokens of the training row at this position, and parts that add up to its score for the one target."""
    index, positions = _Index(problem, options), np.array([position])
    expect("Splitting the score", 3 * problem.model.size.row_seconds)
    gradients, [errors], _ = index.projection.of_targets(target)
    tokens, parts = index.projection.by_token(position, index.solved(gradients)[0])
    return tokens, parts * (index.factors(positions, index.projection.of_train(positions)) @ errors)


@dataclass(frozen=True, eq=False)
class _Index:
    problem: Problem
    options: Options

    @cached_property
    def projection(self) -> Projection:
        projector, options = self.problem.model.get(PROJECTOR), self.options
        return projector.projection(options.dimensions, seed=self.problem.seed, precondition=options.precondition)

    @property
    def _cache(self) -> cache.Cache:
        """The study's own, also where the targets have made-up labels."""
        return (self.problem.model_cache or self.problem.cache).within("gradient index", *self.projection.key)

    @property
    def _normalises(self) -> bool:
        """Among texts, the long and the surprising would otherwise top every target."""
        if self.options.normalise is not None:
            return self.options.normalise
        return self.options.precondition and self.problem.model.get(PROJECTOR).writes

    def notes(self) -> list[Remark]:
        divided = [Remark.note("method", "Each row's own size is divided out.")] if self._normalises else []
        return self.projection.notes() + divided

    def of_targets(self, targets: Rows) -> Iterator[tuple[Array, Projected]]:
        parts = np.split(np.arange(len(targets)), range(BLOCK_ROWS, len(targets), BLOCK_ROWS))
        for part in track(parts, "Taking the targets' gradients", len(targets) * self.problem.model.size.row_seconds):
            yield part, self.projection.of_targets(targets.take(part))

    def read(self, stage: str = "Reading the index") -> Iterator[tuple[Array, Projected]]:
        """Each block of training rows, with their positions."""
        return track(self._blocks(), stage, total=math.ceil(len(self.problem.train) / BLOCK_ROWS))

    def _blocks(self) -> Iterator[tuple[Array, Projected]]:
        """Those that are missing are computed on the way."""
        projection, order = self.projection, self.projection.order
        size = 2 * len(order) * projection.size
        if size > 0.8 * cache.limit():  # It would be built again for each pass.
            raise TooLargeError(
                f"The gradient index needs {size / 1e6:,.0f} MB, and the cache may take {cache.limit() / 1e6:,.0f} MB "
                "in all; raise DATABLAME_CACHE_MB, or ask for fewer dimensions."
            )

        def prepare() -> Work:
            projection.prepare()
            return partial(_compute_block, projection, order)

        bank = Bank(
            problem=replace(self.problem, cache=self._cache),
            key="blocks",
            prepare=prepare,
            stage="Indexing the gradients",
            seconds_each=min(BLOCK_ROWS, len(order)) * self.problem.model.size.row_seconds,
            uses_all_cores=True,
        )
        for number, stored in enumerate(bank.blocks(math.ceil(len(order) / BLOCK_ROWS))):
            gradients = stored["gradients"] * stored["scales"]
            yield _positions(order, number), Projected(gradients, stored["errors"], stored["labels"])

    def factors(self, positions: Array, block: Projected) -> Array:
        """Each row's w r, as (rows, outputs)."""
        residuals = block.errors
        if self.projection.is_pooled:
            residuals = block.labels - self._head["intercept"] - block.gradients @ self._head["coefficients"].T
        factors = residuals * self.problem.train.weights[positions, None]
        if self._normalises:
            sizes = np.sqrt(self.squared_norms[positions].clip(min=0)) * np.linalg.norm(factors, axis=1)
            factors = factors / np.where(sizes > 0, sizes, np.inf)[:, None]
        return np.asarray(factors)

    @cached_property
    def _head(self) -> cache.Entry:
        """The ridge regression of the labels, less their mean, on φ."""

        def compute() -> dict[str, Array]:
            weights = self.problem.train.weights
            products = labels = gradients = np.zeros(1)
            for positions, block in self.read():
                products = products + block.labels.T * weights[positions] @ block.gradients
                labels = labels + weights[positions] @ block.labels
                gradients = gradients + weights[positions] @ block.gradients
            intercept = labels / weights.sum()
            damping = max(self._damping, _HEAD_DAMPING_ROWS * float(weights.mean()))
            coefficients = self._inverse.solve(products - np.outer(intercept, gradients), damping)
            return {"intercept": intercept, "coefficients": coefficients}

        return self._cache.remember(("head", self.options.damping), compute)

    @cached_property
    def squared_norms(self) -> Array:
        """φ_i times itself through the inverse, for every training row."""

        def compute() -> dict[str, Array]:
            values = np.empty(len(self.problem.train))
            for positions, block in self.read():
                values[positions] = np.einsum("ik,ik->i", self.solved(block.gradients), block.gradients)
            return {"values": values}

        return self._cache.remember(("squared norms", self.options.damping), compute)["values"]

    def solved(self, gradients: Array) -> Array:
        return self._inverse.solve(gradients, self._damping) if self.options.precondition else gradients

    @property
    def _damping(self) -> float:
        if self.options.damping:
            return self.options.damping
        if not self.projection.is_pooled:  # With less, texts that nearly repeat each other get large opposite scores.
            return self._inverse.weighted_mean_value
        return max(self._inverse.left_out_value, _DAMPING_ROWS * float(self.problem.train.weights.mean()))

    @cached_property
    def _inverse(self) -> LowRankInverse:
        """Of Σ_i w_i φ_i φ_iᵀ."""
        root_weights = np.sqrt(self.problem.train.weights, dtype=np.float32)[:, None]

        def times_gram(rows: Array) -> Array:
            blocks = self.read("Measuring the curvature")
            return self.projection.times_gram(rows, (block.gradients * root_weights[some] for some, block in blocks))

        def compute() -> dict[str, Array]:
            for _ in self._blocks():  # Built first, so that each stage tells its own time.
                pass
            expect("Measuring the curvature", self.inverse_seconds)
            width, seed = self.projection.size, self.problem.seed
            return vars(leading_eigenvectors(times_gram, width=width, rank=_RANK, seed=seed))

        return LowRankInverse(**self._cache.remember("inverse", compute))

    @property
    def inverse_seconds(self) -> float:
        return 8 * _RANK * self.projection.size * (len(self.problem.train) + _RANK) / FLOPS


def _positions(order: Array, number: int) -> Array:
    """Blocks of long and of short rows take turns, which keeps the estimate of the time left steady."""
    count = math.ceil(len(order) / BLOCK_ROWS)
    place = count - 1 - number // 2 if number % 2 else number // 2
    return order[place * BLOCK_ROWS : (place + 1) * BLOCK_ROWS]


def _compute_block(projection: Projection, order: Array, number: int) -> dict[str, Array]:
    """With the gradients as 16-bit integers, and a scale for each row."""
    gradients, errors, labels = projection.of_train(_positions(order, number))
    scales = np.abs(gradients).max(axis=1, keepdims=True) / np.iinfo(np.int16).max
    rounded = np.rint(gradients / np.where(scales > 0, scales, 1)).astype(np.int16)
    return {"gradients": rounded, "scales": scales.astype(np.float32), "errors": errors, "labels": labels}


def seconds(problem: Problem, options: Options) -> float:
    solving = _Index(problem, options).inverse_seconds if options.precondition else 0.0
    return len(problem.train) * problem.model.size.row_seconds + solving


ESTIMATOR = Estimator(
    name="gradient-index",
    title="Gradient index",
    family="static gradient",
    unit=Unit.RANKING,
    idea="Keeps a short sketch of every row's gradient on disk, and looks up those that point the target's way.",
    formula=r"\phi^{*\top} (\Phi^\top \Phi + \lambda I)^{-1} \phi_i \,(e^* \cdot r_i)",
    assumes="That a linear model on the sketches learns from the rows much as the network did.",
    cost="One pass over the rows, once. Then one backward pass and a read of the index for each target.",
    citation="Choe and others 2024",
    needs=(PROJECTOR,),
    options=Options,
    seconds=seconds,
    pairwise=pairwise,
    self_influence=self_influence,
)
