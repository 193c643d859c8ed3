"""Pretrained encoders, through transformers. Only safetensors weights are loaded, and never a model's own code."""

import json
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from datablame.data import pictures
from datablame.data.media import Medium
from datablame.errors import ModelError, UnavailableError, first_line
from datablame.models.image_input import ImageInput
from datablame.numerics.arrays import Array
from datablame.progress import expect, track
from datablame.store.cache import Cache

DEFAULTS: dict[Medium, str] = {"text": "sentence-transformers/all-MiniLM-L6-v2", "picture": "facebook/dinov2-small"}
MOST_TOKENS = 256
_BLOCK = 256
_CPU_BATCH = {"text": 32, "picture": 8}
_SMALL_SIDE = 112
_SECONDS_EACH = {"text": 0.012, "picture": 0.04}


class Pretrained:
    def __init__(self, name: str, medium: Medium, device: object) -> None:
        self._medium, self._device = medium, device
        folder = Path(name).expanduser()
        self._name = str(folder) if folder.is_dir() else name
        self.key = (
            name,
            sorted((one.name, one.stat().st_mtime) for one in folder.glob("*")) if folder.is_dir() else None,
        )

    def embed(self, cells: Sequence[Any]) -> Array:
        """Blocks are cached one by one, so stopped work resumes. Texts of like length go together, to pad less."""
        order = (
            np.argsort([len(cell) for cell in cells], kind="stable")
            if self._medium == "text"
            else np.arange(len(cells))
        )
        blocks = [
            [cells[position] for position in order[start : start + _BLOCK]] for start in range(0, len(cells), _BLOCK)
        ]
        is_tiny = self._medium == "picture" and all(
            max(pictures.opened(cell).size) <= _SMALL_SIDE for cell in blocks[0]
        )
        cache = Cache("encoder").within(self.key, is_tiny)
        missing = [
            blocks[position]
            for position in np.random.default_rng(0).permutation(len(blocks))
            if not cache.has(blocks[position])
        ]
        encode = self._texts if self._medium == "text" else lambda batch: self._pictures(batch, is_tiny)

        def made(block: list[Any]) -> Array:
            return cache.remember(block, lambda: {"x": self._in_batches(encode, block)})["x"]

        if missing:
            expect("Loading the encoder", 5.0)
            _ = self._model
        done = (
            {
                id(block): made(block)
                for block in track(
                    missing, f"Embedding the {self._medium}s", len(missing) * _BLOCK * _SECONDS_EACH[self._medium]
                )
            }
            if missing
            else {}
        )
        return np.concatenate([done[id(block)] if id(block) in done else made(block) for block in blocks])[
            np.argsort(order)
        ]

    def _in_batches(self, encode: Callable[[list[Any]], Any], cells: list[Any]) -> Array:
        import torch

        from datablame.numerics.matrix_products import FasterLinear

        device = self._model.device
        size = _CPU_BATCH[self._medium]
        if device.type == "cuda":
            size = int(np.clip(torch.cuda.mem_get_info(device)[0] // 40_000_000, 8, _BLOCK))
        try:
            with torch.inference_mode(), FasterLinear():
                found = torch.cat([encode(cells[start : start + size]) for start in range(0, len(cells), size)])
        except Exception as error:  # A model for another kind of input fails in its own way.
            raise ModelError(
                f"{self._name} cannot embed a {self._medium} ({first_line(error)}); choose another encoder."
            ) from error
        return np.asarray(torch.nn.functional.normalize(found.float()).cpu().numpy())

    @cached_property
    def _model(self) -> Any:
        try:
            import transformers
        except ImportError:
            raise UnavailableError("A pretrained encoder needs transformers; install datablame[encoders].") from None
        from datablame.models.devices import choose_device

        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        model = self._fetched(transformers.AutoModel.from_pretrained, use_safetensors=True, trust_remote_code=False)
        model = getattr(model, "vision_model" if self._medium == "picture" else "text_model", model)
        return model.float().eval().to(choose_device(self._device))

    def _fetched(self, load: Callable[..., Any], *more: str, **options: Any) -> Any:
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

        return self._fetched(load)

    def _texts(self, texts: list[str]) -> Any:
        most = min(MOST_TOKENS, self._tokenizer.model_max_length)
        tokens = self._tokenizer(
            [text[: 20 * most] for text in texts], padding=True, truncation=True, max_length=most, return_tensors="pt"
        ).to(self._model.device)
        return (self._model(**tokens).last_hidden_state * tokens["attention_mask"][..., None]).sum(1)

    @cached_property
    def _preprocessing(self) -> dict[str, Any]:
        """Read here, since transformers' own image processors need torchvision."""
        import transformers

        return dict(
            json.loads(Path(self._fetched(transformers.utils.cached_file, "preprocessor_config.json")).read_bytes())
        )

    def _pictures(self, cells: list[Any], is_tiny: bool) -> Any:
        import torch

        stated, config = self._preprocessing, self._model.config
        is_dino = config.model_type.startswith("dinov2")  # It takes any size, and tiny pictures need fewer patches.
        side = (_SMALL_SIDE if is_tiny else 224) if is_dino else getattr(config, "image_size", 224)
        how = ImageInput(side, side, stated.get("image_mean", 0.5), stated.get("image_std", 0.5))
        found = self._model(
            torch.as_tensor(how.scaled(np.stack([how.pixels(cell, 3) for cell in cells]))).to(self._model.device)
        )
        return found.last_hidden_state[:, 0] if config.model_type == "vit" else found.pooler_output.flatten(1)
