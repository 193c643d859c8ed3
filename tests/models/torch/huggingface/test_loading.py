"""Every way in gives the same scores, a saved study opens again, and a folder runs no code without trust."""

import json
import shutil
import zipfile

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from PIL import Image

from datablame import DataError, ModelError, OptionError, Study, TrustError
from datablame.context import kept_studies
from tests import tiny_transformers as tiny

ROWS = tiny.reviews(12), tiny.reviews(3, seed=1)
TOKENIZER = {"tokenizer": tiny.bert_tokenizer()}


def scores(model, rows=ROWS, **arguments):
    return Study(model, *rows, **arguments).influence().values


def assert_same(first, second):
    np.testing.assert_allclose(first, second, atol=1e-3 * np.abs(second).max())


@pytest.fixture
def expected():
    return scores(tiny.bert(), tokenizer=tiny.bert_tokenizer())


@pytest.fixture
def folder(tmp_path):
    tiny.bert().save_pretrained(tmp_path / "model")
    tiny.bert_tokenizer().save_pretrained(tmp_path / "model")
    return tmp_path / "model"


def edit_config(folder, **changes):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_a_pipeline_a_folder_and_its_zip_are_the_same_model(folder, expected):
    pipeline = transformers.TextClassificationPipeline(model=tiny.bert(), tokenizer=tiny.bert_tokenizer())
    packed = shutil.make_archive(folder.parent / "packed", "zip", folder.parent, "model")
    for model in (pipeline, folder, packed):
        assert_same(scores(model), expected)
    assert_same(scores(tiny.bert(), tokenizer=folder), expected)
    assert isinstance(Study(folder, *ROWS).model, transformers.BertForSequenceClassification)


def test_labels_are_matched_to_the_config_by_name_or_by_number(expected):
    numbered = [rows.assign(label=rows["label"].map(tiny.CLASSES.index)) for rows in ROWS]
    study = Study(tiny.bert(), *numbered, tokenizer=tiny.bert_tokenizer())
    assert_same(study.influence().values, expected)
    assert "The model's config names the classes: 0 is 'pos', 1 is 'neg'." in study.notices
    with pytest.raises(ModelError, match="predicts 'pos', 'neg'"):
        Study(tiny.bert(), ROWS[0].replace({"pos": "good"}), tokenizer=tiny.bert_tokenizer())


def test_truncated_texts_are_counted():
    count = int((ROWS[0]["text"].str.split().str.len() > 6).sum())
    study = Study(tiny.bert(), *ROWS, tokenizer=tiny.bert_tokenizer(model_max_length=8))
    assert any(notice.startswith(f"Truncated {count} of the 12 training texts to 8") for notice in study.notices)


def test_encodings_and_token_ids_become_their_texts(expected):
    tokenizer = tiny.bert_tokenizer()
    pairs = [(tokenizer(rows["text"].tolist(), padding=True, return_tensors="pt"), rows["label"]) for rows in ROWS]
    for rows in (pairs, [(encodings["input_ids"], labels) for encodings, labels in pairs]):
        result = Study(tiny.bert(), *rows, tokenizer=tokenizer).influence()
        assert_same(result.values, expected)
        assert set(result.helpful(12)["text"]) == set(ROWS[0]["text"])
    with pytest.raises(ModelError, match="give that tokenizer too"):
        Study(tiny.bert(), *pairs)
    with pytest.raises(DataError, match="do not come back"):
        Study(tiny.bert(), (np.full((12, 4), 5), ROWS[0]["label"]), tokenizer=tokenizer)


def test_a_tokenised_dataset_of_a_language_model_keeps_its_prompts_unscored():
    tokenizer, rows = tiny.gpt_tokenizer(), tiny.dialogues(8)
    parts = [(tokenizer(prompt).input_ids, tokenizer(rest).input_ids) for prompt, rest in rows.itertuples(index=False)]
    items = [{"input_ids": prompt + rest, "labels": [-100] * len(prompt) + rest} for prompt, rest in parts]
    loader = torch.utils.data.DataLoader(items, shuffle=True)
    assert_same(scores(tiny.gpt(), [loader], tokenizer=tokenizer), scores(tiny.gpt(), [rows], tokenizer=tokenizer))


@pytest.mark.parametrize("name", ["bert", "bert lora", "gpt lora"])
def test_a_saved_study_opens_without_trust_and_shares_the_cache(name, tmp_path):
    if name == "gpt lora":
        study = Study(tiny.with_lora(tiny.gpt(), "CAUSAL_LM"), tiny.dialogues(8), tokenizer=tiny.gpt_tokenizer())
    elif name == "bert lora":
        study = Study(tiny.with_lora(tiny.bert(), "SEQ_CLS"), *ROWS, tokenizer=tiny.bert_tokenizer())
    else:
        study = Study(tiny.bert(), *ROWS, tokenizer=tiny.bert_tokenizer(), parameters="query")
    study.save(tmp_path / "study")
    opened = Study.open(tmp_path / "study")
    assert opened._context.cache == study._context.cache
    assert opened.notices[-1] == study.notices[-1]
    assert_same(opened.influence(damping=1.0).values, study.influence(damping=1.000001).values)
    assert kept_studies.add(opened._context.definition) == kept_studies.add(opened._context.definition)


def test_an_adapters_folder_finds_its_base_and_a_zip_of_it_needs_trust(folder, tmp_path):
    model = tiny.with_lora(transformers.AutoModelForSequenceClassification.from_pretrained(folder), "SEQ_CLS")
    model.save_pretrained(tmp_path / "adapter")
    study = Study(tmp_path / "adapter", *ROWS)
    assert_same(study.influence().values, scores(model, tokenizer=tiny.bert_tokenizer()))
    assert any("the adapter and the head: 82 of" in notice for notice in study.notices)
    with pytest.raises(TrustError, match="names a base model"):
        Study(shutil.make_archive(tmp_path / "packed", "zip", tmp_path / "adapter"), *ROWS)
    model.merge_adapter()
    with pytest.raises(ModelError, match="merged"):
        Study(model, *ROWS, tokenizer=tiny.bert_tokenizer())


def test_a_base_that_cannot_be_downloaded_is_named(tmp_path):
    model = tiny.with_lora(tiny.gpt(), "CAUSAL_LM")
    model.peft_config["default"].base_model_name_or_path = "nobody/nothing"
    model.save_pretrained(tmp_path / "adapter", save_embedding_layers=False)
    with pytest.raises(ModelError, match="nobody/nothing is not on this computer, and could not be downloaded"):
        Study(tmp_path / "adapter", tiny.dialogues(8))


def test_a_folders_own_code_does_not_run_without_trust(folder, tmp_path):
    (folder / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    edit_config(folder, auto_map={"AutoConfig": "own.Config"})
    for model in (folder, shutil.make_archive(tmp_path / "packed", "zip", folder)):
        with pytest.raises(TrustError, match="its own code"):
            Study(model, *ROWS)
    assert not (tmp_path / "ran").exists()


def test_a_zip_is_unpacked_within_its_own_folder(folder, tmp_path, monkeypatch, expected):
    (tmp_path / "temporary").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "temporary"))
    packed = shutil.make_archive(tmp_path / "packed", "zip", folder)
    with zipfile.ZipFile(packed, "a") as archive:
        archive.writestr("../../outside.json", "{}")
    assert_same(scores(packed), expected)
    assert not list((tmp_path / "temporary").iterdir())


def test_what_cannot_be_explained_is_refused_in_a_sentence(folder, tmp_path):
    tokenizer = tiny.bert_tokenizer()
    tiny.bert().save_pretrained(tmp_path / "bare")
    tiny.bert().bert.save_pretrained(tmp_path / "headless")
    edit_config(tmp_path / "headless", architectures=["BertForSequenceClassification"])
    (folder / "model.safetensors").write_bytes(b"damaged")
    refusals = {
        "without its tokenizer": (tmp_path / "bare", None),
        "would be random": (tmp_path / "headless", tokenizer),
        "could not be loaded": (folder, None),
        "no config.json": (tmp_path, None),
        "is a BertModel": (tiny.bert().bert, tokenizer),
        "several labels": (tiny.bert(problem_type="multi_label_classification"), tokenizer),
        "the tokenizer that it was trained with": (tiny.bert(), tiny.gpt_tokenizer()),
        "a transformer's tokenizer": (tiny.bert(), None),
    }
    for message, (model, given) in refusals.items():
        with pytest.raises(ModelError, match=message):
            Study(model, *ROWS, tokenizer=given)
    for model, arguments in ((None, {}), (tiny.bert(), {"refit": True})):
        with pytest.raises(OptionError):
            Study(model, *ROWS, tokenizer=tokenizer, **arguments)


def test_a_picture_model_gets_what_its_processor_makes(tmp_path):
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.ViTConfig(image_size=8, patch_size=4, initializer_range=0.3, **sizes)
    model = transformers.ViTForImageClassification(config).eval()
    kind = getattr(transformers, "ViTImageProcessorPil", None) or transformers.ViTImageProcessor
    processor = kind(size={"height": 8, "width": 8})
    pictures = [
        Image.fromarray(np.random.default_rng(seed).integers(256, size=(9 + seed, 12, 3), dtype=np.uint8))
        for seed in range(6)
    ]
    loader = torch.utils.data.DataLoader([(picture, number % 2) for number, picture in enumerate(pictures)])
    study = Study(model, loader, label="label", processor=processor)
    pixels = processor(pictures, return_tensors="pt")["pixel_values"]
    losses = torch.nn.functional.cross_entropy(model(pixels).logits, torch.arange(6) % 2, reduction="none")
    assert_same(study.predictions()["loss"], losses.detach().numpy())
    assert_same(study.influence(precondition=False).values, study.influence("tracin").values)

    model.save_pretrained(tmp_path / "model")
    processor.save_pretrained(tmp_path / "model")
    Study(tmp_path / "model", loader, label="label", processor=processor).save(tmp_path / "study")
    # With torchvision, transformers loads a folder's processor as one that resizes a little differently.
    loaded = Study(tmp_path / "model", loader, label="label")
    np.testing.assert_allclose(loaded.predictions()["loss"], study.predictions()["loss"], atol=0.05)
    pd.testing.assert_frame_equal(Study.open(tmp_path / "study").predictions(), study.predictions())


def test_a_models_own_code_and_its_active_adapter_are_not_served_from_the_cache(expected):
    class Reversed(transformers.BertForSequenceClassification):
        def forward(self, **batch):
            return -super().forward(**batch).logits

    changed = tiny.bert()
    changed.__class__ = Reversed
    assert not np.allclose(scores(changed, tokenizer=tiny.bert_tokenizer()), expected)

    model, found = tiny.with_lora(tiny.bert(), None), []
    model.add_adapter("other", model.peft_config["default"])
    for name in ("default", "other"):
        model.set_adapter(name)
        found.append(scores(model, tokenizer=tiny.bert_tokenizer(), parameters="pooler"))
    assert not np.allclose(*found)


def test_an_adapter_cannot_be_slipped_into_a_saved_model(folder, tmp_path):
    (folder / "datablame.json").write_text("{}")
    (folder / "adapter_config.json").write_text('{"peft_type": "IA3"}')
    with pytest.raises(ModelError, match="holds an adapter beside"):
        Study(shutil.make_archive(tmp_path / "packed", "zip", folder), *ROWS)


def test_a_pair_keeps_a_half_that_repeats_and_a_column_that_is_left_out_is_named():
    rows = ROWS[0].assign(topic=["was the film very dull", "was the music quite fine"] * 6, source=["a", "b"] * 6)
    assert any("'text' and 'topic' as a pair" in one for one in Study(tiny.bert(), rows, **TOKENIZER).notices)
    rows = rows.drop(columns="topic")
    assert any("'text', and not 'source'" in one for one in Study(tiny.bert(), rows, **TOKENIZER).notices)


def test_items_of_ids_mask_and_label_are_texts():
    encodings = tiny.bert_tokenizer()(ROWS[0]["text"].tolist(), padding=True, return_tensors="pt")
    labels = torch.tensor(ROWS[0]["label"].map(tiny.CLASSES.index).tolist())
    items = torch.utils.data.TensorDataset(encodings["input_ids"], encodings["attention_mask"], labels)
    assert_same(scores(tiny.bert(), [items], **TOKENIZER), scores(tiny.bert(), ROWS[:1], **TOKENIZER))
