"""Odd values as a finding: what they are, and what emptying them gains."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

import numpy as np

from datablame.analyses.changes import judge
from datablame.analyses.changes.change import Change, Drop, DropColumns, MarkMissing
from datablame.analyses.changes.gain import Gain
from datablame.analyses.changes.judge import Fold
from datablame.analyses.columns import cells as column_cells
from datablame.analyses.columns.cells import Cells
from datablame.analyses.diagnoses.finding import Bar, Diagnosis, Finding, Link, Proposal, with_and_without
from datablame.analyses.diagnoses.values import ends, mixtures
from datablame.analyses.diagnoses.values.oddity import Oddity, Witnesses
from datablame.context import measures
from datablame.context.study_context import StudyContext
from datablame.errors import listing
from datablame.metrics.protocol import sign
from datablame.metrics.slices import Sliced
from datablame.numerics.arrays import Array
from datablame.progress import track
from datablame.wording import counted

Matter = tuple[Oddity, ...]
"""The same odd values in one or more columns."""

_ENOUGH_ROWS = 0.01
"""Odd cells in a smaller share of the rows are a fault only if emptying them helps."""
_FEW_ROWS = 0.4
"""Rows that are a larger share would hold most of any other finding's rows by chance, so they explain nothing."""
_MOST_SENTENCES, _MOST_BARS = 3, 5
"""What a card has room for."""


def oddities_of(cells: Cells) -> list[Oddity]:
    """No model has a part in finding them."""
    witnesses, mixed, ordered = Witnesses(cells), [], []
    for column in track([*cells.features, cells.label], "Looking for odd values"):
        if column.is_ordered:
            mixed.append(mixtures.mixed_units(column, witnesses))
            if mixed[-1] is None:
                ordered.append(column)
        if column is not cells.label:
            mixed += [mixtures.numbers_as_text(column), mixtures.telling_gaps(column, cells)]
    return ends.find(ordered, cells) + [one for one in mixed if one is not None]


def find(context: StudyContext, metric: Sliced) -> Finding:
    cells = column_cells.of_study(context)
    if not (found := oddities_of(cells)):
        return Finding(state="clear", summary="No column has a code for missing, a cap or an absurd value.")
    groups = _alike(found)
    proposals = _proposals(context, metric, groups, cells)
    gains = {group: proposal.gain for group, proposal in proposals.items()}

    def is_fault(group: Matter) -> bool:
        return _is_fault(group, cells, gains.get(group))

    groups.sort(key=lambda group: not is_fault(group))
    main, gain = groups[0], gains.get(groups[0])
    rows = _rows([one for group in groups if group is main or is_fault(group) for one in group], cells)
    sentences = [_sentence(group, cells) for group in groups[:_MOST_SENTENCES]]
    if others := [one.column for group in groups[_MOST_SENTENCES:] for one in group]:
        sentences.append(f"See also {listing(dict.fromkeys(others), 3)}.")
    is_real = gain is not None and gain.is_real
    finding = Finding(
        state="fault" if is_fault(main) else "observation",
        summary="",
        lead=sentences[0],
        subject=_names(main),
        badge=counted(len(rows), "row") if is_fault(main) else "",
        is_notable=main[0].is_no_value,
        rows=context.raw_rows.labelled.ids[rows].tolist(),
        columns=list(dict.fromkeys(one.column for group in groups for one in group)),
        links=[Link("See the columns", "columns", choices={"columns.name": str(main[0].column)})],
        proposals=list(dict.fromkeys(proposals[group] for group in groups if group in proposals)),
        explains=frozenset(("causes", "labels", "rows") if _explains(main, len(rows), is_real, cells) else ()),
    )
    if gain is not None and is_real:
        finding = finding.with_cost_of(gain)
        sentences.insert(1, f"These cells {gain.harm}.")
    elif gain is not None and main[0].is_no_value:
        sentences.insert(1, f"Treating such cells as missing: {gain.outcome}.")
    elif main[0].column == cells.label.name and main[0].kind in ("cap", "floor"):
        now, rest = with_and_without(context, metric, np.isin(cells.targets, main[0].cells))
        if (cost := sign(metric) * (rest - now)) > 0:
            scale, finding = measures.scale_of(context, metric), replace(finding, cost=cost)
            first, second = scale.figures(now, rest)
            sentences.insert(1, f"The test {scale.title} is {first}, and {second} on the other rows.")
    return replace(finding, summary=" ".join(sentences), bars=finding.bars or _bars(groups, cells))


def _alike(found: Sequence[Oddity]) -> list[Matter]:
    """The gravest kind first, and within it the most cells."""

    def matter(one: Oddity) -> tuple[int, str]:
        return one.rank, one.spelled if one.kind in ("code", "cap", "floor") else str(one.column)

    in_order = sorted(found, key=lambda one: (matter(one), -len(one.cells)))
    groups = (tuple(group) for _, group in groupby(in_order, matter))
    return sorted(groups, key=lambda group: (group[0].rank, -sum(len(one.cells) for one in group)))


def _rows(oddities: Sequence[Oddity], cells: Cells) -> Array:
    """Positions among the labelled rows."""
    positions = np.unique(np.concatenate([one.cells for one in oddities]))
    return positions[positions < cells.labelled_count]


def _share(group: Matter, cells: Cells) -> float:
    """Of the labelled rows or of the targets, whichever is larger."""
    in_targets = np.isin(cells.targets, np.concatenate([one.cells for one in group]))
    return max(len(_rows(group, cells)) / cells.labelled_count, float(in_targets.mean()))


def _is_fault(group: Matter, cells: Cells, gain: Gain | None) -> bool:
    """A feature's cap loses little, and a stray value may be true."""
    is_harmless = group[0].kind in ("cap", "floor") and all(one.column != cells.label.name for one in group)
    is_sure = group[0].kind != "absurd" and any(one.is_strong for one in group)
    return (is_sure and not is_harmless and _share(group, cells) >= _ENOUGH_ROWS) or (gain is not None and gain.is_real)


def _explains(main: Matter, row_count: int, is_real: bool, cells: Cells) -> bool:
    """A cause says where a second unit came from, which is worth more than this finding."""
    return main[0].kind not in ("units", "gaps") and (is_real or row_count < _FEW_ROWS * cells.labelled_count)


def _proposals(context: StudyContext, metric: Sliced, groups: list[Matter], cells: Cells) -> dict[Matter, Proposal]:
    """One may mend several groups. Stray values are tried apart from the codes, since they may be true."""
    proposals: dict[Matter, Proposal] = {}
    for kinds in (("code", "text"), ("absurd",)):
        members = [group for group in groups if group[0].kind in kinds and any(one.is_no_value for one in group)]
        if oddities := [one for group in members for one in group if one.is_no_value]:
            codes: dict[object, list[object]] = {}
            for one in oddities:
                codes.setdefault(one.column, []).extend(one.values)
            change: Change = MarkMissing({name: values for name, values in codes.items() if name != cells.label.name})
            is_gap = np.zeros(len(cells.targets), bool)
            if in_label := [one for one in oddities if one.column == cells.label.name]:
                change += Drop(_rows(in_label, cells))
                is_gap = np.isin(cells.targets, np.concatenate([one.cells for one in in_label])) & ("code" in kinds)
            gaps = np.flatnonzero(is_gap).tolist()
            gain = judge.tried(context, change, metric, folds=[Fold(change, np.arange(len(is_gap)), doubted=gaps)])
            proposal = Proposal(change, _sentence(members[0], cells), gain, is_backed="code" in kinds, doubted=gaps)
            if proposal.is_backed and not any(_is_fault(group, cells, gain) for group in members):
                question = f"Does {members[0][0].spelled} in {_names(members[0])} stand for a missing value?"
                proposal = replace(proposal, is_backed=False, question=question)
            proposals |= dict.fromkeys(members, proposal)
    for group in [group for group in groups if group[0].kind == "gaps" and group[0].is_strong][:1]:
        question = f"Is it known whether {_names(group)} is empty at the time of a prediction?"
        change = DropColumns([group[0].column])
        gain = judge.tried(context, change, metric)
        proposals[group] = Proposal(change, _sentence(group, cells), gain, question=question)
    return proposals


def _sentence(group: Matter, cells: Cells) -> str:
    first, names, rows = group[0], _names(group), _rows(group, cells)
    rows_text = counted(len(rows), "row") if len(rows) else counted(len(first.cells), "test row")
    is_label = [one.column for one in group] == [cells.label.name]
    evidence = f"{rows_text}; {first.detail}" if len(group) == 1 else rows_text
    limit = f"{'The label' if is_label else names} {'is' if len(group) == 1 else 'are'}"
    verb = "are" if len(first.values) > 1 else "is"
    return {
        "code": f"{first.spelled} in {names} looks like a code for missing ({evidence}).",
        "text": f"{names} holds numbers, but {first.detail} make it text ({rows_text}).",
        "units": f"{names} seems to mix two units: {first.detail} ({rows_text}).",
        "gaps": f"The gaps in {names} tell the label: {first.detail}.",
        "cap": f"{limit} capped at {first.spelled} in {rows_text}, whose true values may be higher.",
        "floor": f"{limit} floored at {first.spelled} in {rows_text}, whose true values may be lower.",
        "absurd": f"{first.spelled} in {names} {verb} far from every other value ({evidence}).",
    }[first.kind]


def _names(group: Matter) -> str:
    return listing([one.column for one in group], 5)


def _bars(groups: list[Matter], cells: Cells) -> list[Bar]:
    """The odd cells of each column or, for a single one, against its other cells."""
    counts = {str(one.column): len(_rows([one], cells)) for one in groups[0][:_MOST_BARS]}
    bars = [Bar(name, count, counted(count, "row"), is_bad=True) for name, count in counts.items()]
    rest = cells.labelled_count - sum(counts.values())
    return bars if len(bars) > 1 else [*bars, Bar("other rows", rest, f"{rest:,}")]


DIAGNOSIS = Diagnosis("values", "Odd values", "odd values", find)
