"""Strict conversion of parsed JSON to frozen dataclasses."""

from dataclasses import MISSING, fields, is_dataclass
from math import isnan
from types import NoneType, UnionType
from typing import Any, TypeVar, get_args, get_origin

from gengoal.errors import InputError

Record = TypeVar("Record")
_TYPE_NAMES = {int: "an integer", float: "a number", str: "a string", bool: "true or false"}


def parse_record(record_type: type[Record], values: Any, location: str) -> Record:
    """Build a `record_type` from `values`, raising `InputError` for an unknown, missing or mistyped key.

    `location` names `values` in messages. Fields are scalars, dataclasses, `tuple[T, ...]` or `T | None`.
    A field whose type has `from_json` validates itself.
    """
    if not isinstance(values, dict):
        raise InputError(f"{location} must be an object, got {values!r:.60}")
    known = {field.name: field for field in fields(record_type)}  # type: ignore[arg-type]
    if unknown := [key for key in values if key not in known]:
        raise InputError(f"{location} has the unknown key {unknown[0]!r:.60}; the keys are {', '.join(known)}")
    if missing := [name for name, field in known.items() if field.default is MISSING and name not in values]:
        raise InputError(f"{location} lacks the key {missing[0]!r}")
    return record_type(
        **{key: _parse_value(known[key].type, each, f"{location}: {key}") for key, each in values.items()}
    )


def _parse_value(expected_type: Any, value: Any, location: str) -> Any:
    if isinstance(expected_type, UnionType):
        (inner_type,) = (option for option in get_args(expected_type) if option is not NoneType)
        return None if value is None else _parse_value(inner_type, value, location)
    if get_origin(expected_type) is tuple:
        if not isinstance(value, list):
            raise InputError(f"{location} must be a list, got {value!r:.60}")
        return tuple(_parse_value(get_args(expected_type)[0], item, location) for item in value)
    if hasattr(expected_type, "from_json"):
        return expected_type.from_json(value)
    if isinstance(expected_type, type) and is_dataclass(expected_type):
        return parse_record(expected_type, value, location)
    valid_types = (int, float) if expected_type is float else (expected_type,)
    if type(value) not in valid_types or (isinstance(value, float) and isnan(value)):
        raise InputError(f"{location} must be {_TYPE_NAMES[expected_type]}, got {value!r:.60}")
    return value
