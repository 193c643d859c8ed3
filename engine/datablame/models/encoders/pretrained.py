"""Pretrained encoders, through transformers. Only safetensors weights are loaded, and never a model's own code."""

import json
import os
import re
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from datablame.data import pictures
from datablame.data.media import Medium
from datablame.errors import ModelError, UnavailableError, first_line
from datablame.models.image_input import ImageInput
from datablame.numerics.arrays import Array
from datablame.progress import expect, track
from datablame.store.cache import Cache

DEFAULTS: dict[Medium, str] = {"text": "sentence-transformers/all-MiniLM-L6-v2", "picture": "facebook/dinov2-small"}
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
MAX_TOKENS = 256
"""What the default encoder was trained on."""
_BLOCK = 256
"""Rows that are cached together, so that stopped work loses a few seconds."""
_CPU_BATCH = {"text": 32, "picture": 8}
"""Larger batches leave the processor's cache, and are slower."""
_SIDE = 224
"""Also for tiny pictures: on 32-pixel photographs, DINOv2 makes three times the errors if it is run at 112."""
_KNOWN_SHARE = 0.6
"""Of a text's letters, those in words that an English vocabulary holds: over 0.8 in English, under 0.4 otherwise."""
_SECONDS_EACH = {"text": 0.012, "picture": 0.15}
"""For the estimate that the dashboard states before it starts."""


class Pretrained:
    def __init__(self, name: str, medium: Medium, device: object) -> None:
        self._medium, self._device = medium, device
        folder = Path(name).expanduser()
        self._name, modified = name, None
        if folder.is_dir():
            self._name = str(folder)
            modified = sorted((file.name, file.stat().st_mtime) for file in folder.glob("*"))
        self.key = (name, modified)
        """Names the encoder in the cache. It changes with the files of a local one."""

    def can_read(self, texts: Sequence[str]) -> bool:
        """Whether most of these texts' words are in the vocabulary."""
        sample = " ".join(text[:500] for text in texts[:: len(texts) // 2000 + 1])
        words, vocabulary = re.findall(r"[^\W\d_]{2,}", sample.lower()), self._tokenizer.get_vocab()
        return sum(len(word) for word in words if word in vocabulary) >= _KNOWN_SHARE * sum(map(len, words))

    def embed(self, cells: Sequence[Any]) -> Array:
        """Blocks are cached one by one, so stopped work resumes. Texts of like length go together, to pad less."""
        order = np.arange(len(cells))
        if self._medium == "text":
            order = np.argsort([len(cell) for cell in cells], kind="stable")
        in_order = [cells[position] for position in order.tolist()]
        blocks = [in_order[start : start + _BLOCK] for start in range(0, len(cells), _BLOCK)]
        encode = self._texts if self._medium == "text" else self._pictures
        cache = Cache("encoder").within(self.key)

        def embed_block(number: int) -> Array:
            return cache.remember(blocks[number], lambda: {"x": self._in_batches(encode, blocks[number])})["x"]

        # Shuffled, long and short texts are mixed, which keeps the estimate of the time left steady.
        shuffled = np.random.default_rng(0).permutation(len(blocks)).tolist()
        missing = [number for number in shuffled if not cache.has(blocks[number])]
        embedded = {}
        if missing:
            expect("Loading the encoder")
            _ = self._model
            seconds = len(missing) * _BLOCK * _SECONDS_EACH[self._medium]
            for number in track(missing, f"Embedding the {self._medium}s", seconds):
                embedded[number] = embed_block(number)
        parts = [embedded[number] if number in embedded else embed_block(number) for number in range(len(blocks))]
        return np.concatenate(parts)[np.argsort(order)]

    def _in_batches(self, encode: Callable[[list[Any]], Any], cells: list[Any]) -> Array:
        import torch

        from datablame.numerics.matrix_products import FasterLinear

        device = self._model.device
        size = _CPU_BATCH[self._medium]
        if device.type == "cuda":
            size = int(np.clip(torch.cuda.mem_get_info(device)[0] // 40_000_000, 8, _BLOCK))
        try:
            with torch.inference_mode(), FasterLinear():
                vectors = torch.cat([encode(cells[start : start + size]) for start in range(0, len(cells), size)])
        except Exception as error:  # A model for another kind of input fails in its own way.
            raise ModelError(
                f"{self._name} cannot embed a {self._medium} ({first_line(error)}); choose another encoder."
            ) from error
        return np.asarray(torch.nn.functional.normalize(vectors.float()).cpu().numpy())

    @cached_property
    def _model(self) -> Any:
        try:
            import transformers
        except ImportError:
            raise UnavailableError("A pretrained encoder needs transformers; install datablame[encoders].") from None
        from datablame.models.devices import choose_device

        os.environ.setdefault("DISABLE_SAFETENSORS_CONVERSION", "1")
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        model = self._from_disk_or_hub(
            transformers.AutoModel.from_pretrained, use_safetensors=True, trust_remote_code=False
        )
        model = getattr(model, "vision_model" if self._medium == "picture" else "text_model", model)
        return model.float().eval().to(choose_device(self._device))

    def _from_disk_or_hub(self, load: Callable[..., Any], *more: str, **options: Any) -> Any:
        """What was downloaded before is used without asking the hub."""
        for local in (True, False):
            try:
                return load(self._name, *more, local_files_only=local, **options)
            except Exception as error:  # The network, the hub and the files can each fail.
                failure = error
        raise ModelError(
            f"The encoder {self._name} could not be loaded ({first_line(failure)}); check its name and the network."
        ) from failure

    @cached_property
    def _tokenizer(self) -> Any:
        import transformers

        def load(name: str, **options: Any) -> Any:
            tokenizer = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False, **options)
            # Where its files are missing, transformers builds a tokenizer that knows no word.
            if len(tokenizer) <= len(tokenizer.all_special_ids):
                raise FileNotFoundError("it has no vocabulary")
            return tokenizer

        return self._from_disk_or_hub(load)

    def _texts(self, texts: list[str]) -> Any:
        max_length = min(MAX_TOKENS, self._tokenizer.model_max_length)
        tokens = self._tokenizer(
            [text[: 20 * max_length] for text in texts],
            padding=True,
            truncation=True,
            max_length=max_length,
            return_tensors="pt",
        ).to(self._model.device)
        return (self._model(**tokens).last_hidden_state * tokens["attention_mask"][..., None]).sum(1)

    @cached_property
    def _preprocessing(self) -> dict[str, Any]:
        """Read here, since transformers' own image processors need torchvision."""
        import transformers

        path = self._from_disk_or_hub(transformers.utils.cached_file, "preprocessor_config.json")
        return dict(json.loads(Path(path).read_bytes()))

    def _pictures(self, cells: list[Any]) -> Any:
        import torch

        preprocessing, config = self._preprocessing, self._model.config
        side = _SIDE if config.model_type.startswith("dinov2") else getattr(config, "image_size", _SIDE)
        resampling = Image.Resampling(preprocessing.get("resample", Image.Resampling.BILINEAR))
        squares = [ImageOps.fit(pictures.with_alpha(cell).convert("RGB"), (side, side), resampling) for cell in cells]
        image_input = ImageInput(mean=preprocessing.get("image_mean", 0.5), std=preprocessing.get("image_std", 0.5))
        batch = image_input.scaled(np.moveaxis(np.array(squares), -1, 1))
        outputs = self._model(torch.as_tensor(batch).to(self._model.device))
        return outputs.last_hidden_state[:, 0] if config.model_type == "vit" else outputs.pooler_output.flatten(1)
