"""Small seeded data sets, and the pipelines that people fit on real ones."""

import io
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image, ImageColor
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

SAMPLES = Path(__file__).parents[1] / "sample_data"


def problem(kind, rows=50, width=3, tests=6, seed=0):
    """((X, y), (X_test, y_test)). `kind` is a number of classes, "numbers", "counts" or "positive"."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows + tests, width))
    if isinstance(kind, int):
        y = (x @ random.normal(size=(width, kind)) + random.gumbel(size=(len(x), kind))).argmax(axis=1)
    else:
        signal = x @ (random.normal(size=width) * (np.arange(width) < 4))
        y = {
            "numbers": signal + random.normal(size=len(x)),
            "counts": random.poisson(np.exp(0.5 + signal / 3)).astype(float),
            "positive": random.gamma(4, np.exp(2 + signal / 3) / 4),
        }[kind]
    return (x[:rows], y[:rows]), (x[rows:], y[rows:])


def frames(kind, **options):
    """The same as two DataFrames with the label in `y`."""
    return [pd.DataFrame(x).add_prefix("f").assign(y=y) for x, y in problem(kind, **options)]


def penguins():
    return pd.read_csv(SAMPLES / "penguins.csv")


def adult():
    return pd.read_csv(SAMPLES / "adult_train.csv.gz"), pd.read_csv(SAMPLES / "adult_test.csv.gz")


def pipeline(frame, label, head):
    """Imputing, scaling and one-hot encoding, fitted."""
    features = frame.drop(columns=label)
    numbers = list(features.select_dtypes("number"))
    text = [name for name in features if name not in numbers]
    encode = make_column_transformer(
        (make_pipeline(SimpleImputer(), StandardScaler()), numbers),
        (make_pipeline(SimpleImputer(strategy="most_frequent"), OneHotEncoder(handle_unknown="ignore")), text),
    )
    return make_pipeline(encode, head).fit(features, frame[label])


def picture(colour, seed=0, size=(24, 20), mode="RGB", kind="PNG", **options):
    """The file of a noisy picture of one colour."""
    cells = np.random.default_rng(seed).normal(ImageColor.getrgb(colour), 40, (*size[::-1], 3)).clip(0, 255)
    stream = io.BytesIO()
    Image.fromarray(cells.astype(np.uint8)).convert(mode).save(stream, kind, **options)
    return stream.getvalue()


def photos(count=20):
    """Files by path in class folders. `red/0.png` is blue."""
    return {
        f"{colour}/{number}.png": picture(
            "blue" if (colour, number) == ("red", 0) else colour, number + 100 * len(colour)
        )
        for colour in ("blue", "green", "red")
        for number in range(count)
    }


def zipped(path, files):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return path


def texts(rows=120, seed=0, rare=0):
    """Sentences on three topics, with `rare` made-up words each. Row 0 has the wrong label."""
    random = np.random.default_rng(seed)
    topics = {
        "food": "bread soup oven salt cheese",
        "sport": "goal match coach team score",
        "music": "song piano band tune drum",
    }
    names = random.choice(list(topics), rows)
    words = [
        [
            *random.choice(topics[name].split(), 4),
            *random.choice(["the", "very", "good", "today", "was"], 4),
            *(f"w{one}" for one in random.integers(30_000, size=rare)),
        ]
        for name in names
    ]
    names[0] = "food" if names[0] != "food" else "sport"
    return pd.DataFrame({"text": [" ".join(one) for one in words], "label": names})


def birds(rows=160):
    """The first six have the wrong species, and the next three a wrong wing. `site` follows the species as labelled."""
    random = np.random.default_rng(0)
    is_robin = np.arange(rows) % 2 == 0
    mass = random.normal(np.where(is_robin, 18, 10))
    wing = 3 * mass + random.normal(size=rows)
    wing[6:9] += 14
    is_robin[:6] = ~is_robin[:6]
    species, site = np.where(is_robin, "robin", "wren"), np.where(is_robin, "park", "wood")
    return pd.DataFrame({"species": species, "site": site, "mass": mass.round(2), "wing": wing.round(2)})


def l1_logistic(l1_ratio=1.0, **settings):
    """Up to scikit-learn 1.7, `l1_ratio` counts only beside a `penalty`, which later releases deprecate."""
    model = LogisticRegression(solver="saga", l1_ratio=l1_ratio, **settings)
    return model.set_params(penalty="elasticnet") if model.get_params().get("penalty") == "l2" else model
