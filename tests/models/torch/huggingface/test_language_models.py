"""Which tokens of a language model count, what it memorised, and where its answer ends."""

import numpy as np
import pandas as pd
import pytest
import torch

from datablame import DataError, Study
from datablame.models.torch.huggingface.adapter import _SENTENCE
from tests import tiny_transformers as tiny

TOKENIZER = tiny.gpt_tokenizer()
PLANTED = [3, 11, 17]


def own_loss(model, text):
    ids = TOKENIZER(text, return_tensors="pt").input_ids
    return model(input_ids=ids, labels=ids).loss * (ids.shape[1] - 1)


@pytest.mark.parametrize("has_adapter", [True, False])
def test_the_texts_that_were_learned_by_heart_are_the_most_memorised(has_adapter):
    random = np.random.default_rng(0)
    texts = [" ".join([tiny.WORDS[row % 16], *random.choice(tiny.WORDS, 7)]) for row in range(30)]
    model = (tiny.with_lora(tiny.gpt(32), "CAUSAL_LM") if has_adapter else tiny.gpt(32)).eval()
    optimizer = torch.optim.Adam([tensor for tensor in model.parameters() if tensor.requires_grad], 0.03)
    batch = TOKENIZER([texts[row] for row in PLANTED], return_tensors="pt").input_ids
    for _ in range(40):
        optimizer.zero_grad()
        model(input_ids=batch, labels=batch).loss.backward()
        optimizer.step()
    study = Study(model, pd.DataFrame({"text": texts}), tokenizer=TOKENIZER)
    scores = study.self_influence()
    assert set(scores.top(3).index) == set(PLANTED)
    with torch.no_grad():
        losses = np.array([own_loss(model, text) for text in texts])
        np.testing.assert_allclose(study.predictions()["loss"], losses, rtol=1e-3, atol=1e-3)
        if has_adapter:
            with model.disable_adapter():
                before = np.array([own_loss(model, text) for text in texts])
            np.testing.assert_allclose(scores.values, np.log((1 + before) / (1 + losses)), atol=1e-3)


def study_of_items(*masks):
    text = "the film was very dull"
    ids = TOKENIZER(text).input_ids
    items = [{"text": text, "input_ids": ids, "labels": np.where(mask, ids, -100).tolist()} for mask in masks * 4]
    return Study(tiny.gpt(), torch.utils.data.DataLoader(items), tokenizer=TOKENIZER)


def test_only_the_tokens_with_labels_count_even_beside_the_whole_text():
    study = study_of_items([0, 0, 1, 1, 0], [0, 0, 0, 1, 1], [0, 0, 0, 0, 0])
    assert list(study.predictions()["label"]) == [" was very", " very dull"] * 4
    with pytest.raises(DataError, match="several turns"):
        study_of_items([0, 1, 0, 1, 1])


def test_a_completion_that_is_cut_off_is_warned_of():
    rows = tiny.dialogues(8)
    rows.loc[2, "prompt"] = " ".join(["film"] * 30)
    assert "1 training rows have no token to score" in Study(tiny.gpt(), rows, tokenizer=TOKENIZER).warnings[0]


@pytest.mark.parametrize("answer", [" It is 3.5 years.", " Ask Dr. Lee!", " At example.com.", "\n One line"])
def test_an_answer_ends_with_its_sentence(answer):
    assert _SENTENCE.match(f"{answer}\nMore")[0] == answer
    assert not any(_SENTENCE.match(answer[:length]) for length in range(len(answer)))
