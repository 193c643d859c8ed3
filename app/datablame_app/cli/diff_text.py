"""What `datablame diff` prints."""

import json
from typing import TYPE_CHECKING, Any

import datablame
from datablame_app.cli.output import one_line

if TYPE_CHECKING:
    import pandas as pd

_WORST_ROWS = 10


def as_text(diff: "datablame.Diff") -> str:
    lines = [diff.summary]
    if len(diff.rows):
        lines += ["", f"Change        Rows  Harm to the {diff.gain.loss} (95% interval)"]
    for kind, line in diff.kinds[diff.kinds["rows"] > 0].iterrows():
        harm = f"{-line['retrained']:+.3g} ({-line['high']:+.2g} to {-line['low']:+.2g})"
        share = f", {line['share']:z.0%} of the change" if line.notna()["share"] else ""
        lines.append(
            f"{kind:<10} {line['rows']:>7,.0f}  {harm if line.notna()['low'] else 'cannot be undone alone'}{share}"
        )
    if len(diff.causes):
        lines += ["", "Causes", *(f"  {sentence}" for sentence in diff.causes["summary"])]
    if len(worst := diff.worst(_WORST_ROWS)):
        changes = zip(worst.index, worst["change"], worst["score"], strict=True)
        lines += ["", "The worst changes", *(f"  row {row}: {kind}, score {score:.3g}" for row, kind, score in changes)]
    return "\n".join(map(one_line, lines))


def as_json(diff: "datablame.Diff") -> str:
    gain = diff.gain
    content = {
        "summary": diff.summary,
        "metric": gain.loss,
        **_records(gain.metrics.head(1).drop(columns="worse"))[0],
        "kinds": _records(diff.kinds.reset_index()),
        "causes": _records(diff.causes),
        "worst": _records(diff.worst(_WORST_ROWS)[["change", "score"]].reset_index(names="row")),
        "notes": diff.notes,
        "warnings": diff.warnings,
    }
    return json.dumps(content, indent=2)


def _records(table: "pd.DataFrame") -> list[dict[str, Any]]:
    """A figure that is not known becomes null."""
    return list(json.loads(table.to_json(orient="records", default_handler=str)))
