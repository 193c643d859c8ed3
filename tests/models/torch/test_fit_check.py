"""A network on rows that it never saw is warned of, or its scores say that this is unchecked."""

import numpy as np
import pytest
import torch
from torch import nn

from datablame import Study


def rows(seed, task):
    random = np.random.default_rng(seed)
    features = random.normal(size=(300, 8))
    signal = 2 * features[:, 0] + random.normal(size=300) * (0.4 if task == "classification" else 1.8)
    return features, (signal > 0).astype(int) if task == "classification" else signal


def trained(task, steps, class_weights=None):
    net = nn.Sequential(nn.Linear(8, 64), nn.ReLU(), nn.Linear(64, 2 if task == "classification" else 1)).double()
    features, labels = map(torch.tensor, rows(0, task))
    optimizer = torch.optim.Adam(net.parameters(), 0.02)
    loss = nn.CrossEntropyLoss(class_weights) if task == "classification" else nn.MSELoss()
    for _ in range(steps):
        optimizer.zero_grad()
        loss(net(features).squeeze(1), labels).backward()
        optimizer.step()
    return net


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_an_overfitted_network_is_warned_of_only_on_other_rows(task):
    net = trained(task, 200)
    assert not Study(net, rows(0, task), rows(2, task)).warnings
    assert "does not look trained" in Study(net, rows(1, task), rows(2, task)).warnings[0]


def test_class_weights_raise_no_alarm_and_what_cannot_be_told_is_said():
    task = "classification"
    net = trained(task, 10, torch.tensor([1.0, 20.0], dtype=torch.float64))
    assert not any("too sure" in one for one in Study(net, rows(0, task), rows(2, task)).warnings)
    scores = Study(trained(task, 10), rows(1, task), rows(2, task)).influence("tracin")
    assert any("unchecked" in note for note in scores.notes)
