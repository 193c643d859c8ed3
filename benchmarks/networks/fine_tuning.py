"""A plain fine-tuning loop for the benchmarks of transformers. It uses nothing from datablame."""

from collections.abc import Callable, Sequence

import numpy as np
import torch

BATCH = 32


def batches(texts: Sequence[str], random: np.random.Generator, size: int = BATCH) -> list[np.ndarray]:
    """Shuffled batches, each of texts of like length, so that little time goes to padding."""
    lengths, order, found = np.array([len(text) for text in texts]), random.permutation(len(texts)), []
    for start in range(0, len(texts), 8 * size):
        chunk = order[start : start + 8 * size]
        chunk = chunk[np.argsort(lengths[chunk], kind="stable")]
        found += [chunk[first : first + size] for first in range(0, len(chunk), size)]
    return [found[number] for number in random.permutation(len(found))]


def fine_tune(model: torch.nn.Module, loss_of: Callable, steps: Sequence[np.ndarray], rate: float) -> None:
    """Adam at a falling rate, without dropout and with the embeddings frozen."""
    model.eval()
    for part in model.modules():
        if isinstance(part, torch.nn.Embedding):
            part.requires_grad_(False)
    optimizer = torch.optim.Adam([tensor for tensor in model.parameters() if tensor.requires_grad], rate, fused=True)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1.0, 0.0, len(steps))
    for positions in steps:
        loss_of(positions).backward()
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
