"""The sources of spec.trust, as one bundle whose bytes depend on its certificates alone."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from render import annotations, codes, config
from render.config.settings import TrustSource
from render.context import Context
from render.managed import Owner
from render.manifests.resource import Json, Node, Resource
from render.pki import chains, pem
from render.problems import Problems, failure, suggest

CONFIG_MAP_LIMIT = 2**20


class Bundle(NamedTuple):
    pem: str  # empty if OpenShift's is the only source
    revision: str
    config_maps: Json  # the names of our `own` and of OpenShift's `injected`, or None for each
    lacks_root: bool = False  # whether pods must add the issuer's CA, which only the cluster has


def read_bundle(ctx: Context) -> Bundle:
    """Sources that can't be used are reported and left out."""
    sources, at = ctx.settings.trust.sources, ctx.settings.at["trust"]["sources"]
    given = [found for source in sources for found in _certificates(source, ctx)]
    injected = _switch(sources, "openshift", ctx.problems)
    if injected and not ctx.settings.openshift:
        ctx.problems.add(
            codes.MISSING_API, injected, "needs OpenShift", "Set platform: openshift, or remove it."
        )
    # The variables replace a pod's roots, so leaving the public ones out must be asked for.
    if _switch(sources, "publicRoots", ctx.problems) or not (
        injected or _mentions(sources, "publicRoots")
    ):
        given += public_roots()
    own_root = _switch(sources, "ownRoot", ctx.problems)
    own = _own_roots(own_root, ctx) if own_root else []

    text = pem.to_pem(pem.canonical(given + own))
    lacks_root = bool(own_root) and not own
    if not (text or injected or lacks_root or ctx.problems.failed):
        ctx.problems.add(
            codes.BAD_CERTIFICATE, at, "give no certificate", "Add a source, or remove spec.trust."
        )
    report_size(text, at, ctx.problems)
    # A reissued root of ours verifies the same leaves, so no pod restarts for a date.
    own_keys = sorted(map(pem.public_key_id, own))
    revision = annotations.digest(pem.to_pem(pem.canonical(given)) if own else text, *own_keys)
    name = f"tls-render-trust-{ctx.settings.name}"
    names = {"own": name if text else None, "injected": f"{name}-openshift" if injected else None}
    return Bundle(text, revision, names, lacks_root)


def is_large(text: str) -> bool:
    """Say whether a ConfigMap with this text needs server-side apply."""
    return len(text) > annotations.CLIENT_SIDE_LIMIT


def report_size(text: str, at: Node, problems: Problems) -> None:
    """Report a bundle that no ConfigMap holds, or that client-side apply refuses."""
    size = f"give a bundle of {len(text):,} bytes"
    if len(text) > CONFIG_MAP_LIMIT:
        problems.add(codes.LIMIT, at, f"{size}, and a ConfigMap ends at 1 MiB", "Remove sources.")
    elif is_large(text):
        remedy = "Argo CD is told so. Give kubectl apply --server-side."
        problems.add(codes.LARGE_OBJECT, at, f"{size}, which needs server-side apply", remedy)


def _mentions(sources: tuple[TrustSource, ...], key: str) -> list[Node]:
    return [source.at[key] for source in sources if source.at[key]]


def _switch(sources: tuple[TrustSource, ...], key: str, problems: Problems) -> Node | None:
    """Return the entry that turns this source on, if one does."""
    mentions = _mentions(sources, key)
    for later in mentions[1:]:
        if later.value != mentions[0].value:
            problems.add(
                codes.CONFLICTING_SETTINGS, later, "contradicts an earlier source", "Remove one."
            )
    return next((each for each in mentions if each.value), None)


def _certificates(source: TrustSource, ctx: Context) -> Iterator[pem.Certificate]:
    files: Mapping[str, bytes] = source.files
    if source.at["configMap"]:
        with ctx.problems.collect():
            files = _in_config_map(source.at, ctx)
    for name, data in sorted(files.items()):
        try:
            found = pem.read_certificates(data)
        except pem.PemError as error:
            remedy = "Give CA certificates and nothing else, as PEM, DER or PKCS#7."
            ctx.problems.add(codes.BAD_CERTIFICATE, source.at, f"{name} {error}", remedy)
            continue
        for certificate in found:
            _warn_if_useless(certificate, name, source.at, ctx)
        yield from found


def _warn_if_useless(certificate: pem.Certificate, name: str, at: Node, ctx: Context) -> None:
    which = f"{chains.subject_of(certificate)} in {name}"
    if (end := chains.expiry_of(certificate)) < ctx.today:
        ctx.problems.add(
            codes.EXPIRED,
            at,
            f"{which} expired on {end}",
            "Replace or remove it.",
            severity="warning",
        )
    elif certificate.subject != certificate.issuer and not chains.is_ca(certificate):
        remedy = f"Add the CA that signed it: {chains.issuer_title(certificate)}."
        ctx.problems.add(
            codes.BUNDLE_IGNORED, at, f"{which} is not a CA, so many clients ignore it", remedy
        )


def _in_config_map(at: Node, ctx: Context) -> dict[str, bytes]:
    holder = _config_map(at["configMap"], ctx)
    files = holder.files()
    if not any(map(bytes.strip, files.values())):
        remedy = "For the bundle that OpenShift injects, use {openshift: true}."
        raise failure(
            codes.BAD_CERTIFICATE, at["configMap"], f"{holder} holds no certificate", remedy
        )
    if (key := at["key"].text) and key not in files:
        raise failure(
            codes.MISSING_KEY, at["key"], f"{holder} has no such key", suggest(key, files)
        )
    # Installers leave a blank key for the user's own CAs beside a filled one.
    keys = [key] if key else [each for each in files if files[each].strip()]
    return {f"key {each} of {holder}": files[each] for each in keys}


def _config_map(at: Node, ctx: Context) -> Resource:
    namespace, _, name = at.text.rpartition("/")
    if found := ctx.index.find_generated(
        "ConfigMap", namespace or ctx.settings.namespace or "", name
    ):
        return found
    anywhere = sorted({ctx.index.namespace_of(each) for each in ctx.index.of_kind("", "ConfigMap")})
    candidates = (ctx.index.find_generated("ConfigMap", each, name) for each in anywhere)
    match [] if namespace else list(filter(None, candidates)):
        case [only]:
            return only
        case []:
            remedy = "Add it, or use a file: tls-render never asks the cluster."
            raise failure(
                codes.NOT_IN_INPUT, at, f"ConfigMap {at.text} is not in the input", remedy
            )
    raise failure(
        codes.AMBIGUOUS_NAME,
        at,
        f"ConfigMap {name} is in several namespaces",
        "Write namespace/name.",
    )


def public_roots() -> list[pem.Certificate]:
    """Return Mozilla's roots, as this release has them."""
    import certifi

    return pem.read_certificates(certifi.contents().encode())


def _own_roots(at: Node, ctx: Context) -> list[pem.Certificate]:
    owner = Owner(config.KIND, "", "trust", at, {}, {}, 0)
    text = ctx.issuer.injection(owner, "").ca_pem
    return pem.read_certificates(text.encode()) if text else []
