"""Models as bytes. Nothing here runs code from a file unless the caller trusts it."""

import io
import re
import warnings
import zipfile
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import cloudpickle
import joblib

from datablame.errors import HOW_TO_TRUST, Error, ModelError, TooLargeError, TrustError, first_line, listing
from datablame.models import skops_files
from datablame.models.trees import booster_files

MAX_BYTES = 2_000_000_000
MAX_UNPACKED_BYTES = 8_000_000_000
NET_SUFFIXES = (".pt", ".pth", ".bin", ".ckpt", ".safetensors", ".pt2")
SUFFIXES = (".skops", ".joblib", ".pkl", ".pickle", *booster_files.SUFFIXES, *NET_SUFFIXES, ".onnx")
# A pickle, or one compressed by joblib with zlib, gzip, bzip2, xz or lzma.
_PICKLE_STARTS = (b"\x80", b"\x78", b"\x1f\x8b", b"BZ", b"\xfd7zXZ", b"\x5d\x00")

Unpickle = Callable[[bytes], Any]


@dataclass(frozen=True)
class Loaded:
    model: Any
    notices: list[str] = field(default_factory=list)


def load(path: Path, trust: bool) -> Loaded:
    if not path.is_file():
        raise ModelError(f"There is no model file at {path}; check the path.")
    if path.stat().st_size > MAX_BYTES:
        raise TooLargeError(f"{path.name} is over {MAX_BYTES / 1e9:.0f} GB; use a smaller model.")
    return loads(path.read_bytes(), path.name, trust)


def _unpickle_with_joblib(content: bytes) -> Any:
    return joblib.load(io.BytesIO(content))


def loads(content: bytes, name: str, trust: bool, *, unpickle: Unpickle = _unpickle_with_joblib) -> Loaded:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            model = _parse(content, name, trust, unpickle=unpickle)
        except Error:
            raise
        except Exception as error:  # A damaged or foreign file can fail in any way at all.
            raise _explained(error, name) from error
    versions = {getattr(warning.message, "original_sklearn_version", None) for warning in caught} - {None}
    notices = [
        f"The model was saved by scikit-learn {version}, which is not the one installed." for version in versions
    ]
    return Loaded(model, notices)


def is_net(model: Any) -> bool:
    """By name, so that asking neither loads torch nor meets it half loaded by another thread."""
    return any(kind.__module__ == "torch.nn.modules.module" for kind in type(model).__mro__)


def dumps(model: Any) -> tuple[str, bytes]:
    """A suffix and the content: a form that opens without trust if there is one, else a pickle with its code."""
    if is_net(model):
        from datablame.models.torch import files as net_files

        suffix, content = ".pt", net_files.dumps_if_safe(model)
    else:
        suffix, content = ".skops", skops_files.dumps_if_safe(model)
    if content is not None:
        return suffix, content
    try:
        return ".pkl", cloudpickle.dumps(model)
    except Exception as error:
        raise ModelError(f"The model cannot be saved ({first_line(error)}); remove that part of it.") from error


def _parse(content: bytes, name: str, trust: bool, *, unpickle: Unpickle) -> Any:
    members = zipfile.ZipFile(io.BytesIO(content)).infolist() if content.startswith(b"PK") else []
    if sum(member.file_size for member in members) > MAX_UNPACKED_BYTES:
        raise TooLargeError(f"{name} unpacks to over {MAX_UNPACKED_BYTES / 1e9:.0f} GB; use a smaller model.")
    if any(member.filename == "schema.json" for member in members):
        strangers = skops_files.unknown_types(content)
        if strangers and not trust:
            raise TrustError(
                f"{name} holds {listing(strangers, 3)}, which could run code; if you know where it came from, "
                f"{HOW_TO_TRUST}."
            )
        model = skops_files.loads(content)
        if not trust and (setting := skops_files.reaches_outside(model)) is not None:
            raise TrustError(
                f"{name} has the setting {setting!r}, which reaches outside the model; save it without that or, if you "
                f"know where it came from, {HOW_TO_TRUST}."
            )
        return model
    if (kind := booster_files.kind_of(content)) is not None:
        return booster_files.loads(content, kind)
    if members or content[8:10] == b'{"' or name.lower().endswith(".onnx"):
        from datablame.models.torch import files as net_files

        if name.lower().endswith(".onnx"):
            raise net_files.foreign(name, "ONNX")
        return net_files.loads(content, name, trust)
    if content.startswith(_PICKLE_STARTS):
        if not trust:
            raise TrustError(
                f"{name} is a pickle, which runs code when it is opened; save the model with skops or, if you "
                f"know where it came from, {HOW_TO_TRUST}."
            )
        return unpickle(content)
    raise ModelError(f"{name} is damaged or is not a model file; save the model again with skops, joblib or torch.")


def _explained(error: Exception, name: str) -> ModelError:
    if isinstance(error, ModuleNotFoundError):
        return ModelError(
            f"{name} needs the package {error.name!r}, which is not installed; install it beside datablame."
        )
    missing = re.search(
        r"Can't get attribute '(.+?)' on <module '(.+?)'|module '(.+?)' has no attribute '(.+?)'", str(error)
    )
    if isinstance(error, AttributeError) and missing:
        what, module = missing[1] or missing[4], missing[2] or missing[3]
        remedy = "call study.show() where it is defined, or save the model with cloudpickle"
        if module.startswith("sklearn"):
            remedy = "install the scikit-learn version that saved it, or save it again with this one"
        return ModelError(f"{name} needs {what!r} from {module}, which the file does not hold; {remedy}.")
    return ModelError(
        f"{name} could not be loaded ({first_line(error)}); save the model again with skops, joblib or torch."
    )
