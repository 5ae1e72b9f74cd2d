"""The steps that give a resource new keys where cert-manager holds them.

`cmctl renew` would not do: a Ray CA keeps its key at each renewal, so that old and new pods trust
each other. cert-manager makes another key only for a Secret that is gone.
"""

from collections import defaultdict
from collections.abc import Iterator

from render import annotations
from render.commands import naming
from render.identity import ResourceId
from render.issuers.base import CERT_MANAGER
from render.manifests.resource import Resource
from render.workloads.registry import Workloads


def steps(name: str, resources: list[Resource]) -> tuple[ResourceId, list[str]]:
    """Return the resource that `name` means in this render, and the lines of its steps."""
    certificates, workloads = defaultdict(list), Workloads()
    for certificate in (each for each in resources if each.is_a(CERT_MANAGER, "Certificate")):
        if made_for := annotations.owner_of(certificate):
            certificates[made_for].append(certificate)
    commands = {
        resource.id: found
        for resource in filter(annotations.is_rendered, resources)
        if (found := workloads.of(resource).changes.rekey_commands(resource))
    }
    owner = naming.choose(name, [*certificates, *commands], "resource with keys")
    lines = list(_reissue(certificates[owner])) if owner in certificates else []
    has_ca = any(each["spec"]["isCA"].value for each in certificates[owner])
    if owner in commands:
        lines.append("Delete the token that its operator made, so that it makes another:")
        lines += (f"  {command}" for command in commands[owner])
    elif has_ca:
        lines.append("If it takes a token from a Secret of your own, put a new token there.")
    if owner in commands or has_ca:
        return owner, [*lines, "Delete all its pods together, and then the pods of its clients."]
    return owner, [*lines, "Restart its pods, so that they load the new keys."]


def _reissue(certificates: list[Resource]) -> Iterator[str]:
    kubectl = f"kubectl -n {certificates[0].namespace}"
    # Each of our CAs has an Issuer of the same name.
    authorities = [each.name for each in certificates if each["spec"]["isCA"].value]
    specs = (each["spec"] for each in certificates)
    secrets = [
        spec["secretName"].text for spec in specs if spec["issuerRef"].name not in authorities
    ]
    yield "Delete its Secrets, and wait until cert-manager has made them with new keys:"
    yield f"  {kubectl} delete secret {' '.join(secrets)}"
    yield from (f"  {kubectl} wait --for=create --timeout=5m secret/{each}" for each in secrets)
    # The cluster is asked, since clients may be in apps that this render knows nothing of.
    for issuer in authorities:
        signed = f'{{.items[?(@.spec.issuerRef.name=="{issuer}")].spec.secretName}}'
        yield "Delete the Secrets that its old CA signed, so that the new CA signs them:"
        yield (
            f"  {kubectl} get certificates.{CERT_MANAGER} -o jsonpath='{signed}'"
            f" | xargs -r {kubectl} delete --ignore-not-found secret"
        )
