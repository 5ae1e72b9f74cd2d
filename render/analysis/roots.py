"""Which roots an app signs with and trusts, from its config alone: no seed is needed."""

from typing import NamedTuple

from render.config.settings import SEED_ENTRY, Settings
from render.issuers import issuer_class


class Root(NamedTuple):
    """One generation of the root that is derived from a seed."""

    seed: str  # its fingerprint, or empty if the config names none
    generation: int

    def __str__(self) -> str:
        return f"root {self.generation}" + (f" of the seed {self.seed}" if self.seed else "")


class Roots(NamedTuple):
    """The derived roots of an app. Under another issuer or CA, only the seed is known."""

    seed: str
    signs: Root | None = None
    trusts: frozenset[Root] = frozenset()

    @property
    def seeds(self) -> set[str]:
        return {self.seed, *(root.seed for root in self.trusts)}

    def may_share_a_seed(self, other: "Roots") -> bool:
        """Tell whether two apps may have had the same roots. Those of two AppProjects never had."""
        return not self.seed or not other.seed or bool(self.seeds & other.seeds)

    def distrusts(self, other: "Roots") -> bool:
        """Tell whether `other` signs with a root that a rollover has yet to add, or took away."""
        if not self.signs or not (root := other.signs) or not self.may_share_a_seed(other):
            return False
        return not any(
            each.generation == root.generation
            and (each.seed == root.seed or "" in (each.seed, root.seed))
            for each in self.trusts
        )


def roots_of(settings: Settings) -> Roots:
    """Read an app's roots from the settings that `rotate` writes."""
    issuer = settings.issuer
    if not issuer_class(settings).derives_root or issuer.ca_fingerprint:
        return Roots(issuer.seed_fingerprint)
    signs = Root(issuer.seed_fingerprint, issuer.generation)
    trusts = {signs}
    for entry in issuer.also_trust:
        if isinstance(entry, int):
            trusts.add(signs._replace(generation=entry))
        elif named := SEED_ENTRY.match(entry):
            trusts.add(signs._replace(seed=named[2]))
    return Roots(signs.seed, signs, frozenset(trusts))
