"""A language model is scored on the text that its file holds."""

import pandas as pd
import pytest

from datablame import Study
from tests import tiny_transformers as tiny


@pytest.mark.parametrize("completions", [["007", "1.50", None, "12"], ["true", "NA", "false", "nan"]])
def test_a_completion_is_text_whatever_it_looks_like(completions, tmp_path):
    rows = pd.DataFrame({"prompt": ["the film was ", "very dull "] * 2, "completion": completions})
    rows.to_csv(tmp_path / "rows.csv", index=False)
    Study(tiny.gpt(), tmp_path / "rows.csv", tokenizer=tiny.gpt_tokenizer()).save(tmp_path / "study")
    assert Study.open(tmp_path / "study").predictions()["label"].tolist() == rows["completion"].dropna().tolist()
