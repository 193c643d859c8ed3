"""Choosing an estimator. The list, the costs, the reasons and the options all come from the declarations."""

from typing import Any

import streamlit as st

from datablame import _service as service
from datablame.progress import duration
from datablame_app import state
from datablame_app.components import text


def pick(opened: service.Opened, own: bool, line: Any) -> tuple[str, dict[str, Any]]:
    """The method and those of its options that differ from their defaults. The widgets go in the container `line`."""
    part: state.UrlPart = "self" if own else "method"
    choices = {choice.estimator.name: choice for choice in opened.choices(own)}
    current = state.view(part) if state.view(part) in choices else next(iter(choices))
    key = f"{part} {opened.id} {current}"
    with line:
        name = st.selectbox(
            "Estimator",
            list(choices),
            index=list(choices).index(str(current)),
            format_func=lambda name: entry(choices[name]),
            key=key,
            on_change=lambda: state.set_view(part, state.widget(key)),
            width=340,
        )
        estimator = choices[name].estimator
        options = _options(name, estimator.declared_options())
        with st.popover("How it works", icon=":material/help:"):
            st.markdown(f"**{estimator.title}.** {estimator.idea}")
            describe(estimator)
    if (reason := choices[name].why_not) is not None:
        st.info(
            f"{estimator.title} is unavailable because {text.literal(reason)}. Choose another estimator.",
            icon=":material/block:",
        )
        st.stop()
    return name, options


def describe(estimator: service.Estimator[Any]) -> None:
    st.latex(estimator.formula)
    st.markdown(f"**Unit:** {estimator.unit}.\n\n**Assumes:** {estimator.assumes}\n\n**Cost:** {estimator.cost}")
    st.caption(f"{estimator.citation}. A star marks the target, g is a gradient and H is the Hessian.")


def entry(choice: service.Choice) -> str:
    if choice.seconds is None:
        return f"{choice.estimator.title} · unavailable"
    return f"{choice.estimator.title} · {'recommended · ' * choice.is_default}{duration(choice.seconds)}"


def _options(method: str, declared: list[service.Option]) -> dict[str, Any]:
    if not declared:
        return {}
    with st.popover("Options", icon=":material/tune:"):
        values = {option.name: _field(method, option) for option in declared}
    return {option.name: values[option.name] for option in declared if values[option.name] != option.default}


def _field(method: str, option: service.Option) -> Any:
    label = option.name.replace("_", " ")
    shared: dict[str, Any] = {"key": f"option {method} {option.name}", "help": option.help, "persist_state": "session"}
    if option.allowed:
        index = None if option.default is None else option.allowed.index(option.default)
        return st.selectbox(label, option.allowed, index, placeholder="automatic", **shared)
    if option.kind is bool:
        return st.toggle(label, option.default, **shared)
    if option.kind is str:
        return st.text_input(label, option.default, placeholder="automatic", **shared) or option.default
    low, high = (None if limit is None else option.kind(limit) for limit in (option.least, option.most))
    spelling = "%d" if option.kind is int else "%g"
    return st.number_input(label, low, high, option.default, format=spelling, placeholder="automatic", **shared)
