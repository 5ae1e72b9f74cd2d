"""Our own output passes through unchanged. Warn where rendering its specs would give another.

A render records a digest of each setting in its output, and a later render compares its own.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from datetime import date
from itertools import chain

from render import annotations, codes
from render.config.per_resource import settings_for
from render.config.sections import changed_values
from render.config.settings import Settings, TrustSource
from render.context import Context
from render.issuers import expiry, issuer_class
from render.issuers.base import KeySource
from render.managed import Owner
from render.manifests.callers import client_configs
from render.manifests.resource import Resource, unbase64
from render.manifests.routes import GATEWAY
from render.pki import chains, pem
from render.problems import Problems
from render.templating import is_built_in
from render.workloads.callers import CA_NAME
from render.workloads.registry import Workloads

_REMEDY = "Output passes through as it is. Render the original specs again."
# Any other setting is recorded, so a new one needs no code here.
_NOT_RECORDED = (
    # These choose the input, or what becomes of the result.
    *("resources", "helm.", "uses", "namespace", "podTemplates", "overrides"),
    *("strict", "accept", "secrets", "sealingCert", "verify"),
    # The certificates show these, and a rotation should change nothing else.
    *("issuer.seedFingerprint", "issuer.caFingerprint", "issuer.generation"),
    *("issuer.alsoTrust", "issuer.rekey", "issuer.issuedAt"),
)


def record_settings(workloads: Workloads, ctx: Context) -> None:
    """Annotate each resource that we edited, or else what replaces it, with its settings."""
    made_for, digests = defaultdict(list), _Digests(workloads, ctx)
    for resource in ctx.index:
        made_for[annotations.owner_of(resource)].append(resource)
    for resource, owner in ctx.managed.owners.items():
        made = made_for[owner.id]
        holders = [resource] if resource in ctx.index else [*filter(ctx.index.pods, made)] or made
        opts_out = resource.annotation(annotations.TRUST).text == "false"
        for holder in holders:
            record = digests.of(holder, opts_out=opts_out)
            words = sorted(f"{key}/{digest}" for key, digest in record.items())
            holder.annotate({annotations.SETTINGS: " ".join(words)})


def warn_of_stale_output(keys: KeySource, workloads: Workloads, ctx: Context) -> None:
    """Call this before any step has added to the index. It needs no seed, but uses one."""
    if not (earlier := list(filter(annotations.is_rendered, ctx.index))):
        return
    # With problems of its own: passing output through must not fail for want of a seed.
    issuer = issuer_class(ctx.settings)(
        ctx.settings, ctx.today, keys, ctx.index, ctx.managed, Problems()
    )
    digests, told = _Digests(workloads, ctx), set()
    for resource in earlier:
        _warn_of_dates(resource, ctx.today, ctx.problems)
        owner = Owner(*annotations.owner_of(resource) or resource.id, resource.root, {}, {}, 0)
        changed = list(_changed_settings(resource, digests))
        what = issuer.contradiction(resource, owner)
        if what and not (
            _is_a_callers(resource, owner, workloads, ctx) or _is_a_copy(resource, ctx)
        ):
            changed.append(what)
        for what in (each for each in changed if (owner.id, each) not in told):
            told.add((owner.id, what))
            message = f"is earlier output, and does not fit this render's {what}"
            ctx.problems.add(codes.STALE_OUTPUT, resource, message, _REMEDY, severity="warning")


class _Digests:
    """The digests of this render's settings, worked out once for all that have no overrides."""

    def __init__(self, workloads: Workloads, ctx: Context) -> None:
        self._workloads, self._ctx, self._common = workloads, ctx, _digests(ctx.settings)

    def of(self, resource: Resource, *, opts_out: bool) -> dict[str, str]:
        """Return the digests of the settings that concern a resource or its owner.

        One that `opts_out` of the CA bundle and the proxy records that in place of their settings.
        """
        workloads, app = self._workloads, self._ctx.settings
        owner = annotations.owner_of(resource)
        own = workloads.owner_of(resource, self._ctx.index) if owner else workloads.of(resource)
        # A client follows its server's settings, which that server's record holds.
        foreign = tuple(start for each in workloads if each is not own for start in each.settings)
        settings = settings_for(app, *owner or self._ctx.index.id_of(resource))
        digests = self._common if settings is app else _digests(settings)
        if opts_out:
            digests, foreign = digests | {"trust": "false"}, (*foreign, "trust.", "proxy.")
        return {key: digest for key, digest in digests.items() if not key.startswith(foreign)}


def _digests(settings: Settings) -> dict[str, str]:
    values = {k: v for k, v in changed_values(settings) if not k.startswith(_NOT_RECORDED)}
    feast = settings.feast
    values |= {  # These count by what they mean, and not by how they are written.
        "platform": "openshift" if settings.openshift else None,
        "gateway": settings.gateway.is_on or None,
        "feast.mode": None if feast.is_standalone else "operator",
        "feast.renewal": "restart" if feast.is_standalone and not feast.reloads else None,
        "templates": {k: v for k, v in settings.templates.items() if not is_built_in(k, v)} or None,
        "trust.sources": sorted({*chain(*map(_held_by, settings.trust.sources))}) or None,
    }
    # The name of a Secret or ConfigMap stays out, since kustomize changes it before or after us.
    for key, url in (("proxy.http", settings.proxy.http), ("proxy.https", settings.proxy.https)):
        if isinstance(url, dict):
            values[key] = url["secretKeyRef"] | {"name": None}
    return {key: _word(value) for key, value in values.items() if value is not None}


def _word(value: object) -> str:
    """Return a switch or a short name as it is written, for people to read, or else a digest."""
    text = json.dumps(value, sort_keys=True, default=str).strip('"')
    return text if re.fullmatch(r"[-\w.]{1,20}", text, re.ASCII) else annotations.digest(text)[:6]


def _held_by(source: TrustSource) -> list[str]:
    """List a source's certificates, however they are saved, or else what the source says."""
    found = []
    for data in source.files.values():
        with suppress(pem.PemError):  # the step that makes the bundle reports that
            found += [pem.to_pem([each]) for each in pem.read_certificates(data)]
    return found or [json.dumps(source.at.mapping | {"configMap": None}, sort_keys=True)]


def _changed_settings(resource: Resource, digests: _Digests) -> Iterator[str]:
    """Name each setting that differs from the record. Output from before 0.2.0 has none."""
    if recorded := annotations.recorded_settings(resource):
        now = digests.of(resource, opts_out="trust" in recorded)
        yield from annotations.differing(recorded, now)


def _is_a_callers(resource: Resource, owner: Owner, workloads: Workloads, ctx: Context) -> bool:
    """Say whether it holds the token of a server that its owner calls, or a used app's CA."""
    if annotations.is_our_secret(resource) and not resource["data"]["ca.crt"]:
        workload = workloads.owner_of(resource, ctx.index)
        return workload.makes_pods or not workload.client_annotation  # a store has no token
    apps = (each for app in ctx.used for each in (app, *app.used))
    return not all(app.issuer.contradiction(resource, owner) for app in apps)


def _is_a_copy(resource: Resource, ctx: Context) -> bool:
    """Say whether it gives a Gateway or a caller some server's CA, which is judged there."""
    if resource.kind == "ConfigMap" and CA_NAME.search(resource.name):
        return True
    policy = resource.name.removesuffix("-ca")
    return bool(ctx.index.find(GATEWAY, "BackendTLSPolicy", resource.namespace, policy))


def _warn_of_dates(resource: Resource, today: date, problems: Problems) -> None:
    held = [config["caBundle"] for config in client_configs(resource)]
    if annotations.is_our_secret(resource):
        held += [resource["data"]["tls.crt"] or resource["data"]["ca.crt"]]
    for field in filter(None, held):
        ends = list(map(chains.expiry_of, pem.certificates_in(unbase64(field.text))))
        # A bundle serves while any of its CAs does, and a chain while all of it does.
        end = (max if field.key == "caBundle" else min)(ends, default=date.max)
        if end <= today:
            problems.add(codes.EXPIRED, field, f"expired on {end}", _REMEDY, severity="warning")
        elif end - today <= expiry.NOTICE:
            problems.add(codes.EXPIRES_SOON, field, f"expires on {end}", _REMEDY)
