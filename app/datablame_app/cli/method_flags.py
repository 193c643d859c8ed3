"""An estimator's own options, as flags."""

from typing import TYPE_CHECKING, Any

from datablame import OptionError

if TYPE_CHECKING:
    from datablame.estimators.declaration import Option

_BOOLEANS = {"true": True, "yes": True, "false": False, "no": False}


def parse(method: str | None, words: list[str]) -> dict[str, Any]:
    """The options in `--name value` and `--name=value`, as the types that the method declares."""
    from datablame._service import find_estimator

    if method is None:
        if words:
            raise OptionError(f"There is no option {words[0]}; see --help, and give --method before a method's own.")
        return {}
    declared = {option.name: option for option in find_estimator(method).declared_options()}
    pieces = []
    for word in words:
        pieces += word.split("=", 1) if word.startswith("--") else [word]
    options = {}
    while pieces:
        flag = pieces.pop(0)
        option = declared.get(flag.removeprefix("--").replace("-", "_"))
        if option is None or not flag.startswith("--"):
            raise OptionError(f"There is no option {flag} for {method}; `datablame methods` lists its options.")
        if pieces and not pieces[0].startswith("--"):
            text = pieces.pop(0)
        elif option.kind is bool:
            text = "true"
        else:
            text = ""
        options[option.name] = option.checked(_converted(option, text))
    return options


def _converted(option: "Option", text: str) -> object:
    """The text as the option's type. If it is not one it stays text, and the option's check says what it takes."""
    if option.kind is bool:
        return _BOOLEANS.get(text.lower(), text)
    try:
        return option.kind(text)
    except ValueError:
        return text
