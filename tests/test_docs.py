"""The manual's examples run and print what it shows, and its links lead somewhere."""

import inspect
import logging
import re
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import pandas as pd
import pytest
import torch
from sklearn.linear_model import LogisticRegression

import datablame
from datablame_app.cli import main
from tests import doc_pages, examples

SLOW = {"causes.md", "recipes.md", "transformers.md"}
PAGES = {page.name: page for page in doc_pages.PAGES}
WITH_CODE = [
    pytest.param(page, id=name, marks=[pytest.mark.slow] if name in SLOW else [])
    for name, page in PAGES.items()
    if any(block.language in ("python", "sh") for block in doc_pages.blocks(page))
]
INSTALLERS = {"python", "python3", "pip", "pytest", "uv", "git", "cd", "source", ".", "export"}
"""`.ci/run` is what runs these."""


def tables_to_check():
    train, test = examples.frames(2, rows=100, tests=40)
    train.to_csv("train.csv", index=False)
    test.to_csv("test.csv", index=False)
    return {}


def photos():
    examples.zipped("photos.zip", examples.photos())
    return {}


def fine_tune(model, tokenizer, rows, *, classes):
    batch = tokenizer(rows["text"].tolist(), padding=True, return_tensors="pt")
    labels, optimizer = (
        torch.tensor(rows["label"].map(classes.index).tolist()),
        torch.optim.Adam(model.parameters(), 0.02),
    )
    for _ in range(60):
        optimizer.zero_grad()
        model(**batch, labels=labels).loss.backward()
        optimizer.step()


def tiny_transformers():
    """In place of the reader's models, and of the sample's, which needs a download."""
    from tests import tiny_transformers as tiny

    train, test, dialogues = tiny.reviews(1300), tiny.reviews(200, seed=1), tiny.dialogues(40)
    test = test[test["text"].str.count(" ") == 8].head(20).reset_index(drop=True)  # Shorter ones recur in `train`.
    for name in ("help_desk_train.csv", "help_desk_adapter"):
        Path("sample_data", name).unlink(missing_ok=True)
    train.head(40).to_csv("train.csv", index=False)
    test.to_csv("test.csv", index=False)
    dialogues.to_csv("sample_data/help_desk_train.csv", index=False)
    names = {"model": tiny.bert(), "tokenizer": tiny.bert_tokenizer(), "train": train, "test": test}
    names |= {"language_model": tiny.gpt(), "language_tokenizer": tiny.gpt_tokenizer(), "dialogues": dialogues}
    fine_tune(names["model"], names["tokenizer"], train.head(40), classes=tiny.CLASSES)
    for name in ("model", "tokenizer"):
        names[name].save_pretrained("my-classifier")
        names[f"language_{name}"].save_pretrained("sample_data/help_desk_adapter")
    return names | {"datablame": datablame}


ASSUMED = {"recipes.md": tables_to_check, "media.md": photos, "transformers.md": tiny_transformers}
"""Each writes the files that a page takes to be the reader's own, and returns the names that it takes as given."""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The working folder, with the samples where a clone has them."""
    (tmp_path / "sample_data").mkdir()
    for sample in examples.SAMPLES.iterdir():
        (tmp_path / "sample_data" / sample.name).symlink_to(sample)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def run_command(variables, words, request):
    """In this process. The dashboard's command runs up to where it would start to listen."""
    if Path(words[0]).name in INSTALLERS:
        return
    if words[-1] == "&":
        process = subprocess.Popen([Path(sys.executable).with_name(words[0]), *words[1:-1]])
        request.addfinalizer(process.wait)
        request.addfinalizer(process.terminate)
        return
    assert Path(words[0]).name == "datablame"
    with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit) as stop:
        for name, value in variables.items():
            patch.setenv(name, value)
        patch.setattr("datablame_app.server.serve", Mock())
        patch.setattr(sys, "argv", words)
        main()
    assert not stop.value.code, words


@pytest.mark.parametrize("page", WITH_CODE)
def test_a_pages_examples_run_in_order_and_raise_no_alarm(page, folder, capsys, caplog, request):
    names = ASSUMED.get(page.name, dict)()
    for block in doc_pages.blocks(page):
        if block.language == "python":
            value = doc_pages.run_cell(block.code, names)
            shown = capsys.readouterr().out + (value.to_string() if isinstance(value, pd.DataFrame) else "")
            assert block.output is None or doc_pages.appears_in(block.output, shown), shown
        elif block.language in ("sh", "yaml"):
            code = block.code if block.language == "sh" else "\n".join(re.findall(r"- run: (.*)", block.code))
            for variables, words in doc_pages.commands(code):
                run_command(variables, words, request)
    alarms = [text for name, level, text in caplog.record_tuples if name == "datablame" and level >= logging.WARNING]
    assert len(alarms) == (page.name == "tutorial-notebook.md"), alarms  # Its model is fitted on the planted leak.


def test_the_docstrings_examples_run(folder):
    wages = pd.read_csv("sample_data/wages_train.csv.gz", usecols=["income", "source", "age", "sex", "education"])
    wages[:300].to_csv("train.csv", index=False)
    wages[300:500].to_csv("test.csv", index=False)
    model = examples.pipeline(wages[:300].drop(columns="source"), "income", LogisticRegression())
    names = {"datablame": datablame, "model": model}
    docstrings = "\n".join(member.__doc__ or "" for member in vars(datablame.Study).values() if callable(member))
    lines = re.findall(r">>> (.*)", datablame.Study.__doc__ + docstrings)
    assert len(lines) > 5
    exec("\n".join(lines), names)


def test_figures_may_drift_a_little_and_words_not_at_all():
    assert doc_pages.appears_in("The 1,221 rows cost 0.36.", "So:  The 1,222\nrows cost 0.355.")
    assert not doc_pages.appears_in("The 221 rows cost 6%.", "The 221 rows cost 8%.")
    assert not doc_pages.appears_in("The gain is real", "No clear change")


@pytest.mark.parametrize("page", PAGES.values(), ids=PAGES)
def test_no_block_escapes_being_run(page):
    assert {block.language for block in doc_pages.blocks(page)} <= {
        "python",
        "sh",
        "powershell",
        "text",
        "mermaid",
        "yaml",
    }


def anchors(page):
    headings = re.findall(r"^#+ (.*)", doc_pages.prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES.values(), ids=PAGES)
def test_links_and_pictures_lead_somewhere(page):
    broken = []
    for link in re.findall(r'(?:\]\(|src=")(?!https?:)([^)"]+)', doc_pages.prose(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert broken == []


def test_every_path_in_the_architecture_exists():
    root = PAGES["architecture.md"].parents[1]
    paths = [f"/{path.as_posix()}" for top in ("engine", "app", "tests") for path in (root / top).rglob("*")]
    named = re.findall(r"`([\w./]+(?:\.py|/))`", PAGES["architecture.md"].read_text("utf-8"))
    assert [name for name in named if "NAME" not in name and not any(f"/{name}" in f"{path}/" for path in paths)] == []


def test_the_reference_lists_every_public_name():
    members = [name for name in vars(datablame.Study) if not name.startswith("_")]
    keywords = set(inspect.signature(datablame.Study).parameters) - {"unknown"}
    in_code = " ".join(re.findall(r"`([^`]+)`", doc_pages.prose(PAGES["python.md"])))
    assert {*datablame.__all__, *members, *keywords} <= set(re.findall(r"\w+", in_code))
