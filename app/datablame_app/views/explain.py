"""Which training rows helped or hurt this prediction, or this slice?"""

from functools import partial

import numpy as np
import streamlit as st

from datablame.jobs.requests import InfluenceRequest
from datablame_app import view_state
from datablame_app.components.explain import chosen_row, target_card, top_rows, typed_prompt
from datablame_app.components.shared import (
    estimator_form,
    headlines,
    jobs,
    metric_choice,
    python_snippet,
    ranking_checks,
    sidebar,
    slice_picker,
    target_picker,
    text,
    url_choice,
)

SCOPES = {"one": "One prediction", "slice": "A slice", "gap": "Two slices"}
PROMPT = {"prompt": "Your prompt"}

study = view_state.open_study()
jobs.wait_for_model(study)
top = st.container()
with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
    scope = url_choice.pick("Explain", SCOPES | (PROMPT if study.writes_texts else {}), size="large")
    st.space("stretch")
    if scope == "prompt":
        estimator_form.index_options_popover()
    else:
        method, options = estimator_form.pick(study, self_influence=False)
if scope == "prompt":
    typed_prompt.show(study, top)
    st.stop()
left, right = st.columns([5, 7], gap="medium")
subject = left.container(gap="xsmall")

target, slices, metric = None, [], "loss"
with subject:
    if scope == "one":
        target = target_picker.current(study)
    else:
        menus, pool = st.container(gap="xsmall"), slice_picker.pick_pool(study)
        first_kind = "value" if scope == "gap" else "worst" if metric_choice.current(study) == "loss" else "all"
        with menus:
            slices.append(slice_picker.pick(study, "Slice", pool, first_kind=first_kind))
            if scope == "gap":
                slices.append(slice_picker.pick(study, "Against", pool, beside=slices[0]))
        metric = metric_choice.with_a_value(study, *(one.positions for one in slices))
sidebar.ask(study, slice_picker.question(study, slices))
targets = slices[0].positions if slices else np.array([target])
measure = metric if scope == "gap" else metric_choice.or_prediction(metric)
request = InfluenceRequest(
    method=method,
    targets=study.targets.ids_at(targets),
    against=study.targets.ids_at(slices[1].positions) if scope == "gap" else None,
    joint=scope == "slice",
    measure=measure,
    options=options,
)
with right.container():
    influence = jobs.result_if_ready(study, request)
answer = right.container(gap="xsmall")

with top:
    opening = headlines.slice_figure(study, metric, *slices) if target is None else headlines.prediction(study, target)
    text.headline(f"{opening}." if influence is None else opening + headlines.leading_rows(study, influence, targets))
    if target is not None:
        metric_choice.decline(study, "One prediction does")
    if influence is not None:
        text.warnings(influence.warnings + study.estimators.dominance_warnings(method, options))

row = study.position_of(view_state.current().row)
with subject:
    if row is not None:
        with st.container(key=f"reveal-row-{row}", gap="xsmall"):
            chosen_row.show(study, row, target)
    elif target is not None:
        target_card.alone(study, target)
        target_picker.steps(study, target)
if influence is not None:
    with answer:
        top_rows.bars(study, influence, marked=row, metric=metric)
        with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
            estimator_form.sharpen_button(study, request, influence)
            wants_retraining = ranking_checks.retraining_button(study, request)
            wants_seeds = ranking_checks.seeds_button(study, request)
with subject:
    if target is None:
        slice_picker.chart(study, pool, slices[0])
    elif row is None:
        target_picker.pointer(study, target)
if influence is None:
    st.stop()

explained = {"loss": study.loss_name, "prediction": "prediction"}.get(measure) or study.targets.metric_titles[measure]
parts = [f"{one.name} ({text.count(len(one.positions), 'row')})" for one in slices]
lines = [f"scores = {python_snippet.influence_call(request)}", "scores.plot()", "scores.helpful(), scores.harmful()"]
if target is not None:
    target_id = study.targets.id_at(target)
    parts = [f"{study.targets.kind} row {target_id}"]
    if study.has_embedding:
        lines.append(python_snippet.call("similar", target_id))
    if row is not None and not study.has_pictures:
        lines.append(python_snippet.call("token_scores" if study.has_tokens else "why", target_id, study.id_at(row)))
about = estimator_form.about(influence, f"{explained} of {', less that of '.join(parts)}")
with st.container():
    if wants_retraining:
        ranking_checks.show_retraining(study, request, influence.values[0])
        lines.append("study.verify(scores)")
    if wants_seeds:
        ranking_checks.show_seeds(study, request, about, partial(top_rows.open_row, study))
top_rows.tables_of(study, influence, target, about=about)
python_snippet.show(study, *lines)
