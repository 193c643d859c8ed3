"""The install commands, the floors and the manual agree."""

import re
import runpy

from tests import examples

ROOT = examples.SAMPLES.parent
README, MANUAL, CI = ((ROOT / name).read_text("utf-8") for name in ("README.md", "docs/install.md", ".ci/run"))
LOWEST = runpy.run_path(str(ROOT / ".ci" / "floors"))["lowest_versions"]()


def test_ci_ends_with_the_readmes_test_command():
    assert CI.splitlines()[-1] in [line for line in README.splitlines() if line.endswith("/pytest")]


def test_every_command_asks_for_the_torch_that_ci_tests_and_shows_its_progress():
    commands = [line for text in (README, MANUAL) for line in text.splitlines() if re.search("pip install.* -e ", line)]
    assert len(commands) >= 4
    for command in commands:
        assert re.search(r"torch==\S+", CI)[0] in command
        assert " -q" not in command


def test_the_manual_gives_the_floors_that_are_declared():
    stated = {f"{name}=={version}" for name, version in re.findall(r"^\| (\S+) \| ([\d.]+) \|$", MANUAL, re.MULTILINE)}
    assert len(stated) >= 5
    assert stated <= set(LOWEST)


def test_no_extra_writes_another_build_over_the_users_xgboost():
    assert [pin.partition("==")[0] for pin in LOWEST if pin.startswith("xgboost")] == ["xgboost"]
