"""Time and peak memory at scale.

python -m benchmarks.scale table     100,000 and 1,000,000 rows of 50 numbers, through the dashboard in Chromium
python -m benchmarks.scale pictures  all 60,000 Fashion-MNIST pictures through TracIn and EK-FAC

Memory is the summed proportional set size of the process and all its workers, sampled ten times a second.
"""

import os
import shutil
import sys
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
from playwright.sync_api import expect, sync_playwright
from pyarrow import csv

from tests.browser.dashboard import Dashboard, Server


@contextmanager
def measured(title, pid, results):
    peak, done, start = [0], threading.Event(), time.perf_counter()

    def watch():
        while not done.wait(0.1):
            with suppress(psutil.Error):
                family = [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]
                peak.append(sum(one.memory_full_info().pss for one in family))

    threading.Thread(target=watch, daemon=True).start()
    yield
    done.set()
    results.append((time.perf_counter() - start, max(peak) / 1e9))
    print(f"  {title:34}{results[-1][0]:7.1f} s{results[-1][1]:6.2f} GB", flush=True)


def through_the_dashboard(rows, folder):
    random, results = np.random.default_rng(0), []
    x = random.normal(size=(50, rows)).round(4)
    y = np.where(random.normal(size=50) @ x + random.logistic(size=rows) > 0, "yes", "no")
    csv.write_csv(pa.table({**{f"x{number}": column for number, column in enumerate(x)}, "label": y}), folder / "a.csv")
    server = Server(folder / "home")
    server.start()
    print(f"{rows:,} rows")
    try:
        with sync_playwright() as playwright:
            app = Dashboard(playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page())
            expect.set_options(timeout=150_000)
            app.page.set_default_timeout(150_000)
            app.page.goto(server.address)
            app.wait_for("Training data")
            with measured("Upload", server.process.pid, results):
                app.upload("Training data", folder / "a.csv")
                app.wait_for("Open study")
            with measured("Data and model", server.process.pid, results):
                app.open_study()
            for title in ("Explain", "Memorization", "Cook's distance", "Labels"):
                with measured(title, server.process.pid, results):
                    app.visit(title)
                    if app.page.get_by_role("button", name="Start", exact=True).count():
                        app.page.get_by_role("button", name="Start", exact=True).click()
                    app.wait_for("Do this in Python")
    finally:
        server.stop()
    return sum(one[0] for one in results), max(one[1] for one in results)


def table():
    totals = []
    for rows in map(int, sys.argv[2:] or (100_000, 1_000_000)):
        with tempfile.TemporaryDirectory() as folder:
            totals.append(through_the_dashboard(rows, Path(folder)))
    print("Growth: {:.1f}x in time and {:.1f}x in memory (target: 12x)".format(*np.divide(totals[-1], totals[0])))


def pictures():
    from benchmarks import fashion
    from benchmarks.peers import work
    from datablame import Study

    (net, checkpoints, _, _), train, test = (
        work.DENSE.trained(),
        fashion.load("train", 60_000),
        fashion.load("t10k", 2000),
    )
    with tempfile.TemporaryDirectory() as os.environ["DATABLAME_HOME"]:
        study = Study(net, train, test, checkpoints=checkpoints, learning_rates=0.01)
        for method in ("tracin", "influence-function"):
            with measured(f"{method}: top ten of 2,000", os.getpid(), []):
                assert len(study.influence(method).top(10)) == 2000 * 20


{"table": table, "pictures": pictures}[sys.argv[1]]()
