"""One HTML file with the findings, the audit, the changes and their effect. It has no script and fetches nothing."""

from datetime import date
from html import escape

import numpy as np
import pandas as pd

from datablame.analyses.changes.change import Change, in_words, log_table
from datablame.analyses.changes.what_if import what_if
from datablame.analyses.diagnoses.finding import Finding
from datablame.analyses.diagnoses.labels import label_issues
from datablame.analyses.diagnoses.leaks.duplicates import identical
from datablame.analyses.overview import findings
from datablame.analyses.performance.performance_tables import metrics_table
from datablame.context.measures import Measure
from datablame.context.study_context import StudyContext
from datablame.data.rows import Rows
from datablame.models.capabilities import REFIT
from datablame.numerics.arrays import Array
from datablame.results import beside
from datablame.row_display import table_html

_SHOWN_ROWS = 200
_STYLE = """
:root { color-scheme: light dark; }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 70rem; margin: 2rem auto; padding: 0 1rem; }
h1 { margin-bottom: 0; } h2 { margin-top: 2rem; } .lead { font-size: 1.15rem; } .quiet { color: #7b8093; }
.warning { border-left: 4px solid #e06b12; padding-left: .6em; } .rows { overflow: auto; max-height: 32rem; }
table { border-collapse: collapse; border: 0; font-size: 13px; } img { height: 56px; }
td, th { border: 0; border-bottom: 1px solid #8b90a355; padding: .25em .7em; text-align: left; white-space: nowrap; }
.cards { display: grid; grid-template-columns: repeat(auto-fit, minmax(24rem, 1fr)); gap: 1rem; }
section { border: 1px solid #8b90a355; border-radius: .5rem; padding: 0 1rem 1rem; } small { font-weight: 400; }
.bar { display: flex; gap: .5em; margin: .2em 0; font-size: 13px; } .bar span { width: 8em; text-align: right; }
svg { max-width: 40rem; display: block; } svg text { fill: currentColor; font-size: 11px; text-anchor: middle; }
"""


def html(
    context: StudyContext,
    change: Change,
    title: str | None = None,
    *,
    measure: Measure = None,
    repair: tuple[list[str], list[pd.DataFrame]] | None = None,
) -> str:
    """`repair` has the sentences and tables of the repair that chose the change, whose own verdict then stands."""
    definition, data = context.definition, context.raw_rows
    title = title or definition.title or definition.train.file or str(data.label)
    issues, duplicates = label_issues.issues(context, measure), identical(context).table
    notes = [*data.notices, *context.column_warnings, *issues.notes]
    judged_by = None if measure in (definition.metric, "positive_rate") else measure
    found = findings.overview(context, judged_by)
    parts = [
        f"<h1>{escape(title)}</h1>",
        _text(f"A report on the data behind {data.label!r}, by datablame, {date.today()}", "quiet"),
        _text(found.headline, "lead"),
        *(_text(warning, "warning") for warning in context.warnings),
        f'<div class="cards">{"".join(map(_card, found.findings))}</div>',
        *(_text(remark, "quiet") for remark in found.remarks),
        "<h2>Label audit</h2>",
        _text(issues.summary),
        *(_text(note, "quiet") for note in notes),
        _histogram(issues.table["score"].to_numpy()),
        *(_changes_section(context, change, measure) if repair is None else _repair_section(*repair)),
        *_suspects_section(issues, context.model_inputs.labelled),
    ]
    if len(duplicates):
        parts += ["<h2>Identical rows</h2>", _table(duplicates)]
    parts += [f"<h2>The {escape(context.model.name)}, before any change</h2>", _table(metrics_table(context))]
    policy = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8">'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">'
        f"<title>{escape(title)}</title><style>{_STYLE}</style><body>{''.join(parts)}</body></html>"
    )


def _card(finding: Finding) -> str:
    longest = max((abs(bar.value) for bar in finding.bars), default=0) or 1
    bars = [
        f'<div class="bar"><span>{escape(bar.name)}</span><i style="width: {55 * abs(bar.value) / longest:.0f}%; '
        f'background: {"#e06b12" if bar.is_bad else "#8b90a3"}"></i>{escape(bar.text)}</div>'
        for bar in finding.bars
    ]
    heading = f'<h3>{escape(finding.title)} <small class="quiet">{escape(finding.badge)}</small></h3>'
    verdict = "" if finding.gain is None else _text(str(finding.gain), "quiet")
    return f"<section>{heading}{_text(finding.summary)}{''.join(bars)}{verdict}</section>"


def _changes_section(context: StudyContext, change: Change, measure: Measure) -> list[str]:
    data = context.raw_rows
    if not change.actions():
        return []
    parts = ["<h2>Changes</h2>", _text(in_words(change))]
    if context.model.has(REFIT) and change.corrections(data).can_train(data):
        outcome = what_if(context, change, measure=measure)
        parts.append(_text(str(outcome.gain), "lead"))
        parts += [_text(warning, "warning") for warning in outcome.warnings]
    log = log_table(data, change)
    return [*parts, _table(log)] if len(log) else parts


def _repair_section(sentences: list[str], tables: list[pd.DataFrame]) -> list[str]:
    parts = ["<h2>Repair</h2>", _text(sentences[0], "lead"), *map(_text, sentences[1:])]
    return parts + [_table(table) for table in tables if len(table)]


def _suspects_section(audit: label_issues.LabelIssues, rows: Rows) -> list[str]:
    issues = audit.table
    count = int(np.clip(issues["flagged"].sum(), 10, _SHOWN_ROWS))
    order = np.argsort(-issues["score"].to_numpy(), kind="stable")[:count]
    suspects = beside(issues.drop(columns=["label", "flagged", "alternative"]).iloc[order], rows.shown(order))
    change = "loss would fall" if audit.harm_to is None else f"{audit.harm_to} would improve"
    legend = f"score is the chance that the label is wrong, and harm how far the test {change} with the suggested one."
    return ["<h2>The most suspect rows</h2>", _text(legend, "quiet"), _table(suspects)]


def _text(words: str, kind: str = "") -> str:
    return f'<p class="{kind}">{escape(words)}</p>'


def _table(table: pd.DataFrame) -> str:
    more = _text(f"The first {_SHOWN_ROWS} of {len(table):,} rows.", "quiet") if len(table) > _SHOWN_ROWS else ""
    return f'<div class="rows">{table_html(table.head(_SHOWN_ROWS))}</div>{more}'


def _histogram(scores: Array) -> str:
    counts, shapes = np.histogram(scores, 10, (0, 1))[0], []
    for position, count in enumerate(counts):
        height = 100 * np.log1p(count) / np.log1p(counts.max())
        left, colour = 60 * position, "#e06b12" if position >= 5 else "#8b90a3"
        shapes += [
            f'<rect x="{left + 3}" y="{120 - height:.0f}" width="54" height="{height:.0f}" fill="{colour}"/>',
            f'<text x="{left + 30}" y="{115 - height:.0f}">{count:,}</text>',
            f'<text x="{left + 30}" y="135">{10 * position}–{10 * position + 10}%</text>',
        ]
    caption = '<text x="300" y="154">Rows by the chance that their label is wrong (heights on a log scale)</text>'
    return f'<svg viewBox="0 0 600 160" role="img">{"".join(shapes)}{caption}</svg>'
