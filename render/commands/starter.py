"""The commented config that `init` writes."""

from pathlib import Path

from render.config import API_VERSION, KIND
from render.manifests import scalars
from render.shapes import LABEL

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
  # feast: {mode: standalone}  # operator keeps the FeatureStore for the Feast operator
  # ray: {mtls: true, oauth: auto, networkPolicy: true, tokenAuth: auto}"""
HARDENED = """\
  strict: true  # a warning fails the render, until you mend it or list it under `accept`
  feast:
    networkPolicy: true  # admits annotated clients and `peers`
    renewal: reload  # new certificates reach running pods
  ray:
    tokenAuth: true
    https: true  # for the dashboard, jobs and Serve; closes their plain ports
    # operatorNamespace: ray-system  # else a pod of any namespace can pose as KubeRay"""
_ISSUER = "local  # or cert-manager, openshift; on OpenShift the default is openshift"
_SEED = """# Safe to publish. With another seed the render fails, and replaces no key.
    seedFingerprint: {}"""
_NO_SEED = "# issuerRef: {kind: ClusterIssuer, name: corp}  # default: a CA that we declare"


def config(
    folder: Path,
    namespace: str | None,
    issuer: str | None,
    trust_domain: str | None,
    fingerprint: str,
    *,
    hardened: bool,
) -> str:
    """The text of a config for `folder`. What is not given stands as a comment."""
    name = folder.resolve().name.lower()
    return _CONFIG.format(
        api_version=API_VERSION,
        kind=KIND,
        name=scalars.inline(name) if LABEL.accepts(name) else "default",
        namespace=_line("namespace", namespace, "ml"),
        issuer=_line("type", issuer, _ISSUER),
        trust_domain=_line("trustDomain", trust_domain, "default"),
        keys=_SEED.format(fingerprint) if fingerprint else _NO_SEED,
        workloads=HARDENED if hardened else _DEFAULTS,
    )


def _line(key: str, value: str | None, example: str) -> str:
    return f"{key}: {scalars.inline(value)}" if value else f"# {key}: {example}"
