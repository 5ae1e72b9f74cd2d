"""The commented config that `init` writes."""

import re
from pathlib import Path

from render import annotations, programs
from render.config import API_VERSION, KIND
from render.manifests import scalars
from render.manifests.shapes import LABEL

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
    {issuer}
    {trust_domain}  # give dev and prod one each, and neither trusts the other
    # issuedAt: 2026-12-01  # pins validity, so that only a commit renews
    {keys}
  # secrets: inline  # or sealed, omit
{workloads}
  # trust: {{sources: [{{file: corp.pem}}]}}
  # proxy: {{https: "http://proxy:3128", noProxy: [.corp.example]}}
"""
_DEFAULTS = """\
  # auto is on wherever it can work. true fails where it can't.
  # feast: {mode: standalone, networkPolicy: auto, renewal: reload}  # or mode: operator
  # ray: {mtls: true, oauth: auto, networkPolicy: true, tokenAuth: auto, https: auto}"""
HARDENED = """\
  strict: true  # a warning fails the render, until you mend it or list it under `accept`
  # With these, a render fails where a protection can't work, and does not go without it.
  feast:
    networkPolicy: true  # admits annotated clients and `peers`, and not the whole namespace
    renewal: reload  # new certificates reach running pods
  ray:
    tokenAuth: true
    https: true  # also closes the plain ports of Serve and metrics
    # operatorNamespace: ray-system  # where KubeRay runs"""
_ISSUER = "local  # or cert-manager, openshift; on OpenShift the default is openshift"
_SEED = """# Safe to publish. With another seed the render fails, and replaces no key.
    seedFingerprint: {}"""
_OWN_CA = """
    # The root in TLS_RENDER_CA_FILE. With another CA or with none, the render fails.
    caFingerprint: {}"""
_NO_SEED = "# issuerRef: {kind: ClusterIssuer, name: corp}  # default: a self-signed CA"


def config(
    folder: Path,
    namespace: str | None,
    issuer: str | None,
    trust_domain: str | None,
    fingerprint: str,
    ca_fingerprint: str,
    *,
    hardened: bool,
) -> str:
    """Return the text of a config for `folder`. What is not given stands as a comment."""
    keys = _SEED.format(fingerprint) if fingerprint else _NO_SEED
    return _CONFIG.format(
        api_version=API_VERSION,
        kind=KIND,
        name=scalars.inline(_name(folder)),
        namespace=_line("namespace", namespace, "ml"),
        issuer=_line("type", issuer, _ISSUER),
        trust_domain=_line("trustDomain", trust_domain, "default"),
        keys=keys + (_OWN_CA.format(ca_fingerprint) if ca_fingerprint else ""),
        workloads=HARDENED if hardened else _DEFAULTS,
    )


def _name(folder: Path) -> str:
    """Name a config after its folder's path in the repository.

    The CA bundle is named after the config, and many apps have a folder called prod.
    """
    real = folder.resolve()
    top = programs.repository_of(folder)
    path = str(real.relative_to(top)) if top and top in real.parents else real.name
    name = "-".join(re.findall("[a-z0-9]+", path.lower())) or "default"
    return name if LABEL.accepts(name) else f"{name[:46]}-{annotations.digest(path)}"


def _line(key: str, value: str | None, example: str) -> str:
    return f"{key}: {scalars.inline(value)}" if value else f"# {key}: {example}"
