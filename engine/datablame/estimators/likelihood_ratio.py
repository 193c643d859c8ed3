"""The likelihood ratio: how much better a language model knows a training text than a reference that never saw it.

    score = log( (1 + the reference's loss) / (1 + the model's loss) )

Both losses are in nats, over the tokens that count. The reference is the model with its adapter switched off or, where
there is no adapter, the text's length under zlib. The 1 keeps a short and obvious text from topping the list.

Gradients cannot answer this: a text that the model knows by heart has hardly any.

Unit: ranking only. Carlini and others, "Extracting Training Data from Large Language Models", 2021.
"""

import math
import zlib
from dataclasses import dataclass

import numpy as np

from datablame.estimators.declaration import Estimator, Problem, Scores
from datablame.models.capabilities import WRITER
from datablame.results import Unit


@dataclass(frozen=True)
class Options:
    pass


def self_influence(problem: Problem, options: Options) -> Scores:
    writer, train = problem.model.get(WRITER), problem.train
    reference = writer.losses_without_adapter(train)
    note = "The reference is the model with its adapter switched off."
    if reference is None:
        sizes = [len(zlib.compress(text.encode(), wbits=-15)) for text in writer.scored_texts(train)]
        reference = 8 * math.log(2) * np.array(sizes)
        note = "The reference is the compressed length, so a text that was known before fine-tuning scores high too."
    return Scores(np.log1p(reference) - np.log1p(problem.model.predictor.predict(train).losses)).noted(note)


ESTIMATOR = Estimator(
    name="likelihood-ratio",
    title="Likelihood ratio",
    family="likelihood",
    unit=Unit.RANKING,
    idea="Finds the texts that a language model writes far more surely than a reference that never saw them.",
    formula=r"\log \frac{1 + \ell_\mathrm{reference}}{1 + \ell_\mathrm{model}}",
    assumes="That a text was not easy to begin with. A pattern that many rows share scores high too.",
    cost="One or two forward passes over the rows.",
    citation="Carlini and others 2021",
    needs=(WRITER,),
    options=Options,
    seconds=lambda problem, options: len(problem.train) * problem.model.size.row_seconds * 2 / 3,
    pairwise=None,
    self_influence=self_influence,
)
