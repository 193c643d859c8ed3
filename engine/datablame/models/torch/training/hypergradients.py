"""Derivatives through a whole training run, taken backwards from its end."""

from collections.abc import Iterator

import torch
from torch import Tensor

from datablame.models.torch.gradients.gradient_dots import Step
from datablame.models.torch.network import LOCK, Network, pull_back
from datablame.models.torch.training.run import Run
from datablame.progress import track

_STAGE = "Replaying the training run backwards"


def exact(run: Run, wrt_end: Tensor, seconds: float) -> Tensor:
    """From derivatives in the final parameters (k, P), minus those in each row's weight (k, rows)."""
    wrt_theta = wrt_end.clone()
    wrt_moments: tuple[Tensor, ...] = (torch.zeros_like(wrt_end),) * run.optimizer.moment_count
    scores = wrt_end.new_zeros((len(wrt_end), len(run.network.train)))
    for before, after in track(run.backwards(), _STAGE, seconds, len(run.batches)):
        rows = run.batches[before.step]
        with LOCK, torch.enable_grad():
            theta = before.theta.detach().requires_grad_()
            shares = wrt_end.new_ones(len(rows), requires_grad=True)
            gradient = torch.autograd.grad(run.batch_loss(before, theta, shares)[0], theta, create_graph=True)[0]
        step_gradient = gradient.detach().addcmul(run.decay, before.theta)
        wrt_gradient, wrt_moments = run.optimizer.pull_back(
            wrt_theta, wrt_moments, after=after.moments, gradient=step_gradient, step=before.step
        )
        curved, wrt_shares = pull_back(gradient, [theta, shares], wrt_gradient)
        wrt_theta.add_(curved).addcmul_(run.decay, wrt_gradient)
        scores[:, run.network.tensor(rows)] -= wrt_shares
    return scores


def hessian_free(run: Run, final: Network) -> Iterator[Step]:
    """Without the Hessian each parameter is independent of the others, so one sweep of weights serves every target."""
    wrt_theta = torch.ones_like(final.theta)
    wrt_moments: tuple[Tensor, ...] = (torch.zeros_like(wrt_theta),) * run.optimizer.moment_count
    for before, after in track(run.backwards(), _STAGE, total=len(run.batches)):
        gradients = run.row_gradients(before)
        # The derivative of SGD's step does not use the gradient.
        step_gradient = run.gradient(before)[0] if run.recipe.optimizer == "adam" else wrt_theta
        wrt_gradient, wrt_moments = run.optimizer.pull_back(
            wrt_theta, wrt_moments, after=after.moments, gradient=step_gradient, step=before.step
        )
        wrt_theta = wrt_theta.addcmul(run.decay, wrt_gradient)
        yield Step(positions=run.batches[before.step], gradients=gradients, target_network=final, metric=-wrt_gradient)
