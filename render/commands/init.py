"""`init`: a seed outside the repository, a config that names it, and the kustomization's entry."""

import shlex
from collections.abc import Iterator
from pathlib import Path
from pkgutil import resolve_name
from typing import NamedTuple

from render import codes
from render.commands import listing, starter
from render.config.backends import ISSUERS
from render.issuers.base import Issuer
from render.manifests import reader
from render.manifests.parse import parse
from render.manifests.resource import Json, Node, Resource
from render.manifests.shapes import LABEL
from render.outputs import files, terminal
from render.outputs.seeds import create_seed, new_seed, successor_link
from render.pki.own_ca import root_fingerprint
from render.problems import Place, Problems, failure
from render.sources.files import Disk, config_file_in
from render.sources.keys import Keys, from_environment
from render.sources.renderer import is_config


class _Seed(NamedTuple):
    fingerprint: str = ""
    said: tuple[str, ...] = ()
    created: Path | None = None


def run(
    folder: Path,
    namespace: str | None,
    issuer: str | None,
    trust_domain: str | None,
    hardened: bool,
    kustomize: bool,
    seed_file: Path | None,
) -> None:
    """Create what is missing. Only `kustomize` edits a file, and a second run changes nothing."""
    for option, value in (("--namespace", namespace), ("--trust-domain", trust_domain)):
        if value and not LABEL.accepts(value):
            raise failure(codes.INVALID_OPTION, Place(field=option), f"must be {LABEL.expects}")
    if folder.exists() and not folder.is_dir():
        raise failure(codes.WRONG_PATH, Place(str(folder)), "is not a folder")
    file = config_file_in(folder)
    spec = _spec_in(file)
    written = spec["issuer"]
    if file.exists():
        on_openshift = spec["platform"].text == "openshift"
        _require_same(written["type"], issuer, "openshift" if on_openshift else "local")
        _require_same(written["trustDomain"], trust_domain, "default")
        if hardened:
            _require_hardened(spec)
    changes = listing.changes(file) if kustomize else {}
    reminder = [] if kustomize else listing.reminder(file)

    keys, chosen = from_environment(seed_file), _issuer(issuer or written["type"].text)
    own_ca = keys.authority(None) if chosen.derives_root else None
    ca_fingerprint = root_fingerprint(own_ca) if own_ca else ""
    seed, said = _Seed(), []
    if chosen.holds_keys:
        domain = trust_domain or written["trustDomain"].text or "default"
        seed = _seed(keys, written["seedFingerprint"].text, domain, folder)
    fingerprints = {"seedFingerprint": seed.fingerprint, "caFingerprint": ca_fingerprint}
    if not file.exists():
        text = starter.config(
            folder,
            namespace,
            issuer,
            trust_domain,
            seed.fingerprint,
            ca_fingerprint,
            hardened=hardened,
        )
        changes = {file: text.encode()} | changes
    elif missing := [key for key, value in fingerprints.items() if value and not written[key]]:
        said = [
            f"Kept {file}. Add to it: spec.issuer.{key}: {fingerprints[key]}" for key in missing
        ]
    elif seed.fingerprint:
        said = [f"{file} exists, and you have its seed."]
    else:
        said = [f"{file} exists, and its issuer needs no seed."]

    said += (f"{'Edited' if each.exists() else 'Created'} {each}." for each in changes)
    _write(folder, changes, seed)
    if changes:
        preview = shlex.join(["tls-render", "preview", str(folder)])
        said.append(f"  {'Next' if kustomize else 'Put specs beside it, then'}: {preview}")
    elif not seed.said:
        said[-1] += " Nothing changed."
    terminal.announce("\n".join([*seed.said, *said, *reminder]))


def _spec_in(file: Path) -> Node:
    problems = Problems()
    found = parse(Disk().read(file), str(file), problems) if file.exists() else []
    problems.stop_on_error()
    return next(filter(is_config, found), Resource({}))["spec"]


def _require_same(written: Node, wanted: str | None, default: str) -> None:
    if wanted and wanted != (written.text or default):
        remedy = "Change it yourself: that replaces every certificate."
        raise failure(
            codes.CONFLICTING_CONFIGS,
            written,
            f"is not {wanted}, and init keeps a config that exists",
            remedy,
        )


def _require_hardened(spec: Node) -> None:
    """Refuse a config that is not hardened: editing it could cut off a running app's callers."""
    [wanted] = reader.documents(starter.HARDENED, "")
    if missing := list(_differences(wanted.value, spec)):
        remedy = f"Set these yourself, and read `tls-render diff` first: {', '.join(missing)}"
        raise failure(
            codes.CONFLICTING_CONFIGS,
            spec,
            "is not hardened, and init keeps a config that exists",
            remedy,
        )


def _differences(wanted: Json, written: Node) -> Iterator[str]:
    for key, value in wanted.items():
        if isinstance(value, dict):
            yield from (f"{key}.{each}" for each in _differences(value, written[key]))
        elif written[key].value != value:
            yield f"{key}: {str(value).lower()}"


def _issuer(name: str) -> type[Issuer]:
    found: type[Issuer] = resolve_name(ISSUERS.get(name, ISSUERS["local"]).implementation)
    return found


def _seed(keys: Keys, expected: str, trust_domain: str, folder: Path) -> _Seed:
    """Return the seed that the config names, or else the user's newest, or else a new one."""
    if expected:
        remedy = "Ask whoever ran `tls-render init` for it, and name it with --seed-file."
        return _Seed(keys._replace(remedy=remedy).seed(expected).fingerprint)
    if (file := keys.seed_file) and not file.exists():
        create_seed(file, new_seed(), folder)
        advice = "  Every key derives from it. Back it up, and keep it out of Git."
        return _Seed(keys.seed("").fingerprint, (f"Created the seed in {file}.", advice), file)
    fingerprint = keys.seed("").fingerprint
    while keys.seed_file and (link := successor_link(keys.seed_file, fingerprint)).exists():
        file, fingerprint = link.resolve(), Keys(link).seed("").fingerprint
    said = (
        f"Using the seed in {file or 'TLS_RENDER_SEED'}.",
        f"  All apps with this seed and the trust domain {trust_domain} share one CA.",
        "  Give dev and prod each their own, with --seed-file or --trust-domain.",
    )
    return _Seed(fingerprint, said)


def _write(folder: Path, changes: dict[Path, bytes], seed: _Seed) -> None:
    """Write the files in order, so that the next run can finish a killed one."""
    new_folders = [each for each in (folder, *folder.parents) if not each.exists()]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with files.locked(folder):
            files.rewrite_all(changes)
    except OSError:
        if seed.created:
            seed.created.unlink()
        for each in filter(Path.exists, new_folders):
            each.rmdir()
        raise
