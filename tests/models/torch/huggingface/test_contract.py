"""Our loss equals the library's own on the user's own inputs, also after saving, or the model is refused."""

import copy
import math
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import peft
import pytest
import tokenizers
import torch
import transformers
from accelerate import Accelerator
from accelerate.state import AcceleratorState
from PIL import Image
from torch.utils.data import DataLoader

from datablame import DataError, ModelError, Study
from tests import tiny_transformers as tiny
from tests.oracles import transformers as oracle

TEXTS = tiny.reviews(8)["text"].tolist()
LABELS = [0, 1] * 4
SIZES = {"hidden_size": 8, "intermediate_size": 12, "num_hidden_layers": 2, "num_attention_heads": 2, "vocab_size": 34}
CASES = {}


@dataclass
class Case:
    model: object
    tokenizer: object
    rows: object
    inputs: list
    """What the user gives the model for each row, with `labels`."""
    given: object = None
    """What the study gets, if not `model`."""
    arguments: dict = field(default_factory=dict)

    def study(self):
        rows = DataLoader(self.rows) if isinstance(self.rows, list) else self.rows
        return Study(self.given or self.model, rows, tokenizer=self.tokenizer, **self.arguments)

    def losses(self):
        with torch.no_grad():
            batches = [{name: torch.tensor(np.array([cells])) for name, cells in row.items()} for row in self.inputs]
            counts = [(one["labels"][0, 1:] != -100).sum() if one["labels"].shape[1:] > (1,) else 1 for one in batches]
            return [float(self.model.eval()(**one).loss * count) for one, count in zip(batches, counts, strict=True)]


def case(build):
    CASES[build.__name__] = build
    return build


def classifying(model, labels=LABELS, targets=None, tokenizer=None, **truncation):
    tokenizer = tokenizer or tiny.bert_tokenizer()
    inputs = [{**tokenizer(text, **truncation), "labels": y} for text, y in zip(TEXTS, targets or labels, strict=True)]
    return Case(model, tokenizer, pd.DataFrame({"text": TEXTS, "label": labels}), inputs)


def writing(model, tokenizer, texts=TEXTS, **options):
    inputs = [{"input_ids": ids, "labels": ids} for ids in tokenizer(texts, **options).input_ids]
    return Case(model, tokenizer, pd.DataFrame({"text": texts}), inputs)


def from_folder(one, folder, **options):
    one.model.save_pretrained(folder / "model", **options)
    one.tokenizer.save_pretrained(folder / "model")
    one.given, one.tokenizer = folder / "model", None
    return one


def llama(**settings):
    config = transformers.LlamaConfig(**SIZES | {"vocab_size": 38, "initializer_range": 0.3} | settings)
    return transformers.LlamaForCausalLM(config)


def llama_tokenizer(template=None):
    """It puts a start mark before each text."""
    tokenizer = tiny.gpt_tokenizer()
    tokenizer.add_special_tokens({"bos_token": "<s>", "additional_special_tokens": ["<|user|>", "<|assistant|>"]})
    start = tokenizers.processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", tokenizer.bos_token_id)])
    tokenizer.backend_tokenizer.post_processor = start
    turns = "{% for turn in messages %}{{ '<|' + turn.role + '|>' + turn.content + eos_token }}{% endfor %}"
    tokenizer.chat_template = None if template is None else template + turns
    return tokenizer


def chatting(template):
    tokenizer = llama_tokenizer(template)
    chats = [[{"role": "user", "content": text}, {"role": "assistant", "content": "fine"}] for text in TEXTS]
    return writing(llama(), tokenizer, tokenizer.apply_chat_template(chats, tokenize=False), add_special_tokens=False)


def adapted(base, folder, **settings):
    """With all that is trained moved, as by training."""
    settings = {"task_type": "CAUSAL_LM", "r": 2, "target_modules": ["q_proj", "up_proj"]} | settings
    model = peft.get_peft_model(base, peft.LoraConfig(**settings))
    model.peft_config["default"].base_model_name_or_path = str(folder / "base")
    for tensor in model.parameters():
        tensor.data += 0.2 * tensor.requires_grad * torch.randn_like(tensor)
    return model


def with_added_tokens(folder, *, tied=False, **settings):
    base, tokenizer = llama(tie_word_embeddings=tied), llama_tokenizer()
    base.save_pretrained(folder / "base")
    tokenizer.add_tokens(["<one>", "<two>", "<three>"])
    base.resize_token_embeddings(len(tokenizer), pad_to_multiple_of=16)
    one = writing(adapted(base, folder, **settings), tokenizer, [f"<three> {text}<two>" for text in TEXTS])
    return from_folder(one, folder, save_embedding_layers=True)


CASES |= {
    "plain text gets its start mark": lambda _: writing(llama(), llama_tokenizer("{{ bos_token }}")),
    "chat": lambda folder: from_folder(chatting("{{ bos_token }}"), folder),
    "chat with no start mark": lambda _: chatting(""),
    "regression on 0 and 1": lambda _: classifying(tiny.bert(id2label={0: "y"}, problem_type="regression")),
    "saved truncation": lambda folder: from_folder(classifying(tiny.bert(), truncation=True, max_length=5), folder),
    "infinity in the config": lambda folder: from_folder(classifying(tiny.bert(limit=[0.0, math.inf])), folder),
    "added tokens": with_added_tokens,
    "added tokens that are trained": lambda at: with_added_tokens(at, modules_to_save=["embed_tokens", "lm_head"]),
    "added tokens alone trained": lambda at: with_added_tokens(at, tied=True, trainable_token_indices=[38, 39]),
    "added tokens with their adapter": lambda at: with_added_tokens(at, target_modules=["embed_tokens", "q_proj"]),
}


@case
def one_logit(_):
    model = tiny.bert(id2label={0: "fraud"}, problem_type="multi_label_classification")
    return classifying(model, ["genuine", "fraud"] * 4, [[float(label)] for label in LABELS])


@case
def mixed_precision(_):
    one = classifying(tiny.bert())
    try:
        one.given = Accelerator(mixed_precision="bf16", cpu=True).prepare(copy.deepcopy(one.model))
    finally:
        AcceleratorState._reset_state(reset_partial_state=True)
    return one


@case
def ids_beside_other_texts(_):
    one = classifying(tiny.bert())
    one.rows = [{"text": "the plot was " + text, **row} for text, row in zip(TEXTS, one.inputs, strict=True)]
    return one


@case
def padded_ids_in_a_csv_file(folder):
    one = classifying(tiny.bert(), truncation=True, max_length=5)
    padded = tiny.bert_tokenizer()(TEXTS, truncation=True, max_length=5).input_ids
    one.rows.assign(input_ids=[[*ids, 0, 0] for ids in padded]).to_csv(folder / "rows.csv", index=False)
    one.rows, one.tokenizer = folder / "rows.csv", tiny.bert_tokenizer()
    return one


@case
def ids_of_one_of_two_texts(_):
    one = classifying(tiny.bert())
    one.rows = [{"title": text[::-1], "body": text, **row} for text, row in zip(TEXTS, one.inputs, strict=True)]
    return one


@case
def ids_of_a_pair_in_another_order(_):
    tokenizer, pairs = tiny.bert_tokenizer(), list(zip(TEXTS, TEXTS[::-1], LABELS, strict=True))
    inputs = [{**tokenizer(second, first), "labels": label} for first, second, label in pairs]
    rows = [{"premise": pair[0], "hypothesis": pair[1], **row} for pair, row in zip(pairs, inputs, strict=True)]
    return Case(tiny.bert(), tokenizer, rows, inputs)


@case
def ids_of_a_chat_beside_its_bare_text(_):
    one = chatting("{{ bos_token }}")
    one.rows = [{"prompt": text, "answer": "fine", **row} for text, row in zip(TEXTS, one.inputs, strict=True)]
    one.arguments = {"label": "answer"}
    return one


@case
def ids_with_a_mask_of_the_completion(_):
    one = writing(llama(), llama_tokenizer(), [f"{text}<end>" for text in TEXTS])
    one.rows = []
    for text, row in zip(TEXTS, one.inputs, strict=True):
        mask = np.arange(len(row["input_ids"])) > 2
        row["labels"] = np.where(mask, row["input_ids"], -100)
        one.rows.append({"question": text, "answer": "fine", "input_ids": row["input_ids"], "completion_mask": mask})
    return one


@case
def ids_whose_completion_has_no_space(_):
    tokenizer = llama_tokenizer()
    tokenizer.add_tokens(["so:"])
    prompts, answer = tokenizer([f"{text}so:" for text in TEXTS]).input_ids, tokenizer("fine").input_ids[1:]
    inputs = [{"input_ids": prompt + answer, "labels": [-100] * len(prompt) + answer} for prompt in prompts]
    return Case(llama(), tokenizer, inputs, inputs)


@case
def transparent_pictures(_):
    config = transformers.ViTConfig(image_size=8, patch_size=4, initializer_range=0.3, **SIZES)
    kind = getattr(transformers, "ViTImageProcessorPil", None) or transformers.ViTImageProcessor
    processor = kind(size={"height": 8, "width": 8}, do_convert_rgb=True)
    pictures = list(map(Image.fromarray, np.random.default_rng(0).integers(256, size=(8, 9, 9, 4), dtype=np.uint8)))
    rows = list(zip(pictures, LABELS, strict=True))
    inputs = [{"pixel_values": processor(picture)["pixel_values"][0], "labels": label} for picture, label in rows]
    return Case(transformers.ViTForImageClassification(config), processor, rows, inputs)


@pytest.mark.parametrize("name", CASES)
def test_our_loss_is_the_librarys(name, tmp_path):
    torch.manual_seed(0)
    one = CASES[name](tmp_path)
    study = one.study()
    np.testing.assert_allclose(study.predictions()["loss"], one.losses(), rtol=1e-4, atol=1e-5)
    study.save(tmp_path / "study")
    opened = Study.open(tmp_path / "study")
    assert opened._context.cache == study._context.cache
    assert not any("index reads only" in warning for warning in opened.warnings)


def test_what_has_no_such_loss_is_refused_with_the_reason():
    one = classifying(tiny.bert())
    one.rows["input_ids"] = [None] + [row["input_ids"] for row in one.inputs[1:]]
    with pytest.raises(DataError, match="not lists of numbers"):
        one.study()
    with pytest.raises(ModelError, match="several labels"):
        classifying(tiny.bert(problem_type="regression")).study()
    one_logit = tiny.bert(id2label={0: "y"}, problem_type="multi_label_classification")
    with pytest.raises(ModelError, match="one logit and there are 4 classes"):
        classifying(one_logit, [0.0, 0.3, 0.6, 1.0] * 2).study()
    one = writing(llama(), llama_tokenizer(), add_special_tokens=False)
    one.rows = [{"text": text, **row} for text, row in zip(TEXTS, one.inputs, strict=True)]
    with pytest.raises(DataError, match="do not come back"):
        one.study()


@pytest.mark.parametrize("start", [True, "pissa", "olora"])
def test_the_reference_is_the_base_model_or_does_not_claim_to_be(start, tmp_path):
    before = writing(llama(), llama_tokenizer())
    one = writing(adapted(copy.deepcopy(before.model), tmp_path, init_lora_weights=start), before.tokenizer)
    one.study().save(tmp_path / "study")
    scores = Study.open(tmp_path / "study").self_influence()
    assert any("adapter switched off" in note for note in scores.notes) == (start is True)
    np.testing.assert_allclose(Study.open(tmp_path / "study").predictions()["loss"], one.losses(), rtol=1e-4)
    if start is True:
        np.testing.assert_allclose(scores.values, np.log1p(before.losses()) - np.log1p(one.losses()), atol=1e-4)


@pytest.mark.parametrize("name", ["opt", "albert"])
def test_the_index_reads_layers_that_are_flattened_or_shared(name):
    if name == "opt":
        config = transformers.OPTConfig(ffn_dim=12, word_embed_proj_dim=8, init_std=0.3, **SIZES)
        model, tokenizer, rows = transformers.OPTForCausalLM(config), tiny.gpt_tokenizer(), tiny.dialogues(8)
        loss_of = oracle.text_loss(tokenizer)
    else:
        config = transformers.AlbertConfig(embedding_size=4, id2label=dict(enumerate(tiny.CLASSES)), **SIZES)
        config.initializer_range = 0.3
        model, tokenizer = transformers.AlbertForSequenceClassification(config), tiny.bert_tokenizer()
        rows, loss_of = tiny.reviews(8), oracle.class_loss(tokenizer, tiny.CLASSES)
    linear = [prefix for prefix, part in model.named_modules() if type(part) is torch.nn.Linear and prefix != "lm_head"]
    names = [f"{prefix}.{kind}" for prefix in linear for kind in ("weight", "bias")]
    expected = oracle.tracin(model, names, loss_of, rows, rows[:2])
    study, options = Study(model, rows, rows[:2], tokenizer=tokenizer), {"precondition": False, "normalise": False}
    for scores in (study.influence("tracin"), study.influence(**options)):
        np.testing.assert_allclose(scores.values, expected, atol=2e-3 * np.abs(expected).max())
    assert study.token_scores(0, 3, **options)["score"].sum() == pytest.approx(expected[0, 3], rel=1e-2)
