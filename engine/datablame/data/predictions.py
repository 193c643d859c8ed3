"""A model's predictions for some rows, with their losses."""

from dataclasses import dataclass

from datablame.numerics.arrays import Array


@dataclass(frozen=True, eq=False)
class Predictions:
    values: Array
    """Class indices, or numbers in the label's units: (rows,)."""
    losses: Array
    """Each row's loss, (rows,)."""
    probabilities: Array | None = None
    """(rows, classes), if the model gives any."""

    def take(self, positions: Array) -> "Predictions":
        probabilities = None if self.probabilities is None else self.probabilities[positions]
        return Predictions(self.values[positions], self.losses[positions], probabilities)

    @property
    def outputs(self) -> Array:
        """The finest form there is: probabilities, numbers, or else the losses."""
        if self.probabilities is not None:
            return self.probabilities
        return self.values if self.values.dtype.kind == "f" else self.losses
