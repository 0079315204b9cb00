"""Telling people of incidents, through Apprise."""

import logging
import os
import re
from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import urlencode

from kappaloop.core.digest import digest
from kappaloop.monitoring.incidents import Event, Incident

if TYPE_CHECKING:
    from apprise import Apprise

_SECONDS_TO_SEND = 60
_LONGEST_ID = 80
_TYPES = {"info": "info", "warning": "warning", "critical": "failure"}
# Chat services make mentions and links of these even in plain text.
_LIVE = re.compile(r"@|:(?=//)|www(?=\.)|<(?=[!#])|\](?=\()", re.IGNORECASE)


class AlertMessage(NamedTuple):
    title: str
    body: str


def message_of(incident: Incident, event: Event) -> AlertMessage:
    """The alert to send when an incident fires or is resolved.

    From the traces it takes only a few ids, and perhaps a tool's name.
    """
    state = incident.severity if event == "fired" else "resolved"
    title = f"[{state}] {incident.rule}: incident {incident.number}"
    if event == "resolved":
        lines = [_inert(incident.resolution or ""), incident.cause and f"Cause: {incident.cause}"]
    else:
        examples = ", ".join(f'"{each[:_LONGEST_ID]}"' for each in incident.examples)
        lines = [
            incident.description,
            f"This is about the {incident.kind}. {_inert(incident.finding)}",
            incident.runbook and f"Runbook: {incident.runbook}",
            examples and f"Runs to look at: {_inert(examples)}",
        ]
    return AlertMessage(title, "\n".join(filter(None, lines)))


def channel_problem(channel: str) -> str | None:
    """Why no alert can go to this channel, or None. It makes no request, and never quotes the URL."""
    if not (url := os.environ.get(channel, "").strip()):
        return f"{channel} is not set, so no alert can go there."
    return None if _service(url) else f"{channel} must hold one URL that Apprise knows. Give each its own variable."


def deliver(incidents: Iterable[Incident], channels: Collection[str]) -> Iterable[Incident]:
    """Try every delivery that is due, and yield each incident as it changes.

    The message that an incident has ended is never sent before the one that it began.
    """
    failed = set[str]()
    for incident in incidents:
        for delivery in incident.deliveries:
            # A channel that has just failed is not waited for again, which also keeps its messages in order.
            if delivery.delivered or delivery.channel in failed or delivery.channel not in channels:
                continue
            delivery.attempts += 1
            delivery.delivered = _send(incident, delivery.event, os.environ.get(delivery.channel, "").strip())
            if not delivery.delivered:
                failed.add(delivery.channel)
            yield incident


def _send(incident: Incident, event: Event, url: str) -> bool:
    if url.lower().startswith("pagerduty://"):
        # One key for both messages, so that the second resolves what the first raised.
        key = digest([incident.rule, incident.number, incident.fired_at])
        url += "&" if "?" in url else "?"
        url += urlencode({"action": "map", "dedup": f"kappaloop-{key}"})
    if not (service := url and _service(url)):
        return False
    title, body = message_of(incident, event)
    kind = "success" if event == "resolved" else _TYPES[incident.severity]
    return bool(service.notify(body, title, kind, body_format="text", timeout=_SECONDS_TO_SEND))


def _service(url: str) -> "Apprise | None":
    from apprise import Apprise, AppriseAsset

    # Its log can quote a URL, and its default icons are fetched from a third party.
    logging.getLogger("apprise").propagate = False
    asset = AppriseAsset(app_id="kappaloop", app_desc="kappaloop", app_url="", image_url_mask="", image_url_logo="")
    service = Apprise(asset=asset)
    return service if service.add(url) and len(service) == 1 else None


def _inert(text: str) -> str:
    return _LIVE.sub("\\g<0>\N{ZERO WIDTH SPACE}", "".join(c if c.isprintable() else " " for c in text))
