"""What a store's clients connect to: its own servers, and a registry that may be remote."""

from functools import cached_property

from render import annotations, codes
from render.context import Context
from render.issuers.base import Anchor
from render.manifests.resource import Node
from render.problems import failure
from render.used import UsedApp
from render.workloads.feast.advice import warn_of_wave
from render.workloads.feast.listeners import (
    Link,
    Listener,
    ResolvedStore,
    Stores,
    copied_anchor,
    issuer_of,
    used_store,
)
from render.workloads.feast.names import GROUP, KIND, STORES, host_of, object_name

_SAY_HOW = (
    f'Name its CA in remote.tls, or annotate this FeatureStore {annotations.REGISTRY_TLS}: "true" '
    '(it uses our issuer) or "false" (it is plaintext).'
)


class Linker:
    """Links one store. Its CA object is made once, and only if something needs it."""

    def __init__(self, settled: ResolvedStore, ctx: Context) -> None:
        self._settled, self._store = settled, settled.store
        self._ctx, self._standalone = ctx, ctx.settings.feast.is_standalone
        self._stated = self._store.resource.annotation(annotations.REGISTRY_TLS)
        self._registry_ca = f"{self._store.prefix}-registry-ca"

    def link(self, stores: Stores) -> ResolvedStore:
        """The store with its links. `stores` has all that a feastRef may name."""
        owner, links = self._store.owner, {}
        for role in STORES:
            if listener := self._settled.listener(role):
                host = host_of(owner.name, owner.namespace, role, self._ctx.settings.cluster_domain)
                anchor = listener.anchor or (self._own_anchor if listener.secret else None)
                links[role] = Link(
                    role, host, listener.port, listener.cert, anchor, listener.is_issued
                )
        remote = self._store.services["registry"]["remote"]
        if remote["tls"] and self._stated.text == "false":
            raise failure(
                codes.CONFLICTING_SETTINGS,
                self._stated,
                "says plaintext, but remote.tls is set",
                "Remove one.",
            )
        if remote["hostname"]:
            links["registry"] = self._by_hostname(remote)
        elif remote:
            links["registry"] = self._by_reference(remote, stores)
        elif self._stated:
            raise failure(
                codes.WRONG_ANNOTATION,
                self._stated,
                "does nothing: the registry is not remote",
                "Remove it.",
            )
        return self._settled._replace(links=links)

    @cached_property
    def _own_anchor(self) -> Anchor:
        # The operator would overwrite an object named feast-N-client-ca.
        name = f"{self._store.prefix}-{'client' if self._standalone else 'tls'}-ca"
        return self._ctx.issuer.anchor(self._store.owner, name)

    def _by_hostname(self, remote: Node) -> Link:
        host, _, port = remote["hostname"].text.rpartition(":")
        if not host or not port.isdecimal():
            host, port = remote["hostname"].text, "443"  # gRPC's own default
        link = Link("registry", host, int(port))
        if remote["tls"]:
            return link.trusting(self._named_by_user(remote["tls"]))
        if not self._stated:
            self._ctx.problems.add(
                codes.PLAINTEXT, remote["hostname"], "is reached in plaintext", _SAY_HOW
            )
        return link.trusting(self._own_anchor, ours=True) if self._stated.text == "true" else link

    def _by_reference(self, remote: Node, stores: Stores) -> Link:
        reference, owner = remote["feastRef"], self._store.owner
        namespace, name = reference["namespace"].text or owner.namespace, reference.name
        found = stores.get((namespace, name)) or used_store(reference, namespace, name, self._ctx)
        app = found.app if found else None
        host = host_of(name, namespace, "registry", (app or self._ctx).settings.cluster_domain)
        if found:
            target = self._registry_of(found, remote)
            is_tls = bool(target.secret)
            if not app:
                warn_of_wave(reference, found.store, self._ctx.problems)
        else:
            self._check_outsider(remote, namespace, name)
            is_told = remote["tls"] or self._stated
            is_off = not is_told and self._was_rendered_in_plaintext(namespace, name)
            target, is_tls = None, self._stated.text != "false" and not is_off
        if not is_tls:
            return Link("registry", host, 80, app=app)
        link = Link("registry", host, 443)
        if remote["tls"]:
            return link.trusting(self._named_by_user(remote["tls"]))
        if target and target.anchor and not target.is_issued:
            return self._to_users_certificate(link, target.anchor, namespace, app, reference)
        issuer = issuer_of(namespace, app, owner, reference, self._ctx)
        # Another app's roots differ from this one's while either rolls over.
        anchor = issuer.anchor(owner, self._registry_ca) if app else self._own_anchor
        return link._replace(app=app).trusting(anchor, ours=True)

    def _registry_of(self, found: ResolvedStore, remote: Node) -> Listener:
        if found is self._settled:
            raise failure(
                codes.CONFLICTING_SETTINGS, remote["feastRef"], "names this FeatureStore itself"
            )
        other = found.store.resource
        if not (target := found.listener("registry")):
            remedy = "Give it services.registry.local.server, with gRPC on."
            raise failure(
                codes.NO_REGISTRY, remote["feastRef"], f"{other} serves no registry", remedy
            )
        if remote["tls"] and not target.secret:
            raise failure(
                codes.CONFLICTING_SETTINGS,
                remote["tls"],
                f"is set, but {other} serves plaintext",
                "Remove it.",
            )
        if self._stated and (self._stated.text == "true") != bool(target.secret):
            raise failure(
                codes.CONFLICTING_SETTINGS,
                self._stated,
                f"contradicts {other} in the input",
                "Remove it.",
            )
        return target

    def _check_outsider(self, remote: Node, namespace: str, name: str) -> None:
        """A store that is rendered elsewhere uses our issuer. One that is skipped does not."""
        other = self._ctx.index.find(GROUP, KIND, namespace, name)
        if other and annotations.is_skipped(other) and not remote["tls"] and not self._stated:
            raise failure(
                codes.NOT_IN_INPUT,
                remote["feastRef"],
                f"{other} is skipped, so its TLS is unknown",
                _SAY_HOW,
            )

    def _was_rendered_in_plaintext(self, namespace: str, name: str) -> bool:
        """Our earlier output may be in the input: the FeatureStore, or else its Service."""
        if other := self._ctx.index.find(GROUP, KIND, namespace, name):
            local = other["spec"]["services"]["registry"]["local"]
            return bool((local["server"] or local)["tls"]["disable"].value)
        service = self._ctx.index.find("", "Service", namespace, object_name(name, "registry"))
        return bool(service and [each["port"].value for each in service["spec"]["ports"]] == [80])

    def _named_by_user(self, tls: Node) -> Anchor:
        name, key = tls["configMapRef"].name, tls["certName"].text
        holder = self._store.find("ConfigMap", tls["configMapRef"], self._ctx)
        # One with no data at all is waiting for an injector.
        files = holder.files() if holder else {}
        if files and key not in files:
            remedy = f"It has: {', '.join(sorted(files))}."
            raise failure(codes.MISSING_KEY, tls["certName"], f"{holder} has no key {key}", remedy)
        return Anchor("ConfigMap", name, key, annotations.digest(files[key].hex()) if files else "")

    def _to_users_certificate(
        self, link: Link, anchor: Anchor, namespace: str, app: UsedApp | None, at: Node
    ) -> Link:
        owner = self._store.owner
        if namespace == owner.namespace and self._standalone:
            return link._replace(app=app).trusting(anchor)
        return link.trusting(
            copied_anchor(anchor, namespace, app, owner, self._registry_ca, at, self._ctx)
        )
