"""Which training rows helped or hurt this prediction, or this slice?"""

import numpy as np
import streamlit as st

from datablame.jobs.requests import InfluenceRequest
from datablame_app import view_state
from datablame_app.components.explain import chosen_row, target_card, typed_prompt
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
    top_rows,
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

metric = "loss" if scope == "one" else metric_choice.current(study)
with subject:
    target = target_picker.current(study) if scope == "one" else None
    first_kind = "worst" if metric == "loss" else {"slice": "half", "gap": "value"}[scope]
    first_slice = slice_picker.pick(study, "Slice", first_kind=first_kind) if target is None else None
    targets = np.array([target]) if first_slice is None else first_slice.positions
    second_slice = slice_picker.pick(study, "Against", beside=targets) if scope == "gap" else None
    against = None if second_slice is None else second_slice.positions
    if scope != "one":
        metric = metric_choice.with_a_value(study, *([targets] if against is None else [targets, against]))
sidebar.ask(study, metric_choice.gap_choices(study, first_slice, second_slice))
measure = metric if scope == "gap" else top_rows.linked_measure(metric)
request = InfluenceRequest(
    method=method,
    targets=study.targets.ids_at(targets),
    against=None if against is None else study.targets.ids_at(against),
    joint=scope == "slice",
    measure=measure,
    options=options,
)
with right.container():
    influence = jobs.result_if_ready(study, request)
answer = right.container(gap="xsmall")

with top:
    if first_slice is None:
        opening = headlines.prediction(study, int(targets[0]))
    else:
        opening = headlines.slice_figure(study, metric, chosen=first_slice, against=second_slice)
    text.headline(f"{opening}." if influence is None else opening + headlines.leading_rows(study, influence, targets))
    if influence is not None:
        text.warnings(influence.warnings + study.estimators.dominance_warnings(method, options))

row = study.position_of(view_state.current().row)
with subject:
    if row is not None:
        chosen_row.show(study, row, target)
    elif target is not None:
        target_card.alone(study, target)
        target_picker.steps(study, target)
if influence is not None:
    with answer:
        top_rows.bars(study, influence, marked=row, metric=metric)
        estimator_form.caption(study, influence)
        with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
            estimator_form.sharpen_button(study, request, influence)
            wants_retraining = ranking_checks.retraining_button(study, request)
            wants_seeds = ranking_checks.seeds_button(study, request)
with subject:
    if target is None:
        slice_picker.chart(study, targets)
    elif row is None:
        target_picker.pointer(study, target)
if influence is None:
    st.stop()

lines = [f"scores = {python_snippet.influence_call(request)}", "scores.plot()", "scores.helpful(), scores.harmful()"]
if wants_retraining:
    ranking_checks.show_retraining(study, request, influence.values[0])
    lines.append("study.verify(scores)")
if wants_seeds:
    ranking_checks.show_seeds(study, request)
if row is not None and target is not None and "picture" not in study.data.media.values():
    lines.append(
        python_snippet.call(
            "token_scores" if study.has_tokens else "why", study.targets.id_at(target), study.id_at(row)
        )
    )
explained = {"loss": study.loss_name, "prediction": "prediction"}.get(measure) or study.targets.metric_titles[measure]
if first_slice is None:
    explained += f" of {study.targets.kind} row {study.targets.id_at(int(targets[0]))}"
else:
    slices = [f"{one.name} ({text.count(len(one.positions), 'row')})" for one in (first_slice, second_slice) if one]
    explained += f" of {', less that of '.join(slices)}"
about = estimator_form.about(influence, explained)
top_rows.tables_of(study, influence, target, about=about)
python_snippet.show(study, *lines)
