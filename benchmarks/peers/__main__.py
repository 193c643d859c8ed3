"""datablame beside its peers, on the same work with both cores.

python -m benchmarks.peers [--reuse] [ROW ...]

The first run gives the peers an environment of their own, since pyDVL needs NumPy 1. `--reuse` takes their times from
the last run, which is for tuning and not for reporting.
"""

import os
import subprocess
import sys
import venv
from importlib.metadata import version

import numpy as np
import torch

from benchmarks import fashion
from benchmarks.peers import ours
from benchmarks.timing import once, seconds
from datablame.numerics.row_gradients import products

PEERS = ["numpy<2", "pydvl==0.10.0", "captum==0.9.0", "kronfluence==1.0.1", "distributed", "zarr<3"]
MLP = 785 * 128 + 129 * 64 + 65 * 10
ROWS = {
    # Peer, target, aim, least correlation of the values (none where both sides sample), and the operations and
    # precision of the matrix products that cannot be avoided.
    "tracin": ("Captum", 100, 200, 0.9999, 2 * 5000 * 500 * (785 + 5 * 396) + 5 * 2 * 5500 * MLP, "float32"),
    "tmc": ("pyDVL", 30, 100, None, None, None),
    "loo": ("pyDVL", 25, 100, 0.9, None, None),
    "knn": ("pyDVL", 15, 40, 0.9999, 2 * 10_000 * 500 * 784, "float64"),
    "exact": (
        "pyDVL",
        10,
        30,
        0.9999,
        45 * 5000 * 101**2 + 1010**3 + 2 * 500 * 5000 * 1010 + 2 * 500 * 1010**2,
        "float64",
    ),
    "ekfac": ("Kronfluence", 5, 15, 0.9, 2 * 5000 * 500 * MLP, "float32"),
    "downsampling": ("a plain loop", 2, 5, None, 50 * 20 * 3500 * 4.2 * MLP, "float32"),
    "tracin_conv": ("Captum", 1, 1, 0.9999, None, None),
    "ekfac_conv": ("Kronfluence", 1, 1, 0.9, None, None),
}


def environment():
    python, ready = fashion.KEPT / "peers/bin/python", fashion.KEPT / "peers/ready"
    if not ready.exists():
        venv.create(python.parents[1], with_pip=True)
        same = f"torch=={version('torch').partition('+')[0]}"
        subprocess.run([python, "-m", "pip", "install", "-q", same, *PEERS], check=True)
        ready.touch()
    return python


def multiply_rate(precision):
    """The better of NumPy and PyTorch."""
    matrix = np.ones((3000, 3000), precision)
    ways = (lambda: matrix @ matrix, lambda: products(torch.as_tensor(matrix), torch.as_tensor(matrix)))
    return 2 * 3000**3 / min(once(way) for way in ways for _ in range(3))


python, agreed = environment(), True
rates = {precision: multiply_rate(precision) for precision in ("float32", "float64")}
print(", ".join(f"{precision}: {rate / 1e9:.0f} GFLOP/s" for precision, rate in rates.items()))
print(
    f"{'':14}{'peer':>14}{'its s':>8}{'our s':>8}{'ratio':>7}{'target':>7}{'aim':>5}{'correlation':>13}{'of peak':>9}"
)
for name in [word for word in sys.argv[1:] if word != "--reuse"] or ROWS:
    peer, target, aim, least, operations, precision = ROWS[name]
    path, timed = fashion.KEPT / f"{name}.npz", getattr(ours, name)()
    if not ("--reuse" in sys.argv and path.exists()):
        subprocess.run(
            [python, "-m", "benchmarks.peers.theirs", name], check=True, env=os.environ | {"PYTHONWARNINGS": "ignore"}
        )
    theirs, found = np.load(path), []
    own = seconds(lambda found=found, timed=timed: found.append(timed()), 1 if name == "downsampling" else 5)
    correlation = np.corrcoef(found[-1].ravel(), theirs["values"].ravel())[0, 1]
    agreed &= least is None or correlation >= least
    if name == "tmc":  # The orderings differ, but each adds up to the same drop in loss.
        agreed &= bool(np.isclose(found[-1].sum(), theirs["values"].sum(), rtol=0.05))
    peak = "" if operations is None else f"{operations / own / rates[precision]:.0%}"
    print(
        f"{name:14}{peer:>14}{theirs['seconds']:8.2f}{own:8.3f}"
        f"{theirs['seconds'] / own:7.1f}{target:7}{aim:5}{correlation:13.6f}{peak:>9}",
        flush=True,
    )
sys.exit(0 if agreed else "The values disagree.")
