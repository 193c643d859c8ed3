"""Six mislabelled texts turn a prediction of a fine-tuned MiniLM. Are they among its ten most harmful rows?

    python -m benchmarks.networks.fitted_texts NEWS_FOLDER WORK_FOLDER [SET ...]

Each numbered set has 116 texts: real headlines if it is even, and made-up support tickets if it is odd. It has three
planted groups, each of six texts that share a word and a wrong label. A case is a new text with that word which the
model gives the wrong label, and which it gets right when it is fine-tuned again without the planted rows. The model is
taken early, when it fits its texts loosely, and late, when it fits them tightly.

NEWS_FOLDER holds NoisyAG-News as `news.csv` and `news.truth.csv`. The models are kept in WORK_FOLDER.
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from benchmarks.networks.fine_tuning import batches
from datablame import Study

BASE = "sentence-transformers/all-MiniLM-L6-v2"
ROWS, GROUPS, PLANTED, CANDIDATES = 116, 3, 6, 5
EPOCHS = {"loose": 4, "tight": 12}
TICKETS = {
    "billing": "I was charged twice for the {}|Refund my {} please|The invoice for my {} is wrong|Why did the {} cost "
    "more|My payment for the {} failed|Send a receipt for the {}|You overcharged me for a {}|The discount on my {} is "
    "missing|I want my money back for the {}|Wrong tax on the {}|My card was billed for a {}|Can I pay the {} monthly",
    "delivery": "My {} has not arrived|Where is my {}|The courier lost the {}|Track my {} please|The {} went to the "
    "wrong address|When will the {} ship|My {} is a week late|The parcel with my {} is stuck|Deliver the {} on Monday|"
    "Nobody brought the {}|The {} is held at customs|Can the {} come sooner",
    "repair": "My {} is broken|The {} stopped working|Please fix my {}|The {} makes a strange noise|There is a crack "
    "in the {}|My {} fell apart|The {} needs a spare part|A screw came off the {}|My {} is faulty|The {} overheats|Can "
    "you mend the {}|Something rattles inside my {}",
    "advice": "Which {} should I buy|How do I clean the {}|Is the {} safe for children|What size is the {}|Recommend "
    "a good {}|How heavy is the {}|Does the {} come in blue|How do I use the {}|What is the {} made of|Is there a "
    "manual for the {}|Tips for storing a {}|Compare the {} models for me",
}
PRODUCTS = "lamp kettle tent bicycle printer sofa camera heater blender guitar watch drill stroller router oven fan"


def headlines(news: Path) -> pd.DataFrame:
    texts = pd.read_csv(news / "news.csv")["text"].str.partition(" . ")[0]
    table = pd.DataFrame({"text": texts, "label": pd.read_csv(news / "news.truth.csv")["true_label"]})
    return table[texts.str.fullmatch(r"[A-Za-z ,']{15,45}")].drop_duplicates("text")


def tickets() -> pd.DataFrame:
    forms = [(form, label) for label, joined in TICKETS.items() for form in joined.split("|")]
    rows = [(form.format(product), label) for form, label in forms for product in PRODUCTS.split()]
    return pd.DataFrame(rows, columns=["text", "label"])


def planted(news: Path, number: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Training rows and targets. Where a row belongs to a planted group, `word` is what the group shares."""
    random = np.random.default_rng(number)
    pool = (tickets() if number % 2 else headlines(news)).sample(frac=1, random_state=number)
    words = pool["text"].str.lower().str.split().map(set)
    if number % 2:
        themes = [(word, label) for word in PRODUCTS.split() for label in TICKETS]
    else:
        counts = pool.assign(word=words.map(sorted)).explode("word").groupby(["word", "label"]).size()
        is_topical = counts >= 0.9 * counts.groupby("word").transform("sum")
        themes = list(counts.index[is_topical & (counts >= PLANTED + CANDIDATES)])
    groups, targets = [], []
    for word, label in list(dict(themes[place] for place in random.permutation(len(themes))).items())[:GROUPS]:
        has_word = words[pool.index].map({word}.issubset)
        own, pool = pool[has_word & (pool["label"] == label)].assign(word=word), pool[~has_word]
        groups.append(own[:PLANTED].assign(label=random.choice(sorted(set(pool["label"]) - {label}))))
        targets.append(own[PLANTED : PLANTED + CANDIDATES])
    train = pd.concat([*groups, pool[: ROWS - GROUPS * PLANTED]]).sample(frac=1, random_state=number)
    return train.reset_index(drop=True), pd.concat(targets, ignore_index=True)


def fine_tuned(rows: pd.DataFrame, tokenizer, seed: int) -> Iterator[tuple[str, torch.nn.Module]]:
    """The model at each of `EPOCHS`, by AdamW in batches of 16."""
    torch.manual_seed(seed)
    classes = sorted(set(rows["label"]))
    model = AutoModelForSequenceClassification.from_pretrained(BASE, id2label=dict(enumerate(classes)))
    model.base_model.embeddings.requires_grad_(False)
    optimizer, random = torch.optim.AdamW(model.parameters(), 3e-4, fused=True), np.random.default_rng(seed)
    labels = torch.tensor(rows["label"].map(classes.index).to_numpy())
    for epoch in range(1, max(EPOCHS.values()) + 1):
        for positions in batches(rows["text"], random, 16):
            batch = tokenizer(rows["text"].iloc[positions].tolist(), padding=True, return_tensors="pt")
            model(**batch, labels=labels[positions]).loss.backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            optimizer.zero_grad()
        yield from ((fit, model) for fit, last in EPOCHS.items() if epoch == last)


def predicted(model, tokenizer, rows: pd.DataFrame) -> list[str]:
    with torch.no_grad():
        logits = model(**tokenizer(rows["text"].tolist(), padding=True, return_tensors="pt")).logits
    return [model.config.id2label[number] for number in logits.argmax(1).tolist()]


def prepare(train: pd.DataFrame, targets: pd.DataFrame, folder: Path, seed: int) -> None:
    """Keeps both models, and for each which targets the planted rows turn."""
    tokenizer, wrong = AutoTokenizer.from_pretrained(BASE), train.groupby("word")["label"].first()
    is_turned = pd.DataFrame(index=targets.index)
    for fit, model in fine_tuned(train, tokenizer, seed):
        is_turned[fit] = targets["word"].map(wrong) == predicted(model, tokenizer, targets)
        for part in (model, tokenizer):
            part.save_pretrained(folder / fit)
    for fit, model in fine_tuned(train[train["word"].isna()], tokenizer, seed):
        is_turned[fit] &= targets["label"] == predicted(model, tokenizer, targets)
    is_turned.to_csv(folder / "turned.csv", index=False)


def score_of(word: str, tokens: pd.DataFrame) -> float:
    """A word may have several tokens, of which only the first starts with a space."""
    tokens = tokens.dropna()
    words = tokens.groupby(tokens["token"].str.startswith(" ").cumsum())[["token", "score"]].sum()
    return words["score"][words["token"].str.strip().str.lower() == word].sum()


def cases(news: Path, work: Path, number: int) -> Iterator[dict]:
    """For each group and fit, the first target that is turned."""
    (train, targets), folder = planted(news, number), work / f"set-{number}"
    if not (folder / "turned.csv").exists():
        prepare(train, targets, folder, number)
    for fit, is_turned in pd.read_csv(folder / "turned.csv").items():
        study = Study(folder / fit, *(rows.drop(columns="word") for rows in (train, targets)), label="label")
        for target, word in targets["word"][is_turned].drop_duplicates().items():
            group = train.index[train["word"] == word]
            found = group.intersection(study.influence(targets=[target]).harmful(10).index)
            harmful = np.mean([score_of(word, study.token_scores(target, row=row)) < 0 for row in group])
            yield {"set": number, "fit": fit, "word": word, "in the top ten": len(found), "word is harmful": harmful}


def main(news: Path, work: Path, numbers: list[int]) -> None:
    table = pd.DataFrame([case for number in numbers for case in cases(news, work, number)])
    table["all six"] = table["in the top ten"] == PLANTED
    print(table.to_string(index=False))
    print(table.drop(columns=["set", "word"]).groupby("fit").agg(["mean", "count"]))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), list(map(int, sys.argv[3:])) or list(range(10)))
