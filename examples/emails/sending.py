"""Sends the emails through a provider that limits its rate, so that each goes exactly once.

An item can run twice, and no queue can prevent that. So each email carries its item's idempotency
key, and the provider drops a key that it has seen.
"""

import os
import smtplib
from collections.abc import Iterator
from contextlib import suppress
from email import message_from_string, policy
from email.message import EmailMessage

from emails import SHOP, Invoice, render_campaign, render_receipt

import fairlane

HOST = os.environ.get("SMTP_HOST", "127.0.0.1")
PORT = int(os.environ.get("SMTP_PORT", "8025"))


def connect() -> Iterator[smtplib.SMTP]:
    """Each slot enters this once."""
    provider = smtplib.SMTP(HOST, PORT, local_hostname="shop.example", timeout=20)
    yield provider
    with suppress(OSError):
        provider.quit()


def send_campaign(item: Invoice) -> str:
    return _send(message_from_string(render_campaign(item).body, policy=policy.default))


def send_receipt(item: Invoice) -> str:
    receipt = render_receipt(item)
    message = EmailMessage()
    message["From"], message["To"], message["Subject"] = SHOP, receipt.to, receipt.subject
    message.set_content(receipt.body)
    return _send(message)


def _send(message: EmailMessage) -> str:
    context = fairlane.context()
    provider: smtplib.SMTP = context.setup
    message["Message-ID"] = f"<{context.idempotency_key}@shop.example>"
    try:
        provider.send_message(message)
    except smtplib.SMTPServerDisconnected:
        provider.connect(HOST, PORT)
        provider.ehlo()
        raise fairlane.Retry("the provider had hung up", after=0) from None
    except smtplib.SMTPRecipientsRefused as refusal:
        raise _verdict(*next(iter(refusal.recipients.values()))) from None
    except smtplib.SMTPDataError as refusal:
        raise _verdict(refusal.smtp_code, refusal.smtp_error) from None
    return str(message["To"])


def _verdict(code: int, text: bytes | str) -> Exception:
    """In SMTP, 4xx means later and 5xx means never."""
    reason = f"{code} {text.decode(errors='replace') if isinstance(text, bytes) else text}"
    return fairlane.Retry(reason, after=1) if code < 500 else fairlane.Fail(reason)
