"""What becomes of the Secrets that we derive: written inline, left out, or sealed."""

from collections.abc import Callable

from render import marks
from render.manifests.resource import Json, Resource
from render.pipeline import Rendered
from render.problems import Place, failure
from render.templating import Templates


def holds_key(resource: Resource) -> bool:
    if not resource.is_a("", "Secret"):
        return False
    return marks.is_ours(resource) or any(b"PRIVATE KEY" in v for v in resource.files().values())


def for_stream(rendered: Rendered) -> list[Resource]:
    """For a host that keeps nothing from one run to the next."""
    if rendered.settings.secrets == "sealed":
        raise failure(
            rendered.settings.at["secrets"],
            "sealing is random, so the output would change at every render",
            "Commit the result of `tls-render build --out DIR`, which keeps unchanged ciphertext.",
        )
    return _not_empty(_written(rendered))


def for_folder(rendered: Rendered, stored: Callable[[Resource], Resource | None]) -> list[Resource]:
    """`stored` gives what the folder holds under the same name as a new object."""
    if rendered.settings.secrets != "sealed":
        return _not_empty(_written(rendered))
    seal = _sealer(rendered, stored)
    return [seal(each) if marks.is_our_secret(each) else each for each in rendered.resources]


def only_ours(rendered: Rendered) -> list[Resource]:
    return _not_empty(list(filter(marks.is_our_secret, rendered.resources)))


def _written(rendered: Rendered) -> list[Resource]:
    inline = rendered.settings.secrets == "inline"
    return [each for each in rendered.resources if inline or not marks.is_our_secret(each)]


def _not_empty(resources: list[Resource]) -> list[Resource]:
    if not resources:
        raise failure(Place(), "there is nothing to write", "Check the input and spec.secrets.")
    return resources


def _sealer(
    rendered: Rendered, stored: Callable[[Resource], Resource | None]
) -> Callable[[Resource], Resource]:
    from render.pki.pem import PemError
    from render.pki.sealing import Sealer

    settings = rendered.settings
    templates = Templates(settings.templates)
    try:
        sealer = Sealer(settings.sealing_cert)
    except PemError as error:
        raise failure(settings.at["sealingCert"], str(error)) from None

    def seal(secret: Resource) -> Resource:
        files = dict(sorted(secret.files().items()))
        # Safe to publish: each of our Secrets holds 128 or more random bits.
        contents = (f"{key}={value.hex()}" for key, value in files.items())
        fingerprint = marks.digest(sealer.key_id, marks.identity(secret), *contents)
        context: Json = {"metadata": secret.body["metadata"], "type": secret["type"].value}
        body = templates.mapping("tls/sealed-secret", context | {"fingerprint": fingerprint})
        sealed = _checked(body, secret)
        old = stored(sealed)
        kept = old["spec"]["encryptedData"].mapping if old else {}
        if (
            not old
            or old.annotations.get(marks.SEALED) != fingerprint
            or kept.keys() != files.keys()
        ):
            kept = {k: sealer.seal(v, secret.namespace, secret.name) for k, v in files.items()}
        body["spec"]["encryptedData"] = kept
        return sealed

    return seal


def _checked(body: Json, secret: Resource) -> Resource:
    """The controller unseals a value only under the name and namespace that it was sealed for."""
    match body:
        case {"apiVersion": str(), "kind": str(), "metadata": dict(), "spec": dict()}:
            sealed = Resource(body)
            if (sealed.namespace, sealed.name) == (secret.namespace, secret.name):
                return sealed
    message = "must give an object with a spec, and the name and namespace in `metadata`"
    raise failure(Place("template tls/sealed-secret.yaml.j2"), message)
