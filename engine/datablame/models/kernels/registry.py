"""Every kernel reader, in the order in which they are tried."""

from datablame.models.kernels import ensembles, naive_bayes, neighbours, smooth_models, support_vectors, tree_models
from datablame.models.kernels.reader import FittedHead, KernelReader


def reader_for(head: FittedHead) -> KernelReader:
    return (
        tree_models.reader_for(head)
        or support_vectors.reader_for(head)
        or neighbours.reader_for(head)
        or naive_bayes.reader_for(head)
        or ensembles.reader_for(head, reader_for)
        or smooth_models.reader_for(head)
    )
