"""Checks a submission's arguments before any item is read."""

import time
import uuid
from collections.abc import AsyncIterable, Iterable, Mapping
from typing import Any

from pydantic import BaseModel, ValidationError

from fairlane_contracts.errors import InputError, one_line
from fairlane_contracts.events import CancelOrder, SubmitOrder, Switch
from fairlane_contracts.records import Payload

ID_RULE = "an order id is 1 to 200 letters, digits or . _ : @ = + -, and starts with no sign"


def check_order_id(order_id: str) -> None:
    try:
        CancelOrder(order_id=order_id)
    except ValidationError:
        raise InputError(f"{order_id!r:.80} will not do: {ID_RULE}") from None


def check_items(items: object) -> None:
    # These can be iterated, but whoever passes one meant it as a single item.
    single = isinstance(items, str | bytes | Mapping | BaseModel)
    if single or not isinstance(items, Iterable | AsyncIterable):
        kind = type(items).__name__
        raise InputError(f"items must be a list or another iterable of items, not one {kind}")
    if hasattr(items, "columns"):
        raise InputError("a table gives its column names when iterated; pass its rows as dicts")


def empty_order(order_id: str | None, **fields: Any) -> SubmitOrder:
    if order_id is not None:
        check_order_id(order_id)
    try:
        return SubmitOrder(order_id=order_id or uuid.uuid4().hex[:20], **fields)
    except ValidationError as error:
        raise InputError(one_line(error)) from None


def filled(order: SubmitOrder, payload: Payload) -> SubmitOrder:
    return order.model_copy(update=dict(payload))


def switch(kind: type[Switch], task: str) -> Switch:
    try:
        return kind(task=task, issued_at=time.time())
    except ValidationError as error:
        raise InputError(one_line(error)) from None
