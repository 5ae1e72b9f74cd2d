"""Read a config into settings. Flags and Argo CD parameters beat it, and it beats defaults."""

from typing import NamedTuple, Protocol

from render import codes, config
from render.config import per_resource
from render.config import settings as declared
from render.config.backends import ISSUERS, SECRET_WRITERS
from render.config.sections import read_section
from render.config.settings import Settings, TrustSource, serves
from render.manifests.resource import Node, Resource
from render.manifests.routes import GATEWAY
from render.manifests.shapes import LABEL, require
from render.manifests.text import decode
from render.pki.lifetime import parse_duration
from render.problems import Place, Problems, failure, nearest
from render.templating import template_names

_OPENSHIFT_API = "route.openshift.io"
_CERTIFICATE_FILES = (".pem", ".crt", ".cer", ".der", ".p7b", ".p7c", ".cert")


class Files(Protocol):
    """The files that a config names. The host decides which may be read."""

    def read(self, path: Node) -> bytes:
        """Return the bytes of the file that a field names. Raises at that field."""

    def folder(self, path: Node, suffixes: tuple[str, ...]) -> dict[str, bytes]:
        """Return the files under a folder that have such an ending, by relative path."""


class Overrides(NamedTuple):
    """What the host knows: flags or parameters, and facts about the cluster."""

    namespace: str | None = None
    platform: str | None = None
    issuer: str | None = None
    destination: str | None = None  # Argo CD's namespace, which the config beats
    apis: frozenset[str] = frozenset()  # empty when the cluster is unknown
    ingress_domain: str | None = None
    trust_domain: str | None = None
    is_helm_release: bool = False


def read_settings(source: Resource | None, overrides: Overrides, files: Files) -> Settings:
    """Read a config's settings, or the defaults. Raise all the config's faults together."""
    source = source or Resource(
        {"apiVersion": config.API_VERSION, "kind": config.KIND, "metadata": {"name": "default"}}
    )
    require(declared.CONFIG, source.root)
    at, problems = source["spec"], Problems()
    issuer = overrides.issuer or at["issuer"]["type"].text
    openshift = _is_openshift(overrides.platform or at["platform"].text, issuer, overrides.apis)
    sealing_cert, templates = b"", {}
    with problems.collect():
        sealing_cert = _sealing_cert(at, files)
    with problems.collect():
        templates = _templates(at["templates"], files, problems)
    sources = tuple(_trust_source(node, files, problems) for node in at["trust"]["sources"])

    settings = read_section(
        Settings,
        at,
        at=at,
        name=source.name,
        apis=overrides.apis,
        openshift=openshift,
        namespace=overrides.namespace or at["namespace"].text or overrides.destination,
        destination=overrides.destination,
        is_helm_release=overrides.is_helm_release,
        issuer=read_section(
            declared.IssuerSettings,
            at["issuer"],
            type=issuer or ("openshift" if openshift else "local"),
            issued_at=config.parse_date(at["issuer"]["issuedAt"].text),
            duration=parse_duration(at["issuer"]["duration"].text),
        ),
        sealing_cert=sealing_cert,
        gateway=read_section(declared.GatewaySettings, at["gateway"], is_on=bool(at["gateway"])),
        trust=read_section(declared.TrustSettings, at["trust"], sources=sources),
        verify=read_section(
            declared.VerifySettings, at["verify"], is_on=at["verify"].value not in (None, False)
        ),
        templates=templates,
        overrides=per_resource.by_name(at["overrides"]),
        **per_resource.workload_sections(at, openshift=openshift),
    )
    if overrides.ingress_domain:
        settings = settings._replace(ingress_domain=overrides.ingress_domain)
    if domain := overrides.trust_domain:
        settings = settings._replace(issuer=settings.issuer._replace(trust_domain=domain))
    for each in (settings, *per_resource.variants(settings)):
        _check_together(each, problems)
    problems.stop_on_error()
    return settings


def _is_openshift(platform: str, issuer: str, apis: frozenset[str]) -> bool:
    if platform not in ("", "auto"):
        return platform == "openshift"
    if apis:
        return serves(apis, _OPENSHIFT_API)
    return bool(issuer) and ISSUERS[issuer].needs_openshift


def _trust_source(at: Node, files: Files, problems: Problems) -> TrustSource:
    found: dict[str, bytes] = {}
    with problems.collect():
        if at["file"]:
            found = {at["file"].text: files.read(at["file"])}
        elif at["pem"]:
            found = {"this text": at["pem"].text.encode()}
        elif at["folder"] and not (found := files.folder(at["folder"], _CERTIFICATE_FILES)):
            endings = ", ".join(_CERTIFICATE_FILES)
            problems.add(
                codes.WRONG_PATH,
                at["folder"],
                f"{at['folder'].text} has no file that ends in {endings}",
            )
    return TrustSource(at, found)


def _sealing_cert(at: Node, files: Files) -> bytes:
    if not at["secrets"] or not SECRET_WRITERS[at["secrets"].text].needs_sealing_cert:
        return b""
    if not at["sealingCert"]:
        remedy = "Save the output of `kubeseal --fetch-cert` and name that file here."
        message = f"is missing, and secrets: {at['secrets'].text} needs it"
        raise failure(codes.MISSING_FIELD, at["sealingCert"], message, remedy)
    return files.read(at["sealingCert"])


def _templates(at: Node, files: Files, problems: Problems) -> dict[str, str]:
    if not at:
        return {}
    found = files.folder(at, ("",))
    known = template_names()
    for name in sorted(found.keys() - known):
        # Files that start with _ are the user's own, for others to include.
        if not name.rpartition("/")[2].startswith("_") and not name.endswith(".md"):
            place = Place(f"{at.text}/{name}")
            match = nearest(name, known)
            remedy = f"Did you mean {match}?" if match else "Start your own files' names with _."
            problems.add(codes.INVALID_TEMPLATE, place, "this replaces no template", remedy)
    return {name: decode(data, name) for name, data in sorted(found.items())}


def _check_together(settings: Settings, problems: Problems) -> None:
    at, issuer = settings.at, ISSUERS[settings.issuer.type]
    if settings.namespace and not LABEL.accepts(settings.namespace):
        problems.add(codes.INVALID_OPTION, Place(field="namespace"), f"must be {LABEL.expects}")
    if issuer.needs_openshift and not settings.openshift:
        remedy = "Choose the local or cert-manager issuer."
        message = f"the {settings.issuer.type} issuer needs OpenShift"
        problems.add(codes.MISSING_API, at["issuer"]["type"], message, remedy)
    if settings.ray.oauth and not settings.openshift:
        remedy = "Remove it. If the cluster is OpenShift, set platform: openshift."
        problems.add(codes.MISSING_API, at["ray"]["oauth"], "oauth-proxy needs OpenShift", remedy)
    if settings.ray.https is True and not settings.ray.mtls:
        message = "needs ray.mtls, which gives each pod the certificate that it serves"
        problems.add(
            codes.CONFLICTING_SETTINGS, at["ray"]["https"], message, "Remove ray.mtls: false."
        )
    if at["proxy"].mapping and not settings.proxy:
        problems.add(codes.MISSING_FIELD, at["proxy"], "names no proxy", "Set http, https or both.")
    parents, v1 = at["gateway"]["parentRefs"], f"{GATEWAY}/v1"
    if parents.value and f"{v1}/Gateway" in settings.apis and f"{v1}/TLSRoute" not in settings.apis:
        remedy = "It needs Gateway API 1.5 or later."
        problems.add(
            codes.MISSING_API, parents, f"the cluster does not serve {v1}/TLSRoute", remedy
        )
    platform_api = _OPENSHIFT_API if settings.openshift else ""
    for group, node in (
        (platform_api, at["platform"]),
        (issuer.needs_api, at["issuer"]["type"]),
        (GATEWAY if settings.gateway.parent_refs else "", parents),
    ):
        if group and settings.apis and not settings.serves(group):
            remedy = "Install it there, or change this setting."
            problems.add(codes.MISSING_API, node, f"the cluster does not serve {group}", remedy)
