"""How a network is trained."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

from datablame.errors import OptionError, choices

OPTIMIZERS = ("sgd", "adam")
ACTIVATIONS = {
    "relu": "ReLU",
    "tanh": "Tanh",
    "gelu": "GELU",
    "silu": "SiLU",
    "leaky_relu": "LeakyReLU",
    "elu": "ELU",
    "sigmoid": "Sigmoid",
    "none": "Identity",
}
"""Each with its layer in `torch.nn`."""


@dataclass(frozen=True)
class Recipe:
    """How a network is trained, for `Study(recipe=...)`: on the mean loss of batches, shuffled anew in each epoch.

    The settings mean what they do in `torch.optim.SGD` and `torch.optim.Adam`.

    Attributes:
        optimizer: "sgd" or "adam".
        lr: The learning rate, which stays constant.
        momentum: The momentum, from 0 to below 1. It is for SGD only.
        epochs: The number of passes over the training rows.
        batch_size: The number of rows in each step.
        weight_decay: The strength of the L2 penalty.

    Raises:
        OptionError: A setting has a value that is not allowed.
    """

    optimizer: str = "sgd"
    lr: float = 0.01
    momentum: float = 0.9
    epochs: int = 20
    batch_size: int = 64
    weight_decay: float = 0.0

    def __post_init__(self) -> None:
        if self.optimizer not in OPTIMIZERS:
            raise OptionError(f"There is no optimizer {self.optimizer!r}; {choices(self.optimizer, OPTIMIZERS)}")
        rules: dict[str, tuple[str, Any, Callable[[Any], bool]]] = {
            "lr": ("a number above 0", Real, lambda value: 0 < value < math.inf),
            "momentum": ("a number from 0 to below 1", Real, lambda value: 0 <= value < 1),
            "epochs": ("a whole number from 1 up", Integral, lambda value: value >= 1),
            "batch_size": ("a whole number from 1 up", Integral, lambda value: value >= 1),
            "weight_decay": ("a number from 0 up", Real, lambda value: 0 <= value < math.inf),
        }
        for name, (words, kind, allowed) in rules.items():
            value = getattr(self, name)
            if not isinstance(value, kind) or not allowed(value):
                raise OptionError(f"{name} must be {words}; got {value!r}.")

    def steps(self, rows: int) -> int:
        """Count the optimizer's steps in a whole run.

        Args:
            rows: The number of training rows.

        Returns:
            The number of batches in all epochs.
        """
        return self.epochs * math.ceil(rows / self.batch_size)

    def __str__(self) -> str:
        how = "Adam" if self.optimizer == "adam" else f"SGD with momentum {self.momentum:g}"
        return f"{self.epochs} epochs of {how} at a rate of {self.lr:.2g}, in batches of {self.batch_size}"


def short_recipe(rows: int) -> Recipe:
    """About a thousand steps, within 5 to 60 epochs."""
    size = 64 if rows > 1000 else 32
    return Recipe(epochs=min(max(1000 // math.ceil(rows / size), 5), 60), batch_size=size)
