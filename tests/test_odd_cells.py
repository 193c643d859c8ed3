"""Cells and arguments that no table usually holds."""

import numpy as np
import pytest

from datablame import OptionError, Study
from tests import examples


def test_bytes_that_are_no_picture_are_cells_like_any_other(tmp_path):
    kinds = [b"\xff\x00", b"<b>", "text", None]
    train, test = (
        part.assign(hash=[np.random.default_rng(row).bytes(8) for row in part.index], kind=np.resize(kinds, len(part)))
        for part in examples.frames(2, rows=80, tests=40)
    )
    study = Study(None, train, test, label="y")
    study.report(tmp_path / "report.html", drop=[0, 1])
    assert "data:image/webp" not in (tmp_path / "report.html").read_text("utf-8") + study.influence()._repr_html_()
    assert set(study.influence().helpful(80)["kind"].dropna()) == {r"b'\xff\x00'", b"<b>", "text"}


@pytest.mark.parametrize("odd", [slice(0, 3), [slice(1)], [[0, 1]], [{"a": 1}]])
def test_what_names_no_row_or_value_is_refused(odd):
    study = Study(None, *examples.frames(2), label="y")
    for targets in (odd, {"f0": odd}):
        with pytest.raises(OptionError, match="give"):
            study.influence(targets=targets)
    with pytest.raises(OptionError, match="no class"):
        study.what_if(relabel={0: odd})
