"""The Jobs page's form: drawn from the commands' descriptions, and read back as an order."""

from __future__ import annotations

import csv
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from distalign.cluster.order import INPUT, OUTPUT, SETTING, Order
from distalign.errors import UsageError
from distalign.settings import Option
from distalign.verbs.table import VERBS

_NAMES = "|".join(sorted({name for verb in VERBS.values() for name in verb.options()}))
_FLAG = re.compile(rf"(?<!\S)--({_NAMES.replace('_', '-')})(?![\w/-])")
_KEYWORD = re.compile(rf"(?<!\S)(?=\w+_)({_NAMES})(?![\w/-]|\.\w)")


def label(name: str) -> str:
    """That of a setting's field."""
    return re.sub("[_-]", " ", name).capitalize()


def in_form_words(message: str) -> str:
    """A command's message, naming the form's fields where it named options."""
    for pattern in (_FLAG, _KEYWORD):
        message = pattern.sub(lambda found: f"“{label(found[1])}”", message)
    return message.replace("such as -o ", "such as ").replace("run the same command again", "retry")


def described() -> dict[str, Any]:
    """What the browser needs in order to draw each command's fields."""
    return {
        name: {
            "about": verb.about,
            "reads": verb.reads,
            "writes": verb.writes,
            "many": verb.many,
            "options": [
                {
                    "name": key,
                    "label": label(key),
                    "kind": option.kind.__name__,
                    "many": option.many,
                    "help": in_form_words(option.help),
                    "choices": option.choices,
                    "methods": option.methods,
                    "default": default,
                }
                for key, (option, default) in verb.options().items()
            ],
        }
        for name, verb in VERBS.items()
    }


def read(fields: Mapping[str, str]) -> Order:
    """The order in a filled form, not yet checked. An empty setting is the default.

    Several paths in one field have a line each.
    """
    name = fields.get("command", "")
    if name not in VERBS:
        raise UsageError(f"no command {name!r}; there are {', '.join(VERBS)}")
    options, values = VERBS[name].options(), {}
    for field, text in fields.items():
        key = field.removeprefix(SETTING)
        if key != field and text.strip():
            values[key] = _value(options[key][0], text) if key in options else text
    return Order(name, _lines(fields.get(INPUT, "")), fields.get(OUTPUT) or None, values)


def _lines(text: str) -> list[str]:
    return [line.strip() for line in text.splitlines() if line.strip()]


def _value(option: Option, text: str) -> Any:
    if not option.many:
        return _single(option, text)
    if option.kind is Path:
        return _lines(text)
    (words,) = csv.reader([re.sub(r"[\t\r\n]", " ", text)], delimiter=" ")  # "a name" may be quoted
    return [_single(option, word) for word in words if word]


def _single(option: Option, text: str) -> Any:
    """Text that does not convert stays text, for the setting's own check to explain."""
    if option.kind is bool:
        return {"true": True, "false": False}.get(text, text)
    try:
        return text if option.kind is Path else option.kind(text)
    except ValueError:
        return text
