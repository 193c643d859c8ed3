"""Tiny transformers made from a config, with tokenizers and texts to match. Nothing is downloaded."""

import numpy as np
import pandas as pd
import tokenizers
import torch
import transformers
from tokenizers import decoders, models, pre_tokenizers, processors

GOOD, BAD = ["fine", "great", "lovely"], ["awful", "dull", "poor"]
OTHERS = ["the", "film", "plot", "was", "and", "very", "cast", "music", "seemed", "quite"]
WORDS = GOOD + BAD + OTHERS
CLASSES = ["pos", "neg"]
"""Not in sorted order."""


def reviews(count, seed=0):
    random = np.random.default_rng(seed)
    labels = np.arange(count) % 2
    texts = [
        " ".join([*random.choice(OTHERS, random.integers(2, 9)), random.choice([GOOD, BAD][label])]) for label in labels
    ]
    return pd.DataFrame({"text": texts, "label": np.array(CLASSES)[labels]})


def dialogues(count, seed=0):
    words = reviews(count, seed)["text"].str.split()
    return pd.DataFrame({"prompt": words.str[:-2].str.join(" "), "completion": " " + words.str[-2:].str.join(" ")})


def bert_tokenizer(**settings):
    vocabulary = {word: number for number, word in enumerate(["[PAD]", "[UNK]", "[CLS]", "[SEP]", *WORDS])}
    backend = tokenizers.Tokenizer(models.WordPiece(vocabulary, unk_token="[UNK]"))
    backend.pre_tokenizer, backend.decoder = pre_tokenizers.BertPreTokenizer(), decoders.WordPiece()
    backend.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    names = ["input_ids", "token_type_ids", "attention_mask"]
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend, pad_token="[PAD]", unk_token="[UNK]", model_input_names=names, **settings
    )


def gpt_tokenizer():
    """As GPT-2's: a token holds the space before its word, and there is no padding token."""
    words = ["<end>", "<unknown>", *WORDS, *(f"Ġ{word}" for word in WORDS)]
    backend = tokenizers.Tokenizer(models.WordLevel({word: number for number, word in enumerate(words)}, "<unknown>"))
    backend.pre_tokenizer, backend.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    names = ["input_ids", "attention_mask"]
    return transformers.PreTrainedTokenizerFast(tokenizer_object=backend, eos_token="<end>", model_input_names=names)


def bert(width=8, **settings):
    torch.manual_seed(0)
    sizes = {"hidden_size": width, "intermediate_size": width + 4, "num_hidden_layers": 1, "num_attention_heads": 2}
    settings = sizes | {"id2label": dict(enumerate(CLASSES)), "initializer_range": 0.3} | settings
    if transformers.__version__.startswith("4."):  # It keeps its attention classes, and an opened one is built eager.
        settings["attn_implementation"] = "eager"
    return transformers.BertForSequenceClassification(
        transformers.BertConfig(vocab_size=20, max_position_embeddings=24, **settings)
    )


def gpt(width=8, kind="GPT2LMHeadModel"):
    torch.manual_seed(0)
    sizes = {"n_embd": width, "n_layer": 1, "n_head": 2, "n_positions": 24, "initializer_range": 0.3}
    return getattr(transformers, kind)(transformers.GPT2Config(vocab_size=34, bos_token_id=0, eos_token_id=0, **sizes))


def with_lora(model, task_type):
    """With both of its matrices drawn at random, as after training."""
    import peft

    is_gpt = model.config.model_type == "gpt2"
    config = peft.LoraConfig(task_type=task_type, r=2, init_lora_weights=False, fan_in_fan_out=is_gpt)
    return peft.get_peft_model(model, config)
