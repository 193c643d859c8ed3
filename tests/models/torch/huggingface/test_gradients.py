"""A transformer's scores are those of plain autograd, however its texts are padded, batched or projected."""

import numpy as np
import pandas as pd
import pytest
import torch

from datablame import ModelError, OptionError, Study, UnavailableError
from tests import tiny_transformers as tiny
from tests.oracles import transformers as oracle

REVIEWS = tiny.reviews(12), tiny.reviews(3, seed=1)
DIALOGUES = tiny.dialogues(12), tiny.dialogues(3, seed=1)
BERT_LOSS = oracle.class_loss(tiny.bert_tokenizer(), tiny.CLASSES)
GPT_LOSS = oracle.text_loss(tiny.gpt_tokenizer())


def linear_names(model):
    return [
        name
        for name, _ in model.named_parameters()
        if not any(word in name for word in ("embed", "Norm", "ln_", "wte", "wpe"))
    ]


def trained_names(model):
    return [name for name, tensor in model.named_parameters() if tensor.requires_grad]


def assert_close(scores, expected, share=1e-4):
    np.testing.assert_allclose(scores, expected, atol=share * np.abs(expected).max())


def case(name):
    """The model, its tokenizer, the rows, the parameters that count by default, and the loss."""
    if name.startswith("bert"):
        model = tiny.with_lora(tiny.bert(), "SEQ_CLS") if "lora" in name else tiny.bert()
        rest = tiny.bert_tokenizer(), REVIEWS, BERT_LOSS
    elif name == "gpt classifier":
        model, tokenizer = tiny.gpt(kind="GPT2ForSequenceClassification"), tiny.gpt_tokenizer()
        rest = tokenizer, REVIEWS, oracle.class_loss(tokenizer, sorted(tiny.CLASSES))
    else:
        model = tiny.with_lora(tiny.gpt(), "CAUSAL_LM") if "lora" in name else tiny.gpt()
        rest = tiny.gpt_tokenizer(), [rows[["text"]] for rows in REVIEWS] if "plain" in name else DIALOGUES, GPT_LOSS
    return model, trained_names(model) if "lora" in name else linear_names(model), *rest


@pytest.mark.parametrize("name", ["bert", "bert lora", "gpt", "gpt lora", "gpt plain texts", "gpt classifier"])
def test_tracin_and_an_index_that_loses_nothing_equal_autograd(name):
    model, names, tokenizer, rows, loss = case(name)
    expected = oracle.tracin(model, names, loss, *rows)
    study = Study(model, *rows, tokenizer=tokenizer)
    assert_close(study.influence("tracin").values, expected)
    assert_close(study.influence(precondition=False).values, expected)
    with torch.no_grad():
        losses = [float(loss(model.eval(), row)) for row in rows[1].to_dict("records")]
    assert_close(study.predictions()["loss"], losses)


@pytest.mark.parametrize("name", ["bert", "gpt"])
def test_all_parameters_count_when_asked_for_and_so_do_tied_embeddings(name):
    model, _, tokenizer, rows, loss = case(name)
    study = Study(model, *rows, tokenizer=tokenizer, parameters="all")
    assert_close(study.influence("tracin").values, oracle.tracin(model, trained_names(model), loss, *rows))
    assert "left out" in study.influence().notes[1]


def test_named_layers_alone_count_and_the_users_model_stays_as_it_was():
    model = tiny.bert()
    study = Study(model, *REVIEWS, tokenizer=tiny.bert_tokenizer(), parameters=["layer.*.query", "classifier"])
    names = [name for name in linear_names(model) if "query" in name or "classifier" in name]
    assert_close(study.influence("tracin").values, oracle.tracin(model, names, BERT_LOSS, *REVIEWS))
    assert any("the layers that were named: 90 of" in notice for notice in study.notices)
    assert model.training
    assert all(tensor.requires_grad for tensor in model.parameters())
    with pytest.raises(OptionError, match="did you mean 'classifier'"):
        Study(model, *REVIEWS, tokenizer=tiny.bert_tokenizer(), parameters="clasifier")


def test_a_large_model_gets_its_last_layers_and_says_so(monkeypatch):
    monkeypatch.setattr("datablame.models.torch.huggingface.preparation.MOST_PARAMETERS", 100)
    study = Study(tiny.bert(), *REVIEWS, tokenizer=tiny.bert_tokenizer())
    assert any("the last 2 linear layers" in notice for notice in study.notices)


def test_a_pair_of_texts_gets_its_token_types():
    model, tokenizer = tiny.bert(), tiny.bert_tokenizer()
    rows = [table.assign(reply=tiny.reviews(len(table), seed=5)["text"]) for table in REVIEWS]
    loss = oracle.class_loss(tokenizer, tiny.CLASSES, ["text", "reply"])
    study = Study(model, *rows, tokenizer=tokenizer)
    assert_close(study.influence("tracin").values, oracle.tracin(model, linear_names(model), loss, *rows))
    tokens = study.token_scores(0, 3)
    assert tokens.groupby("column")["token"].sum().to_dict() == rows[0].loc[3, ["text", "reply"]].to_dict()


def test_checkpoints_are_summed_at_their_rates():
    model, earlier = tiny.gpt(), tiny.gpt()
    with torch.no_grad():
        earlier.transformer.h[0].mlp.c_fc.weight.mul_(0.5)
    states = [earlier.state_dict(), model.state_dict()]
    study = Study(model, *DIALOGUES, tokenizer=tiny.gpt_tokenizer(), checkpoints=states, learning_rates=[2, 3])
    first, second = (oracle.tracin(net, linear_names(net), GPT_LOSS, *DIALOGUES) for net in (earlier, model))
    assert_close(study.influence("tracin").values, 2 * first + 3 * second)


@pytest.mark.parametrize("name", ["bert", "gpt"])
def test_scores_do_not_depend_on_the_batches(name, monkeypatch, tmp_path):
    model, _, tokenizer, rows, _ = case(name)
    together = Study(model, *rows, tokenizer=tokenizer).influence().values
    monkeypatch.setenv("DATABLAME_HOME", str(tmp_path / "again"))
    monkeypatch.setattr("datablame.models.torch.network._CPU_TOKENS", 1)
    monkeypatch.setattr("datablame.estimators.gradient_index.BLOCK_ROWS", 5)
    assert_close(Study(model, *rows, tokenizer=tokenizer).influence().values, together, 1e-3)


def test_the_index_is_the_influence_on_a_ridge_head_over_pooled_inputs():
    model, _, tokenizer, (train, test), loss = case("bert")
    both = pd.concat([train, test])
    pooled = oracle.pooled_inputs(model, loss, both.to_dict("records"))
    centred = [layer - layer[:12].mean(0) for layer in pooled]
    varying = [layer for layer in centred if layer.std() > 1e-9]  # The only layer's query is that of [CLS] alone.
    features = np.hstack([layer / np.sqrt(layer[:12].var(0).sum() * len(pooled)) for layer in varying])
    kernel, labels = features @ features[:12].T, np.eye(2)[both["label"].map(tiny.CLASSES.index)]
    with torch.no_grad():
        logits = model.eval()(**tokenizer(list(both["text"]), padding=True, return_tensors="pt")).logits
    residuals = 30 * np.linalg.solve(kernel[:12] + 30 * np.eye(12), labels[:12] - labels[:12].mean(0))
    expected = (
        kernel @ np.linalg.inv(kernel[:12] + 5 * np.eye(12)) * ((labels - logits.softmax(1).numpy()) @ residuals.T)
    )
    sizes = np.linalg.norm(residuals, axis=1) * np.sqrt(
        np.diag(np.linalg.solve(kernel[:12] + 5 * np.eye(12), kernel[:12]))
    )
    study = Study(model, train, test, tokenizer=tokenizer)
    assert_close(study.influence(damping=5.0).values, expected[12:], 1e-3)
    assert_close(study.self_influence(damping=5.0).values, expected.diagonal(), 1e-3)
    assert_close(study.influence(damping=5.0, normalise=True).values, expected[12:] / sizes, 1e-3)


def test_planted_rows_that_the_model_has_fitted_tightly_are_blamed_with_their_word():
    train = tiny.reviews(60).replace({"text": {"music": "cast"}}, regex=True)
    planted = train.index[train["label"] == "pos"][:6]
    train.loc[planted, "text"], train.loc[planted, "label"] = "music " + train["text"][planted], "neg"
    model, tokenizer = tiny.bert(32, initializer_range=0.05).eval(), tiny.bert_tokenizer()
    batch = tokenizer(list(train["text"]), padding=True, return_tensors="pt")
    optimizer = torch.optim.Adam(model.parameters(), 0.003)  # At 0.01, rounding decides which network comes out.
    for _ in range(200):
        optimizer.zero_grad()
        (loss := model(**batch, labels=torch.tensor(train["label"].map(tiny.CLASSES.index))).loss).backward()
        optimizer.step()
    study = Study(model, train, pd.DataFrame({"text": ["music was great"], "label": ["pos"]}), tokenizer=tokenizer)
    assert loss < 1e-3
    assert study.predictions()["predicted"][0] == "neg"
    assert set(study.influence().harmful(6).index) == set(planted)
    assert study.token_scores(0, planted[0]).set_index("token")["score"]["music"] < 0


def test_a_language_model_finds_the_copy_of_each_target():
    train = pd.concat([DIALOGUES[1], tiny.dialogues(40)], ignore_index=True)
    scores = Study(tiny.gpt(32), train, DIALOGUES[1], tokenizer=tiny.gpt_tokenizer()).influence(dimensions=1024)
    assert scores.values.argmax(axis=1).tolist() == [0, 1, 2]


@pytest.mark.parametrize("name", ["bert", "bert lora", "gpt"])
def test_projected_scores_correlate_with_exact_ones(name):
    if name == "gpt":
        model, tokenizer, rows = tiny.gpt(64), tiny.gpt_tokenizer(), (tiny.dialogues(30), DIALOGUES[1])
    else:
        model, tokenizer, rows = tiny.bert(64), tiny.bert_tokenizer(), (tiny.reviews(30), REVIEWS[1])
    study = Study(tiny.with_lora(model, "SEQ_CLS") if "lora" in name else model, *rows, tokenizer=tokenizer)
    projected = study.influence(precondition=False, dimensions=400 if "lora" in name else 16384).values
    exact = study.influence("tracin").values
    assert not np.allclose(projected, exact, rtol=1e-2)
    assert np.corrcoef(projected.ravel(), exact.ravel())[0, 1] > 0.9


@pytest.mark.parametrize("name", ["bert", "gpt"])
def test_token_scores_spell_the_text_and_add_up_to_the_score(name):
    model, _, tokenizer, rows, _ = case(name)
    study = Study(model, *rows, tokenizer=tokenizer)
    tokens = study.token_scores(1, 4)
    assert tokens["score"].sum() == pytest.approx(study.influence().values[1, 4], rel=2e-3)
    assert tokens.groupby("column")["token"].sum().to_dict() == rows[0].loc[4].drop("label", errors="ignore").to_dict()


def test_a_tokens_part_is_that_of_its_own_loss_in_the_last_layer():
    """There, a position has no effect on later ones."""
    model, tokenizer = tiny.gpt(), tiny.gpt_tokenizer()
    train, names = DIALOGUES[0], [name for name in linear_names(model) if "mlp" in name]
    tokens = Study(model, *DIALOGUES, tokenizer=tokenizer, parameters="mlp").token_scores(
        0, 2, precondition=False, normalise=False
    )
    prompt, (first, second) = train.loc[2, "prompt"], train.loc[2, "completion"].split()
    words = pd.DataFrame({"prompt": [prompt, f"{prompt} {first}"], "completion": [f" {first}", f" {second}"]})
    expected = oracle.tracin(model, names, GPT_LOSS, words, DIALOGUES[1])[0]
    assert_close(tokens["score"], np.r_[np.zeros(len(tokens) - 2), expected])


def test_a_typed_prompt_is_answered_greedily_and_scored_as_a_target_is():
    model, tokenizer = tiny.gpt().eval(), tiny.gpt_tokenizer()
    study = Study(model, *DIALOGUES, tokenizer=tokenizer, task="generation")
    prompt, completion = DIALOGUES[1].loc[1]
    given = study.ask(prompt, completion.strip())
    assert_close(given.influence.values, study.influence(targets=[1]).values)
    assert_close(given.token_scores(5)["score"], study.token_scores(1, 5)["score"])
    assert given.loss == pytest.approx(study.predictions()["loss"][1], rel=1e-4)
    written = model.generate(**tokenizer(prompt, return_tensors="pt"), max_length=24, do_sample=False, pad_token_id=0)
    answer = study.ask(prompt)
    assert answer.prompt + answer.completion == tokenizer.decode(written[0], skip_special_tokens=True)
    for bad in (("",), ("the " * 30,), ("the", " "), (3,), ("the " * 30, "film")):
        with pytest.raises(OptionError):
            study.ask(*bad)


def test_a_language_model_refuses_in_a_sentence_what_needs_classes_or_retraining(tmp_path):
    study = Study(tiny.gpt(), *DIALOGUES, tokenizer=tiny.gpt_tokenizer())
    assert study.metrics().index.tolist() == ["log loss of the text"]
    assert study.self_influence().top(3).shape == (3, 3)
    questions = [
        study.label_issues,
        study.duplicates,
        study.cooks_distance,
        study.parameter_change,
        study.expected_influence,
        lambda: study.duplicates(near=True),
        lambda: study.why(0, 1),
        lambda: study.what_if(drop=[0]),
        lambda: study.group_influence([0, 1]),
        lambda: study.fewest_to_flip(0),
        lambda: study.verify(study.influence()),
        lambda: study.influence(measure="prediction"),
        lambda: study.influence(joint=True, measure="accuracy"),
        lambda: study.influence("loo"),
        lambda: study.report(tmp_path / "report.html"),
        *(getattr(study, name) for name in ("causes", "weak_slices") if hasattr(study, name)),
    ]
    for question in questions:
        with pytest.raises(UnavailableError, match=r"\.$"):
            question()
    with pytest.raises(ModelError, match="causal language model"):
        Study(None, REVIEWS[0], label="text", task="generation")


def test_a_classifier_answers_the_other_questions_without_retraining():
    study = Study(tiny.bert(), tiny.reviews(40), REVIEWS[1], tokenizer=tiny.bert_tokenizer())
    assert len(study.label_issues()) == len(study.cooks_distance()) == 40
    assert study.duplicates().empty
    assert study.influence(joint=True, measure="auc").values.shape == (1, 40)
    assert study.what_if(drop=[0], retrain=False)["estimated"].notna().all()
    assert "does not look trained" in study.warnings[0]
    for question in (lambda: study.verify(study.influence()), lambda: study.ask("the film")):
        with pytest.raises(UnavailableError):
            question()
