"""What `datablame diff` prints."""

import json
from typing import TYPE_CHECKING, Any

import datablame
from datablame.wording import signed
from datablame_app.cli.output import one_line

if TYPE_CHECKING:
    import pandas as pd

_WORST_ROWS = 10


def as_text(diff: "datablame.Diff") -> str:
    lines, scale, value = [diff.summary], diff.gain.scale, diff.gain.after

    def harm(worsening: float) -> str:
        """From how much worse the metric is with a change undone. An error is told in the label's own unit."""
        return signed(scale.shown(value) - scale.shown(value + worsening))

    if len(diff.rows):
        lines += ["", f"Change        Rows  Harm to the {scale.title} (95% interval)"]
    for kind, line in diff.kinds[diff.kinds["rows"] > 0].iterrows():
        words = "cannot be undone alone"
        if line.notna()["low"]:
            words = f"{harm(line['retrained'])} ({harm(line['high'])} to {harm(line['low'])})"
        share = f", {line['share']:z.0%} of the change" if line.notna()["share"] else ""
        lines.append(f"{kind:<10} {line['rows']:>7,.0f}  {words}{share}")
    if len(diff.causes):
        lines += ["", "Causes", *(f"  {sentence}" for sentence in diff.causes["summary"])]
    if len(worst := diff.worst(_WORST_ROWS)):
        lines += ["", "The worst changes"]
        for row, kind, score, edit in worst[["change", "score", "edit"]].itertuples():
            lines.append(f"  row {row}: {kind}, score {signed(score)}  {edit}".rstrip())
    return "\n".join(map(one_line, lines))


def as_json(diff: "datablame.Diff") -> str:
    gain, worst = diff.gain, diff.worst(_WORST_ROWS)
    content = {
        "summary": diff.summary,
        "metric": gain.loss,
        **_records(gain.metrics.head(1).drop(columns="worse"))[0],
        "kinds": _records(diff.kinds.reset_index()),
        "causes": _records(diff.causes),
        "worst": _records(worst[["change", "score", "edit"]].reset_index(names="row")),
        "notes": diff.notes,
        "warnings": diff.warnings,
    }
    return json.dumps(content, indent=2)


def _records(table: "pd.DataFrame") -> list[dict[str, Any]]:
    """A figure that is not known becomes null."""
    return list(json.loads(table.to_json(orient="records", default_handler=str)))
