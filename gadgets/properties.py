"""Typed dataclass fields as properties: set from text, checked, and listed."""

import dataclasses
import difflib
import math
import types
from collections.abc import Iterable, Mapping
from typing import Any, Literal, get_args, get_origin, get_type_hints

_TRUTH = {"true": True, "1": True, "yes": True, "on": True, "false": False, "0": False, "no": False, "off": False}


def setting(default: Any, doc: str, low: float | None = None, high: float | None = None) -> Any:
    """A field with its line in the reference and, for a number, its range."""
    return dataclasses.field(default=default, metadata={"doc": doc, "range": None if low is None else (low, high)})


def properties_of(kind: Any) -> dict[str, dataclasses.Field[Any]]:
    """By name. A field that would be a Python keyword ends in an underscore, and its property does not."""
    return {field.name.removesuffix("_"): field for field in dataclasses.fields(kind) if field.init}


def unknown(what: str, name: str, known: Iterable[str]) -> ValueError:
    """The error for a name that is not among `known`."""
    known = sorted(known)
    close = difflib.get_close_matches(name[:100], known, 1)
    hint = f"did you mean {close[0]}?" if close else f"there are: {', '.join(known)}" if known else "there are none"
    return ValueError(f"unknown {what} {name[:100]!r}; {hint}")


def parse_properties(kind: Any, texts: Mapping[str, str]) -> dict[str, Any]:
    """The keyword arguments of the dataclass `kind` that `texts` spell."""
    fields, hints, values = properties_of(kind), get_type_hints(kind), {}
    for name, text in texts.items():
        if name not in fields:
            raise unknown(f"{kind.__name__} property", name, fields)
        hint = hints[fields[name].name]
        try:
            values[fields[name].name] = _parse(text.strip(), hint)
        except (KeyError, ValueError):
            raise ValueError(f"{kind.__name__}.{name} takes {describe(hint)}, not {text[:100]!r}") from None
    return values


def _parse(text: str, hint: Any) -> Any:
    origin, choices = get_origin(hint), get_args(hint)
    if origin is types.UnionType:  # X | None
        return None if text.lower() in ("", "auto") else _parse(text, choices[0])
    if origin is Literal:
        return {choice.lower(): choice for choice in choices}[text.lower()]
    if origin is tuple:
        return tuple(_parse(part.strip(), choices[0]) for part in text.split(",") if part.strip())
    if hint is bool:
        return _TRUTH[text.lower()]
    if hint in (int, float):
        number = float(text)
        if not math.isfinite(number) or hint(number) != number:
            raise ValueError(text)
        return hint(number)
    return text


def takes_text(hint: Any) -> bool:
    """Whether the type admits free text, which may name a file, rather than only numbers, truths and fixed choices."""
    origin = get_origin(hint)
    if origin in (types.UnionType, tuple):
        return takes_text(get_args(hint)[0])
    return origin is not Literal and hint not in (bool, int, float)


def describe(hint: Any) -> str:
    origin, choices = get_origin(hint), get_args(hint)
    if origin is types.UnionType:
        return f"{describe(choices[0])} or auto"
    if origin is Literal:
        return " or ".join(choices)
    if origin is tuple:
        return f"a list with commas, each {describe(choices[0])}"
    return {bool: "true or false", int: "a whole number", float: "a number"}.get(hint, "a name")


def check_ranges(instance: Any) -> None:
    for name, field in properties_of(instance).items():
        value, bounds = getattr(instance, field.name), field.metadata.get("range")
        if bounds and value is not None and not bounds[0] <= value <= bounds[1]:
            raise ValueError(f"{type(instance).__name__}.{name} is {value}; it must be from {bounds[0]} to {bounds[1]}")
