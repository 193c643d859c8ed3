"""Planted near copies in tables, texts and pictures: recall, precision, and the growth of the time with the rows.

python -m benchmarks.near_duplicates

Exact copies are taken out of each set first. cleanlab's Datalab rule, a nearest neighbour closer than 0.13 of the
median such distance, gets standardised columns with the spelling mended, TF-IDF or pixels.
"""

import io
import tempfile
import warnings
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image
from sklearn.datasets import load_breast_cancer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.neighbors import NearestNeighbors

import datablame
from benchmarks import fashion
from benchmarks.faithfulness_cases import SAMPLES
from benchmarks.timing import seconds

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
    return pd.concat([table, copies], ignore_index=True), ((features - features.mean()) / features.std()).fillna(
        0
    ).to_numpy()


def with_text_copies(table: pd.DataFrame, column: str) -> tuple[pd.DataFrame, object]:
    """One word in fifteen is replaced, and at least one."""

    def reworded(text: str) -> str:
        words = text.split()
        for position in RANDOM.choice(len(words), max(len(words) // 15, 1), replace=False):
            words[position] = "something"
        return " ".join(words)

    table = table.drop_duplicates(column).sample(frac=1, random_state=0)
    joined = pd.concat([table, table[:COPIES].assign(**{column: table[column][:COPIES].map(reworded)})])
    return joined.reset_index(drop=True), TfidfVectorizer().fit_transform(joined[column])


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


def report(name: str, study: datablame.Study, features: object) -> None:
    count = features.shape[0]
    planted = {*range(COPIES), *range(count - COPIES, count)}
    ours = {int(Path(row).stem) if isinstance(row, str) else row for row in study.duplicates(near=True).index}
    distances = NearestNeighbors(n_neighbors=1, metric="cosine")
    distances = distances.fit(features).kneighbors()[0][:, 0]
    theirs = set(np.flatnonzero(distances < 0.13 * np.median(distances)).tolist())
    figures = [
        f"{len(found & planted) / len(planted):.2f}, {len(found & planted) / max(len(found), 1):.2f}"
        for found in (ours, theirs)
    ]
    print(f"{name:15} recall, precision: {figures[0]}; cleanlab's rule {figures[1]}", flush=True)


def growth(name: str, table: pd.DataFrame) -> None:
    def search(rows: pd.DataFrame) -> float:
        return seconds(lambda: datablame.Study(None, rows, label="y").duplicates(near=True), repeats=1)

    small, large = search(table[:10_000]), search(table)
    print(f"{name}: {small:.1f} s for 10,000 rows, and {large / small:.1f} times that for 100,000 (target: 12)")


def main() -> None:
    warnings.simplefilter("ignore")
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
        report("Fashion-MNIST", datablame.Study(None, path, encoder="none"), features)

    labels = RANDOM.integers(2, size=100_000)
    growth("numbers", pd.DataFrame(RANDOM.normal(size=(100_000, 20))).add_prefix("x").assign(y=labels))
    words = RANDOM.zipf(1.2, size=(100_000, 20)).astype(str)
    growth("texts", pd.DataFrame({"text": [" w".join(row) for row in words], "y": labels}))


if __name__ == "__main__":
    main()
