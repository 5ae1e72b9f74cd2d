"""Where certificates come from: the issuers of `config.backends`, behind one interface."""

from pkgutil import resolve_name

from render.config.backends import ISSUERS
from render.config.settings import Settings
from render.issuers.base import Issuer


def issuer_class(settings: Settings) -> type[Issuer]:
    """Return the class of the chosen issuer. The others are not loaded."""
    found: type[Issuer] = resolve_name(ISSUERS[settings.issuer.type].implementation)
    return found
