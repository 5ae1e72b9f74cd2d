"""Say when a pod would outlive a certificate that tls-render does not sign itself."""

from datetime import date

from render import codes
from render.manifests.resource import Node
from render.pki import chains, pem
from render.pki.lifetime import DAY, Lifetime, format_duration
from render.problems import Located, Problems

NOTICE = 60 * DAY
RENEW = "Run: tls-render rotate --renew"


def check_calendar(lifetime: Lifetime, at: Node, problems: Problems) -> None:
    """Warn if a certificate can end between two restarts."""
    if not lifetime.outlasts_restarts:
        message = (
            f"certificates renew with {format_duration(lifetime.renew_before)} left, too little "
            f"for pods that restart every {lifetime.restart_days * 24}h and may be a day late"
        )
        remedy = (
            "Set issuer.duration to 168h or more. "
            "A tls/certificate template of your own must write the durations that it is given."
        )
        problems.add(codes.OUTLIVES_CERTIFICATE, at, message, remedy)


def check_pin(lifetime: Lifetime, pinned: date, today: date, at: Node, problems: Problems) -> None:
    """Report the end of what pods loaded on the pinned day, since a pin stops their restarts."""
    earliest, latest = pinned + lifetime.renew_before, pinned + lifetime.duration
    notice = max(min(NOTICE, lifetime.renew_before / 4), DAY)
    what = "keeps pods from restarting, and the certificates that they loaded on that day"
    if today >= latest:
        problems.add(codes.EXPIRED, at, f"{what} expired by {latest}", RENEW)
    elif earliest - today <= notice:
        problems.add(codes.EXPIRES_SOON, at, f"{what} end between {earliest} and {latest}", RENEW)
    elif pinned - today > notice:
        message = "is so far ahead that today's certificates could end with no warning"
        problems.add(codes.NOT_YET_VALID, at, message, RENEW)


def check_own(data: bytes, title: str, today: date, at: Located, problems: Problems) -> bool:
    """Warn as a user's own certificate or its chain ends. False if `data` holds none."""
    if not (found := pem.certificates_in(data)):
        return False
    for certificate in chains.path_up(found[0], found[1:]):
        start, end = chains.validity_of(certificate)
        what, remedy = f"{chains.title_of(certificate)} in {title}", "Renew it, and commit it."
        if end <= today:
            problems.add(codes.EXPIRED, at, f"{what} expired on {end}", remedy, severity="warning")
        elif end - today <= max(min(NOTICE, (end - start) / 3), DAY):
            problems.add(codes.EXPIRES_SOON, at, f"{what} expires on {end}", remedy)
    return True
