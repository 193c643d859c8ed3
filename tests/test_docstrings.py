"""`help()` is enough: every public member says what it takes, gives and raises."""

import dataclasses
import inspect
import re

import pytest

import datablame

CLASSES = {name: getattr(datablame, name) for name in datablame.__all__}
MEMBERS = {
    f"{owner}.{name}": getattr(cls, name)
    for owner, cls in CLASSES.items()
    for name, member in vars(cls).items()
    if not name.startswith("_") and (inspect.isroutine(member) or isinstance(member, property))
}
PUBLIC = CLASSES | MEMBERS


def section(member, title):
    found = re.search(rf"^{title}:\n((?:    .*\n?)+)", inspect.cleandoc(member.__doc__), re.MULTILINE)
    return found[1] if found else ""


def entries(member, title):
    return re.findall(r"^    \**(\w+): \S", section(member, title), re.MULTILINE)


def arguments(function):
    # `Study` takes `**unknown` only to refuse a misspelt keyword helpfully.
    return [name for name in inspect.signature(function).parameters if name not in ("self", "unknown")]


@pytest.mark.parametrize("member", PUBLIC.values(), ids=PUBLIC)
def test_docstring_describes_each_argument_field_result_and_error(member):
    assert member.__doc__.splitlines()[0].endswith(".")
    assert set(entries(member, "Raises")) <= {name for name in CLASSES if name.endswith("Error")}
    if dataclasses.is_dataclass(member):
        fields = [field.name for field in dataclasses.fields(member) if not field.name.startswith("_")]
        assert entries(member, "Attributes") == fields
    elif member is datablame.Study:
        assert entries(member, "Args") == arguments(member)
    elif inspect.isroutine(member) and callable(member):  # A cached property counts as a routine.
        assert entries(member, "Args") == arguments(member)
        assert bool(section(member, "Returns")) == (inspect.signature(member).return_annotation is not None)


def test_what_a_study_returns_is_public():
    returned = [inspect.signature(member).return_annotation for member in MEMBERS.values() if callable(member)]
    ours = {kind for kind in returned if getattr(kind, "__module__", "").startswith("datablame")}
    assert datablame.Influence in ours
    assert ours <= set(CLASSES.values())
