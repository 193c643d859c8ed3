"""Choosing an estimator. The list, the costs, the reasons and the options all come from the declarations."""

from typing import TYPE_CHECKING, Any

import streamlit as st

from datablame import Influence, SelfInfluence
from datablame._service import ESTIMATORS, OpenStudy
from datablame.jobs.requests import InfluenceRequest, SelfInfluenceRequest
from datablame.progress import duration
from datablame.results import Unit
from datablame_app import view_state
from datablame_app.components.shared import text, url_choice

if TYPE_CHECKING:
    from datablame._service.estimator_advice import EstimatorChoice, Offer
    from datablame.estimators.declaration import Estimator, Option

Ranking = InfluenceRequest | SelfInfluenceRequest
_OF_SQUARES: dict[str, str] = {
    Unit.LOSS_CHANGE: "squared error change on removal",
    Unit.CENTRED_LOSS_CHANGE: "squared error change on removal from a smaller training set, centred",
    Unit.UTILITY_SHARE: "share of a total squared error drop",
}
"""For numbers no page speaks of a loss."""


def pick(study: OpenStudy, *, self_influence: bool) -> tuple[str, dict[str, Any]]:
    """The method, and those of its options that differ from their defaults. The page ends if it is unavailable."""
    choices = study.estimators.choices(self_influence=self_influence)
    field = _field(self_influence)
    linked = getattr(view_state.current(), field)
    method: str = linked if linked in choices else next(iter(choices))
    estimator, why_not = choices[method].estimator, choices[method].why_not
    options = _linked_options(estimator)
    entries = {name: menu_entry(choice) for name, choice in choices.items()}
    if options and why_not is None:
        seconds = study.estimators.seconds(method, options, self_influence=self_influence)
        entries[method] = f"{estimator.title} · {duration(seconds)}"
    st.selectbox(
        "Estimator",
        list(entries),
        format_func=entries.__getitem__,
        label_visibility="collapsed",
        width=350,
        **view_state.bound(
            f"{field} {entries[method]}", method, lambda chosen: view_state.update(None, **{field: chosen})
        ),
    )
    _options_popover(estimator, options)
    with st.popover("How it works", type="tertiary"):
        st.markdown(f"**{estimator.title}.** {estimator.idea}")
        describe(estimator)
    if why_not is not None:
        message = f"{estimator.title} is unavailable because {text.literal(why_not)}. Choose another estimator."
        st.info(message, icon=":material/block:", width=800)
        st.stop()
    return method, options


def index_options() -> dict[str, Any]:
    """Those of the gradient index, which answers the questions about tokens and typed prompts."""
    return _linked_options(ESTIMATORS["gradient-index"])


def index_options_popover() -> None:
    _options_popover(ESTIMATORS["gradient-index"], index_options())


def _options_popover(estimator: "Estimator[Any]", options: dict[str, Any]) -> None:
    if declared := estimator.declared_options():
        with st.popover(f"Options ({len(options)})" if options else "Options", key="options"):
            for option in declared:
                _option_field(estimator.name, option, options.get(option.name, option.default))


def describe(estimator: "Estimator[Any]") -> None:
    st.latex(estimator.formula)
    st.markdown(f"**Unit:** {estimator.unit}.\n\n**Assumes:** {estimator.assumes}\n\n**Cost:** {estimator.cost}")
    st.caption(f"{estimator.citation}. A star marks the target, g is a gradient and H is the Hessian.")


def menu_entry(choice: "EstimatorChoice") -> str:
    cost = "unavailable" if choice.seconds is None else duration(choice.seconds)
    return f"{choice.estimator.title} · {'recommended · ' if choice.is_default else ''}{cost}"


def caption(study: OpenStudy, result: Influence | SelfInfluence, hint: str = "") -> None:
    """The result's own name, what its scores mean, and its notes."""
    if result.unit == Unit.RANKING:
        meaning = "These scores are a ranking only: their order counts, and not their size."
    else:
        meaning = f"Unit: {unit_of(study, result)}."
    notes = " ".join(map(text.from_engine, study.estimators.without_offers(result.notes)))
    st.container(key="ranked-by").caption(f"By **{ESTIMATORS[result.method].title}**. {meaning} {notes} {hint}")


def unit_of(study: OpenStudy, result: Influence | SelfInfluence) -> str:
    return _OF_SQUARES.get(result.unit, result.unit) if study.scale_of("loss").is_squared else result.unit


def about(result: Influence | SelfInfluence, target: str = "each row itself") -> dict[str, str]:
    """For the download of a ranking, which has to make sense away from its page."""
    return {
        "estimator": result.method,
        "target": target,
        "unit": str(result.unit),
        "unfinished": " ".join(note for note in result.notes if note.kind == "unfinished"),
    }


def sharpen_button(study: OpenStudy, request: Ranking, result: Influence | SelfInfluence) -> None:
    is_self = isinstance(request, SelfInfluenceRequest)
    offer = study.estimators.sharper(result.method, request.options, result.notes, self_influence=is_self)
    if offer is not None:
        st.button(
            f"Sharpen this · {duration(offer.seconds)}",
            icon=":material/center_focus_strong:",
            size="medium",
            help=f"Averages over {offer.options['refits']} models, retrained on halves of the rows.",
            on_click=_take,
            args=(offer, is_self),
        )


def cheaper_buttons(study: OpenStudy, request: Ranking) -> None:
    if request.method is None:
        return
    is_self = isinstance(request, SelfInfluenceRequest)
    for offer in study.estimators.cheaper(request.method, request.options, self_influence=is_self):
        if offer.method != request.method:
            label = f"Use {ESTIMATORS[offer.method].title} · {duration(offer.seconds)}"
        elif "seconds" in offer.options:
            label = f"Run for {offer.options['seconds']:g} seconds"
        else:
            label = f"Do without refits · {duration(offer.seconds)}"
        st.button(label, on_click=_take, args=(offer, is_self))


def _take(offer: "Offer", self_influence: bool) -> None:
    names = [option.name for option in ESTIMATORS[offer.method].declared_options()]
    choices = {f"{offer.method}.{name}": str(offer.options[name]) if name in offer.options else None for name in names}
    view_state.update(choices, **{_field(self_influence): offer.method})


def _field(self_influence: bool) -> str:
    return "self_method" if self_influence else "method"


def _linked_options(estimator: "Estimator[Any]") -> dict[str, Any]:
    def linked(option: "Option") -> Any:
        parse = url_choice.truth if option.kind is bool else option.kind
        name = f"{estimator.name}.{option.name}"
        return url_choice.read(name, lambda spelling: option.checked(parse(spelling)), option.default)

    return {
        option.name: value for option in estimator.declared_options() if (value := linked(option)) != option.default
    }


def _option_field(method: str, option: "Option", value: Any) -> None:
    name = f"{method}.{option.name}"

    def write(chosen: Any) -> None:
        view_state.update({name: None if chosen in (option.default, None, "") else str(chosen)})

    label = option.name.replace("_", " ")
    common: dict[str, Any] = {"help": option.help, **view_state.bound(name, value, write)}
    if option.allowed or (option.kind is bool and option.default is None):
        st.selectbox(label, option.allowed or (True, False), index=None, placeholder="automatic", **common)
    elif option.kind is bool:
        st.toggle(label, **common)
    elif option.kind is str:
        st.text_input(label, value=None, placeholder="automatic", **common)
    else:
        st.number_input(
            label,
            min_value=None if option.least is None else option.kind(option.least),
            max_value=None if option.most is None else option.kind(option.most),
            value=None,
            format="%d" if option.kind is int else "%g",
            placeholder="automatic",
            **common,
        )
