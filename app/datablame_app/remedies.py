"""The engine's remedies in a front end's own terms: a flag on the command line, and a field in the dashboard."""

import shlex

from datablame import Error
from datablame.remarks import Remark, Remedy, Wording, worded

_UPLOAD_FIELDS = frozenset({"sheet", "test_sheet", "encoding", "parameters", "activation"})
_ESTIMATOR_OPTIONS = frozenset({"normalise", "refits", "form", "dense", "iterations"})


def in_words(message: object, wording: Wording) -> str:
    """A remark or an error with its remedies in these terms. Anything else is shown as it is."""
    return worded(message.parts, wording) if isinstance(message, Remark | Error) else str(message)


def as_flag(remedy: Remedy) -> str:
    flag = f"--{remedy.setting.replace('_', '-')}"
    if remedy.value is ...:
        return f"set {flag}"
    if remedy.value is True:
        return f"pass {flag}"
    return f"pass {flag} {'none' if remedy.value is None else shlex.quote(str(remedy.value))}"


def as_field(remedy: Remedy) -> str:
    if remedy.setting == "trust":
        return 'tick "I trust this file"'
    if remedy.setting == "header" and remedy.value is not ...:
        header = '"No header"' if remedy.value is None else f"the header on line {remedy.value + 1}"
        return f"upload it with {header}"
    name = f'"{remedy.setting.replace("_", " ").capitalize()}"'
    place = "in Settings"
    if remedy.setting in _ESTIMATOR_OPTIONS:
        place = "under Options"
    elif remedy.setting in _UPLOAD_FIELDS | {"header"}:
        place = "when you upload it"
    if remedy.value is True:
        return f"tick {name} {place}"
    return f"set {name} {place}" if remedy.value is ... else f"set {name} to {remedy.value} {place}"
