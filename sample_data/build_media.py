"""Writes the picture and text samples from the Debian packages that carry them.

apt-get install dataset-fashion-mnist r-cran-janeaustenr
python -m sample_data.build_media
"""

import io
import re
import subprocess
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import safetensors.torch
import torch
from PIL import Image
from torch import nn

from benchmarks import fashion

HERE = Path(__file__).parent
CLOTHES = np.array(["T-shirt", "trousers", "pullover", "dress", "coat", "sandal", "shirt", "sneaker", "bag", "boot"])
NOVELS = {
    "emma": "Emma",
    "persuasion": "Persuasion",
    "prideprejudice": "Pride and Prejudice",
    "mansfieldpark": "Mansfield Park",
}


def pack(name: str, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    paths = np.array([f"{label}/{number:04}.png" for number, label in enumerate(CLOTHES[y])])
    with zipfile.ZipFile(HERE / name, "w") as archive:
        for path, row in zip(paths, x, strict=True):
            stream = io.BytesIO()
            Image.fromarray((row.reshape(28, 28) * 255).round().astype(np.uint8)).save(stream, "PNG", optimize=True)
            archive.writestr(zipfile.ZipInfo(path), stream.getvalue())
    return paths


def clothes() -> None:
    (x, truth), random = fashion.load("train", 2000), np.random.default_rng(0)
    planted = random.random(len(x)) < 0.05
    y = np.where(planted, (truth + random.integers(1, 10, len(x))) % 10, truth)
    paths = pack("fashion_train.zip", x, y)
    pack("fashion_test.zip", *fashion.load("t10k", 400))
    pd.DataFrame({"row": paths, "label": CLOTHES[truth]})[planted].to_csv(HERE / "fashion_planted.csv", index=False)

    # The outputs follow the class names in sorted order, as they do for any folder of pictures.
    pixels, labels = torch.tensor(x).reshape(-1, 1, 28, 28), torch.tensor(CLOTHES.argsort().argsort()[y])
    torch.manual_seed(0)
    net = fashion.convolutional()
    optimizer = torch.optim.SGD(net.parameters(), lr=0.03, momentum=0.9)
    for epoch in range(1, 13):
        for batch in torch.randperm(len(x)).split(32):
            optimizer.zero_grad()
            nn.functional.cross_entropy(net(pixels[batch]), labels[batch]).backward()
            optimizer.step()
        if epoch % 4 == 0:
            safetensors.torch.save_file(net.state_dict(), HERE / f"fashion_epoch_{epoch}.safetensors")
    torch.save(net, HERE / "fashion_net.pt")


def austen() -> None:
    """Sentences of middling length that hold a name, since most others could be from any of the novels."""
    parts = []
    for key, novel in NOVELS.items():
        book = subprocess.check_output(["Rscript", "-e", f"cat(janeaustenr::{key})"], text=True)
        sentences = pd.Series(re.split(r"(?<!Mr\.)(?<!Mrs\.)(?<!Dr\.)(?<=[.?!])\s+", re.sub(r'["_]', "", book)))
        sentences = sentences.str.split().str.join(" ").drop_duplicates()
        fit = (
            sentences.str.len().between(70, 170)
            & sentences.str.match(r"[A-Z].* [A-Z][a-z]{2}")
            & ~sentences.str.contains("(?i)chapter")
        )
        parts.append(pd.DataFrame({"novel": novel, "text": sentences[fit].sample(400, random_state=0)}))
    pd.concat(parts).sample(frac=1, random_state=0).to_csv(HERE / "austen.csv", index=False)


if __name__ == "__main__":
    clothes()
    austen()
