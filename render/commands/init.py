"""`init`: a seed outside the repository, and a config that names it by its fingerprint."""

import shlex
from pathlib import Path

from render import config
from render.manifests import scalars
from render.manifests.parse import parse
from render.outputs import files, terminal
from render.outputs.seeds import create_seed, new_seed, successor_link
from render.problems import Place, Problems, failure
from render.shapes import LABEL
from render.sources.files import Disk, config_file_in
from render.sources.keys import Keys, from_environment
from render.sources.renderer import is_config

_CONFIG = """\
# `tls-render schema` lists every key. The commented ones show their defaults, or an example.
apiVersion: {api_version}
kind: {kind}
metadata:
  name: {name}
  annotations:
    # Lets a kustomization list this file under `transformers:`.
    config.kubernetes.io/function: |
      exec: {{path: tls-render}}
spec:
  # For resources that name none. Argo CD falls back on the Application's destination.
  {namespace}
  # platform: auto  # or kubernetes, openshift
  issuer:
    # type: local  # or cert-manager, openshift; on OpenShift the default is openshift
    # trustDomain: default  # give dev and prod one each, and neither trusts the other
    # issuedAt: 2026-12-01  # pins validity, so that only a commit renews
    # Safe to publish. With another seed the render fails, and replaces no key.
    seedFingerprint: {fingerprint}
  # secrets: inline  # or sealed, omit
  # feast: {{mode: standalone}}  # operator keeps the FeatureStore for the Feast operator
  # ray: {{mtls: true, oauth: auto, networkPolicy: true, tokenAuth: false}}
  # trust: {{sources: [{{file: corp.pem}}]}}
  # proxy: {{https: "http://proxy:3128", noProxy: [.corp.example]}}
"""


def run(folder: Path, namespace: str | None, seed_file: Path | None) -> None:
    """Create whichever of the seed and the config is missing, and overwrite neither."""
    terminal.show("\n".join(_initialize(folder, namespace, from_environment(seed_file))))


def _initialize(folder: Path, namespace: str | None, keys: Keys) -> list[str]:
    if namespace and not LABEL.accepts(namespace):
        raise failure(Place(field="--namespace"), f"must be {LABEL.expects}")
    if folder.exists() and not folder.is_dir():
        raise failure(Place(str(folder)), "is not a folder")
    file = config_file_in(folder)
    if expected := _fingerprint_in(file):
        remedy = "Ask whoever ran `tls-render init` for it, and name it with --seed-file."
        keys._replace(remedy=remedy).seed(expected)
        return [f"{file} exists, and you have its seed. Nothing changed."]

    seed_file = keys.seed_file
    is_new = seed_file is not None and not seed_file.exists()
    if seed_file and is_new:
        create_seed(seed_file, new_seed(), folder)
    fingerprint = keys.seed("").fingerprint
    while keys.seed_file and (link := successor_link(keys.seed_file, fingerprint)).exists():
        seed_file, fingerprint = link.resolve(), Keys(link).seed("").fingerprint
    lines = [f"{'Created' if is_new else 'Using'} the seed in {seed_file or 'TLS_RENDER_SEED'}."]
    if is_new:
        lines.append("  Every key derives from it. Back it up, and keep it out of Git.")
    if file.exists():
        return [*lines, f"Kept {file}. Add to it: spec.issuer.seedFingerprint: {fingerprint}"]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        files.create(file, _config(folder, namespace, fingerprint).encode())
    except OSError:
        if seed_file and is_new:
            seed_file.unlink()
        raise
    preview = shlex.join(["tls-render", "preview", str(folder)])
    return [*lines, f"Created {file}.", f"  Put specs beside it, then: {preview}"]


def _fingerprint_in(file: Path) -> str:
    problems = Problems()
    found = parse(Disk().read(file), str(file), problems) if file.exists() else []
    problems.stop_on_error()
    given = (each["spec"]["issuer"]["seedFingerprint"].text for each in found if is_config(each))
    return next(given, "")


def _config(folder: Path, namespace: str | None, fingerprint: str) -> str:
    name = folder.resolve().name.lower()
    return _CONFIG.format(
        api_version=config.API_VERSION,
        kind=config.KIND,
        name=scalars.inline(name) if LABEL.accepts(name) else "default",
        namespace=f"namespace: {scalars.inline(namespace)}" if namespace else "# namespace: ml",
        fingerprint=fingerprint,
    )
