"""Reading what a library keeps private, and scikit-learn's private names. Those of boosted trees are in `boosters/`.

A test lists every such name, and fails when a release drops one.
"""

from typing import Any

from sklearn.compose import ColumnTransformer
from sklearn.ensemble import BaseEnsemble
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

from datablame.errors import UnavailableError
from datablame.numerics.arrays import Array

LINEAR_FIT = ("coef_", "intercept_", "classes_", "n_features_in_", "feature_names_in_", "_label_binarizer")
"""All that a linear model needs in order to predict."""


def private(owner: Any, name: str) -> Any:
    """The attribute of an object or a module. Its absence is no fault of the user's model or rows."""
    try:
        return getattr(owner, name)
    except AttributeError as error:
        package = getattr(owner, "__name__", type(owner).__module__).partition(".")[0]
        raise UnavailableError(
            f"datablame relies on {name}, which the installed release of {package} does not have; upgrade datablame, "
            f"or install an earlier {package}."
        ) from error


def kernel_width(support_vector_machine: Any) -> float:
    """The number that its `gamma` of "scale" or "auto" came to."""
    return float(private(support_vector_machine, "_gamma"))


def input_positions(transformer: ColumnTransformer) -> dict[str, list[int]]:
    """The columns that each branch takes."""
    return dict(private(transformer, "_transformer_to_input_indices"))


def fitted_row_count(estimator: Any) -> int | None:
    """How many rows it says that it was fitted on, if it says."""
    counts = (
        getattr(estimator, "n_samples_fit_", None),
        getattr(estimator, "_n_samples", None) if isinstance(estimator, BaseEnsemble) else None,
        getattr(estimator, "shape_fit_", [None])[0],
    )
    return next((int(count) for count in counts if count is not None), None)


def stored_rows(estimator: Any) -> tuple[Any, Array] | None:
    """The features and encoded labels that a nearest-neighbour model keeps."""
    if not isinstance(estimator, KNeighborsClassifier | KNeighborsRegressor):
        return None
    return private(estimator, "_fit_X"), private(estimator, "_y")


def check_settings(estimator: Any) -> None:
    """Raises what `fit` would raise about its parameters."""
    if type(estimator).__module__.startswith("sklearn.") and hasattr(estimator, "_parameter_constraints"):
        private(estimator, "_validate_params")()


def set_link(generalised_linear_model: Any) -> None:
    """What `fit` does before the model can predict."""
    generalised_linear_model._base_loss = private(generalised_linear_model, "_get_loss")()


def keep_range(spline: Any, earlier: Any) -> None:
    """Patsy refuses values beyond a B-spline's outer knots. Moving those out spans the same curves between them."""
    knots, ends = private(spline, "_all_knots"), private(spline, "_degree") + 1
    knots[:ends], knots[-ends:] = min(knots[0], earlier._all_knots[0]), max(knots[-1], earlier._all_knots[-1])
