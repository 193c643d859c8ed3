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
    decision_scores: Array | None = None
    """(rows, classes), from a model that has margins in place of probabilities."""

    def take(self, positions: Array) -> "Predictions":
        return Predictions(**{name: array[positions] for name, array in vars(self).items() if array is not None})

    @property
    def class_scores(self) -> Array | None:
        """What puts the rows in order for each class, if anything does: (rows, classes)."""
        return self.decision_scores if self.probabilities is None else self.probabilities

    @property
    def outputs(self) -> Array:
        """The finest form there is: probabilities, numbers, or else the losses."""
        if self.probabilities is not None:
            return self.probabilities
        return self.values if self.values.dtype.kind == "f" else self.losses
