import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

import datablame
from datablame import _service as service
from datablame.store import decisions
from datablame.store.decisions import Decision
from tests import examples


def test_the_latest_decision_holds_and_undo_brings_back_the_one_before(tmp_path):
    path = tmp_path / "decisions"
    decisions.record(path, [Decision(1, "drop"), Decision(2, "keep")])
    decisions.record(path, [Decision(1, "relabel", "cat")])
    held, batch = decisions.current(path)
    assert [(one.action, one.label) for one in held] == [("relabel", "cat"), ("keep", None)]
    decisions.undo(path, batch)
    decisions.undo(path, batch)
    assert [one.action for one in decisions.current(path)[0]] == ["drop", "keep"]


def test_many_writers_lose_nothing(tmp_path):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda row: decisions.record(tmp_path / "decisions", [Decision(row, "drop")]), range(40)))
    assert sorted(one.position for one in decisions.current(tmp_path / "decisions")[0]) == list(range(40))


def test_a_writer_that_dies_midway_leaves_the_earlier_decisions(tmp_path):
    path = tmp_path / "decisions"
    decisions.record(path, [Decision(1, "drop")])
    code = (
        "import os, sys; from pathlib import Path; from datablame.store import decisions\n"
        "with decisions._opened(Path(sys.argv[1]), 'IMMEDIATE') as base:\n"
        "    base.execute('PRAGMA cache_size = 1'); base.execute('DELETE FROM decisions')\n"
        "    base.executemany('INSERT INTO decisions VALUES (2, 2, 2, 2, 2, 0)', [()] * 50000); os._exit(9)"
    )
    assert subprocess.run([sys.executable, "-c", code, path]).returncode == 9
    assert [one.position for one in decisions.current(path)[0]] == [1]


def test_a_newer_file_is_refused_and_left_alone(tmp_path):
    with closing(sqlite3.connect(tmp_path / "decisions")) as base:
        base.execute("PRAGMA user_version = 99")
    with pytest.raises(datablame.StorageError, match="newer"):
        decisions.record(tmp_path / "decisions", [Decision(1, "drop")])


def test_decisions_travel_in_a_saved_file_and_through_new_settings(tmp_path):
    opened = service.OpenStudy.load(
        service.Draft.from_files("Penguins", examples.SAMPLES / "penguins.csv", label="species").keep()
    )
    service.Review(opened).decide([0, 1], "relabel", ["Gentoo", "Adelie"])
    (tmp_path / "saved").write_bytes(opened.to_bytes())
    changed = service.Draft(opened.current_definition(), kept_as=opened.id).keep_with(
        roles=vars(opened.definition.roles), settings={"default_model": "forest"}
    )
    for found in (
        datablame.Study.open(tmp_path / "saved").decisions(),
        service.Review(service.OpenStudy.load(changed)).decided,
    ):
        assert found["action"].to_dict() == {0: "relabel", 1: "keep"}
