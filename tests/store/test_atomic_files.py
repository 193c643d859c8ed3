import subprocess
import sys

from datablame.store.atomic_files import atomic_write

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
