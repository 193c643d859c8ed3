"""What `datablame check` counts, holds against its limits, and prints."""

import json
import math
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

import datablame
from datablame_app.cli.output import as_flags, one_line

if TYPE_CHECKING:
    from datablame._service import Finding


@dataclass(frozen=True, kw_only=True)
class Findings:
    summary: str | None
    findings: list[dict[str, Any]]
    """The study's overview, the costliest first, unless only the counts were asked for."""
    rows: int
    can_judge_labels: bool
    wrong_labels: int
    """How many are flagged."""
    wrong_share: float
    estimated_wrong_range: tuple[int, int]
    conflicts: int | None
    """Rows that have a copy with another label. None where rows coincide by chance."""
    leaks: int | None
    """Test rows that have a copy in the training data. None without test rows."""
    leaking_columns: list[str]
    notes: list[str]
    warnings: list[str]


def run(study: "datablame.Study", *, needs_test: bool, counts_only: bool) -> Findings:
    from datablame._service import answer, has_test_rows
    from datablame.jobs.requests import LabelIssuesRequest, NearDuplicatesRequest, OverviewRequest

    has_test = has_test_rows(study)
    if needs_test and not has_test:
        raise datablame.OptionError("--max-leaks needs test rows; give --test or --split.")
    overview = None if counts_only else answer(study, OverviewRequest())
    issues, copies = answer(study, LabelIssuesRequest()), answer(study, NearDuplicatesRequest())
    return Findings(
        summary=None if overview is None else overview.headline,
        findings=[] if overview is None else list(map(_record, overview.findings)),
        rows=len(issues.table),
        can_judge_labels=issues.can_judge,
        wrong_labels=int(issues.flagged.sum()),
        wrong_share=float(issues.flagged.mean()),
        estimated_wrong_range=issues.estimated_range,
        conflicts=None if copies.by_chance else int(copies.table["conflict"].sum()),
        leaks=len(copies.leaked_targets) if has_test else None,
        leaking_columns=[str(name) for name in copies.leaking_columns],
        notes=[*study.notices, *issues.notes, *(copies.notes if has_test else ())],
        warnings=list(dict.fromkeys([*study.warnings, *issues.warnings, *(overview.remarks if overview else ())])),
    )


def _record(finding: "Finding") -> dict[str, Any]:
    gain, verdict = finding.gain, None
    if gain is not None:
        figures = {name: _number(getattr(gain, name)) for name in ("before", "after", "low", "high")}
        verdict = {"verdict": gain.verdict, "metric": gain.loss, **figures, "rows": gain.rows, "summary": str(gain)}
    return {
        "kind": finding.kind,
        "found": finding.found,
        "checked": finding.checked,
        "fault": finding.state == "fault",
        "cost": _number(finding.cost),
        "summary": as_flags(finding.summary),
        "columns": list(map(str, finding.columns)),
        "gain": verdict,
    }


def _number(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None


def failures(
    findings: Findings, *, max_wrong: float | None, max_conflicts: int | None, max_leaks: int | None
) -> list[str]:
    """A sentence for each limit that is passed."""
    limits = {
        "--max-wrong": (findings.wrong_share, max_wrong),
        "--max-conflicts": (findings.conflicts or 0, max_conflicts),
        "--max-leaks": (findings.leaks or 0, max_leaks),
    }
    return [
        f"{round(found, 5):g} is over {flag} {limit:g}"
        for flag, (found, limit) in limits.items()
        if limit is not None and found > limit
    ]


def as_json(findings: Findings, failed: list[str]) -> str:
    return json.dumps({"ok": not failed, "failures": failed, **asdict(findings)}, indent=2)


def as_text(findings: Findings, failed: list[str]) -> str:
    low, high = findings.estimated_wrong_range
    wrong = "the features say too little to judge"
    if findings.can_judge_labels:
        wrong = (
            f"{findings.wrong_labels:,} of {findings.rows:,} flagged ({findings.wrong_share:.1%}); "
            f"{low:,} to {high:,} may be wrong"
        )
    leaks = "no test rows given"
    if findings.leaks is not None:
        leaks = f"{findings.leaks:,} of the test rows, not counting copies that chance explains"
    conflicts = "cannot be told, since the columns have so few values that rows coincide"
    if findings.conflicts is not None:
        conflicts = f"{findings.conflicts:,} rows with a copy that has another label"
    story = [
        f"- {one_line(one['summary'])}" + (f"\n  {one_line(one['gain']['summary'])}" if one["gain"] else "")
        for one in findings.findings
        if one["found"] or not one["checked"]
    ]
    if findings.summary is not None and not any(one["fault"] for one in findings.findings):
        story.insert(0, findings.summary)
    lines = [
        *dict.fromkeys(story),  # Two findings may be unchecked for one reason.
        *([""] if story else []),
        f"Wrong labels:     {wrong}",
        f"Conflicts:        {conflicts}",
        f"Leaks:            {leaks}",
        f"Leaking columns:  {one_line(', '.join(findings.leaking_columns)) or 'none'}",
        *(f"Failed: {failure}." for failure in failed),
    ]
    return "\n".join(lines)
