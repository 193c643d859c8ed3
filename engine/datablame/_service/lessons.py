"""The small seeded studies behind the Learn page. Every number on it comes from the engine."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np
from sklearn.datasets import make_moons
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures

from datablame.numerics.arrays import Array
from datablame.numerics.least_median import least_median_line
from datablame.numerics.newton import minimise
from datablame.study import Study

LINE_POINTS = 40


@dataclass(frozen=True, eq=False)
class Outliers:
    x: Array
    y: Array
    """The outliers come first."""
    squares: tuple[float, float]
    median: tuple[float, float]
    distance: float
    """Cook's, of the first point."""


def _line(count: int, at: tuple[float, float]) -> tuple[Array, Array]:
    """Points around y = 1 + x / 2, of which `count` are moved."""
    random = np.random.default_rng(0)
    x = random.uniform(0, 8, LINE_POINTS)
    y, scatter = 1 + x / 2 + random.normal(0, 0.3, LINE_POINTS), random.normal(0, 0.5, (2, LINE_POINTS))
    x[:count], y[:count] = (np.array(at)[:, None] + scatter - scatter[:, :1])[:, :count]
    return x, y


def outliers(count: int, at: tuple[float, float]) -> Outliers:
    x, y = _line(count, at)
    model = LinearRegression().fit(x[:, None], y)
    distance = Study(model, (x, y)).cooks_distance()["cooks_distance"].iloc[0]
    return Outliers(x, y, (model.coef_[0], model.intercept_), least_median_line(x, y), distance)


def slopes_by_outliers(at: tuple[float, float]) -> Array:
    """For 0, 1, … outliers up to 60%: the slopes of least squares and of least median of squares."""
    lines = [_line(count, at) for count in range(int(0.6 * LINE_POINTS) + 1)]
    return np.array([(np.polyfit(x, y, 1)[0], least_median_line(x, y)[0]) for x, y in lines])


class Moons:
    """Two classes in the plane. The test rows are followed by a grid, on which the boundary is drawn."""

    axes = np.linspace(-2, 2, 45), np.linspace(-1.4, 1.4, 33)

    def __init__(self, trees: bool) -> None:
        x, y = make_moons(72, noise=0.3, random_state=3)
        x -= x.mean(axis=0)
        self.train, self.test = (x[:60], y[:60]), (x[60:], y[60:])
        linear = make_pipeline(
            PolynomialFeatures(3, include_bias=False), LogisticRegression(C=3.0, tol=1e-8, max_iter=500)
        )
        self._model = GradientBoostingClassifier(n_estimators=30, max_depth=2, random_state=0) if trees else linear
        self.study = Study(self._model.fit(*self.train), self.train, self.test)

    @cached_property
    def hardest(self) -> int:
        return int(self.study.predictions()["loss"].idxmax())

    def remove(self, removed: list[int], more: list[int]) -> None:
        """Add to the list, as far as two rows of each class stay."""
        for position in more:
            if position not in removed and np.bincount(np.delete(self.train[1], [*removed, position])).min() >= 2:
                removed.append(position)

    def without(self, removed: list[int]) -> tuple[Array, Array]:
        """The chance of the second class on the grid and at each test point, after a real refit."""
        kept, grid = np.delete(np.arange(60), removed), np.stack(np.meshgrid(*self.axes), axis=-1)
        points = np.r_[self.test[0], grid.reshape(-1, 2)]
        study = Study(
            self._model, (self.train[0][kept], self.train[1][kept]), (points, np.ones(len(points), int)), refit=True
        )
        chances = np.exp(-study.predictions()["loss"].to_numpy())
        return chances[len(self.test[1]) :].reshape(grid.shape[:2]), chances[: len(self.test[1])]

    def loss_by_weight(self, row: int, target: int, weights: Array) -> Array:
        """The target's loss after converging with each weight on the row."""
        context = self.study._context
        head, judged = context.linear_proxy.head, context.model_inputs.targets.take(np.array([target]))
        changed = (replace(head.objective, weights=np.where(np.arange(60) == row, weight, 1.0)) for weight in weights)
        outputs = [head.design(judged) @ minimise(one, head.optimum.theta).theta for one in changed]
        return np.concatenate([head.measure.value(one, judged.labels) for one in outputs])


moons = lru_cache(Moons)


@dataclass(frozen=True, eq=False)
class Overlooked:
    x: Array
    y: Array
    """The last training point is the lone one."""
    target: Array
    real: Array
    plain: Array
    normalised: Array


@lru_cache
def overlooked() -> Overlooked:
    """A lone point that the model fits perfectly, beside a noisy crowd whose gradients stay large."""
    import torch

    random, target = np.random.default_rng(0), np.array([[2.6, 0.1]])
    x = np.r_[random.normal(0, 0.5, (60, 2)), [[2.8, 0.0]]]
    y = np.r_[random.random(60) < 0.3, True].astype(int)
    features, judged = (rbf_kernel(points, [[0, 0], [2.8, 0]], gamma=1.5) * [1, 3] for points in (x, target))
    model = LogisticRegression(C=10.0, tol=1e-10, max_iter=1000).fit(features, y)
    real = Study(model, (features, y), (judged, [1])).influence("loo").values[0]
    weights = {"weight": torch.tensor(model.coef_), "bias": torch.tensor(model.intercept_)}
    study = Study(weights, (features, y), (judged, [1]), checkpoints=[weights])
    return Overlooked(
        x, y, target[0], real, *(study.influence("tracin", normalise=flag).values[0] for flag in (False, True))
    )
