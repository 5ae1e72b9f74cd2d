"""Warnings about specs that the CRD accepts, but that don't do what they seem to."""

from render import annotations, codes
from render.context import Context
from render.managed import wave_of
from render.manifests.resource import Node
from render.problems import Problems
from render.workloads.feast import project, versions
from render.workloads.feast.store import Store


def advise(store: Store, ctx: Context) -> None:
    """Give every warning that needs nothing but this store and the settings."""
    _warn_of_no_effect(store, ctx.problems)
    project.warn_of_sample(store, ctx)
    name = store.spec["feastProject"]
    if "-" in name.text and ctx.settings.feast.version >= versions.NO_DASH_IN_PROJECT:
        message = "holds a dash, which Feast refuses at start since 0.58"
        ctx.problems.add(
            codes.MAY_NOT_START, name, message, f"Write {name.text.replace('-', '_')}."
        )
    if ctx.settings.feast.version < versions.NO_CLIENT_CERTIFICATES:
        _warn_of_client_check(store, ctx)
    if ctx.settings.trust.sources and store.wants_trust:
        _warn_of_second_bundle(store, ctx.problems)


def warn_of_wave(at: Node, store: Store, problems: Problems) -> None:
    """Argo CD starts a wave when the earlier ones are healthy, and these pods need the store."""
    if wave_of(at.resource) < store.owner.wave:
        message = f"{store.resource} is in a later sync wave, so Argo CD's first sync can hang"
        remedy = f'Annotate this {annotations.SYNC_WAVE}: "{store.owner.wave}".'
        problems.add(codes.SYNC_ORDER, at, message, remedy)


def _warn_of_no_effect(store: Store, problems: Problems) -> None:
    written, servers = store.resource["spec"], store.servers
    services = written["services"]
    for role, holder, key in (
        ("registry", services["registry"]["local"], "server"),
        ("offline", services["offlineStore"], "server"),
        ("offline", services, "offlineStore"),
        ("online", services, "onlineStore"),
        ("ui", services, "ui"),
    ):
        if key in holder.mapping and not holder[key] and role not in servers:
            problems.add(
                codes.NO_EFFECT, holder[key], "is empty, which leaves it off", "Write {} for on."
            )
    for server in servers.values():
        if verify := server.at["tls"]["verifyClient"]:
            problems.add(
                codes.NO_EFFECT, verify, "has no effect: no current Feast server verifies clients"
            )
        for key in ("workerConfigs", "metrics"):
            if server.role != "online" and server.config[key].value:
                message = "has no effect: only the online server reads it"
                problems.add(codes.NO_EFFECT, server.at[key], message)
    if "lineage" in servers and (url := written["openlineage"]["transportUrl"]):
        problems.add(codes.NO_EFFECT, url, "has no effect: events go to the lineageServer")


def _warn_of_client_check(store: Store, ctx: Context) -> None:
    """Only that release's operator passes the flag that turns it off: later servers refuse it."""
    server, settings = store.servers.get("offline"), ctx.settings
    if not server or server.tls_is_off:
        return
    keeps_tls = server.own_secret or not ctx.issuer.uses_service_ca
    is_passed = settings.feast.mode == "operator" and keeps_tls
    if not (is_passed and server.config["tls"]["verifyClient"].value is False):
        message = "refuses every client under Feast 0.42, which asks them for a certificate"
        remedy = "Use Feast 0.43 or later, and set feast.version."
        ctx.problems.add(codes.WRONG_VERSION, server.at, message, remedy)


def _warn_of_second_bundle(store: Store, problems: Problems) -> None:
    for entry in (entry for server in store.servers.values() for entry in server.at["env"]):
        if entry.name == "FEAST_CA_CERT_FILE_PATH":
            message = "makes Feast trust that file in place of the CA bundle"
            problems.add(
                codes.BUNDLE_IGNORED, entry, message, "Remove it, and add its CA to trust.sources."
            )
