"""What Windows and macOS do differently, acted out with mocks."""

import ctypes
import io
import os
import subprocess
import sys
import unicodedata
import zipfile
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import lightgbm
import psutil
import pytest
import torch

from datablame import ModelError, StorageError, Study, child_processes
from datablame._service import Draft
from datablame.context import dashboard_launch, kept_studies
from datablame.data.io.files import as_file_name
from datablame.jobs import status
from datablame.models.devices import choose_device
from datablame.models.loading import openmp
from datablame.parallel import pool
from datablame.store import atomic_files, cache
from datablame_app import cli
from tests import examples

TRAIN, TEST = examples.problem(2)
PHOTOS = examples.photos(6)


@pytest.fixture
def held(monkeypatch):
    """Makes a method of `Path` fail some times, as on Windows while another process has the file open."""
    monkeypatch.setattr(atomic_files, "_PAUSES", [0] * len(atomic_files._PAUSES))

    def hold(method, times=10**6, suffix=""):
        real, refusals = getattr(Path, method), iter(range(times))

        def refusing(path, *arguments, **options):
            if path.name.endswith(suffix) and next(refusals, None) is not None:
                raise PermissionError(13, "Access is denied", str(path))
            return real(path, *arguments, **options)

        monkeypatch.setattr(Path, method, refusing)

    return hold


def test_a_status_is_written_read_and_forgotten_while_others_hold_it(held):
    for method in ("replace", "read_bytes", "unlink"):
        held(method, times=3)
    status.write(status.Status("job", "done"))
    assert status.read("job").state == "done"
    status.forget("job")
    assert status.read("job") is None


def test_exporting_over_a_file_that_is_open_in_excel_says_so_and_leaves_it(held, tmp_path):
    folder = tmp_path / "out"
    folder.mkdir()
    (folder / "birds.csv").write_text("old")
    held("replace")
    with pytest.raises(StorageError, match="open in another program"):
        Study(None, examples.birds(), label="species").export(folder / "birds.csv", drop=[1])
    assert [path.read_text() for path in folder.iterdir()] == ["old"]


def test_what_cannot_be_deleted_is_named_and_stops_no_work(held, monkeypatch):
    study_id = kept_studies.add(Study(None, TRAIN)._context.definition)
    held("unlink")
    monkeypatch.setenv("DATABLAME_CACHE_MB", "0.01")
    for number in range(5):
        assert cache.Cache("scope").remember(number, lambda: {"value": 1})["value"] == 1
    for delete in (cache.clear, lambda: kept_studies.delete(study_id)):
        with pytest.raises(StorageError, match="open in another program"):
            delete()


def test_a_child_that_listens_to_its_parent_has_an_empty_standard_input():
    """On Windows, importing SciPy hangs while a thread reads standard input."""
    script = "from datablame.child_processes import *; pipe = pipe_from_parent(); print(os.read(0, 9), pipe.read())"
    printed = subprocess.run([sys.executable, "-c", script], input=b"a\r\n\x1a", capture_output=True, check=True).stdout
    assert printed.strip() == rb"b'' b'a\r\n\x1a'"


def test_on_windows_a_child_is_put_out_of_the_reach_of_ctrl_c(monkeypatch):
    monkeypatch.setattr(child_processes, "sys", SimpleNamespace(platform="win32", executable="python.exe"))
    monkeypatch.setattr(subprocess, "Popen", Mock())
    child_processes.start(["-c", "pass"], {})
    assert subprocess.Popen.call_args.kwargs["creationflags"] == 0x200  # CREATE_NEW_PROCESS_GROUP


def test_show_waits_in_a_way_that_hears_ctrl_c_on_windows(monkeypatch):
    process = Mock(poll=Mock(return_value=None), wait=Mock(side_effect=AssertionError("This never returns.")))
    monkeypatch.setattr(dashboard_launch, "_start", lambda _: dashboard_launch._Server(process, 1234))
    monkeypatch.setattr(dashboard_launch, "time", Mock(sleep=Mock(side_effect=KeyboardInterrupt)))
    assert ":1234/" in Study(None, TRAIN).show(browser=False, wait=True)
    process.terminate.assert_called_once()


def test_a_worker_ends_with_its_parent_though_getppid_never_changes(monkeypatch):
    parent = subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE, stderr=subprocess.DEVNULL)
    monkeypatch.setattr(pool, "os", Mock(getppid=lambda: parent.pid))
    monkeypatch.setattr(pool, "threading", Mock(Thread=lambda target, daemon: Mock(start=target)))
    monkeypatch.setattr(pool, "time", Mock(sleep=lambda _: parent.communicate()))
    pool._exit_with_parent(parent.pid)
    assert not psutil.pid_exists(parent.pid)
    pool.os._exit.assert_called_once()


@pytest.mark.parametrize(
    ("name", "expected"),
    [("run 12:30?.csv", "run 12-30-.csv"), ("AUX.csv", "_AUX.csv"), ("auxin.csv", "auxin.csv"), ("...", "upload")],
)
def test_a_name_becomes_one_that_windows_takes(name, expected):
    assert as_file_name(name, "upload") == expected


def test_an_upload_with_a_long_name_in_another_script_opens():
    content = examples.birds().to_csv(index=False).encode()
    draft = Draft.from_uploads(SimpleNamespace(name="鳥" * 110 + ":1.csv", getvalue=lambda: content), None, None)
    assert draft.definition.train.file.endswith("鳥-1.csv")


def test_a_zip_from_macos_keeps_its_accents_through_an_export(tmp_path):
    path = examples.zipped(tmp_path / "photos.zip", {name.replace("red", "rXXd"): one for name, one in PHOTOS.items()})
    path.write_bytes(path.read_bytes().replace(b"rXXd", "röd".encode()))
    study = Study(None, path)
    study.export(tmp_path / "corrected.zip", drop=["röd/1.png"], relabel={"blue/0.png": "röd"})
    names = zipfile.ZipFile(tmp_path / "corrected.zip").namelist()
    assert {name.partition("/")[0] for name in names} == {"blue", "green", "röd"}
    assert len(names) == len(PHOTOS) - 1


def test_a_table_finds_pictures_whose_accents_macos_stored_apart(tmp_path):
    names = [f"café {number}.png" for number in range(len(PHOTOS))]
    for name, content in zip(names, PHOTOS.values(), strict=True):
        (tmp_path / unicodedata.normalize("NFD", name)).write_bytes(content)
    lines = [f"{name},{path.partition('/')[0]}" for name, path in zip(names, PHOTOS, strict=True)]
    (tmp_path / "table.csv").write_text("\n".join(["file,label", *lines]), "utf-8")
    assert Study(None, tmp_path / "table.csv")._context.definition.train.frame["picture"].notna().all()


def test_output_survives_a_code_page_that_lacks_its_characters(monkeypatch):
    piped = io.TextIOWrapper(io.BytesIO(), "cp1252")
    monkeypatch.setattr(sys, "stdout", piped)
    monkeypatch.setattr(os, "environ", os.environ.copy())
    monkeypatch.setattr(cli, "app", lambda **_: print("−1 鳥", flush=True))
    with pytest.raises(SystemExit):
        cli.main()
    assert piped.buffer.getvalue().strip() == rb"\u22121 \u9ce5"


@pytest.fixture
def thread_limits(monkeypatch):
    """Acts as macOS, and gives a function for the most threads that torch and LightGBM would use."""
    monkeypatch.setattr(openmp, "sys", SimpleNamespace(platform="darwin", modules=sys.modules))
    monkeypatch.setattr(openmp, "threadpool_info", lambda: [{"user_api": "openmp"}] * 2)
    before = torch.get_num_threads()
    torch.set_num_threads(2)

    def limits():
        most = ctypes.c_int()
        lightgbm.basic._LIB.LGBM_GetMaxThreads(ctypes.byref(most))
        return torch.get_num_threads(), most.value

    yield limits
    torch.set_num_threads(before)
    lightgbm.basic._LIB.LGBM_SetMaxThreads(-1)


@pytest.mark.parametrize("use", [lambda: choose_device(None), lambda: Study(None, TRAIN)], ids=["network", "study"])
def test_on_macos_torch_and_lightgbm_together_start_no_threads(use, thread_limits, caplog):
    use()
    assert thread_limits() == (1, 1)
    assert "one thread" in caplog.text


@pytest.mark.parametrize("reason", ["linux", "one runtime", "no booster"])
def test_threads_are_left_alone_where_nothing_clashes(reason, thread_limits, monkeypatch):
    openmp.sys.platform = "linux" if reason == "linux" else "darwin"
    if reason == "one runtime":
        monkeypatch.setattr(openmp, "threadpool_info", lambda: [{"user_api": "openmp"}, {"user_api": "blas"}])
    if reason == "no booster":
        openmp.sys.modules = {"torch": torch}
    choose_device(None)
    assert thread_limits() == (2, -1)


def test_on_macos_lightgbm_is_loaded_without_threads_and_a_missing_openmp_is_named(
    thread_limits, monkeypatch, tmp_path
):
    def without_openmp(model_str):
        assert os.environ["OMP_NUM_THREADS"] == "1"
        raise OSError("dlopen(lib_lightgbm.dylib): Library not loaded: @rpath/libomp.dylib")

    monkeypatch.delenv("OMP_NUM_THREADS")
    monkeypatch.setattr(lightgbm, "Booster", without_openmp)
    (tmp_path / "model.txt").write_text("tree\n")
    with pytest.raises(ModelError, match="brew install libomp"):
        Study(tmp_path / "model.txt", TRAIN)
    assert "OMP_NUM_THREADS" not in os.environ
