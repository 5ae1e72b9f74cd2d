"""Decide how a pod gets its CAs: from ConfigMaps as they are, or joined when it starts."""

from collections.abc import Sequence
from typing import NamedTuple

from render import annotations, codes
from render.context import Context
from render.issuers.base import Anchor
from render.managed import Owner
from render.manifests.resource import Json
from render.pki import pem
from render.problems import failure
from render.steps.trust import java
from render.steps.trust.bundle import Bundle, is_large, public_roots, report_size

# What Python's requests and ssl, curl and Go read. A client's libraries need no more.
_USUAL_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")
_ALL_VARIABLES = (
    *("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "PIP_CERT", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO"),
    *("GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", "NODE_EXTRA_CA_CERTS", "AWS_CA_BUNDLE"),
)


class Wanted(NamedTuple):
    """All that one consumer is to trust."""

    owner: Owner
    bundle: Bundle | None  # of spec.trust. A consumer without it gets public roots.
    anchors: Sequence[Anchor]
    is_asked: bool  # by spec.trust or `calls`, and not just because it is some server's client
    java: bool
    is_operated: bool  # whether an operator makes its pods, and so allows no init container
    avoids_init: bool  # whether its cluster may refuse one

    @property
    def variables(self) -> tuple[str, ...]:
        """The variables that are to hold the bundle's path."""
        return _ALL_VARIABLES if self.is_asked else _USUAL_VARIABLES


class Fragments(NamedTuple):
    """What a consumer's pods gain. Either may be empty."""

    bundle: Json
    java: Json


def fragments_for(wanted: Wanted, ctx: Context) -> Fragments:
    """Return a consumer's fragments, and make the objects that only this consumer needs."""
    bundle, may_init = wanted.bundle, not (wanted.is_operated or wanted.avoids_init)
    if not wanted.anchors:
        return _from_config_maps(wanted, bundle, ctx, shared=True) if bundle else Fragments({}, {})
    # Joined here, each caller would need its own copy of the public roots, and one more for Java.
    if not may_init and (joined := _joined_now(wanted, ctx)):
        return _from_config_maps(wanted, joined, ctx, shared=False)
    return _mounted_alone(wanted, ctx) if wanted.is_operated else _joined_in_pod(wanted, ctx)


def _from_config_maps(wanted: Wanted, bundle: Bundle, ctx: Context, *, shared: bool) -> Fragments:
    names, optional = bundle.config_maps, wanted.owner.kind == "Subscription"
    context = {"revision": bundle.revision, "optional": optional, "variables": wanted.variables}
    mounted = ctx.templates.fragment("trust/pod-bundle", **context, **names)
    if wanted.java and not names["injected"] and bundle.pem:
        name = java.publish_store(names["own"], bundle.pem, wanted.owner, ctx, shared=shared)
        store = ctx.templates.fragment(
            "trust/pod-java", config_map=name, optional=optional, image=None, path=None, mounts=[]
        )
        return Fragments(mounted, store)
    may_init = not wanted.is_operated and (not wanted.avoids_init or "initContainers" in mounted)
    return _with_java(mounted, ctx.settings.images.shell, wanted.java and may_init, ctx)


def _joined_in_pod(wanted: Wanted, ctx: Context) -> Fragments:
    bundle, images = wanted.bundle, ctx.settings.images
    names = filter(None, bundle.config_maps.values()) if bundle else ()
    parts = [*(Anchor("ConfigMap", name, "ca-bundle.crt") for name in names), *wanted.anchors]
    image = images.shell if bundle else images.roots
    mounted = ctx.templates.fragment(
        "trust/pod-joined",
        parts=[each.context for each in parts],
        image=image,
        image_roots=not bundle,
        injected=bool(bundle and bundle.config_maps["injected"]),
        revision=_revision(wanted),
        variables=wanted.variables,
    )
    return _with_java(mounted, image, wanted.java, ctx)


def _with_java(mounted: Json, image: str, is_wanted: bool, ctx: Context) -> Fragments:
    """Have an init container make Java's trust store from the file that other programs read."""
    paths = [each["value"] for each in mounted.get("env", ()) if each["name"] == "SSL_CERT_FILE"]
    if not is_wanted or not paths:
        return Fragments(mounted, {})
    context = {"image": image, "path": paths[0], "mounts": mounted.get("volumeMounts", [])}
    store = ctx.templates.fragment("trust/pod-java", config_map=None, optional=False, **context)
    return Fragments(mounted, store)


def _joined_now(wanted: Wanted, ctx: Context) -> Bundle | None:
    """Make a ConfigMap with all that the consumer trusts, if the input holds all of that."""
    owner, bundle = wanted.owner, wanted.bundle
    parts = [_certificates_of(each, owner, ctx) for each in wanted.anchors]
    if not all(parts) or (bundle and bundle.config_maps["injected"]):
        return None
    base = pem.certificates_in(bundle.pem.encode()) if bundle else public_roots()
    text = pem.to_pem(pem.canonical([*base, *(each for part in parts for each in part)]))
    report_size(text, owner.at, ctx.problems)
    name = f"{owner.stem}-trust"
    ctx.managed.emit(owner, "trust/bundle", pem=text, large=is_large(text), own=name, injected=None)
    return Bundle(text, _revision(wanted), {"own": name, "injected": None})


def _certificates_of(anchor: Anchor, owner: Owner, ctx: Context) -> list[pem.Certificate]:
    holder = ctx.index.find("", anchor.kind, owner.namespace, anchor.name)
    return pem.certificates_in(holder.file(anchor.key)) if holder else []


def _mounted_alone(wanted: Wanted, ctx: Context) -> Fragments:
    """Put one CA where the bundle would be. No variable names it, as it has no public roots."""
    at, cause = wanted.owner.at, "an operator makes its pods, and only the cluster knows a CA"
    if wanted.bundle or len(wanted.anchors) > 1:
        remedy = (
            f"Put each CA in trust.sources as a file, in place of ownRoot and {annotations.CALLS}. "
            "Or run a FeatureStore in standalone mode."
        )
        message = f"{cause} that it needs, so that CA can't be joined to others"
        raise failure(codes.UNSUPPORTED_REQUEST, at, message, remedy)
    message = f"{cause} that it needs, so /etc/tls-render/trust/ca-bundle.crt holds that CA alone"
    remedy = "No variable names that file, so name it in each connection's settings."
    ctx.problems.add(codes.BUNDLE_IGNORED, at, message, remedy, severity="note")
    context = {"ca": wanted.anchors[0].context, "revision": _revision(wanted)}
    return Fragments(ctx.templates.fragment("trust/pod-ca", **context), {})


def _revision(wanted: Wanted) -> str:
    base = wanted.bundle.revision if wanted.bundle else ""
    return annotations.digest(base, *(each.revision for each in wanted.anchors))
