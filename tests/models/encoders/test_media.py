import io
import json
import tracemalloc

import numpy as np
import pytest
import skops.io
import torch
import transformers
from PIL import Image
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.manifold import trustworthiness
from sklearn.pipeline import make_pipeline
from torch import nn

import datablame
from datablame import Study
from datablame.analyses.influence import row_map
from datablame.models.encoders import pretrained
from datablame.models.encoders.pretrained import Pretrained
from tests import examples

IS_TRANSFORMERS_5 = not transformers.__version__.startswith("4.")


def test_free_text_is_recognised_alone_or_beside_other_columns(tmp_path):
    frame = examples.texts()
    frame.assign(stars=np.arange(120) % 5, name=[f"Ann B{one}" for one in range(120)]).to_json(
        tmp_path / "a.jsonl", orient="records", lines=True
    )
    for train in (frame, tmp_path / "a.jsonl", (frame["text"].tolist(), frame["label"])):
        study = Study(None, train)
        assert study.label_issues()["score"].idxmax() == 0
        assert sum("TF-IDF" in notice for notice in study.notices) == 1


def test_without_a_network_it_falls_back_and_says_so_unless_an_encoder_was_named(monkeypatch, tmp_path):
    monkeypatch.delenv("DATABLAME_ENCODER")
    monkeypatch.setitem(pretrained.DEFAULTS, "text", str(tmp_path))
    assert "could not be loaded" in Study(None, examples.texts()).notices[-1]
    with pytest.raises(datablame.ModelError, match="could not be loaded"):
        Study(None, examples.texts(), encoder=tmp_path).metrics()


def test_encoders_in_a_folder_give_what_transformers_gives(tmp_path):
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    texts = [*examples.texts(40)["text"], "goal"]
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *sorted(set(" ".join(texts).split()))]
    bert = transformers.BertModel(transformers.BertConfig(vocab_size=len(words), **sizes)).eval()
    bert.save_pretrained(tmp_path / "bert")
    with pytest.raises(datablame.ModelError, match="no vocabulary" if IS_TRANSFORMERS_5 else "could not be loaded"):
        Pretrained(str(tmp_path / "bert"), "text", None).embed(texts)
    (tmp_path / "bert" / "vocab.txt").write_text("\n".join(words))
    ids = [torch.tensor([[2, *map(words.index, text.split()), 3]]) for text in texts]
    expected = nn.functional.normalize(torch.cat([bert(one).last_hidden_state.mean(1) for one in ids]))
    np.testing.assert_allclose(
        Pretrained(str(tmp_path / "bert"), "text", None).embed(texts), expected.detach(), atol=1e-5
    )

    transformers.ViTModel(transformers.ViTConfig(image_size=16, patch_size=8, **sizes)).save_pretrained(
        tmp_path / "vit"
    )
    (tmp_path / "vit" / "preprocessor_config.json").write_text(json.dumps({"image_mean": [0.5] * 3}))
    study = Study(None, examples.zipped(tmp_path / "a.zip", examples.photos()), encoder=tmp_path / "vit")
    assert study.label_issues()["score"].idxmax() == "red/0.png"


def test_text_that_the_english_encoder_cannot_read_gets_the_multilingual_one(monkeypatch, tmp_path):
    english = examples.texts()
    to_greek = {letter: letter - ord("a") + 0x3B1 for letter in range(ord("a"), ord("z") + 1)}
    greek = english.assign(text=english["text"].str.translate(to_greek))
    sizes = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    torch.manual_seed(0)
    for name, table in (("first", english), ("second", greek)):
        words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *sorted(set(" ".join(table["text"]).split()))]
        transformers.BertModel(transformers.BertConfig(vocab_size=len(words), **sizes)).save_pretrained(tmp_path / name)
        (tmp_path / name / "vocab.txt").write_text("\n".join(words), "utf-8")
    monkeypatch.delenv("DATABLAME_ENCODER")
    monkeypatch.setitem(pretrained.DEFAULTS, "text", str(tmp_path / "first"))
    monkeypatch.setattr(pretrained, "MULTILINGUAL", str(tmp_path / "second"))
    assert str(tmp_path / "first") in Study(None, english).notices[-1]
    assert str(tmp_path / "first") in Study(None, greek, encoder=tmp_path / "first").notices[-1]
    study = Study(None, greek)
    assert str(tmp_path / "second") in study.notices[-1]
    assert study.metrics().loc["accuracy"].iloc[0] > 0.8


@pytest.mark.parametrize("by_column", [pytest.param(False, marks=pytest.mark.slow), True])
@pytest.mark.slow
def test_a_wide_tfidf_pipeline_stays_sparse_and_follows_real_refits(by_column, tmp_path):
    train, test = examples.texts(500, rare=80), examples.texts(6, 1, rare=80)
    first = make_column_transformer((TfidfVectorizer(), "text")) if by_column else TfidfVectorizer()
    x, x_test = (part[["text"] if by_column else "text"] for part in (train, test))
    model = make_pipeline(first, LogisticRegression(C=5, tol=1e-8, max_iter=500)).fit(x, train["label"])
    skops.io.dump(model, tmp_path / "model.skops")
    train.to_csv(tmp_path / "train.csv", index=False)
    study = Study(tmp_path / "model.skops", tmp_path / "train.csv", test)
    assert study.warnings == []
    tracemalloc.start()
    scores, own = study.influence(), study.self_influence()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    dense_copy = 8 * len(train) * model[-1].coef_.shape[1]
    assert model[-1].coef_.size > 50_000 and peak < 0.8 * dense_copy
    assert (scores.method, own.top(1).index[0]) == ("newton-step", 0)

    x, x_test, rows = model[0].transform(x), model[0].transform(x_test), np.argsort(-np.abs(scores.values[1]))[:4]
    for row in rows:
        without = LogisticRegression(C=5, tol=1e-8, max_iter=500).fit(x, train["label"], np.arange(500) != row)
        losses = [
            -one.predict_log_proba(x_test)[1, list(one.classes_).index(test["label"][1])]
            for one in (without, model[-1])
        ]
        assert scores.values[1, row] == pytest.approx(losses[0] - losses[1], rel=0.15)
    outcome = study.what_if(drop=rows[-1:])
    texts, test_texts = (part[["text"] if by_column else "text"] for part in (train.drop(row), test))
    refitted = clone(model).fit(texts, train["label"].drop(row))
    loss = -refitted.predict_log_proba(test_texts)[1, list(model.classes_).index(test["label"][1])]
    assert (outcome["retrained"] - outcome["before"])[1] == pytest.approx(loss - losses[1], rel=0.01)
    assert len(study.cooks_distance()) == study.influence("representer").values.shape[1] == 500


def test_a_network_gets_its_pictures_as_stated(tmp_path):
    files = examples.photos(8)
    x = np.stack([Image.open(io.BytesIO(one)).resize((12, 10), Image.Resampling.BILINEAR) for one in files.values()])
    x, y = (torch.tensor(x).permute(0, 3, 1, 2) / 255 - 0.5) / 0.25, np.repeat(np.arange(3), 8)
    torch.manual_seed(0)
    net = nn.Sequential(nn.Conv2d(3, 2, 3), nn.Tanh(), nn.Flatten(), nn.Linear(160, 3))
    path = examples.zipped(tmp_path / "a.zip", files)
    classes = ["blue", "green", "red"]  # By luck, these random weights fit the reverse order.
    Study(net, path, image_input=datablame.ImageInput((10, 12), mean=0.5, std=0.25), classes=classes).save(
        tmp_path / "study"
    )
    for method in ("trak", "tracin", "knn-shapley"):
        found, expected = (
            one.influence(method, targets=one.predictions().index[:2]).values
            for one in (Study.open(tmp_path / "study"), Study(net, (x, y)))
        )
        np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-5)
    with pytest.raises(datablame.ModelError, match="size of its pictures"):
        Study(net, path)


def test_the_map_keeps_neighbours_together(monkeypatch):
    monkeypatch.setattr(row_map, "LANDMARKS", 150)
    x, y = examples.problem(2, rows=300, width=4)[0]
    assert trustworthiness(x, Study(None, (x, y), (x[:5] + 1, y[:5])).map()) > 0.85
