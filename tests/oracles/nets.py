"""Networks in plain PyTorch, with every gradient and matrix written out in double precision."""

import copy

import numpy as np
import torch
from torch import nn
from torch.func import functional_call


def mlp(inputs, outputs, hidden=5, activation=nn.Tanh, seed=0):
    torch.manual_seed(seed)
    return nn.Sequential(nn.Linear(inputs, hidden), activation(), nn.Linear(hidden, outputs))


def losses(outputs, y):
    y = torch.as_tensor(y)
    if y.is_floating_point():
        return (outputs[:, 0] - y) ** 2
    if outputs.shape[1] == 1:
        return nn.functional.binary_cross_entropy_with_logits(outputs[:, 0], y.to(outputs), reduction="none")
    return nn.functional.cross_entropy(outputs, y, reduction="none")


def fit(net, x, y, epochs=30, lr=0.1):
    """Full-batch descent. Returns the net and three checkpoints."""
    optimizer, checkpoints = torch.optim.SGD(net.parameters(), lr=lr), []
    for epoch in range(1, epochs + 1):
        optimizer.zero_grad()
        losses(net(torch.as_tensor(x).float()), y).mean().backward()
        optimizer.step()
        if epoch % (epochs // 3) == 0:
            checkpoints.append(copy.deepcopy(net.state_dict()))
    return net, checkpoints


def jacobian(net, x, of=lambda outputs: outputs):
    """The derivative of a function of the outputs in all parameters, which come last."""
    net = copy.deepcopy(net).double().eval()
    names, values = zip(*net.named_parameters(), strict=True)

    def call(*tensors):
        return of(functional_call(net, dict(zip(names, tensors, strict=True)), (torch.as_tensor(x).double(),)))

    parts = torch.autograd.functional.jacobian(call, values)
    return torch.cat([part.flatten(-value.ndim) for part, value in zip(parts, values, strict=True)], -1).numpy()


def gradients(net, x, y):
    return jacobian(net, x, lambda outputs: losses(outputs, y))


def outputs_of(net, x):
    return copy.deepcopy(net).double().eval()(torch.as_tensor(x).double()).detach()


def gauss_newton(net, x, y):
    slopes, outputs = jacobian(net, x), outputs_of(net, x)
    bends = torch.autograd.functional.hessian(lambda z: losses(z, y).sum(), outputs).numpy()
    return np.einsum("iap,iaib,ibq->pq", slopes, bends, slopes, optimize=True)


def trained_through(net, x, y, weights, batches, optimizer):
    """A run with a given start and batches. `optimizer` makes a torch optimizer from the parameters."""
    net = copy.deepcopy(net).double()
    stepper = optimizer(net.parameters())
    for rows in batches:
        stepper.zero_grad()
        (losses(net(torch.as_tensor(x[rows])), y[rows]) * torch.as_tensor(weights[rows])).mean().backward()
        stepper.step()
    return net
