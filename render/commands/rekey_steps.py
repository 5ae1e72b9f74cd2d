"""The steps that give a resource new keys where cert-manager holds them.

`cmctl renew` would not do: a Ray CA keeps its key at each renewal, so that old and new pods trust
each other. cert-manager makes another key only for a Secret that is gone.
"""

from collections import defaultdict

from render import annotations
from render.commands import naming
from render.identity import ResourceId
from render.issuers.base import CERT_MANAGER
from render.manifests.resource import Resource


def steps(name: str, resources: list[Resource]) -> tuple[ResourceId, list[str]]:
    """Return the resource that `name` means in this render, and the lines of its steps."""
    by_owner = defaultdict(list)
    for certificate in (each for each in resources if each.is_a(CERT_MANAGER, "Certificate")):
        if made_for := annotations.owner_of(certificate):
            by_owner[made_for].append(certificate)
    owner = naming.choose(name, by_owner, "resource with keys")
    own = by_owner[owner]
    kubectl = f"kubectl -n {own[0].namespace}"
    authorities = [each.name for each in own if each["spec"]["isCA"].value]
    secrets = " ".join(
        sorted(
            each["spec"]["secretName"].text
            for each in own
            if each["spec"]["issuerRef"].name not in authorities
        )
    )
    lines = [
        "Delete its Secrets, and wait until cert-manager has made them with new keys:",
        f"  {kubectl} delete secret {secrets}",
        *(f"  {kubectl} wait --for=create --timeout=5m secret/{each}" for each in secrets.split()),
    ]
    # The cluster is asked, since clients may be in apps that this render knows nothing of.
    for issuer in authorities:
        signed = f'{{.items[?(@.spec.issuerRef.name=="{issuer}")].spec.secretName}}'
        lines += [
            "Delete the Secrets that its old CA signed, so that the new CA signs them:",
            f"  {kubectl} get certificates.{CERT_MANAGER} -o jsonpath='{signed}'"
            f" | xargs -r {kubectl} delete --ignore-not-found secret",
        ]
    if authorities:
        return owner, [*lines, "Delete all its pods together, and then the pods of its clients."]
    return owner, [*lines, "Restart its pods, so that they load the new keys."]
