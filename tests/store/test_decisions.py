import shutil
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

import datablame
from datablame import _service as service
from datablame.context import kept_studies, study_file
from datablame.store import decisions, migrations
from datablame.store.decisions import Decision
from tests import examples


@pytest.fixture(autouse=True)
def studies_beside(tmp_path):
    for name in ("decisions", "format_1_reviewed"):
        (tmp_path / f"{name}.datablame").touch()


def actions(path):
    return {one.position: one.action for one in decisions.read(path).decisions}


def test_the_latest_decision_holds_and_undo_and_redo_walk_the_steps(tmp_path):
    path = tmp_path / "decisions"
    decisions.record(path, [Decision(1, "drop"), Decision(2, "keep")])
    decisions.record(path, [Decision(1, "relabel", "cat")])
    assert [(one.action, one.label) for one in decisions.read(path).decisions] == [("keep", None), ("relabel", "cat")]
    states = [{}, {1: "drop", 2: "keep"}, {1: "relabel", 2: "keep"}]
    for move, state in ((decisions.undo, (1, 0, 0)), (decisions.redo, (1, 2, 2))):
        for expected in state:
            move(path)
            assert actions(path) == states[expected]


def test_a_new_step_ends_what_could_be_redone(tmp_path):
    path = tmp_path / "decisions"
    decisions.record(path, [Decision(1, "drop")])
    decisions.undo(path)
    decisions.record(path, [Decision(2, "keep")])
    assert not decisions.read(path).can_redo
    for move in (decisions.undo, decisions.redo, decisions.redo):
        move(path)
    assert actions(path) == {2: "keep"}


def test_skipping_and_reopening_are_steps_and_no_decisions(tmp_path):
    path = tmp_path / "decisions"
    for position, action in [
        (1, "drop"),
        (2, "keep"),
        (3, "skip"),
        (4, "skip"),
        (3, "skip"),
        (1, "skip"),
        (2, "reopen"),
    ]:
        decisions.record(path, [Decision(position, action)])
    assert (actions(path), decisions.read(path).skipped) == ({1: "drop"}, (4, 3))
    for _ in range(3):
        decisions.undo(path)
    assert (actions(path), decisions.read(path).skipped) == ({1: "drop", 2: "keep"}, (3, 4))


def test_a_file_of_format_1_is_read_untouched_and_goes_on_whole(tmp_path):
    original = Path(__file__).with_name("format_1_reviewed.decisions")
    path = Path(shutil.copy(original, tmp_path))
    before = decisions.read(path)
    assert actions(path) == {0: "relabel", 1: "drop", 2: "keep"}
    assert not before.can_redo
    assert path.read_bytes() == original.read_bytes()
    decisions.record(path, [Decision(9, "skip")])
    for move in (decisions.undo, decisions.undo, decisions.redo):
        move(path)
    assert decisions.read(path).decisions == before.decisions
    with closing(sqlite3.connect(path)) as base:
        assert base.execute("PRAGMA user_version").fetchone() == (3,)


def test_many_writers_lose_nothing(tmp_path):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda row: decisions.record(tmp_path / "decisions", [Decision(row, "drop")]), range(40)))
    assert sorted(one.position for one in decisions.read(tmp_path / "decisions").decisions) == list(range(40))


def test_a_writer_that_dies_midway_leaves_the_earlier_decisions(tmp_path):
    path = tmp_path / "decisions"
    decisions.record(path, [Decision(1, "drop")])
    code = (
        "import os, sys; from pathlib import Path; from datablame.store import decisions\n"
        "with decisions._opened(Path(sys.argv[1]), 'IMMEDIATE') as base:\n"
        "    base.execute('PRAGMA cache_size = 1'); base.execute('DELETE FROM decisions')\n"
        "    base.executemany('INSERT INTO decisions VALUES (2, 2, 2, 2, 2, 0, 0)', [()] * 50000); os._exit(9)"
    )
    assert subprocess.run([sys.executable, "-c", code, path]).returncode == 9
    assert [one.position for one in decisions.read(path).decisions] == [1]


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


def test_a_tab_on_a_deleted_study_saves_nothing_and_the_saved_file_opens_with_its_own_decisions(tmp_path):
    opened = service.OpenStudy.load(
        service.Draft.from_files("Penguins", examples.SAMPLES / "penguins.csv", label="species").keep()
    )
    service.Review(opened).decide([0, 1], "drop")
    (tmp_path / "saved").write_bytes(opened.to_bytes())
    saved = study_file.load(tmp_path / "saved", trust=False)
    study_id = kept_studies.add(saved)
    tab = service.Review(service.OpenStudy.load(study_id))
    service.OpenStudy.delete(study_id)
    for step in (lambda: tab.decide([5], "drop"), tab.undo, tab.redo):
        with pytest.raises(datablame.StorageError, match="deleted"):
            step()
    assert not kept_studies.decisions_of(study_id).exists()

    decisions.record(tmp_path / "decisions", [Decision(5, "drop")])
    shutil.copy(tmp_path / "decisions", kept_studies.decisions_of(study_id))  # As an earlier release left it.
    assert actions(kept_studies.decisions_of(kept_studies.add(saved))) == {0: "drop", 1: "drop"}


def test_a_tab_undoes_its_own_steps_and_earlier_ones_and_leaves_another_tabs(tmp_path):
    path = tmp_path / "decisions"
    decisions.record(path, [Decision(0, "keep")])
    first, second = (decisions.Reviewer.joining(path) for _ in range(2))

    def decided():
        return {decision.position for decision in decisions.read(path).decisions}

    decisions.record(path, [Decision(1, "drop")], first)
    decisions.record(path, [Decision(2, "drop")], second)
    assert decisions.read(path, first).last_step[0].position == 1
    decisions.undo(path, first)
    assert decided() == {0, 2}
    assert not decisions.read(path, second).can_redo
    decisions.record(path, [Decision(3, "drop")], second)
    decisions.redo(path, first)
    assert decided() == {0, 1, 2, 3}
    for _ in range(3):
        decisions.undo(path, first)
    assert decided() == {2, 3}


def test_earlier_formats_show_bulk_by_a_shared_step_and_second():
    steps = [(1, "09:00:00"), (2, "09:00:00"), (3, "09:00:05"), (3, "09:00:05"), (3, "09:00:09")]
    records = [
        {"batch": batch, "position": position, "action": "drop", "label": None, "made": made}
        for position, (batch, made) in enumerate(steps)
    ]
    assert [one["bulk"] for one in migrations.current_decisions(records)] == [False, False, True, True, False]
    assert not any(one["bulk"] for one in migrations.current_decisions([record | {"bulk": 0} for record in records]))
