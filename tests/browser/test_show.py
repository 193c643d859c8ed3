import subprocess
import sys

import psutil
import pytest
from playwright.sync_api import expect

from tests import examples, processes
from tests.browser.dashboard import Dashboard

pytestmark = pytest.mark.browser

SCRIPT = """
import datablame
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import SVR
from tests import examples

def squash(x):
    return x / (1 + abs(x))

train, test = examples.problem("numbers", rows=250)
study = datablame.Study(make_pipeline(FunctionTransformer(squash), SVR()).fit(*train), train, test)
study.show(browser=False)
"""


@pytest.mark.slow
def test_a_script_shows_a_model_with_its_own_function_and_takes_the_server_with_it(page):
    with subprocess.Popen(
        [sys.executable, "-c", SCRIPT], stdout=subprocess.PIPE, text=True, cwd=examples.SAMPLES.parent
    ) as script:
        try:
            page.goto(script.stdout.readline().split()[3].replace("/overview", "/explain") + "&method=loo")
            expect(Dashboard(page).finding).to_contain_text("hurts most")
            family = psutil.Process(script.pid).children(recursive=True)
        finally:
            script.kill()
    assert processes.survivors(family) == []
