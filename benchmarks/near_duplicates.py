"""Planted near copies in tables, texts and pictures: recall, precision, and the growth of the time with the rows.

python -m benchmarks.near_duplicates

Exact copies are taken out of each set first. cleanlab's Datalab gets standardised columns with the spelling mended,
TF-IDF or pixels, and its CleanVision gets the pictures' files.
"""

import io
import tempfile
import time
import warnings
import zipfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from cleanlab import Datalab
from cleanvision import Imagelab
from PIL import Image
from sklearn.datasets import load_breast_cancer
from sklearn.dummy import DummyClassifier
from sklearn.feature_extraction.text import TfidfVectorizer

import datablame
from benchmarks import fashion
from benchmarks.faithfulness_cases import SAMPLES
from benchmarks.timing import cold

COPIES = 100
RANDOM = np.random.default_rng(0)


def with_table_copies(table: pd.DataFrame, label: str) -> tuple[pd.DataFrame, np.ndarray]:
    """In a third the measurements are rounded to three digits, a third are nudged in one cell, and all respelled."""
    table = table[~table.drop(columns=label).duplicated()].reset_index(drop=True)
    numbers = [name for name in table.select_dtypes("number") if name != label and table[name].nunique() > 20]
    copies = table[:COPIES].astype(dict.fromkeys(numbers, float))
    copies.loc[0::3, numbers] = copies.loc[0::3, numbers].map(lambda value: float(f"{value:.3g}"))
    copies.loc[1::3, numbers[0]] += 1e-4
    features = pd.get_dummies(pd.concat([table, copies]).drop(columns=label)).astype(float)
    for name in copies.select_dtypes("str").columns.drop(label, errors="ignore"):
        copies[name] = " " + copies[name].str.upper()
    standardised = ((features - features.mean()) / features.std()).fillna(0)
    return pd.concat([table, copies], ignore_index=True), standardised.to_numpy()


def with_text_copies(table: pd.DataFrame, column: str) -> tuple[pd.DataFrame, np.ndarray]:
    """One word in fifteen is replaced, and at least one."""

    def reworded(text: str) -> str:
        words = text.split()
        for position in RANDOM.choice(len(words), max(len(words) // 15, 1), replace=False):
            words[position] = "something"
        return " ".join(words)

    table = table.drop_duplicates(column).sample(frac=1, random_state=0)
    joined = pd.concat([table, table[:COPIES].assign(**{column: table[column][:COPIES].map(reworded)})])
    return joined.reset_index(drop=True), TfidfVectorizer().fit_transform(joined[column]).toarray()


def with_picture_copies(folder: str) -> tuple[Path, np.ndarray]:
    """Each is enlarged or shrunk, and saved as a JPEG."""
    pixels, labels = fashion.load("train", 3000)
    path, features = Path(folder) / "pictures.zip", []
    with zipfile.ZipFile(path, "w") as archive:
        for number in range(len(labels) + COPIES):
            picture = Image.fromarray((255 * pixels[number % len(labels)]).astype(np.uint8).reshape(28, 28))
            stream, is_copy = io.BytesIO(), number >= len(labels)
            side = int(RANDOM.choice([20, 24, 40, 56])) if is_copy else 28
            picture.resize((side, side)).save(stream, "JPEG" if is_copy else "PNG", quality=70)
            archive.writestr(
                f"{labels[number % len(labels)]}/{number}.{'jpg' if is_copy else 'png'}", stream.getvalue()
            )
            features.append(np.asarray(Image.open(stream).resize((28, 28)), float).ravel())
    return path, np.array(features)


def by_datalab(features: np.ndarray) -> set[int]:
    lab = Datalab({"row": np.arange(len(features))}, verbosity=0)
    lab.find_issues(features=features, issue_types={"near_duplicate": {}})
    return set(np.flatnonzero(lab.get_issues("near_duplicate")["is_near_duplicate_issue"]).tolist())


def by_cleanvision(archive: Path) -> set[int]:
    zipfile.ZipFile(archive).extractall(archive.with_suffix(""))
    lab = Imagelab(str(archive.with_suffix("")), verbose=False)
    lab.find_issues({"near_duplicates": {}}, n_jobs=1, verbose=False)
    return {int(Path(path).stem) for path in lab.issues.query("is_near_duplicates_issue").index}


def report(name: str, study: datablame.Study, features: np.ndarray, **others: set[int]) -> None:
    planted = {*range(COPIES), *range(len(features) - COPIES, len(features))}
    ours = {int(Path(row).stem) if isinstance(row, str) else row for row in study.duplicates(near=True).index}
    figures = [
        f"{finder} {len(found & planted) / len(planted):.2f}, {len(found & planted) / max(len(found), 1):.2f}"
        for finder, found in {"datablame": ours, "Datalab": by_datalab(features), **others}.items()
    ]
    print(f"{name:15} recall, precision: {'; '.join(figures)}", flush=True)


def growth(name: str, features: pd.DataFrame | np.ndarray) -> None:
    """The processor's time. The model is a constant, since encoding the rows for a real one would hide the search."""
    times = []

    def search(rows: int) -> None:
        train = features[:rows], RANDOM.integers(2, size=rows)
        study = datablame.Study(DummyClassifier().fit(*train), train)
        start = time.process_time()
        study.duplicates(near=True)
        times.append(time.process_time() - start)

    for rows in (1000, 10_000, 100_000, 10_000):  # The first warms the process.
        cold(partial(search, rows))
    small = (times[1] + times[3]) / 2
    print(f"{name}: {small:.2f} s for 10,000 rows, and {times[2] / small:.1f} times that for 100,000 (target: 12)")


def planted_copies() -> None:
    tables = {
        "adult": (pd.read_csv(SAMPLES / "adult_train.csv.gz")[:10_000], "income"),
        "breast cancer": (load_breast_cancer(as_frame=True).frame, "target"),
        "penguins": (pd.read_csv(SAMPLES / "penguins.csv").dropna(), "species"),
    }
    for name, (table, label) in tables.items():
        joined, features = with_table_copies(table, label)
        report(name, datablame.Study(None, joined, label=label), features)
    joined, features = with_text_copies(pd.read_csv(SAMPLES / "austen.csv"), "text")
    report("Austen", datablame.Study(None, joined, label="novel", encoder="none"), features)
    with tempfile.TemporaryDirectory() as folder:
        path, features = with_picture_copies(folder)
        report("Fashion-MNIST", datablame.Study(None, path, encoder="none"), features, CleanVision=by_cleanvision(path))


def growths() -> None:
    growth("numbers", pd.DataFrame(RANDOM.normal(size=(100_000, 20))).add_prefix("x"))
    words = RANDOM.zipf(1.2, size=(100_000, 20)).astype(str)
    growth("texts", pd.DataFrame({"text": [" w".join(row) for row in words]}))
    pixels = (255 * fashion.load("train", 50_000)[0]).astype(np.uint8).reshape(-1, 28, 28)
    growth("pictures", RANDOM.permutation(np.r_[pixels, pixels.swapaxes(1, 2)]))  # Too few, so half lie on their side.


def main() -> None:
    warnings.simplefilter("ignore")
    planted_copies()
    growths()


if __name__ == "__main__":
    main()
