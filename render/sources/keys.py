"""Where the seed and a company's CA come from. Never from a place that the repository names."""

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from render import codes
from render.issuers.base import KeySource
from render.manifests.resource import Node
from render.problems import Failure, Place, failure
from render.sources.files import Disk

if TYPE_CHECKING:
    from render.pki.certificates import Authority
    from render.pki.seed import Seed

_FINGERPRINT = Place(field="spec.issuer.seedFingerprint")
_ANOTHER_ROOT = "To move a running app to this root, first add it to issuer.alsoTrust and sync."


class Keys(NamedTuple):
    """A seed, in a file or as text, and perhaps a CA. Neither is read until it is needed."""

    seed_file: Path | None
    seed_text: str = ""
    ca_file: Path | None = None
    remedy: str = ""  # for when there is no seed

    def __repr__(self) -> str:
        return "Keys(hidden)"

    def seed(self, fingerprint: str) -> "Seed":
        """Return the seed, which must have `fingerprint` unless that is empty."""
        from render.pki.seed import Seed

        if self.seed_file is None:
            if not self.seed_text:
                raise _wrong_seed(Place(), "there is no seed to derive keys from", self.remedy)
            origin, data = "TLS_RENDER_SEED", os.fsencode(self.seed_text)
        else:
            beside = sibling(self.seed_file, fingerprint)
            file = beside if beside and beside.exists() else self.seed_file
            if not file.exists():
                raise _wrong_seed(Place(), f"there is no seed at {file}", self.remedy)
            origin, data = str(file), Disk().read(file)
        seed = Seed.read(data, origin)
        if fingerprint and seed.fingerprint != fingerprint:
            message = f"is {fingerprint}, but the seed in {origin} is {seed.fingerprint}"
            remedy = "Use the seed that this app was set up with. Another would replace every key."
            raise _wrong_seed(_FINGERPRINT, message, remedy)
        return seed

    def authority(self, pin: Node | None) -> "Authority | None":
        """Return the company's CA, if any. The field `pin` must hold its root's fingerprint."""
        if self.ca_file is None:
            if pin:
                remedy = "Name it with TLS_RENDER_CA_FILE, or under Argo CD TLS_RENDER_CA_DIR."
                raise failure(codes.WRONG_CA, pin, "is set, but there is no CA file", remedy)
            return None
        from render.pki.own_ca import read_authority, root_fingerprint

        authority = read_authority(Disk().read(self.ca_file), str(self.ca_file))
        actual = root_fingerprint(authority)
        if pin is None or pin.text.upper() == actual:
            return authority
        if pin:
            message = f"does not fit the root in {self.ca_file}, which is {actual}"
            remedy = f"Use the right CA: clients trust the other. {_ANOTHER_ROOT}"
        else:
            message = f"is needed, or a render that lacks {self.ca_file} would swap the root"
            remedy = (
                f"Add this line under spec.issuer:\n    caFingerprint: {actual}\n  {_ANOTHER_ROOT}"
            )
        raise failure(codes.WRONG_CA, pin, message, remedy)


class KeysOrStandIn(NamedTuple):
    """Keys for output that shows none: a stand-in does when the real seed is not at hand."""

    real: KeySource

    def seed(self, fingerprint: str) -> "Seed":
        """Return the real seed, or else a public one that depends on `fingerprint` alone."""
        from render.pki.seed import Seed

        try:
            return self.real.seed(fingerprint)
        except Failure:
            return Seed(f"stand-in for {fingerprint}".encode(), is_stand_in=True)

    def authority(self, pin: Node | None) -> "Authority | None":
        """Return the company's CA, if any, whatever `pin` says."""
        return self.real.authority(None)


def sibling(seed_file: Path, fingerprint: str) -> Path | None:
    """Return where a second seed lies while one replaces another. No AppProject has a `_`."""
    if re.fullmatch("fp-[0-9a-f]{16}", fingerprint):
        return seed_file.with_name(f"{seed_file.name}_{fingerprint}")
    return None


def from_environment(seed_file: Path | None = None) -> Keys:
    """Return a user's keys. `seed_file` beats the variables, which beat the default file."""
    text, file = os.environ.get("TLS_RENDER_SEED", ""), _path("TLS_RENDER_SEED_FILE")
    folder = _path("XDG_CONFIG_HOME") or Path(os.path.expanduser("~/.config"))  # noqa: PTH111
    return Keys(
        seed_file or file or (None if text else folder / "tls-render" / "seed"),
        text,
        _path("TLS_RENDER_CA_FILE"),
        "Run `tls-render init`, or name your team's with --seed-file or TLS_RENDER_SEED_FILE.",
    )


def for_project(project: str) -> Keys:
    """Return an AppProject's keys. With a folder of seeds, none falls back on a shared one."""
    seeds, authorities = _path("TLS_RENDER_SEED_DIR"), _path("TLS_RENDER_CA_DIR")
    ca_file = _path("TLS_RENDER_CA_FILE")
    if (seeds or authorities) and not re.fullmatch("[a-z0-9][-.a-z0-9]*", project):
        raise failure(
            codes.INVALID_OPTION,
            Place(field="ARGOCD_APP_PROJECT_NAME"),
            "must be an AppProject's name",
        )
    if ca_file and (seeds or authorities):
        remedy = "Put each project's CA in TLS_RENDER_CA_DIR/<project>."
        raise failure(
            codes.INVALID_OPTION,
            Place(field="TLS_RENDER_CA_FILE"),
            "would sign for every project",
            remedy,
        )
    if authorities and not authorities.is_dir():
        raise failure(
            codes.INVALID_OPTION, Place(field="TLS_RENDER_CA_DIR"), f"{authorities} is not a folder"
        )
    if authorities and os.path.lexists(authorities / project):
        ca_file = authorities / project
    remedy = "Mount one for this AppProject in TLS_RENDER_SEED_DIR, or use the cert-manager issuer."
    if seeds:
        return Keys(seeds / project, "", ca_file, remedy)
    text = os.environ.get("TLS_RENDER_SEED", "")
    return Keys(_path("TLS_RENDER_SEED_FILE"), text, ca_file, remedy)


def _wrong_seed(at: Place, message: str, remedy: str) -> Failure:
    return failure(codes.WRONG_SEED, at, message, remedy)


def _path(variable: str) -> Path | None:
    return Path(value) if (value := os.environ.get(variable)) else None
