"""What the upload form may offer, and opening the files that it gets.

Compiled code trusts what it reads, so a malformed file can end the process. A model or a saved study is therefore read
by a worker first, and so is a table on a shared server, where the caller names its `owner`.
"""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any, Protocol

from datablame.context import study_file
from datablame.context.definition import StudyDefinition
from datablame.context.study_context import StudyContext
from datablame.data.column_roles import TASKS
from datablame.data.io import table_files
from datablame.data.io.files import as_file_name
from datablame.data.io.loading import as_source, train_and_test
from datablame.data.io.source import Reading, Source
from datablame.errors import ModelError, StorageError
from datablame.jobs.queue import SERVER_QUEUE
from datablame.models.definition import ModelArguments, ModelSettings
from datablame.models.model_loading import from_arguments
from datablame.models.pipeline.parts import LABEL_TRANSFORMS
from datablame.models.recipe import ACTIVATIONS, OPTIMIZERS
from datablame.models.registry import file_suffixes
from datablame.models.torch.family import SUFFIXES as NET_SUFFIXES
from datablame.models.torch.huggingface.family import SUFFIXES as TRANSFORMER_SUFFIXES
from datablame.models.trees.family import SUFFIXES as BOOSTER_SUFFIXES
from datablame.models.user_model import DEFAULT_MODELS, UserModel

FILE_TYPES: dict[str, tuple[str, ...]] = {
    "table": tuple(table_files.SUFFIXES),
    "data": (*table_files.SUFFIXES, ".zip", ".npz"),
    "numbers": (*table_files.SUFFIXES, ".npy"),
    "model": tuple(file_suffixes()),
    "network": tuple(NET_SUFFIXES),
    "transformer": TRANSFORMER_SUFFIXES,
    "booster": tuple(BOOSTER_SUFFIXES),
}
"""The suffixes of each kind of file."""

SETTING_VALUES: dict[str, Sequence[str]] = {
    "task": tuple(TASKS),
    "default_model": tuple(DEFAULT_MODELS),
    "label_transform": tuple(LABEL_TRANSFORMS),
    "activation": tuple(ACTIVATIONS),
    "optimizer": tuple(OPTIMIZERS),
}
"""By the name of the argument of `Study` or `Recipe`."""

_CHECK_SECONDS, _CHECK_BYTES = 60, 2_000_000_000
"""What a worker may take to read a small upload. A larger one gets more."""


class Upload(Protocol):
    @property
    def name(self) -> str: ...
    def getvalue(self) -> bytes: ...


@contextmanager
def on_disk(*uploads: Upload) -> Iterator[list[Path]]:
    """Each in a folder of its own, since two may have one name."""
    with ExitStack() as stack:
        paths = []
        for upload in uploads:
            folder = stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
            paths.append(path := Path(folder) / as_file_name(PurePosixPath(upload.name).name, "upload"))
            try:
                path.write_bytes(upload.getvalue())
            except OSError as error:
                fault = f"{path.name} could not be stored ({error.strerror}); free some disk space."
                raise StorageError(fault) from error
        yield paths


def sheets_in(upload: Upload) -> list[str]:
    """The names of a workbook's sheets. Any other file has none."""
    if not upload.name.lower().endswith(table_files.EXCEL):
        return []
    with on_disk(upload) as [path]:
        return table_files.sheet_names(path)


def read_data(upload: Upload, data_name: str, owner: str, reading: Reading | None = None) -> Source:
    with on_disk(upload) as paths:
        read = partial(as_source, paths[0], data_name, reading=reading)
        if owner:
            check_in_worker(read, paths)
        return read()


def read_train_and_test(
    train: Upload, test: Upload | None, owner: str, reading: Reading, test_sheet: str | None
) -> tuple[Source, Source | None]:
    with on_disk(train, *filter(None, [test])) as paths:
        read = partial(train_and_test, *paths, reading=reading, test_sheet=test_sheet)
        if owner:
            check_in_worker(read, paths)
        return read()


def read_model(
    model: Upload | None,
    *,
    trust: bool,
    architecture: Upload | None = None,
    checkpoints: Sequence[Upload] = (),
    **others: Any,
) -> UserModel:
    with ExitStack() as stack:
        model_path = None if model is None else stack.enter_context(on_disk(model))[0]
        architecture_path = None if architecture is None else stack.enter_context(on_disk(architecture))[0]
        checkpoint_paths = stack.enter_context(on_disk(*checkpoints))
        companions = ModelArguments(architecture=architecture_path, checkpoints=checkpoint_paths, **others)
        load = partial(from_arguments, model_path, companions, ModelSettings(), trust=trust)
        if model_path is not None:
            check_in_worker(load, [model_path, *checkpoint_paths], model_path.name)
        return load()


def read_study(upload: Upload, trust: bool) -> StudyDefinition:
    with on_disk(upload) as [path]:
        check_in_worker(partial(_open, path, trust), [path])
        return study_file.load(path, trust)


def check_model(definition: StudyDefinition, trust: bool) -> None:
    """Have a worker try the model on the rows."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        path = Path(folder) / "study"
        study_file.save(replace(definition, train=replace(definition.train, original=None)), path)
        check_in_worker(partial(_open, path, trust), [path], "the model")


def check_in_worker(read: Callable[[], object], paths: Sequence[Path], name: str | None = None) -> None:
    """Raise what `read` raises on these files, or that it took down its process. It must be picklable."""
    size = sum(path.stat().st_size for path in paths)
    outcome = SERVER_QUEUE.dry_run(read, _CHECK_SECONDS + size / 2e6, _CHECK_BYTES + 30 * size)
    if outcome.error:
        raise outcome.failure
    if outcome.state != "done":
        name = name or " or ".join(path.name for path in paths)
        what = "took too long" if outcome.state == "cancelled" else "crashed, or took too much memory"
        raise ModelError(f"Reading {name} {what}, so it is probably damaged; save it again.")


def _open(path: Path, trust: bool) -> None:
    StudyContext(study_file.load(path, trust))
