"""Influence on a fitted multinomial logistic regression, from its whole Hessian in double precision."""

import numpy as np


class DenseSoftmax:
    """The intercept of the last class is held fixed, which makes the Hessian invertible and changes no prediction."""

    def __init__(self, model, train, weights=None):
        self.model, (self.x, self.y) = model, train
        self.weights = np.ones(len(self.y)) if weights is None else weights
        class_count = len(model.classes_)
        penalty = np.repeat(np.r_[np.full(self.x.shape[1], 1 / model.C), 0], class_count)[:-1]
        design, p = np.c_[self.x, np.ones(len(self.x))], model.predict_proba(self.x)
        self.curvatures = self.weights[:, None, None] * (
            p[:, :, None] * np.eye(class_count) - p[:, :, None] * p[:, None]
        )
        squares = np.einsum("ij,ik->ijk", design, design)
        hessian = np.tensordot(squares, self.curvatures, (0, 0)).transpose(0, 2, 1, 3).reshape(len(penalty) + 1, -1)
        self.hessian = hessian[:-1, :-1] + np.diag(penalty)

    def gradients(self, x, y):
        residuals = self.model.predict_proba(x) - (y[:, None] == self.model.classes_)
        return np.einsum("ij,ic->ijc", np.c_[x, np.ones(len(x))], residuals).reshape(len(x), -1)[:, :-1]

    def influence_function(self, test):
        """(targets, training rows)."""
        solved = np.linalg.solve(self.hessian, self.gradients(*test).T)
        return solved.T @ self.gradients(self.x, self.y).T * self.weights

    def leverages(self):
        inverse = np.linalg.inv(self.hessian)
        jacobians = (np.kron(np.r_[row, 1], np.eye(len(self.model.classes_)))[:, :-1] for row in self.x)
        return np.array([np.trace(c @ j @ inverse @ j.T) for c, j in zip(self.curvatures, jacobians, strict=True)])
