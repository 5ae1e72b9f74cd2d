"""What a store's clients connect to: its own servers, and a registry that may be remote."""

from functools import cached_property
from typing import NamedTuple

from render import annotations, codes
from render.context import Context
from render.issuers.base import Anchor, Issuer
from render.managed import Owner, wave_of
from render.manifests.resource import Json, Node
from render.pki import pem
from render.problems import Problems, failure
from render.used import UsedApp, find_used
from render.workloads.feast.plan.listeners import Listener
from render.workloads.feast.plan.store import Store
from render.workloads.feast.spec.names import GROUP, KIND, STORES, host_of, object_name
from render.workloads.feast.spec.store import read_spec

_SAY_HOW = (
    f'Name its CA in remote.tls, or annotate this FeatureStore {annotations.REGISTRY_TLS}: "true" '
    '(it uses our issuer) or "false" (it is plaintext).'
)


class Link(NamedTuple):
    """How a client reaches a server. It trusts the file at `/tls/<role>/<file>`."""

    role: str
    host: str
    port: int
    file: str = ""
    anchor: Anchor | None = None
    is_ours: bool = False  # whether the anchor is our issuer's
    app: UsedApp | None = None  # the one that it leads into, if not that of its store

    def trusting(self, anchor: Anchor, *, ours: bool = False) -> "Link":
        """Return this link, verified with an anchor."""
        return self._replace(file=anchor.key, anchor=anchor, is_ours=ours)

    @property
    def context(self) -> Json:
        return {
            "role": self.role,
            "host": self.host,
            "port": self.port,
            "file": self.file,
            "cert": f"/tls/{self.role}/{self.file}" if self.anchor else None,
            "anchor": self.anchor and self.anchor.context,
        }


class StorePlan(NamedTuple):
    """What a store serves and calls. Its links are added once every store has its listeners."""

    store: Store
    listeners: list[Listener]
    links: dict[str, Link]
    app: UsedApp | None = None  # unless it is of the app that is being rendered
    client_config: str = ""  # as the templates of the store's own app write it

    def listener(self, role: str) -> Listener | None:
        """Return the listener behind the Service of this role."""
        return next((each for each in self.listeners if role in each.services), None)


Stores = dict[tuple[str, str], StorePlan]  # by namespace and name


def warn_of_wave(at: Node, store: Store, problems: Problems) -> None:
    """Warn of a caller in an earlier wave: Argo CD waits for it, and it waits for the store."""
    if wave_of(at.resource) < store.owner.wave:
        message = f"{store.resource} is in a later sync wave, so Argo CD's first sync can hang"
        remedy = f'Annotate this {annotations.SYNC_WAVE}: "{store.owner.wave}".'
        problems.add(codes.SYNC_ORDER, at, message, remedy)


def used_store(at: Node, namespace: str, name: str, ctx: Context) -> StorePlan | None:
    """Return the store that `at` names, if only an app in `spec.uses` renders it."""
    if not ctx.index.find(GROUP, KIND, namespace, name):
        for app, resource in find_used(ctx.used, at, GROUP, [KIND], namespace, name):
            if isinstance(plan := app.plans.get(resource), StorePlan):
                return plan._replace(app=app)
            message = f"{resource} is skipped or already rendered in {app.at.text}"
            ctx.problems.add(codes.NOT_IN_INPUT, at, f"{message}, so its TLS is unknown")
    return None


def copied_anchor(
    anchor: Anchor,
    source: str,
    app: UsedApp | None,
    owner: Owner,
    name: str,
    at: Node,
    ctx: Context,
) -> Anchor:
    """Copy a user's certificate into a ConfigMap, for pods that can't mount its Secret.

    The Secret is in the namespace `source`, and in the input of `app` or else of this app.
    """
    holder = (app or ctx).index.find("", anchor.kind, source, anchor.name)
    certificates = pem.certificates_in(holder.file(anchor.key)) if holder else []
    if not certificates:
        raise failure(
            codes.NOT_IN_INPUT,
            at,
            f"needs the certificate in {anchor.kind} {source}/{anchor.name}, which the input lacks",
            "Add it to the input. For a remote registry, remote.tls can name a copy instead.",
        )
    text = pem.to_pem(certificates)
    ctx.managed.emit(owner, "tls/ca-configmap", name=name, ca=text)
    return Anchor("ConfigMap", name, "ca.crt", annotations.digest(text))


def issuer_of(source: str, app: UsedApp | None, owner: Owner, at: Node, ctx: Context) -> Issuer:
    """Return the issuer of a server in `source`, or raise at `at` if `owner` can't get its CA."""
    issuer = app.issuer.lent_to(ctx.issuer, owner) if app else ctx.issuer
    if source != owner.namespace and not issuer.spans_namespaces():
        message = "is in another namespace, which a namespaced issuerRef does not sign for"
        raise failure(codes.UNSUPPORTED_REQUEST, at, message, "Use a ClusterIssuer.")
    return issuer


def how_to_serve_registry(store: Store) -> str:
    """Say what a store lacks to serve its registry over gRPC, which Feast's clients speak."""
    if store.spec.remote_registry:
        return "Its own registry is remote. Name the store that serves that one."
    if "registry" in store.spec.servers:
        return "Set grpc: true in its services.registry.local.server."
    return "Give it services.registry.local.server: {}."


class Linker:
    """A Linker adds one store's links. It makes the store's CA object only if one needs it."""

    def __init__(self, plan: StorePlan, ctx: Context) -> None:
        self._plan, self._store = plan, plan.store
        self._ctx, self._standalone = ctx, ctx.settings.feast.is_standalone
        self._stated = self._store.resource.annotation(annotations.REGISTRY_TLS)
        self._registry_ca = f"{self._store.prefix}-registry-ca"

    def link(self, stores: Stores) -> StorePlan:
        """Return the plan with its links. `stores` has all that a feastRef may name."""
        owner, links = self._store.owner, {}
        for role in STORES:
            if listener := self._plan.listener(role):
                host = host_of(owner.name, owner.namespace, role, self._ctx.settings.cluster_domain)
                anchor = listener.anchor or (self._own_anchor if listener.secret else None)
                links[role] = Link(
                    role, host, listener.port, listener.cert, anchor, listener.is_issued
                )
        remote = self._store.spec.remote_registry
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
        return self._plan._replace(links=links)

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
            self._refuse_skipped(remote, namespace, name)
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

    def _registry_of(self, found: StorePlan, remote: Node) -> Listener:
        if found is self._plan:
            message = "names this FeatureStore itself"
            remedy = "Name another store, or use registry.local."
            raise failure(codes.CONFLICTING_SETTINGS, remote["feastRef"], message, remedy)
        other = found.store.resource
        if not (target := found.listener("registry")):
            remedy = how_to_serve_registry(found.store)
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

    def _refuse_skipped(self, remote: Node, namespace: str, name: str) -> None:
        """Refuse a skipped store, whose TLS is unknown. One rendered elsewhere has our issuer."""
        other = self._ctx.index.find(GROUP, KIND, namespace, name)
        if other and annotations.is_skipped(other) and not remote["tls"] and not self._stated:
            raise failure(
                codes.NOT_IN_INPUT,
                remote["feastRef"],
                f"{other} is skipped, so its TLS is unknown",
                _SAY_HOW,
            )

    def _was_rendered_in_plaintext(self, namespace: str, name: str) -> bool:
        """Say whether earlier output in the input shows that this registry has no TLS."""
        if other := self._ctx.index.find(GROUP, KIND, namespace, name):
            registry = read_spec(other).servers.get("registry")
            return bool(registry and registry.tls_is_off)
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
