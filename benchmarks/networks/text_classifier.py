"""datablame beside Kronfluence, on MiniLM fine-tuned on 2,000 news headlines: time from model to scores, and LDS.

    python -m benchmarks.networks.text_classifier NEWS_FOLDER WORK_FOLDER [STEP ...]

The steps are train, halves, kronfluence, datablame and report.
NEWS_FOLDER holds NoisyAG-News as `news.csv` and `news.test.csv`. Each step leaves its result in WORK_FOLDER, and
with none named, all are run. Times are processor seconds, so run it with OMP_NUM_THREADS=1.
"""

import json
import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from scipy import stats
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from benchmarks.networks.fine_tuning import BATCH, batches, fine_tune

BASE = "sentence-transformers/all-MiniLM-L6-v2"
CLASSES = ["Business", "Sci/Tech", "Sports", "World"]
ROWS, TARGETS, HALVES, EPOCHS = 2000, 50, 20, 2
LAMBDA_ROWS = int(os.environ.get("LAMBDA_ROWS", ROWS))
"""The rows on which Kronfluence corrects its eigenvalues, which is its slowest step. Its default is all."""


def headlines(path: Path, count: int) -> pd.DataFrame:
    table = pd.read_csv(path)
    table["text"] = table["text"].str.partition(" . ")[0]
    table = table[table["text"].str.len().between(15, 70)].drop_duplicates("text")
    return table.sample(count, random_state=0).reset_index(drop=True)


def encoded(tokenizer, rows: pd.DataFrame) -> dict:
    labels = torch.tensor([CLASSES.index(label) for label in rows["label"]])
    return {**tokenizer(rows["text"].tolist(), padding=True, return_tensors="pt"), "labels": labels}


def fine_tuned(rows: pd.DataFrame, seed: int):
    torch.manual_seed(0)
    tokenizer = AutoTokenizer.from_pretrained(BASE)
    model = AutoModelForSequenceClassification.from_pretrained(BASE, id2label=dict(enumerate(CLASSES)))
    random = np.random.default_rng(seed)
    steps = [step for _ in range(EPOCHS) for step in batches(rows["text"], random)]
    fine_tune(model, lambda positions: model(**encoded(tokenizer, rows.iloc[positions])).loss, steps, rate=2e-4)
    return model, tokenizer


def margins(logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    others = logits.scatter(1, labels[:, None], -torch.inf)
    return logits.gather(1, labels[:, None])[:, 0] - others.logsumexp(1)


def train(rows: pd.DataFrame, targets: pd.DataFrame, work: Path) -> None:
    for part in fine_tuned(rows, seed=0):
        part.save_pretrained(work / "model")


def halves(rows: pd.DataFrame, targets: pd.DataFrame, work: Path) -> None:
    """The targets' margins after fine-tuning the pretrained model on each random half."""
    for number in range(HALVES):
        if not (path := work / f"half-{number}.npz").exists():
            kept = np.random.default_rng([1, number]).permutation(ROWS) < ROWS // 2
            model, tokenizer = fine_tuned(rows[kept], seed=number + 1)
            batch = encoded(tokenizer, targets)
            with torch.no_grad():
                np.savez(path, kept=kept, margins=margins(model(**batch).logits, batch["labels"]))


def kronfluence(rows: pd.DataFrame, targets: pd.DataFrame, work: Path) -> None:
    """EK-FAC on every linear layer, with the task of its GLUE example and its own heuristic for damping."""
    from kronfluence import Analyzer, FactorArguments, ScoreArguments, Task, prepare_model
    from kronfluence.utils.dataset import DataLoaderKwargs

    class Classification(Task):
        def compute_train_loss(self, batch, model, sample=False):
            logits = model(**{name: batch[name] for name in batch if name != "labels"}).logits
            labels = torch.multinomial(logits.detach().softmax(1), 1)[:, 0] if sample else batch["labels"]
            return torch.nn.functional.cross_entropy(logits, labels, reduction="sum")

        def compute_measurement(self, batch, model):
            return -margins(model(**batch).logits, batch["labels"]).sum()

        def get_attention_mask(self, batch):
            return batch["attention_mask"]

    start = time.process_time()
    tokenizer = AutoTokenizer.from_pretrained(work / "model")
    model = prepare_model(AutoModelForSequenceClassification.from_pretrained(work / "model"), Classification())
    order = np.concatenate(sorted(batches(rows["text"], np.random.default_rng(0)), key=len, reverse=True))
    records = rows.iloc[order].to_dict("records")
    with tempfile.TemporaryDirectory() as folder:
        analyzer = Analyzer("news", model, Classification(), cpu=True, output_dir=folder, disable_tqdm=True)
        analyzer.set_dataloader_kwargs(DataLoaderKwargs(collate_fn=lambda some: encoded(tokenizer, pd.DataFrame(some))))
        analyzer.fit_all_factors("ekfac", records, BATCH, factor_args=FactorArguments(lambda_max_examples=LAMBDA_ROWS))
        analyzer.compute_pairwise_scores(
            "scores",
            "ekfac",
            targets.to_dict("records"),
            records,
            per_device_query_batch_size=len(targets),
            per_device_train_batch_size=BATCH,
            score_args=ScoreArguments(damping_factor=None),
        )
        scores = analyzer.load_pairwise_scores("scores")["all_modules"].numpy()[:, np.argsort(order)]
    np.savez(work / f"scores-Kronfluence-{LAMBDA_ROWS}.npz", scores=scores, seconds=time.process_time() - start)


def datablame(rows: pd.DataFrame, targets: pd.DataFrame, work: Path) -> None:
    from datablame import Study

    with tempfile.TemporaryDirectory() as os.environ["DATABLAME_HOME"]:
        start = time.process_time()
        study = Study(work / "model", rows, targets, label="label")
        scores = study.influence().values
        np.savez(work / "scores-datablame.npz", scores=scores, seconds=time.process_time() - start)

        seconds = []
        for target in range(10):
            start = time.process_time()
            study.influence(targets=[target])
            seconds.append(time.process_time() - start)
        projected = study.influence(targets=range(5), precondition=False).values
        exact = Study(work / "model", rows[:100], targets[:5], label="label").influence("tracin").values
    correlations = [stats.pearsonr(*pair).statistic for pair in zip(projected[:, :100], exact, strict=True)]
    figures = {"slowest new target, seconds": max(seconds), "correlations with exact TracIn": correlations}
    (work / "figures.json").write_text(json.dumps(figures))


def report(rows: pd.DataFrame, targets: pd.DataFrame, work: Path) -> None:
    fits = [np.load(path) for path in sorted(work.glob("half-*.npz"))]
    kept, measured = (np.stack([fit[name] for fit in fits]) for name in ("kept", "margins"))
    for path in sorted(work.glob("scores-*.npz")):
        result = np.load(path)
        lds = stats.spearmanrho(kept @ result["scores"].T, measured, axis=0).statistic
        error = lds.std(ddof=1) / np.sqrt(len(lds))
        print(f"{path.stem[7:]}: {result['seconds']:.0f} s, LDS {lds.mean():.3f} ± {error:.3f} on {len(fits)} halves")
    print((work / "figures.json").read_text())


if __name__ == "__main__":
    news, work = Path(sys.argv[1]), Path(sys.argv[2])
    work.mkdir(parents=True, exist_ok=True)
    data = headlines(news / "news.csv", ROWS), headlines(news / "news.test.csv", TARGETS)
    steps = {step.__name__: step for step in (train, halves, kronfluence, datablame, report)}
    for name in sys.argv[3:] or steps:
        steps[name](*data, work)
