"""Our Secrets as SealedSecrets."""

from contextlib import closing

from render import annotations, codes
from render.manifests.resource import Json, Resource
from render.outputs.secrets import Stored
from render.pipeline import Rendered
from render.pki.pem import PemError
from render.pki.sealing import Sealer
from render.problems import Place, Problems, failure
from render.templating import IgnoredSettings, Templates


def seal(rendered: Rendered, stored: Stored) -> list[Resource]:
    """Return every object, with our Secrets sealed. Stored ciphertext is kept while it fits."""
    settings = rendered.settings
    problems = Problems()
    templates = Templates(settings.templates, {}, IgnoredSettings(settings.at, problems))
    try:
        sealer = Sealer(settings.sealing_cert)
    except PemError as error:
        raise failure(codes.BAD_CERTIFICATE, settings.at["sealingCert"], str(error)) from None

    def seal_one(secret: Resource) -> Resource:
        files = dict(sorted(secret.files().items()))
        # Safe to publish: each of our Secrets holds 128 or more random bits.
        contents = (f"{key}={value.hex()}" for key, value in files.items())
        fingerprint = annotations.digest(sealer.key_id, secret.id.namespaced_name, *contents)
        context: Json = {"metadata": secret.body["metadata"], "type": secret["type"].value}
        body = templates.fragment("tls/sealed-secret", fingerprint=fingerprint, **context)
        sealed = _checked(body, secret)
        problems.stop_on_error()
        old = stored(sealed)
        kept = old["spec"]["encryptedData"].mapping if old else {}
        if (
            not old
            or old.annotations.get(annotations.SEALED) != fingerprint
            or kept.keys() != files.keys()
        ):
            kept = {k: sealer.seal(v, secret.namespace, secret.name) for k, v in files.items()}
        body["spec"]["encryptedData"] = kept
        return sealed

    with closing(templates):
        return [
            seal_one(each) if annotations.is_our_secret(each) else each
            for each in rendered.resources
        ]


def _checked(body: Json, secret: Resource) -> Resource:
    """Refuse a SealedSecret with another name or namespace, which could not be unsealed."""
    match body:
        case {"apiVersion": str(), "kind": str(), "metadata": dict(), "spec": dict()}:
            sealed = Resource(body)
            if (sealed.namespace, sealed.name) == (secret.namespace, secret.name):
                return sealed
    message = "must give an object with a spec, and the name and namespace in `metadata`"
    raise failure(codes.INVALID_TEMPLATE, Place("template tls/sealed-secret.yaml.j2"), message)
