"""Decodes messages, and sets aside with its reason any that cannot be used."""

import logging
import re
from functools import cache, partial
from typing import Any

from pydantic import TypeAdapter, ValidationError

from fairlane_contracts import limits
from fairlane_contracts.errors import one_line
from fairlane_contracts.topics import Topic
from fairlane_runtime.outages import despite_outages
from fairlane_runtime.transport import (
    REASON_ATTRIBUTE,
    SOURCE_ATTRIBUTE,
    Lease,
    Message,
    Transport,
)

log = logging.getLogger("fairlane")

# Pub/Sub's limit on the value of an attribute.
REASON_BYTES = 1024
# The second is set by Google's clients.
TRACE_ATTRIBUTES = ("traceparent", "googclient_traceparent")
TRACEPARENT = re.compile(r"[0-9a-f]{2}-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}")


def decode(lease: Lease) -> Any:
    """Return the message's event, or raise ValueError. An untyped topic gives the message."""
    topic = lease.subscription.topic
    if topic.events is None:
        return lease.message
    event = _adapter(topic).validate_json(lease.message.body)
    attributes = lease.message.attributes
    given = [event.traceparent, *map(attributes.get, TRACE_ATTRIBUTES)]
    valid = next((text for text in given if text and TRACEPARENT.fullmatch(text)), None)
    return event if valid == event.traceparent else event.model_copy(update={"traceparent": valid})


def is_from_a_later_release(lease: Lease, error: ValueError) -> bool:
    """Services ignore each other's new kinds of event. A producer's is more likely a mistake."""
    kinds = (
        [fault["type"] for fault in error.errors()] if isinstance(error, ValidationError) else []
    )
    return lease.subscription.topic.may_grow and kinds == ["union_tag_invalid"]


@cache
def _adapter(topic: Topic) -> TypeAdapter[Any]:
    return TypeAdapter(topic.events)


async def set_aside(transport: Transport, lease: Lease, cause: Exception) -> None:
    """Copy the message to the dead letters. The caller then acks it."""
    subscription = lease.subscription
    reason = one_line(cause).encode(errors="replace")[:REASON_BYTES].decode(errors="ignore")
    log.warning("set aside a message from %s: %s", subscription.name, reason)
    if subscription.dead_letters:
        attributes = {SOURCE_ATTRIBUTE: subscription.name, REASON_ATTRIBUTE: reason}
        message = Message(lease.message.body[: limits.MESSAGE_BYTES], attributes)
        await despite_outages(partial(transport.publish, subscription.dead_letters, [message]))
