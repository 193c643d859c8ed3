"""The manual's Python examples run."""

import re

import pytest

from tests import examples

ROOT = examples.SAMPLES.parent
EXAMPLES = {
    f"{page.name} {number}": code
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
    for number, code in enumerate(re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL))
}


@pytest.mark.parametrize("code", EXAMPLES.values(), ids=EXAMPLES)
def test_example_runs_and_raises_no_alarm(code, tmp_path, monkeypatch):
    (tmp_path / "sample_data").symlink_to(examples.SAMPLES)
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(code, names)
    assert names["study"].warnings == [] if "study" in names else "model" in names
