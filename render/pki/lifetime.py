"""How long certificates last when the cluster issues them, and how often pods must restart."""

import re
from datetime import timedelta
from functools import cache
from typing import NamedTuple

from render.manifests.resource import Node
from render.pki.validity import LEAF_DAYS, RENEWAL_DAYS

HOUR, DAY = timedelta(hours=1), timedelta(days=1)
YEAR = LEAF_DAYS * DAY
_NUMBER = r"([0-9]{1,9}(?:\.[0-9]{1,9})?)"
_DURATION = re.compile(f"(?:{_NUMBER}h)?(?:{_NUMBER}m)?(?:{_NUMBER}s)?")


class Lifetime(NamedTuple):
    duration: timedelta
    renew_before: timedelta  # so, the least that is left of the one that a starting pod loads
    restart_days: int

    @classmethod
    @cache
    def of(cls, duration: timedelta) -> "Lifetime":
        """In proportion to a year, which renews with 240 days left and restarts every 180."""
        unit = HOUR if duration >= DAY else HOUR / 60
        renew_before = duration * 240 // (LEAF_DAYS * unit) * unit
        return cls(duration, renew_before, max(1, duration * RENEWAL_DAYS // YEAR))

    @classmethod
    def asked_by(cls, spec: Node, restart_days: int) -> "Lifetime":
        """What cert-manager makes of a Certificate's spec, with its defaults."""
        duration = min(parse_duration(spec["duration"].text) or 90 * DAY, 100 * YEAR)
        renew_before = parse_duration(spec["renewBefore"].text)
        if not renew_before or renew_before >= duration:
            percent = spec["renewBeforePercentage"].value
            renew_before = duration * percent / 100 if percent in range(1, 100) else duration / 3
        return cls(duration, renew_before, restart_days)

    @property
    def outlasts_restarts(self) -> bool:
        """With a day to spare, for which Argo CD may keep an earlier render."""
        return self.renew_before >= (self.restart_days + 1) * DAY


def parse_duration(text: str) -> timedelta | None:
    """Hours, minutes and seconds as Go writes them, such as 768h or 1h30m0s."""
    if not text or not (parts := _DURATION.fullmatch(text)):
        return None
    hours, minutes, seconds = (float(part or 0) for part in parts.groups())
    return timedelta(hours=hours, minutes=minutes, seconds=seconds)


def format_duration(duration: timedelta) -> str:
    """As cert-manager writes it back, so that Argo CD sees no difference. An hour is 1h0m0s."""
    minutes, seconds = divmod(int(duration.total_seconds()), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}h{minutes}m{seconds}s" if hours else f"{minutes}m{seconds}s"
