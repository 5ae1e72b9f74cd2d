"""Feast's connections to PostgreSQL, Redis and SQL registries."""

import re
from collections.abc import Iterator

from render.connections import databases
from render.connections.catalog import Catalog, Container
from render.connections.databases import Database, Protection, Verdict
from render.manifests.containers import Ref
from render.manifests.resource import Json, Node
from render.workloads.feast.model import operated
from render.workloads.feast.model.calls import configs_of, merger_beside
from render.workloads.feast.spec.config import read_config
from render.workloads.feast.spec.names import SECTIONS
from render.workloads.feast.spec.store import Spec

_HOLDS = {"registry": "registry", "online_store": "online store", "offline_store": "offline store"}
_PRODUCTS = {"postgres": "PostgreSQL", "redis": "Redis", "sql": "SQL"}
_LINEAGE = "/feast-secrets/openlineage.consumer+connection_string/connection_string"
_BUNDLES = ("/etc/tls-render/", "/tls/")  # no image has these, so they need a mount


def connections(catalog: Catalog) -> Iterator[Database]:
    """Yield the connections of each container with a Feast config, and of each kept store."""
    for container in catalog.containers:
        for at, config in configs_of(container):
            yield from _configured(at, config, container)
    for spec in operated.kept_stores(catalog):
        for container in operated.containers_of(spec, catalog):
            yield from _operated(spec, container)


def _configured(at: Node, config: Json, container: Container) -> Iterator[Database]:
    merger = merger_beside(container)
    # It replaces variables with those of every server, and the servers read its result.
    if merger and container.node.path[-2] == "initContainers":
        return
    for section, holds in _HOLDS.items():
        settings = Node(at.resource, (), config)[section]
        kind = settings["registry_type" if section == "registry" else "type"].text
        ref = merger.locate(f"/feast-secrets/{section}/settings.yaml").ref if merger else None
        yield from _store(at, holds, kind, ref or settings.mapping, container, merger)
    if merger and (ref := merger.locate(_LINEAGE).ref):
        yield from _store(at, "lineage", "sql", ref, container, merger)


def _operated(spec: Spec, container: Container) -> Iterator[Database]:
    namespace = container.index.namespace_of(spec.resource)
    for each in map(spec.persistence, spec.stores):
        ref = Ref("Secret", namespace, each.database["secretRef"].name, each.secret_key)
        kind = each.database["type"].text
        yield from _store(each.database, _HOLDS[SECTIONS[each.role]], kind, ref, container)
    if at := spec.lineage_consumer["connectionStringSecretRef"]:
        ref = Ref("Secret", namespace, at.name, "connection_string")
        yield from _store(at, "lineage", "sql", ref, container)


def _store(
    at: Node,
    holds: str,
    kind: str,
    source: Ref | Json,
    container: Container,
    merger: Container | None = None,
) -> Iterator[Database]:
    if kind not in _PRODUCTS:
        return
    if isinstance(source, Ref):
        holder = container.catalog.holder(source)
        if not holder or (data := holder.files().get(source.key)) is None:
            reason = f"the input does not show Secret {source.name}"
            yield Database(at, holds, _PRODUCTS[kind], Verdict(Protection.UNKNOWN, reason))
            return
        is_url = holds == "lineage"
        source = {"path": data.decode(errors="replace").strip()} if is_url else read_config(data)
    settings = Node(at.resource, (), source)
    for product, verdict in _verdicts(kind, settings, _variables(merger or container), container):
        yield Database(at, holds, product, _with_ca_checked(verdict, container))


def _verdicts(
    kind: str, settings: Node, replacements: dict[str, str], container: Container
) -> Iterator[tuple[str, Verdict]]:
    def text(node: Node, default: str = "") -> str:
        # A URL's login goes first, since a variable there may hold any character.
        written = re.sub("://[^/@]*@", "://", str(node.value) if node else default)
        return re.sub(
            r"\$\{(\w+)\}|\$(\w+)", lambda m: replacements.get(m[1] or m[2], m[0]), written
        )

    variables = _variables(container)
    if kind == "redis":
        address = text(settings["connection_string"], "localhost:6379")
        yield _PRODUCTS[kind], databases.of_redis_py(address)
    elif kind == "postgres":
        options = {
            "host": text(settings["host"]),
            "sslmode": text(
                settings["sslmode"], "" if "sslmode" in settings.mapping else "require"
            ),
            "sslrootcert": text(settings["sslrootcert_path"]),
        }
        yield _PRODUCTS[kind], databases.of_libpq(options, variables, "sslrootcert_path")
    else:
        given = settings["sqlalchemy_config_kwargs"]["connect_args"].entries()
        arguments = {key: text(value) for key, value in given}
        urls = [text(settings["path"]), *filter(None, [text(settings["read_path"])])]
        yield from filter(None, (databases.of_sql_url(url, arguments, variables) for url in urls))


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
        remedy = "Put that CA in trust.sources and name the bundle's path, or mount the file."
        return Verdict(Protection.UNKNOWN, "no volume has the CA file that it names", remedy)
    return verdict
