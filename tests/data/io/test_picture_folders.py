import io
import zipfile

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import datablame
from datablame import Study
from datablame.data import limits, pictures
from tests import examples


def suspect(study):
    return study.label_issues()["score"].idxmax()


def unpacked(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


@pytest.mark.parametrize("pack", [examples.zipped, unpacked])
def test_class_folders_as_people_pack_them(pack, tmp_path):
    files = examples.photos() | {
        "red/big.JPG": examples.picture("red", size=(900, 500), kind="JPEG"),
        "red/cmyk.jpeg": examples.picture("red", mode="CMYK", kind="JPEG"),
        "green/a.webp": examples.picture("green", mode="RGBA", kind="WEBP"),
        "green/palette.png": examples.picture("green", mode="P"),
        "green/broken.png": examples.picture("green")[:200],
        "green/._a.png": b"litter",
        ".DS_Store": b"litter",
        "notes.txt": b"hello",
    }
    files = {f"photos/{name}": content for name, content in files.items()} | {"__MACOSX/photos/red/._1.png": b""}
    study = Study(None, pack(tmp_path / ("a.zip" if pack is examples.zipped else "a"), files))
    issues = study.label_issues()
    assert (len(issues), issues.index[issues["flagged"]].tolist()) == (64, ["photos/red/0.png"])
    assert "photos/green/broken.png" in study.notices[0] and "raw pixels" in study.notices[-1]
    assert isinstance(study.influence().helpful(1)["picture"].iloc[0], bytes)


def test_train_and_test_folders_are_the_split(tmp_path):
    files = {f"{'test' if '/1' in name else 'Train'}/{name}": content for name, content in examples.photos().items()}
    targets = Study(None, examples.zipped(tmp_path / "a.zip", files)).predictions().index
    assert set(targets) == {name for name in files if name.startswith("test")}


def test_a_picture_is_kept_upright_and_sixteen_bits_keep_their_contrast():
    exif, stream = Image.Exif(), io.BytesIO()
    exif[274] = 6
    assert pictures.opened(
        pictures.reduced(examples.picture("red", size=(40, 20), kind="JPEG", exif=exif), "a")
    ).size == (
        20,
        40,
    )
    Image.fromarray(np.arange(0, 64000, 1000, np.uint16).reshape(8, 8)).save(stream, "PNG")
    assert len(np.unique(pictures.opened(pictures.reduced(stream.getvalue(), "a")))) == 64


@pytest.mark.parametrize("where", ["beside", "inside", "apart"])
def test_a_table_of_file_names(where, tmp_path):
    photos = examples.photos()
    files = {f"images/{name.replace('/', '-')}": content for name, content in photos.items()}
    table = pd.DataFrame({"file": [name[7:] for name in files], "colour": [name.split("/")[0] for name in photos]})
    table.loc[60] = ["../outside.png", "red"]
    (tmp_path / "outside.png").write_bytes(examples.picture("red"))
    listed = files | {"labels.csv": table.to_csv(index=False).encode()}
    study = {
        "beside": lambda: Study(None, unpacked(tmp_path / "set", listed) / "labels.csv"),
        "inside": lambda: Study(None, examples.zipped(tmp_path / "a.zip", listed)),
        "apart": lambda: Study(None, table, images=examples.zipped(tmp_path / "a.zip", files)),
    }[where]()
    assert (suspect(study), len(study.label_issues())) == (40, 60)
    assert any("outside.png" in notice for notice in study.notices)
    study.export(tmp_path / "out.csv", relabel={40: "blue"})
    table.loc[40, "colour"] = "blue"
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "out.csv"), table)


def test_an_npz_goes_in_and_comes_back(tmp_path):
    x, y = (
        np.stack([np.asarray(pictures.opened(one)) for one in examples.photos().values()]),
        np.repeat(np.arange(3, dtype="uint8"), 20),
    )
    np.savez(tmp_path / "a.npz", x_train=x[::2], y_train=y[::2], x_test=x[1::2], y_test=y[1::2])
    study = Study(None, tmp_path / "a.npz")
    assert (suspect(study), len(study.predictions())) == (20, 30)
    study.export(tmp_path / "b.npz", [0], {20: 0})
    with np.load(tmp_path / "b.npz") as after:
        assert (after["y_train"][19], after["y_train"].dtype, len(after["y_test"])) == (0, "uint8", 30)
        np.testing.assert_array_equal(after["x_train"], x[2::2])


def test_a_corrected_zip_moves_the_picture_and_a_saved_study_needs_no_encoder(tmp_path, monkeypatch):
    files = examples.photos()
    study = Study(None, examples.zipped(tmp_path / "a.zip", files))
    study.save(tmp_path / "study")
    monkeypatch.setenv("DATABLAME_ENCODER", str(tmp_path / "gone"))
    again = Study.open(tmp_path / "study")
    np.testing.assert_allclose(again.influence().values, study.influence().values)
    again.export(tmp_path / "b.zip", ["green/1.png"], {"red/0.png": "blue"})
    files["blue/0-red.png"], _ = files.pop("red/0.png"), files.pop("green/1.png")
    with zipfile.ZipFile(tmp_path / "b.zip") as after:
        assert {name: after.read(name) for name in after.namelist()} == files
    assert not again.corrected(relabel={"red/0.png": "blue"}).label_issues()["flagged"].any()


@pytest.mark.parametrize(
    ("limit", "value"),
    [("MAX_FILES", 59), ("MAX_ARCHIVE_BYTES", 1000), ("MAX_PIXELS", 400), ("MAX_PICTURE_BYTES", 100)],
)
def test_each_limit_is_enforced(limit, value, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, limit, value)
    with pytest.raises(datablame.TooLargeError):
        Study(None, examples.zipped(tmp_path / "a.zip", examples.photos()))


def test_names_that_point_outside_are_ignored_and_nothing_is_unpacked(tmp_path):
    files = examples.photos() | dict.fromkeys(
        ["../up/a.png", f"{tmp_path}/absolute/a.png", "..\\up\\b.png"], examples.picture("red")
    )
    assert len(Study(None, examples.zipped(tmp_path / "a.zip", files)).label_issues()) == 60
    assert not list(tmp_path.rglob("*.png"))


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"a/1.png": examples.picture("red")}, "one folder"),
        ({"a.txt": b""}, "no pictures"),
        ({"a/1.png": b"", "b/1.png": b""}, "None of"),
    ],
)
def test_an_unusable_archive_says_why(files, words, tmp_path):
    with pytest.raises(datablame.DataError, match=words):
        Study(None, examples.zipped(tmp_path / "a.zip", files))
