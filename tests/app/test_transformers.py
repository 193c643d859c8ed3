"""A transformer on the pages and on the command line."""

import shutil
from types import SimpleNamespace

import pandas as pd
import pytest
from streamlit.testing.v1 import AppTest

from datablame._service import Draft, job
from datablame_app import samples
from datablame_app.cli import commands
from datablame_app.views import registry
from tests import tiny_transformers as tiny
from tests.app.test_views import MAIN, visit, words
from tests.models.torch.huggingface import test_chats as chats


@pytest.fixture(autouse=True)
def no_workers(monkeypatch):
    monkeypatch.setattr(job, "QUICK_SECONDS", float("inf"))
    monkeypatch.setattr("datablame._service.uploads.check_in_worker", lambda *arguments: None)
    monkeypatch.setattr("datablame._service.job._SAFE_STUDIES", SimpleNamespace(has=bool, put=lambda *entry: None))


def saved(folder, model, tokenizer, rows):
    model.save_pretrained(folder / "model")
    tokenizer.save_pretrained(folder / "model")
    rows.to_csv(folder / "train.csv", index=False)
    shutil.make_archive(folder / "model", "zip", folder / "model")
    return folder


def uploaded(folder):
    train, model = (
        SimpleNamespace(name=name, getvalue=(folder / name).read_bytes) for name in ("train.csv", "model.zip")
    )
    return Draft.from_uploads(train, None, model).keep()


@pytest.fixture
def writer(tmp_path):
    rows = tiny.dialogues(12)
    rows.loc[3, "prompt"] = "the <b>film</b>"
    return saved(tmp_path, tiny.gpt(), tiny.gpt_tokenizer(), rows)


def cards(app):
    return "".join(element.proto.body for element in app.get("html") if "target text" in element.proto.body)


def test_a_typed_prompt_shows_the_rows_behind_its_answer_with_their_tokens_shaded(writer):
    prompt = {"prompt.text": "the <i>plot", "prompt.answer": "was dull"}
    app = visit("explain", study=uploaded(writer), step="prompt", row="3", **prompt)
    assert "The model gives “was dull” a chance of" in words(app)
    assert "<mark" in cards(app)
    assert "the &lt;i&gt;plot<b> was dull</b>" in cards(app)
    assert "<b>film" not in cards(app)


def test_memorization_counts_the_texts_that_are_written_word_for_word(writer):
    assert "writes none of its 12 training texts word for word" in words(visit("memorization", study=uploaded(writer)))


def test_ask_prints_the_answer_and_its_rows(writer, capsys):
    prompt, completion = tiny.dialogues(12).loc[5]
    arguments = [
        "ask",
        writer / "train.csv",
        "--model",
        writer / "model",
        "--prompt",
        prompt,
        "--completion",
        completion,
    ]
    commands.app(list(map(str, arguments)), standalone_mode=False)
    answer, first, *_ = capsys.readouterr().out.splitlines()[-6:]
    assert answer == f"Answer: {completion.strip()}"
    assert f"row 5: {prompt}" in first


@pytest.mark.slow
@pytest.mark.parametrize("writes", [True, False])
def test_every_page_answers_or_says_why_not(writes, writer):
    study = uploaded(writer if writes else saved(writer, tiny.bert(), tiny.bert_tokenizer(), tiny.reviews(40)))
    assert "<mark" in cards(visit("explain", study=study, row="2"))
    for step in ("slice", "gap", *(["prompt"] if writes else [])):
        visit("explain", study=study, step=step)
    for name in ("overview", "data", "memorization", "map", *([] if writes else ["cooks", "labels"])):
        visit(name, study=study)
    for page in registry.PAGES:
        if page.name in ("cooks", "labels", "what_if", "versions", "compare"):
            app = AppTest.from_file(MAIN, default_timeout=120).switch_page(page.script)
            app.query_params.update(study=study, selected="1-2")
            assert not app.run().exception, page.name


@pytest.mark.slow
def test_the_sample_says_when_its_model_cannot_be_downloaded(monkeypatch, tmp_path):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("transformers.utils.hub.TRANSFORMERS_CACHE", str(tmp_path), raising=False)  # Its name in 4.x.
    app = AppTest.from_file(MAIN, default_timeout=120).run()
    assert samples.read()["help-desk"].prompt
    app.button(key="sample-help-desk").click().run()
    assert "could not be downloaded" in app.error[0].value


def test_a_row_that_was_dropped_from_a_language_model_can_be_exported_and_brought_back(writer):
    study = uploaded(writer)
    app = visit("explain", study=study, row="3")
    next(button for button in app.button if button.label == "Drop").click().run()
    assert "Repaired data" in [button.label for button in visit("repair", study=study).get("download_button")]
    app = visit("labels", study=study)
    next(button for button in app.button if button.label.startswith("Undo")).click().run()
    assert "Repaired data" not in [button.label for button in visit("repair", study=study).get("download_button")]


@pytest.mark.slow
def test_versions_declines_a_classifier_that_cannot_be_retrained_before_it_asks_for_a_file(writer):
    app = visit("versions", study=uploaded(saved(writer, tiny.bert(), tiny.bert_tokenizer(), tiny.reviews(40))))
    assert app.info and not app.get("file_uploader")


def test_versions_declines_a_language_model_before_it_asks_for_a_file(writer):
    app = visit("versions", study=uploaded(writer))
    assert "Comparing versions" in app.info[0].value
    assert not app.get("file_uploader")


def test_an_uploaded_chat_is_shown_as_its_text(tmp_path):
    rows = pd.DataFrame({"messages": chats.chats(12)})
    saved(tmp_path, chats.MODEL, chats.tokenizer_with(chats.TEMPLATES["plain"]), rows)
    train, model = (
        SimpleNamespace(name="chats.jsonl", getvalue=rows.to_json(orient="records", lines=True).encode),
        SimpleNamespace(name="model.zip", getvalue=(tmp_path / "model.zip").read_bytes),
    )
    shown = cards(visit("explain", study=Draft.from_uploads(train, None, model).keep(), row="3"))
    assert "&lt;|assistant|&gt;" in shown
    assert "<mark" in shown
