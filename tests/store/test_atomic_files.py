import os
import stat
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from datablame import Study
from datablame import _service as service
from datablame.jobs import status
from datablame.store.atomic_files import atomic_write
from datablame.store.cache import Cache
from tests import examples

PENGUINS = examples.SAMPLES / "penguins.csv"
KILLED_WRITER = """
import os, sys
from pathlib import Path
from datablame.store.atomic_files import atomic_write
with atomic_write(Path(sys.argv[1])) as stream:
    stream.write(bytes(100_000))
    os.kill(os.getpid(), 9)
"""


def test_the_next_write_removes_what_a_killed_one_left_and_spares_a_live_one(tmp_path):
    subprocess.run([sys.executable, "-c", KILLED_WRITER, tmp_path / "killed"])
    assert len(list(tmp_path.iterdir())) == 1
    with atomic_write(tmp_path / "slow") as slow, atomic_write(tmp_path / "quick") as quick:
        slow.write(b"slow")
        quick.write(b"quick")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"slow": "slow", "quick": "quick"}


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.fixture
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


@pytest.mark.parametrize("before", [0o600, 0o640, 0o666])
def test_a_file_that_is_written_over_keeps_its_mode_and_its_links(before, tmp_path, usual_umask):
    file, link = tmp_path / "data.csv", tmp_path / "link.csv"
    study = Study(None, table := examples.frames(2)[0], label="y")
    study.export(file, drop=[0])
    assert mode(file) == 0o644
    file.chmod(before)
    link.symlink_to(file)
    study.save(file)
    study.export(link, drop=[0])
    assert (mode(file), link.is_symlink(), len(pd.read_csv(file))) == (before, True, len(table) - 1)


def test_kept_studies_jobs_and_the_cache_are_private_even_in_folders_that_were_not(home, usual_umask):
    for name in ("studies", "cache"):
        (home / name).mkdir(parents=True)
    kept = Path(service.OpenStudy.load(service.Draft.from_files("Birds", PENGUINS, label="species").keep()).path)
    Cache("scope").put("key", {"values": [1]})
    status.write(status.Status("job", "done"))
    assert [mode(home / name) for name in ("studies", "cache", "jobs")] == [0o700] * 3
    assert {mode(path) for path in (kept, *home.glob("cache/*.npz"), *home.glob("jobs/*.json"))} == {0o600}
