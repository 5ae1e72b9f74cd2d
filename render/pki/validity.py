"""When certificates start, renew and end. A stored format: a change re-keys every cluster."""

import hashlib
from datetime import date, timedelta
from typing import NamedTuple

RENEWAL_DAYS = 180
LEAF_DAYS = 365
BACKDATE = timedelta(days=1)  # for clock skew, and for dates typed ahead of UTC
EARLIEST, LATEST = date(2000, 1, 1), date(9000, 1, 1)
_EPOCH = date(1970, 1, 1)


class Validity(NamedTuple):
    """From midnight to midnight, UTC."""

    not_before: date
    not_after: date


def period_start(owner: str, today: date, days: int = RENEWAL_DAYS) -> date:
    """The last day on which this owner renewed. Each owner has its own offset in the cycle."""
    offset = int.from_bytes(hashlib.sha256(owner.encode()).digest()[:4]) % days
    return today - timedelta(days=((today - _EPOCH).days - offset) % days)


def leaf_validity(start: date) -> Validity:
    """Of a leaf that is issued on `start`."""
    return Validity(start - BACKDATE, start + timedelta(days=LEAF_DAYS))


def ca_validity(start: date) -> Validity:
    """Ten years from the last year that ends in 0 or 5."""
    year = start.year - start.year % 5
    return Validity(date(year, 1, 1) - BACKDATE, date(year + 10, 1, 1))
