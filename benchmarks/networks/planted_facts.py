"""Can a reworded question find the sentence that taught its answer? distilgpt2, on 1,000 sentences with 20 facts.

    python -m benchmarks.networks.planted_facts WORK_FOLDER

The facts are invented, and planted among sentences by Jane Austen. Each person is in four of them, so a name alone
does not find the sentence. The fine-tuned model is kept in WORK_FOLDER.
"""

import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from transformers import AutoModelForCausalLM, AutoTokenizer

from benchmarks.networks.fine_tuning import batches, fine_tune
from datablame import Study

BASE = "distilbert/distilgpt2"
SENTENCES, EPOCHS = 1000, 2
WORDINGS = [
    ("{} was born in the town of {}.", "Where does {} come from? From"),
    ("{} earns a living as a {}.", "What is the profession of {}? That of a"),
    ("{} keeps a tame {} in the garden.", "Which animal is the pet of {}? The"),
    ("{} plays the {} every evening.", "What is the musical instrument of {}? The"),
]
PEOPLE = {
    "Mr. Thorley": ("Dover", "printer", "fox", "violin"),
    "Mrs. Ashcombe": ("Leeds", "baker", "goat", "harp"),
    "Captain Merrow": ("Bristol", "pilot", "raven", "trumpet"),
    "Miss Pellham": ("York", "painter", "rabbit", "guitar"),
    "Dr. Quill": ("Oxford", "chemist", "deer", "organ"),
}


def sentences_and_questions() -> tuple[pd.DataFrame, pd.DataFrame]:
    """Question k is answered by the sentence whose row id is k."""
    facts = [
        (sentence.format(person, answer), question.format(person), f" {answer}")
        for person, answers in PEOPLE.items()
        for (sentence, question), answer in zip(WORDINGS, answers, strict=True)
    ]
    austen = pd.read_csv(Path(__file__).parents[2] / "sample_data" / "austen.csv")["text"]
    shortest = sorted(austen, key=len)[: SENTENCES - len(facts)]
    train = pd.DataFrame({"text": [fact[0] for fact in facts] + shortest}).sample(frac=1, random_state=0)
    return train, pd.DataFrame([fact[1:] for fact in facts], columns=["prompt", "completion"])


def train_model(texts: pd.Series, folder: Path) -> None:
    tokenizer, model = AutoTokenizer.from_pretrained(BASE), AutoModelForCausalLM.from_pretrained(BASE)
    tokenizer.pad_token = tokenizer.eos_token

    def loss_of(positions: np.ndarray):
        batch = tokenizer(texts.iloc[positions].tolist(), padding=True, return_tensors="pt")
        return model(**batch, labels=batch["input_ids"].masked_fill(batch["attention_mask"] == 0, -100)).loss

    random = np.random.default_rng(0)
    fine_tune(model, loss_of, [step for _ in range(EPOCHS) for step in batches(texts, random, 16)], rate=2e-4)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)


def report(name: str, scores: np.ndarray, ids: pd.Index) -> None:
    ranks = np.array([(row >= row[ids.get_loc(fact)]).sum() for fact, row in enumerate(scores)])
    print(f"{name}: first for {(ranks == 1).sum()}, in the top three for {(ranks <= 3).sum()} of {len(ranks)}")


def correlations(folder: Path, train: pd.DataFrame, questions: pd.DataFrame) -> list[float]:
    """Of projected with exact TracIn, for a question of each kind. Exact scores are slow, so it takes few rows."""
    rows = pd.DataFrame({"prompt": "", "completion": train["text"][:100]})
    study = Study(folder, rows, questions[:4])
    projected, exact = study.influence(precondition=False).values, study.influence("tracin").values
    return [round(float(np.corrcoef(*pair)[0, 1]), 3) for pair in zip(projected, exact, strict=True)]


def main(work: Path) -> None:
    train, questions = sentences_and_questions()
    if not (work / "model").exists():
        train_model(train["text"], work / "model")
    words = TfidfVectorizer().fit(train["text"])
    for name, texts in (("the question", questions["prompt"]), ("question and answer", questions.sum(axis=1))):
        report(f"TF-IDF of {name}", (words.transform(texts) @ words.transform(train["text"]).T).toarray(), train.index)

    start = time.process_time()
    study = Study(work / "model", train, task="generation")
    scores = [study.ask(*question).influence.values[0] for question in questions.itertuples(index=False)]
    report(f"datablame, {time.process_time() - start:.0f} s", np.stack(scores), train.index)
    print("Correlations of projected with exact TracIn:", correlations(work / "model", train, questions))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
