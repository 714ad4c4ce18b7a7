"""Items and results as JSON, within the limits."""

from typing import Any

from pydantic_core import from_json, to_json

from fairlane_contracts import limits
from fairlane_contracts.errors import InputError, one_line

# Too short to break any limit, since each level takes two brackets.
PLAIN_BYTES = 2 * limits.NESTING


def encode_value(value: object, max_bytes: int) -> bytes:
    """Return one line of JSON. NaN, infinity and pandas' missing values become null."""
    try:
        try:
            encoded = to_json(value, inf_nan_mode="null", fallback=_as_plain_data)
        except ValueError as error:
            if "cannot be interpreted as an integer" not in str(error):
                raise
            encoded = to_json(_without_nat(value), inf_nan_mode="null", fallback=_as_plain_data)
    except (ValueError, RecursionError) as error:
        raise InputError(f"cannot be written as JSON: {one_line(error)}") from None
    if len(encoded) > PLAIN_BYTES:
        check_limits(encoded, max_bytes)
    return encoded


def check_limits(encoded: bytes, max_bytes: int) -> None:
    if len(encoded) > max_bytes:
        raise InputError(f"is {len(encoded):,} bytes, over the limit of {max_bytes:,}")
    # Length and brackets clear nearly every value without parsing it.
    may_be_deep = encoded.count(b"[") + encoded.count(b"{") > limits.NESTING
    if not may_be_deep and len(encoded) < limits.INTEGER_DIGITS:
        return
    try:
        value = from_json(encoded)
    except ValueError as error:
        if "number out of range" in str(error):
            raise InputError(f"has an integer of over {limits.INTEGER_DIGITS:,} digits") from None
        # Whoever reads the value reports any other fault.
        is_deep = "recursion limit" in str(error)
    else:
        is_deep = may_be_deep and _is_too_deep(value)
    if is_deep:
        raise InputError(f"is nested deeper than the limit of {limits.NESTING} levels")


def _is_too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(limits.NESTING):
        level = [
            child
            for parent in level
            if isinstance(parent, dict | list)
            for child in (parent.values() if isinstance(parent, dict) else parent)
        ]
    return any(isinstance(value, dict | list) for value in level)


def _as_plain_data(value: Any) -> Any:
    # NumPy's and pandas' values, which batch work returns all the time.
    kind = type(value).__name__
    if hasattr(value, "tolist"):
        return value.tolist()
    if kind == "NAType":
        return None
    hint = '; use .to_dict("records")' if kind == "DataFrame" else ""
    raise TypeError(f"{kind} is not a JSON value or a pydantic model{hint}")


def _without_nat(value: Any) -> Any:
    """pandas' missing date passes for a datetime, so it never reaches the fallback."""
    if isinstance(value, dict):
        return {key: _without_nat(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_without_nat(inner) for inner in value]
    return None if type(value).__name__ == "NaTType" else value
