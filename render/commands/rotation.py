"""The edits of `rotate`. Which step comes next is read from the config alone."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from render import annotations, codes, config
from render.analysis.roots import roots_of
from render.apps import Renderer
from render.commands import naming, rekey_steps
from render.commands.rendering import render_despite_faults
from render.config.settings import SEED_ENTRY
from render.identity import ResourceId
from render.issuers import issuer_class
from render.issuers.local import derived_root
from render.manifests.editing import with_field
from render.manifests.resource import Node, Resource
from render.outputs import files, seeds
from render.pki import pem
from render.pki.seed import Seed
from render.pki.validity import ca_validity
from render.problems import Failure, Place, failure
from render.sources import keys
from render.sources.inputs import read_config

_SYNC = "Commit and sync. Before that, `tls-render diff HEAD DIR` says what restarts."
_AGAIN = "Commit and sync every app of this trust domain, let pods restart, then run this again."
_NEW_RAY_CAS = "Ray's CAs change: after the sync, delete all pods of each RayCluster together."


class NoStep(Failure):
    """The step means nothing under an app's issuer or settings."""


def _no_step(at: Node, message: str, remedy: str) -> NoStep:
    return NoStep(failure(codes.WRONG_STEP, at, message, remedy).problems)


def _old_key_warning(owner: ResourceId, resources: list[Resource]) -> list[str]:
    """Say that a Ray client's old key outlives a re-key of the client, since none is revoked."""
    return [
        f"The Ray cluster {cluster} still accepts its old key and token. "
        "After a leak, re-key that cluster, in the cluster's app."
        for each in resources
        if each.id == owner and (cluster := each.annotation(annotations.RAY_CLIENT).text)
    ]


class Rotation:
    """One app's config. A step returns what to tell the user, and leaves the file in `edited`."""

    def __init__(self, file: Path, renderer: Renderer) -> None:
        self.file, self._renderer = file, renderer
        settings = renderer.settings(read_config(self.file, renderer.disk))
        self._issuer, self._at = settings.issuer, settings.at["issuer"]
        self._capabilities = issuer_class(settings)
        self._trusted = list(self._issuer.also_trust)
        self._roots, self.trust_domain = roots_of(settings), self._issuer.trust_domain
        self.edited = b""

    def stage(self) -> str:
        """Describe how far the app is in a rollover. Empty if its root is not derived."""
        if not (signs := self._roots.signs) or not self._has_derived_root:
            return ""
        stage, entry = f"root {signs.generation} signs", self._seed_entry()
        others = sorted({each.generation for each in self._roots.trusts} - {signs.generation})
        stage += "".join(f", root {each} is trusted" for each in others)
        return f"{stage}, the {entry[1]} seed is trusted" if entry else stage

    @property
    def changes_seed_next(self) -> bool:
        """Whether the next step of `replace_seed` is the second of three."""
        entry = self._seed_entry()
        return entry is not None and entry[1] == "next"

    def renew(self) -> str:
        """Pin the certificates to today."""
        pinned, today = self._issuer.issued_at, self._renderer.today
        if not pinned:
            remedy = "They renew by the calendar. For new keys now, use --rekey."
            raise _no_step(self._at["issuedAt"], "is not set, so no certificate is pinned", remedy)
        if pinned == today:
            return f"The certificates are already pinned to {today}. Nothing changed."
        self._write(issuedAt=today.isoformat())
        return f"Moved issuedAt from {pinned} to {today}.\n{_SYNC}"

    def rekey(self, name: str, paths: Sequence[Path], config_file: Path | None) -> str:
        """Give new keys to the resource that `name` means, in the app that `paths` hold."""
        rendered = render_despite_faults(paths, config_file, self._renderer.seedless())
        if self._capabilities.uses_cert_manager:
            resource, steps = rekey_steps.steps(name, rendered.resources)
            message = (
                f"cert-manager holds the keys of {resource.key}, so replace them in the cluster"
            )
            steps += _old_key_warning(resource, rendered.resources)
            raise _no_step(self._at["type"], message, "\n  ".join(steps))
        self._needs_derived_keys()
        derived = filter(annotations.is_our_secret, rendered.resources)
        owners = filter(None, map(annotations.owner_of, derived))
        owner = naming.choose(name, owners, "resource with derived keys")
        self._edit({("rekey", owner.key): self._issuer.rekey.get(owner.key, 0) + 1})
        warning = _old_key_warning(owner, rendered.resources)
        return "\n".join([f"{owner.key} gets new keys.", *warning, _SYNC])

    def replace_root(self) -> str:
        """Take the next of three steps to the next generation of the root."""
        self._needs_derived_keys()
        if not self._has_derived_root:
            remedy = "Roll it over where it is kept. spec.issuer.alsoTrust takes a second root."
            raise _no_step(self._at, "the root is not derived from the seed", remedy)
        if self._seed_entry():
            raise failure(
                codes.WRONG_STEP,
                self._at["alsoTrust"],
                "shows a new seed under way",
                "Use --new-seed.",
            )
        current, others = self._issuer.generation, [e for e in self._trusted if type(e) is str]
        generations = [each for each in self._trusted if type(each) is int and each != current]
        if not generations:
            self._write(alsoTrust=[current + 1, *others])
            return f"Step 1 of 3: clients trust root {current + 1} beside {current}.\n{_AGAIN}"
        if (new := max(generations)) > current:
            self._write(generation=new, alsoTrust=[current, *others])
            return f"Step 2 of 3: root {new} signs, and {current} is still trusted.\n{_AGAIN}"
        self._write(alsoTrust=others)
        return f"Step 3 of 3: only root {current} is trusted.\n{_SYNC}"

    def replace_seed(self) -> str:
        """Take the next of three steps to a new seed. The first makes the seed's file."""
        self._needs_derived_keys()
        if any(type(entry) is int for entry in self._trusted):
            raise failure(
                codes.WRONG_STEP,
                self._at["alsoTrust"],
                "shows a rollover under way",
                "Use --rollover.",
            )
        entry = self._seed_entry()
        others = [each for each in self._trusted if not entry or each != entry.string]
        if entry and entry[1] == "previous":
            self._write(alsoTrust=others)
            return f"Step 3 of 3: the seed {entry[2]} is no longer trusted.\n{_SYNC}"
        old = self._renderer.keys.seed(self._issuer.seed_fingerprint)
        if entry:
            trusted = [*others, self._root_entry("previous", old)]
            new = self._renderer.keys.seed(entry[2])
            self._write(seedFingerprint=new.fingerprint, alsoTrust=trusted)
            return f"Step 2 of 3: the seed {entry[2]} signs.\n{_NEW_RAY_CAS}\n{_AGAIN}"
        new, file = self._successor(old)
        share = f"The new seed is {file}.\nPut it, by that suffix, beside each copy of the old one."
        if not self._has_derived_root:
            self._write(seedFingerprint=new.fingerprint)
            return f"One step: the new seed derives every key.\n{_NEW_RAY_CAS}\n{share}\n{_SYNC}"
        trusted = [*others, self._root_entry("next", new)]
        self._write(seedFingerprint=old.fingerprint, alsoTrust=trusted)
        return f"Step 1 of 3: clients trust the root of a new seed too.\n{share}\n{_AGAIN}"

    @property
    def _has_derived_root(self) -> bool:
        has_own_ca = self._issuer.ca_fingerprint or self._renderer.keys.authority(None)
        return self._capabilities.derives_root and not has_own_ca

    def _needs_derived_keys(self) -> None:
        if not self._capabilities.holds_keys:
            remedy = "Replace them in the cluster. `--rekey NAME` prints the steps for a resource."
            raise _no_step(self._at["type"], f"{self._issuer.type} holds every key", remedy)

    def _seed_entry(self) -> re.Match[str] | None:
        return next(filter(None, (SEED_ENTRY.match(str(each)) for each in self._trusted)), None)

    def _root_entry(self, role: str, seed: Seed) -> str:
        issuer = self._issuer
        validity = ca_validity(self._renderer.today)
        root = derived_root(seed, issuer.trust_domain, issuer.generation, validity)
        return f"{role} seed {seed.fingerprint}\n{pem.to_pem(root.chain)}"

    def _successor(self, old: Seed) -> tuple[Seed, Path]:
        own = self._renderer.keys
        if not isinstance(own, keys.Keys) or not (first := own.seed_file):
            remedy = "Keep the seed in a file, and name it with --seed-file."
            raise failure(
                codes.WRONG_STEP,
                Place(field="TLS_RENDER_SEED"),
                "has no room for a second seed",
                remedy,
            )
        link = seeds.successor_link(first, old.fingerprint)
        if not link.exists():
            data = seeds.new_seed()
            file = keys.sibling(first, Seed.read(data, "").fingerprint) or link
            seeds.create_seed(file, data, self.file.parent)
            link.symlink_to(file.name)
        return Seed.read(self._renderer.disk.read(link), str(link)), link.resolve()

    def _write(self, **fields: Any) -> None:
        self._edit({(key,): value for key, value in fields.items()})

    def _edit(self, fields: dict[tuple[str, ...], Any]) -> None:
        def edit(text: str) -> str:
            for path, value in fields.items():
                at = "spec", "issuer", *path
                text = with_field(text, str(self.file), config.KIND, at, value)
            return text

        self.edited = files.edited(self.file, edit)
