"""Gradients of a transformer by plain autograd, one unpadded text at a time."""

import copy

import numpy as np
import torch


def gradients(model, names, loss_of, rows):
    """(rows, parameters). `loss_of` takes the model and one row."""
    model = copy.deepcopy(model).double().eval().requires_grad_()
    chosen = [tensor for name, tensor in model.named_parameters() if name in names]
    by_row = [torch.autograd.grad(loss_of(model, row), chosen, materialize_grads=True) for row in rows]
    return np.array([torch.cat([part.flatten() for part in parts]).numpy() for parts in by_row])


def tracin(model, names, loss_of, train, test):
    of_test, of_train = (gradients(model, names, loss_of, table.to_dict("records")) for table in (test, train))
    return of_test @ of_train.T


def class_loss(tokenizer, classes, columns=("text",)):
    def loss_of(model, row):
        logits = model(**tokenizer(*(row[name] for name in columns), return_tensors="pt")).logits
        return torch.nn.functional.cross_entropy(logits[0], torch.tensor(classes.index(row["label"])))

    return loss_of


def text_loss(tokenizer):
    """Summed over the completion's tokens, or over all but the first of a plain text."""

    def loss_of(model, row):
        prompt = tokenizer(row.get("prompt", "")).input_ids
        ids = torch.tensor(prompt + tokenizer(row.get("completion", row.get("text"))).input_ids)
        losses = torch.nn.functional.cross_entropy(model(input_ids=ids[None]).logits[0, :-1], ids[1:], reduction="none")
        return losses[max(len(prompt) - 1, 0) :].sum()

    return loss_of


def pooled_inputs(model, loss_of, rows):
    """For each linear layer, (rows, inputs): its input, averaged over the tokens by their gradients' sizes."""
    model, calls, by_row = copy.deepcopy(model).double().eval(), [], []
    for layer in model.modules():
        if isinstance(layer, torch.nn.Linear):
            layer.register_forward_hook(lambda _, inputs, output: calls.append((inputs[0].detach(), output)))
    for row in rows:
        calls.clear()
        slopes = torch.autograd.grad(loss_of(model, row), [output for _, output in calls])
        sizes = [slope.norm(dim=-1).flatten() for slope in slopes]
        by_row.append([size / size.sum() @ one.flatten(0, -2) for size, (one, _) in zip(sizes, calls, strict=True)])
    return [torch.stack(layer).numpy() for layer in zip(*by_row, strict=True)]
