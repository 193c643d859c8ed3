"""The gradient index: an influence function on projected gradients, which are computed once and kept on disk.

    score = −g*ᵀ (Σ_j w_j φ_j φ_jᵀ + λ)⁻¹ φ_i · w_i (1 − p_i)

with g* the projected gradient of the target's loss, and φ that of a row's margin: the log odds of its label, the
number predicted, or the log probability of its text. As in TRAK, p is taken at a temperature; for a number the residual
takes the place of 1 − p, and for a text 1 does. Without preconditioning, the score is TracIn's at the final weights.

A new target costs one backward pass and one read of the index.

Unit: ranking only. Choe and others, arXiv 2405.13954; Park and others, "TRAK", 2023.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from datablame.data.rows import Rows
from datablame.estimators.declaration import Estimator, Problem, Scores, option
from datablame.estimators.shared.stored_gradients import BLOCK_ROWS, Block, StoredGradients
from datablame.models.capabilities import PROJECTOR
from datablame.models.text_input import Token
from datablame.numerics.arrays import Array
from datablame.progress import expect, track
from datablame.remarks import Remark
from datablame.results import Unit

_TEMPERATURE = 2.0
"""As in `trak`: a trained network is nearly certain of its own rows, which would leave them no error."""
_TARGETS_TOGETHER = 1024
"""The index is read once for each batch of targets, so batches are as large as memory allows."""


@dataclass(frozen=True)
class Options:
    dimensions: int = option(16384, "How many numbers are kept of each row's gradient.", least=64, most=262_144)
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
    done = 0
    for directions in index.directions(targets, shares):
        for block in index.read():
            values[done : done + len(directions), block.positions] = (
                directions @ block.gradients.T * index.factors(block)
            )
        done += len(directions)
    return Scores(values, notes=index.notes())


def self_influence(problem: Problem, options: Options) -> Scores:
    index = _Index(problem, replace(options, normalise=bool(options.normalise)))
    values, squared_norms = np.empty(len(problem.train)), index.squared_norms
    for block in index.read():
        as_targets = index.stored.projection.margin_errors(block.outputs, block.positions, 1.0)
        values[block.positions] = -as_targets * squared_norms[block.positions] * index.factors(block)
    return Scores(values, notes=index.notes())


def by_token(problem: Problem, options: Options, target: Rows, position: int) -> tuple[Sequence[Token], Array]:
    """The tokens of the training row at this position, and parts that add up to its score for the one target."""
    index = _Index(problem, options)
    [[direction]] = index.directions(target, None)
    projection, positions = index.stored.projection, np.array([position])
    expect("Splitting the score", 2 * problem.model.size.row_seconds)
    tokens, parts = projection.by_token(position, direction)
    return tokens, parts * index.factors(Block(positions, *projection.of_train(positions)))


@dataclass(frozen=True, eq=False)
class _Index:
    problem: Problem
    options: Options

    @cached_property
    def stored(self) -> StoredGradients:
        return StoredGradients(self.problem, self.options.dimensions, whitened=self.options.precondition)

    @property
    def normalises(self) -> bool:
        """Among texts, the long and the surprising would otherwise top every target."""
        if self.options.normalise is not None:
            return self.options.normalise
        return self.options.precondition and self.problem.model.get(PROJECTOR).writes

    def notes(self) -> list[Remark]:
        divided = [Remark.note("method", "Each row's own size is divided out.")] if self.normalises else []
        return self.stored.projection.notes() + divided

    def read(self) -> Iterator[Block]:
        return track(self.stored.blocks(), "Reading the index", total=-(-len(self.problem.train) // BLOCK_ROWS))

    def directions(self, targets: Rows, shares: Array | None) -> Iterator[Array]:
        """The targets' gradients through the inverse, many at a time; or, with `shares`, their one mean."""
        projection = self.stored.projection
        parts = np.split(np.arange(len(targets)), range(BLOCK_ROWS, len(targets), BLOCK_ROWS))
        seconds = len(targets) * self.problem.model.size.row_seconds
        mean, waiting = np.zeros((1, projection.size), np.float32), []
        for part in track(parts, "Taking the targets' gradients", seconds):
            gradients = projection.of_targets(targets.take(part))
            if shares is not None:
                mean += shares[part] @ gradients
                continue
            waiting.append(gradients)
            if part is parts[-1] or len(waiting) * BLOCK_ROWS >= _TARGETS_TOGETHER:
                yield self._solved(np.concatenate(waiting))
                waiting = []
        if shares is not None:
            yield self._solved(mean)

    def factors(self, block: Block) -> Array:
        """What each row's φ is multiplied by."""
        temperature = _TEMPERATURE if self.options.precondition else 1.0
        errors = self.stored.projection.margin_errors(block.outputs, block.positions, temperature)
        factors = -errors * self.problem.train.weights[block.positions]
        if not self.normalises:
            return np.asarray(factors)
        squared_norms = self.squared_norms[block.positions]
        return np.asarray(np.sign(factors) / np.sqrt(np.where(squared_norms > 0, squared_norms, np.inf)))

    @cached_property
    def squared_norms(self) -> Array:
        """φ_i times itself through the inverse, for every training row."""

        def compute() -> dict[str, Array]:
            values = np.empty(len(self.problem.train))
            for block in self.read():
                values[block.positions] = np.einsum("ik,ik->i", self._solved(block.gradients), block.gradients)
            return {"values": values}

        key = ("squared norms", self.options.precondition, self.options.damping)
        return self.stored.cache.remember(key, compute)["values"]

    def _solved(self, gradients: Array) -> Array:
        if not self.options.precondition:
            return gradients
        inverse = self.stored.inverse
        # With less damping, texts that nearly repeat each other get large scores of opposite signs.
        usual = inverse.weighted_mean_value if self.problem.model.get(PROJECTOR).writes else inverse.mean_value
        return inverse.solve(gradients, self.options.damping or usual)


def seconds(problem: Problem, options: Options) -> float:
    stored = _Index(problem, options).stored
    return len(problem.train) * problem.model.size.row_seconds + options.precondition * stored.inverse_seconds


ESTIMATOR = Estimator(
    name="gradient-index",
    title="Gradient index",
    family="static gradient",
    unit=Unit.RANKING,
    idea="Keeps a short sketch of every row's gradient on disk, and looks up those that point the target's way.",
    formula=r"-g^{*\top} (\Phi^\top \Phi + \lambda I)^{-1} \phi_i \,(1 - p_i)",
    assumes="That the network is nearly linear in its parameters around where training left it.",
    cost="One pass over the rows, once. Then one backward pass and a read of the index for each target.",
    citation="Choe and others 2024",
    needs=(PROJECTOR,),
    options=Options,
    seconds=seconds,
    pairwise=pairwise,
    self_influence=self_influence,
)
