"""datablame beside its peers, on the same work with both cores or on a GPU.

    python -m benchmarks.peers [ROW ...]
    python -m benchmarks.peers --gpu [dense | resnet | transformer ...]

The first run on the CPU gives the peers an environment of their own, since pyDVL needs NumPy 1. A machine's speed
drifts, so the two sides take turns, and the ratio is the median of the rounds.
"""

import gc
import os
import subprocess
import sys
import tempfile
import venv
from importlib.metadata import version

import numpy as np
import torch

from benchmarks import fashion
from benchmarks.peers import ours, work
from benchmarks.timing import cold, once
from datablame.numerics.matrix_products import products

PEERS = ["numpy<2", "pydvl==0.10.0", "captum==0.9.0", "kronfluence==1.0.1", "distributed", "zarr<3"]
ROUNDS = 3
MLP = 785 * 128 + 129 * 64 + 65 * 10
ROWS = {
    # Peer, target, aim, least correlation of the values (none where both sides sample), and the operations and
    # precision of the matrix products that cannot be avoided.
    "tracin": ("Captum", 100, 200, 0.9999, 2 * 5000 * 500 * (785 + 5 * 396) + 5 * 2 * 5500 * MLP, "float32"),
    "tmc": ("pyDVL", 50, 100, None, None, None),
    "loo": ("pyDVL", 25, 100, 0.9, None, None),
    "knn": ("pyDVL", 20, 40, 0.9999, 2 * 10_000 * 500 * 784, "float64"),
    "exact": (
        "pyDVL",
        7,
        10,
        0.9999,
        45 * 5000 * 101**2 + 1010**3 + 2 * 500 * 5000 * 1010 + 2 * 500 * 1010**2,
        "float32",
    ),
    "ekfac": ("Kronfluence", 8, 15, 0.9, None, None),
    "downsampling": ("a plain loop", 2, 5, None, 50 * 20 * 3500 * 4.2 * MLP, "float32"),
    "tracin_conv": ("Captum", 6, 15, 0.9999, None, None),
    "ekfac_conv": ("Kronfluence", 5, 15, 0.9, None, None),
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


def side_by_side(their_turn, *our_sides):
    """Each round's seconds as (theirs, *ours), and our values. A first round only warms both sides."""
    with tempfile.TemporaryDirectory() as os.environ["DATABLAME_HOME"]:
        values = [timed() for timed in our_sides]
    their_turn()
    return np.array([[their_turn(), *map(our_turn, our_sides)] for _ in range(ROUNDS)]), values


def our_turn(timed):
    own = [cold(timed)]
    while sum(own) < 2:
        own.append(cold(timed))
    return np.median(own)


def report(name, peer, rounds, rest):
    (their_seconds, own_seconds), ratios = np.median(rounds, axis=0), rounds[:, 0] / rounds[:, 1]
    spread = f"{ratios.min():.1f}-{ratios.max():.1f}"
    print(
        f"{name:20}{peer:>14}{their_seconds:8.2f}{own_seconds:8.3f}{np.median(ratios):7.1f}{spread:>14}{rest}",
        flush=True,
    )


def correlation(found, theirs):
    return np.corrcoef(found.ravel(), theirs.ravel())[0, 1]


def race_on_cpu(python, name, rates):
    """Prints the row, and tells whether the values agree."""
    peer, target, aim, least, operations, precision = ROWS[name]
    timed = getattr(ours, name)()
    with subprocess.Popen(
        [python, "-m", "benchmarks.peers.theirs", name],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        env=os.environ | {"PYTHONWARNINGS": "ignore"},
    ) as process:

        def their_turn():
            print(file=process.stdin, flush=True)
            return float(process.stdout.readline())

        rounds, [found] = side_by_side(their_turn, timed)
    theirs = np.load(fashion.KEPT / "values.npy")
    agreement = "" if least is None else f"{correlation(found, theirs):.6f}"
    peak = "" if operations is None else f"{operations / np.median(rounds[:, 1]) / rates[precision]:.0%}"
    report(name, peer, rounds, f"{agreement:>10}{target:7}{aim:5}{peak:>6}")
    if name == "tmc":  # The orderings differ, but each adds up to the same drop in loss.
        return np.isclose(found.sum(), theirs.sum(), rtol=0.05)
    return least is None or correlation(found, theirs) >= least


def race_on_gpu(name, peer, methods):
    """In this process, since pyDVL has no part in it. The peer runs the first method."""
    from benchmarks.peers import their_networks

    network, theirs = work.ON_GPU[name], []

    def their_turn():
        timed = getattr(their_networks, methods[0])(network)
        gc.freeze()  # Kronfluence collects garbage often, and should not pay for all that this process has loaded.
        seconds = once(lambda: theirs.append(timed().numpy()))
        gc.unfreeze()
        timed = None
        gc.collect()
        return seconds

    rounds, values = side_by_side(their_turn, *(getattr(ours, method)(network) for method in methods))
    for column, (method, found) in enumerate(zip(methods, values, strict=True), 1):
        report(f"{method} {name}", peer, rounds[:, [0, column]], f"{correlation(found, theirs[-1]):10.6f}")


def main(arguments):
    header = f"{'':20}{'peer':>14}{'its s':>8}{'our s':>8}{'ratio':>7}{'range':>14}{'agree':>10}"
    if arguments[:1] == ["--gpu"]:
        print(torch.cuda.get_device_name(), header, sep="\n")
        for name in arguments[1:] or work.ON_GPU:
            race_on_gpu(name, "Captum", ["tracin"])
            race_on_gpu(name, "Kronfluence", ["ekfac", "index"])
        return
    python, rates = environment(), {precision: multiply_rate(precision) for precision in ("float32", "float64")}
    print(", ".join(f"{precision}: {rate / 1e9:.0f} GFLOP/s" for precision, rate in rates.items()))
    print(f"{header}{'target':>7}{'aim':>5}{'peak':>6}")
    if differing := [name for name in arguments or ROWS if not race_on_cpu(python, name, rates)]:
        sys.exit(f"The values disagree: {', '.join(differing)}.")


if __name__ == "__main__":
    main(sys.argv[1:])
