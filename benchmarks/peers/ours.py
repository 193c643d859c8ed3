"""Each function prepares a row of the table, and returns the part that is timed: from a `Study` to its values."""

from functools import partial

from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier

from benchmarks.peers import work
from datablame import Recipe, Study


def _on_network(network, method, **options):
    net, checkpoints, *rows = network.trained()
    run = {"checkpoints": checkpoints, "learning_rates": 0.01} if method == "tracin" else {}
    return lambda: Study(net, *rows, device=network.device, **run).influence(method, **options).values


def tracin(network=work.DENSE):
    return _on_network(network, "tracin")


def ekfac(network=work.DENSE):
    return _on_network(network, "influence-function", solver="ekfac", damping=work.DAMPING)


def index(network):
    return _on_network(network, "gradient-index")


def tmc():
    train, test = work.components(200, 10, True)
    model = LogisticRegression().fit(*train)
    return lambda: Study(model, train, test).influence("tmc-shapley", permutations=20, tolerance=0, joint=True).values


def loo():
    train, test = work.components(2000, 50, True)
    model = LogisticRegression().fit(*train)
    return lambda: Study(model, train, test).influence("loo", joint=True).values


def knn():
    train, test = work.pixels(10_000)
    model = KNeighborsClassifier(5).fit(*train)
    return lambda: Study(model, train, test).influence("knn-shapley", k=5, utility="original", joint=True).values


def exact():
    model, train, test = work.softmax()
    return lambda: Study(model, train, test).influence("influence-function", solver="exact").values


def downsampling():
    net, _, train, test = work.DENSE.trained()
    return lambda: Study(net, train, test, recipe=Recipe(), device="cpu").influence("downsampling", models=50).values


tracin_conv, ekfac_conv = partial(tracin, work.CONVOLUTIONAL), partial(ekfac, work.CONVOLUTIONAL)
