"""Chats go through the tokenizer's template, and only the assistant's turns count."""

import json

import numpy as np
import pandas as pd
import pytest
import torch
from tokenizers import processors

from datablame import DataError, ModelError, Study
from tests import tiny_transformers as tiny

TURNS = (
    "{% for turn in messages %}<|{{ turn.role }}|>@{% endfor %}{% if add_generation_prompt %}<|assistant|>{% endif %}"
)
CONTENT = "{{ turn.content }}{{ eos_token }}"
TEMPLATES = {
    "plain": TURNS.replace("@", CONTENT),
    "marks its turns": TURNS.replace(
        "@", "{% if turn.role == 'assistant' %}{% generation %}@{% endgeneration %}{% else %}@{% endif %}"
    ).replace("@", CONTENT),
    "ends a whole chat": TURNS.replace("@", CONTENT) + "{% if not add_generation_prompt %}<|system|>{% endif %}",
}
MODEL = tiny.gpt().eval()
MODEL.resize_token_embeddings(37, mean_resizing=False)


def tokenizer_with(template):
    """Left to itself it starts each text with a mark, which a template does not."""
    tokenizer = tiny.gpt_tokenizer()
    tokenizer.add_special_tokens({"additional_special_tokens": ["<|system|>", "<|user|>", "<|assistant|>"]})
    tokenizer.backend_tokenizer.post_processor = processors.TemplateProcessing(
        "<end> $A", special_tokens=[("<end>", 0)]
    )
    tokenizer.chat_template = template
    return tokenizer


def chats(count):
    random, roles = np.random.default_rng(0), ["system", "user", "assistant", "user", "assistant"]
    return [
        [{"role": role, "content": " ".join(random.choice(tiny.WORDS, 2))} for role in roles[row % 2 : 5 - row % 3]]
        for row in range(count)
    ]


def assistants_loss(chat, tokenizer, ending=""):
    ids, counted = [], []
    for turn in chat:
        text = f"<|{turn['role']}|>{turn['content']}<end>{ending if turn is chat[-1] else ''}"
        [role, *words] = tokenizer(text, add_special_tokens=False).input_ids
        ids, counted = [*ids, role, *words], [*counted, False, *[turn["role"] == "assistant"] * len(words)]
    with torch.no_grad():
        logits = MODEL(input_ids=torch.tensor([ids])).logits[0, :-1]
    return float(torch.nn.functional.cross_entropy(logits, torch.tensor(ids[1:]), reduction="none")[counted[1:]].sum())


@pytest.mark.parametrize(
    ("template", "suffix"), [("plain", None), ("marks its turns", ".jsonl"), ("ends a whole chat", ".parquet")]
)
def test_a_chats_loss_is_that_of_the_assistants_turns_and_an_export_keeps_the_chats(template, suffix, tmp_path):
    tokenizer, rows = tokenizer_with(TEMPLATES[template]), pd.DataFrame({"messages": chats(8), "prompt": "my own"})
    train = rows if suffix is None else tmp_path / f"chats{suffix}"
    if suffix == ".jsonl":
        rows.to_json(train, orient="records", lines=True)
    elif suffix == ".parquet":
        rows.to_parquet(train)
    study = Study(MODEL, train, tokenizer=tokenizer)
    ending = "<|system|>" if template == "ends a whole chat" else ""
    expected = [assistants_loss(chat, tokenizer, ending) for chat in rows["messages"]]
    np.testing.assert_allclose(study.predictions()["loss"], expected, rtol=1e-4)

    study.save(tmp_path / "chats.datablame")
    reopened = Study.open(tmp_path / "chats.datablame")
    np.testing.assert_allclose(reopened.predictions()["loss"], expected, rtol=1e-4)
    reopened.export(out := tmp_path / f"kept{suffix or '.parquet'}", drop=[0])
    kept = pd.read_json(out, lines=True) if suffix == ".jsonl" else pd.read_parquet(out)
    assert kept.drop(columns="messages").to_dict("list") == {"prompt": ["my own"] * 7}
    assert list(map(list, kept["messages"])) == list(rows["messages"][1:])


def test_tokens_spell_the_chat_and_a_question_is_asked_as_a_users_turn():
    tokenizer, rows = tokenizer_with(TEMPLATES["plain"]), chats(8)
    study = Study(MODEL, pd.DataFrame({"messages": map(json.dumps, rows)}), tokenizer=tokenizer, label="messages")
    tokens = study.token_scores(1, 0)
    assert tokens["token"].sum() == tokenizer.apply_chat_template(rows[0], tokenize=False)
    assert tokens["score"].sum() == pytest.approx(study.influence().values[1, 0], rel=2e-3)
    question, answer = (turn["content"] for turn in rows[1][:2])
    assert study.ask(question, f"{answer}<end>").loss == pytest.approx(
        assistants_loss(rows[1][:2], tokenizer), rel=1e-4
    )


def test_what_cannot_be_written_out_is_refused_with_its_cause():
    rows = pd.DataFrame({"messages": chats(4)})
    with pytest.raises(ModelError, match="tokenizer has no chat template"):
        Study(MODEL, rows, tokenizer=tokenizer_with(None))
    with pytest.raises(DataError, match="No system turns"):
        Study(MODEL, rows, tokenizer=tokenizer_with("{{ raise_exception('No system turns') }}"))
    for cell in (None, [], ["hello"], [{"from": "human", "value": "hello"}]):
        with pytest.raises(DataError, match=r"In row 4, .* no chat"):
            Study(MODEL, pd.DataFrame({"messages": [*chats(4), cell]}), tokenizer=tokenizer_with(TEMPLATES["plain"]))
