"""Captum's and Kronfluence's side. Their rows and weights are on the device before the clock starts."""

import tempfile

import torch
from captum.influence import TracInCP
from kronfluence.analyzer import Analyzer, prepare_model
from kronfluence.arguments import FactorArguments, ScoreArguments
from kronfluence.task import Task
from kronfluence.utils.dataset import DataLoaderKwargs
from torch import nn
from torch.utils.data import DataLoader

from benchmarks.peers import work


def tensors(rows, device="cpu"):
    return tuple(torch.as_tensor(part, device=device) for part in rows)


def tracin(network=work.DENSE):
    net, checkpoints, *rows = network.trained()
    (x, y), test = (tensors(part, network.device) for part in rows)
    states = [{name: tensor.to(network.device) for name, tensor in state.items()} for state in checkpoints]

    def load(model, state):
        model.load_state_dict(state)
        return 0.01

    peer = TracInCP(
        net.to(network.device),
        DataLoader(range(len(y)), network.captum_batch, collate_fn=lambda batch: (x[batch], y[batch])),
        states,
        load,
        loss_fn=nn.CrossEntropyLoss(reduction="sum"),
        sample_wise_grads_per_batch=True,
    )
    return lambda: peer.influence(test).cpu()


class Classification(Task):
    def compute_train_loss(self, batch, model, sample=False):
        logits = model(batch[0])
        labels = torch.multinomial(logits.detach().softmax(1), 1)[:, 0] if sample else batch[1]
        return nn.functional.cross_entropy(logits, labels, reduction="sum")

    def compute_measurement(self, batch, model):
        return self.compute_train_loss(batch, model)


def ekfac(network=work.DENSE):
    net, _, *rows = network.trained()
    x, y = map(torch.cat, zip(*(tensors(part, network.device) for part in rows), strict=True))
    train, test = range(network.rows), range(network.rows, len(y))
    net.to(network.device)

    def run():
        with tempfile.TemporaryDirectory() as folder:
            peer = Analyzer(
                "peer",
                prepare_model(net, Classification()),
                Classification(),
                cpu=network.device == "cpu",
                disable_tqdm=True,
                output_dir=folder,
            )
            peer.set_dataloader_kwargs(DataLoaderKwargs(collate_fn=lambda batch: (x[batch], y[batch])))
            peer.fit_all_factors(
                "factors", train, network.kronfluence_batch, factor_args=FactorArguments(strategy="ekfac")
            )
            peer.compute_pairwise_scores(
                "scores",
                "factors",
                test,
                train,
                len(test),
                network.kronfluence_batch,
                score_args=ScoreArguments(damping_factor=work.DAMPING / len(train)),
            )
            return peer.load_pairwise_scores("scores")["all_modules"] / len(train)

    return run
