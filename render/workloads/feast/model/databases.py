"""Feast's connections to PostgreSQL, Redis and SQL registries."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from render import annotations
from render.config.per_resource import settings_for
from render.connections import databases
from render.connections.called import named_by
from render.connections.catalog import Catalog, Container
from render.connections.certificates import CertificateFile
from render.connections.databases import Database, Protection, Trusted, Verdict
from render.connections.joined import joined_parts, lone_ca
from render.manifests.containers import Ref
from render.manifests.resource import Json, Node, Resource
from render.workloads.feast.model import operated
from render.workloads.feast.model.calls import configs_of, merger_beside
from render.workloads.feast.spec import versions
from render.workloads.feast.spec.config import read_config
from render.workloads.feast.spec.names import KIND, SECTIONS
from render.workloads.feast.spec.store import Spec

_HOLDS = {"registry": "registry", "online_store": "online store", "offline_store": "offline store"}
_PRODUCTS = {"postgres": "PostgreSQL", "redis": "Redis", "sql": "SQL", "hybrid": "database"}
# A store's type may also be the path of its class.
_CLASSES = {
    "PostgreSQLOnlineStore": "postgres",
    "PostgreSQLOfflineStore": "postgres",
    "RedisOnlineStore": "redis",
    "HybridOnlineStore": "hybrid",
    "HybridOfflineStore": "hybrid",
}
_LINEAGE = "/feast-secrets/openlineage.consumer+connection_string/connection_string"
_BUNDLES = ("/etc/tls-render/", "/tls/")  # no image has these, so they need a mount
_RELEASE = re.compile(r"feast[\w-]*/feature-server:v?(\d{1,4})\.(\d{1,4})\.")
_GO_IMAGE = re.compile(r"(^|/)feature-server-go([:@]|$)")


class _Client(NamedTuple):
    """A container in which Feast connects to databases."""

    container: Container
    version: tuple[int, ...] | None  # of Feast, if the input shows it
    merger: Container | None = None  # the init container that fills in its config's variables

    @property
    def is_go(self) -> bool:
        return bool(_GO_IMAGE.search(self.container.node["image"].text))

    def text(self, setting: Node, default: str = "") -> str:
        """Return a setting with its variables filled in."""
        # A URL's login goes first, since a variable there may hold any character.
        written = re.sub("://[^/@]*@", "://", str(setting.value) if setting else default)
        known = _variables(self.merger or self.container) if "$" in written else {}
        return re.sub(r"\$\{(\w+)\}|\$(\w+)", lambda m: known.get(m[1] or m[2], m[0]), written)


def connections(catalog: Catalog) -> Iterator[Database]:
    """Yield the connections of each container with a Feast config, and of each kept store."""
    for container in catalog.containers:
        for at, config in configs_of(container):
            yield from _configured(at, config, container)
    for spec in operated.kept_stores(catalog):
        version = operated.operator_version(spec, catalog)
        # With no settings, only the fields of a store show which side of 0.62 its operator is on.
        is_shown = version < versions.POD_ANNOTATIONS or spec.services["podAnnotations"]
        is_known = is_shown or catalog.settings_of(spec.resource)
        for container in operated.containers_of(spec, catalog):
            image = container.node["image"].text or spec.project_dir["packaged"]["image"].text
            client = _Client(container, _release_of(image) or (version if is_known else None))
            yield from _operated(spec, client)


def _release_of(image: str) -> tuple[int, ...] | None:
    match = _RELEASE.search(image)
    return (int(match[1]), int(match[2])) if match else None


def _configured_version(container: Container) -> tuple[int, ...] | None:
    """Return `feast.version` for a pod that we made. That setting says nothing of other pods."""
    resource, catalog = container.node.resource, container.catalog
    owner, app = annotations.owner_of(resource), catalog.used.get(resource, catalog.settings)
    return settings_for(app, *owner).feast.version if app and owner and owner.kind == KIND else None


def _configured(at: Node, config: Json, container: Container) -> Iterator[Database]:
    merger = merger_beside(container)
    # It replaces variables with those of every server, and the servers read its result.
    if merger and container.node.path[-2] == "initContainers":
        return
    version = _release_of(container.node["image"].text) or _configured_version(container)
    client = _Client(container, version, merger)
    for section, holds in _HOLDS.items():
        settings = Node(at.resource, (), config)[section]
        kind = settings["registry_type" if section == "registry" else "type"].text
        ref = merger.locate(f"/feast-secrets/{section}/settings.yaml").ref if merger else None
        yield from _store(at, holds, kind, ref or settings.mapping, client)
    if merger and (ref := merger.locate(_LINEAGE).ref):
        yield from _store(at, "lineage", "sql", ref, client)


def _operated(spec: Spec, client: _Client) -> Iterator[Database]:
    namespace = client.container.index.namespace_of(spec.resource)
    for each in map(spec.persistence, spec.stores):
        ref = Ref("Secret", namespace, each.database["secretRef"].name, each.secret_key)
        yield from _store(each.database, _HOLDS[SECTIONS[each.role]], each.kind, ref, client)
    if at := spec.lineage_consumer["connectionStringSecretRef"]:
        ref = Ref("Secret", namespace, at.name, "connection_string")
        yield from _store(at, "lineage", "sql", ref, client)


def _store(
    at: Node, holds: str, kind: str, source: Ref | Json, client: _Client
) -> Iterator[Database]:
    if (kind := _CLASSES.get(kind.rpartition(".")[2], kind)) not in _PRODUCTS:
        return
    if isinstance(source, Ref):
        holder = client.container.catalog.holder(source)
        if not holder or (data := holder.files().get(source.key)) is None:
            reason = f"the input does not show Secret {source.name}"
            yield Database(at, holds, _PRODUCTS[kind], Verdict(Protection.UNKNOWN, reason))
            return
        is_url = holds == "lineage"
        source = {"path": data.decode(errors="replace").strip()} if is_url else read_config(data)
    settings = Node(at.resource, (), source)
    if kind == "hybrid":
        for each in (*settings["online_stores"], *settings["offline_stores"]):
            yield from _store(at, holds, each["type"].text, each["conf"].mapping, client)
        return
    for product, verdict in _verdicts(kind, settings, client):
        verdict = _with_ca_checked(verdict, client.container)
        trusted = _trusted(verdict, client.container, adds=kind == "redis")
        yield Database(at, holds, product, verdict, trusted)


def _verdicts(kind: str, settings: Node, client: _Client) -> Iterator[tuple[str, Verdict]]:
    if kind == "redis":
        yield _PRODUCTS[kind], _of_redis(settings, client)
    elif kind == "postgres":
        yield _PRODUCTS[kind], _of_postgres(settings, client)
    else:
        given = settings["sqlalchemy_config_kwargs"]["connect_args"].entries()
        arguments = {key: client.text(value) for key, value in given}
        urls = [client.text(settings["path"]), *filter(None, [client.text(settings["read_path"])])]
        variables = _variables(client.container)
        yield from filter(None, (databases.of_sql_url(url, arguments, variables) for url in urls))


def _of_redis(settings: Node, client: _Client) -> Verdict:
    address = client.text(settings["connection_string"], "localhost:6379")
    topology = client.text(settings["redis_type"], "redis")
    if client.is_go:
        return databases.of_redis_go(address, topology)
    if client.text(settings["client"], "redis") == "redis":
        return databases.of_redis_py(address, topology)
    if client.text(settings["client"]) != "glide":
        return Verdict(Protection.UNKNOWN, "tls-render does not know the client that it names")
    verdict = databases.of_redis_glide(address, topology)
    is_too_old = client.version and client.version[:2] <= versions.LAST_WITHOUT_GLIDE
    if is_too_old and verdict.protection == Protection.VERIFIED:
        remedy = "Remove client: glide, or use a later Feast and set feast.version."
        return Verdict(Protection.UNKNOWN, "Feast has no GLIDE client up to 0.66", remedy)
    return verdict


def _of_postgres(settings: Node, client: _Client) -> Verdict:
    def with_default(mode: str) -> Verdict:
        options = {
            "host": client.text(settings["host"]),
            "sslmode": client.text(settings["sslmode"], mode),
            "sslrootcert": client.text(settings["sslrootcert_path"]),
        }
        return databases.of_libpq(options, _variables(client.container), "sslrootcert_path")

    if client.is_go:
        return with_default("require")
    # Before 0.62, and for a null, Feast leaves the mode to libpq.
    old, new = with_default(""), with_default("" if "sslmode" in settings.mapping else "require")
    if client.version:
        return new if client.version >= versions.POSTGRES_REQUIRES_TLS else old
    if old.protection == new.protection:
        return new
    reason = "it sets no sslmode, and the input does not show if its Feast is older than 0.62"
    return Verdict(Protection.UNKNOWN, reason, new.remedy)


def _variables(container: Container) -> dict[str, str]:
    """Return the variables, with Secrets' values. One that only the cluster has stays `${NAME}`."""
    return {
        name: f"${{{name}}}" if each.revealed is None else each.revealed
        for name, each in container.variables.items()
    }


def _with_ca_checked(verdict: Verdict, container: Container) -> Verdict:
    if not verdict.ca_file.startswith("/"):
        return verdict
    found = container.locate(verdict.ca_file)
    if found.lacking or (not found.is_mounted and verdict.ca_file.startswith(_BUNDLES)):
        remedy = (
            f"Name the database's Service in {annotations.CALLS}, or put its CA in trust.sources. "
            "Then name the bundle's path. Or mount the file."
        )
        return Verdict(Protection.UNKNOWN, "no volume has the CA file that it names", remedy)
    return verdict


def _trusted(verdict: Verdict, container: Container, *, adds: bool) -> Trusted | None:
    """Return the CAs that a connection verifies with, unless it verifies nothing or hides them."""
    if verdict.protection != Protection.VERIFIED and not verdict.ca_file:
        return None
    named = "" if verdict.ca_file == "system" else verdict.ca_file
    paths = [named, container.value_of("SSL_CERT_FILE") if adds or not named else ""]
    files: list[CertificateFile] = []
    for path in filter(None, paths):
        parts = joined_parts(container, path) or list(filter(None, [container.read(path)]))
        if not parts:  # the image or another kind of volume has it
            return None
        files += parts
    is_lone = files == [lone_ca(container)]
    return Trusted(tuple(files), adds, is_lone and _dials_others(verdict, container.node.resource))


def _dials_others(verdict: Verdict, store: Resource) -> bool:
    """Say whether a connection dials a host that the store's annotation `calls` does not name."""
    called = {each.name for each in named_by(store)}
    return any("$" not in host and host.partition(".")[0] not in called for host in verdict.hosts)
