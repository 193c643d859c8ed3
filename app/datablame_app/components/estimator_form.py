"""Choosing an estimator. The list, the costs, the reasons and the options all come from the declarations."""

from typing import TYPE_CHECKING, Any

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from datablame._service import OpenStudy
from datablame.progress import duration
from datablame_app import view_state
from datablame_app.components import text

if TYPE_CHECKING:
    from datablame._service.estimator_advice import EstimatorChoice
    from datablame.estimators.declaration import Estimator, Option


def pick(study: OpenStudy, toolbar: DeltaGenerator, *, self_influence: bool) -> tuple[str, dict[str, Any]]:
    """The method, and those of its options that differ from their defaults. The page ends if it is unavailable."""
    choices = study.estimators.choices(self_influence=self_influence)
    names = list(choices)
    field = "self_method" if self_influence else "method"
    linked = getattr(view_state.current(), field)
    current = linked if linked in choices else names[0]
    key = f"{field} {study.id} {current}"
    with toolbar:
        method = st.selectbox(
            "Estimator",
            names,
            index=names.index(current),
            format_func=lambda name: menu_entry(choices[name]),
            key=key,
            on_change=lambda: view_state.update(**{field: view_state.widget_value(key)}),
            width=340,
        )
        estimator = choices[method].estimator
        options = _pick_options(method, estimator.declared_options())
        with st.popover("How it works", icon=":material/help:"):
            st.markdown(f"**{estimator.title}.** {estimator.idea}")
            describe(estimator)
    if (reason := choices[method].why_not) is not None:
        message = f"{estimator.title} is unavailable because {text.literal(reason)}. Choose another estimator."
        st.info(message, icon=":material/block:")
        st.stop()
    return method, options


def describe(estimator: "Estimator[Any]") -> None:
    st.latex(estimator.formula)
    st.markdown(f"**Unit:** {estimator.unit}.\n\n**Assumes:** {estimator.assumes}\n\n**Cost:** {estimator.cost}")
    st.caption(f"{estimator.citation}. A star marks the target, g is a gradient and H is the Hessian.")


def menu_entry(choice: "EstimatorChoice") -> str:
    if choice.seconds is None:
        return f"{choice.estimator.title} · unavailable"
    if choice.is_default:
        return f"{choice.estimator.title} · recommended · {duration(choice.seconds)}"
    return f"{choice.estimator.title} · {duration(choice.seconds)}"


def _pick_options(method: str, declared: "list[Option]") -> dict[str, Any]:
    if not declared:
        return {}
    with st.popover("Options", icon=":material/tune:"):
        values = {option.name: _option_field(method, option) for option in declared}
    return {option.name: values[option.name] for option in declared if values[option.name] != option.default}


def _option_field(method: str, option: "Option") -> Any:
    label = option.name.replace("_", " ")
    common: dict[str, Any] = {"key": f"option {method} {option.name}", "help": option.help, "persist_state": "session"}
    if option.allowed:
        index = None if option.default is None else option.allowed.index(option.default)
        return st.selectbox(label, option.allowed, index, placeholder="automatic", **common)
    if option.kind is bool:
        return st.toggle(label, option.default, **common)
    if option.kind is str:
        return st.text_input(label, option.default, placeholder="automatic", **common) or option.default
    return st.number_input(
        label,
        min_value=None if option.least is None else option.kind(option.least),
        max_value=None if option.most is None else option.kind(option.most),
        value=option.default,
        format="%d" if option.kind is int else "%g",
        placeholder="automatic",
        **common,
    )
