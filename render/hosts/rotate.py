"""`rotate`: edits to the config. Which step comes next is read from the config alone."""

import re
import stat
from pathlib import Path
from typing import Any

from render import config, marks
from render.hosts import files, init, keys, naming
from render.hosts.host import Host
from render.hosts.inputs import Inputs, render_paths
from render.issuers.local import derived_root
from render.manifests.editing import with_field
from render.manifests.text import encoding_of
from render.pki import pem
from render.pki.seed import Seed
from render.problems import Place, failure
from render.settings import read_settings

# The line above a root in alsoTrust, while one seed replaces another. A stored format.
_SEED_LINE = re.compile(r"(next|previous) seed (fp-[0-9a-f]{16})\n")
_SYNC = "Commit and sync. Before that, `tls-render diff HEAD DIR` says what restarts."
_AGAIN = "Commit and sync every app of this trust domain, let pods restart, then run this again."


class Rotation:
    def __init__(self, path: Path | None, config_file: Path | None, host: Host) -> None:
        if path and path.is_file() and not config_file:
            path, config_file = None, path
        self._paths, self._config_file, self._host = [path] if path else [], config_file, host
        self._file = config_file or init.config_file_in(path or Path())
        if not self._file.exists():
            remedy = "Name the config with --config, or write one with `tls-render init`."
            raise failure(Place(str(self._file)), "does not exist", remedy)
        inputs = Inputs(host)
        inputs.choose_config(self._file)
        given = inputs.config()
        disk = files.ConfigFiles(host.disk, self._file.parent)
        settings = read_settings(given and given.resource, host.overrides, disk)
        self._issuer, self._at = settings.issuer, settings.at["issuer"]
        self._trusted = [entry.value for entry in self._issuer.also_trust]

    def renew(self) -> str:
        pinned, today = self._issuer.issued_at, self._host.today
        if not pinned:
            remedy = "They renew by the calendar. For new keys now, use --rekey."
            raise failure(self._at["issuedAt"], "is not set, so no certificate is pinned", remedy)
        if pinned == today:
            return f"The certificates are already pinned to {today}. Nothing changed."
        self._write(issuedAt=today.isoformat())
        return f"Moved issuedAt from {pinned} to {today}.\n{_SYNC}"

    def rekey(self, name: str, seedless: Host) -> str:
        self._needs_derived_keys()
        rendered = render_paths(self._paths, self._config_file, seedless)
        derived = filter(marks.is_our_secret, rendered.resources)
        owners = {secret.annotation(marks.OWNER).text for secret in derived}
        owner = naming.choose(name, owners - {"shared"}, "resource with derived keys")
        self._edit({("rekey", owner): self._issuer.rekey.get(owner, 0) + 1})
        return f"{owner} gets new keys.\n{_SYNC}"

    def replace_root(self) -> str:
        self._needs_derived_keys()
        if not self._has_derived_root:
            remedy = "Roll it over where it is kept. spec.issuer.alsoTrust takes a second root."
            raise failure(self._at, "the root is not derived from the seed", remedy)
        if self._seed_entry():
            raise failure(self._at["alsoTrust"], "shows a new seed under way", "Use --new-seed.")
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
        self._needs_derived_keys()
        if any(type(entry) is int for entry in self._trusted):
            raise failure(self._at["alsoTrust"], "shows a rollover under way", "Use --rollover.")
        entry = self._seed_entry()
        others = [each for each in self._trusted if not entry or each != entry.string]
        if entry and entry[1] == "previous":
            self._write(alsoTrust=others)
            return f"Step 3 of 3: the seed {entry[2]} is no longer trusted.\n{_SYNC}"
        old = self._host.keys.seed(self._issuer.seed_fingerprint)
        if entry:
            trusted = [*others, self._root_entry("previous", old)]
            self._write(
                seedFingerprint=self._host.keys.seed(entry[2]).fingerprint, alsoTrust=trusted
            )
            return f"Step 2 of 3: the seed {entry[2]} signs, and Ray's CAs change.\n{_AGAIN}"
        new, file = self._successor(old)
        share = f"The new seed is {file}.\nPut it, by that suffix, beside each copy of the old one."
        if not self._has_derived_root:
            self._write(seedFingerprint=new.fingerprint)
            return f"One step: the new seed derives every key.\n{share}\n{_SYNC}"
        trusted = [*others, self._root_entry("next", new)]
        self._write(seedFingerprint=old.fingerprint, alsoTrust=trusted)
        return f"Step 1 of 3: clients trust the root of a new seed too.\n{share}\n{_AGAIN}"

    @property
    def _has_derived_root(self) -> bool:
        has_own_ca = self._issuer.ca_fingerprint or self._host.keys.authority("")
        return self._issuer.type == "local" and not has_own_ca

    def _needs_derived_keys(self) -> None:
        if self._issuer.type == "cert-manager":
            remedy = "Rotate them in the cluster, with `cmctl renew`."
            raise failure(self._at["type"], "cert-manager holds every key", remedy)

    def _seed_entry(self) -> re.Match[str] | None:
        return next(filter(None, (_SEED_LINE.match(str(each)) for each in self._trusted)), None)

    def _root_entry(self, role: str, seed: Seed) -> str:
        issuer = self._issuer
        root = derived_root(seed, issuer.trust_domain, issuer.generation, self._host.today)
        return f"{role} seed {seed.fingerprint}\n{pem.to_pem(root.chain)}"

    def _successor(self, old: Seed) -> tuple[Seed, Path]:
        source = self._host.keys
        if not isinstance(source, keys.Keys) or not (first := source.seed_file):
            remedy = "Keep the seed in a file, and name it with --seed-file."
            raise failure(Place(field="TLS_RENDER_SEED"), "has no room for a second seed", remedy)
        link = init.successor_link(first, old.fingerprint)
        if not link.exists():
            data = init.new_seed()
            file = keys.sibling(first, Seed.read(data, "").fingerprint) or link
            init.create_seed(file, data, self._file.parent)
            link.symlink_to(file.name)
        return Seed.read(self._host.disk.read(link), str(link)), link.resolve()

    def _write(self, **fields: Any) -> None:
        self._edit({(key,): value for key, value in fields.items()})

    def _edit(self, fields: dict[tuple[str, ...], Any]) -> None:
        data = self._host.disk.read(self._file)
        text = data.decode(encoding := encoding_of(data))
        for path, value in fields.items():
            text = with_field(text, str(self._file), config.KIND, ("spec", "issuer", *path), value)
        files.replace(self._file, text.encode(encoding), stat.S_IMODE(self._file.stat().st_mode))
