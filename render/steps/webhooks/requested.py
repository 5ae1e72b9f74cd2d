"""The private key and the subject that an adopted Certificate asks for."""

from render import annotations, codes
from render.context import Context
from render.issuers.base import Request
from render.manifests.resource import Node
from render.manifests.shapes import (
    INTEGER,
    TEXT,
    choice,
    list_of,
    matching,
    partial,
    record,
    require,
)
from render.pki.key_types import KEY_TYPES, P256, SIZES, KeyType
from render.problems import Problems, failure

LEAVE = f'To leave it to cert-manager, annotate it {annotations.SKIP}: "true".'
_PRIVATE_KEY = record(
    {
        "algorithm": choice(" ".join(SIZES)),
        "size": INTEGER,
        "encoding": choice("PKCS1 PKCS8"),
        "rotationPolicy": TEXT,
    }
)
_VALUE = matching(r"[^\x00-\x1f]{1,128}", "one line of at most 128 characters")
_LISTS = "provinces localities streetAddresses postalCodes organizations organizationalUnits"
_SUBJECT = record(
    dict.fromkeys(_LISTS.split(), list_of(_VALUE))
    | {
        "countries": list_of(matching("[A-Za-z]{2}", "a code of two letters")),
        "serialNumber": matching(r"[-A-Za-z0-9 '()+,./:=?]{0,64}", "letters, digits and dashes"),
    }
)


def with_key_and_subject(request: Request, spec: Node, ctx: Context) -> Request:
    """Add the key and subject that cert-manager would give, and report what is left out."""
    private_key, subject, problems = spec["privateKey"], spec["subject"], ctx.problems
    if not ctx.issuer.signs_any_name:
        _report_left_to_service_ca(spec, problems)
        return request
    require(partial({"privateKey": _PRIVATE_KEY, "subject": _SUBJECT}), spec)
    parts = {key: _values(subject[key]) for key in subject.mapping}
    if "client" in request.usages:
        _refuse_kubernetes_identity(spec)
        if parts.pop("organizations", None):
            message = "is left out, since Kubernetes would read it as the groups of a client"
            remedy = "Set usages: [server auth]."
            problems.add(codes.REQUEST_ALTERED, subject["organizations"], message, remedy)
    return request._replace(
        key_type=_key_type(private_key, KEY_TYPES[ctx.settings.issuer.key_type or "rsa"]),
        subject=tuple((key, values) for key, values in sorted(parts.items()) if values),
    )


def _values(field: Node) -> tuple[str, ...]:
    return tuple(sorted({each.text for each in (field, *field)} - {""}))


def _key_type(at: Node, default: KeyType) -> KeyType:
    """Return the key that cert-manager would give, with `default` as its default algorithm."""
    algorithm, size, encoding = at["algorithm"].text, at["size"].value, at["encoding"].text
    if algorithm == "Ed25519":
        return KeyType(algorithm, 256)  # it has one size and one encoding
    if default == P256 and not (algorithm or size or encoding):
        return P256
    algorithm = algorithm or ("RSA" if size else default.algorithm)
    if size and size not in SIZES[algorithm]:
        sizes = ", ".join(map(str, SIZES[algorithm]))
        raise failure(
            codes.INVALID_FIELD, at["size"], f"must be one of {sizes} for {algorithm}", LEAVE
        )
    return KeyType(algorithm, size or SIZES[algorithm][0], encoding or "PKCS1")


def _refuse_kubernetes_identity(spec: Node) -> None:
    """Refuse a client that would have rights wherever Kubernetes trusts our root for clients."""
    asks_to_be_client = any(usage.text == "client auth" for usage in spec["usages"])
    if asks_to_be_client and (groups := spec["subject"]["organizations"]).value:
        message = "would be a client's groups to Kubernetes, which may grant it rights"
        raise failure(codes.UNSUPPORTED_REQUEST, groups, message, LEAVE)
    if spec["commonName"].text.startswith("system:"):
        message = "would be one of Kubernetes' own users, which has rights"
        raise failure(codes.UNSUPPORTED_REQUEST, spec["commonName"], message, LEAVE)


def _report_left_to_service_ca(spec: Node, problems: Problems) -> None:
    key = spec["privateKey"]
    asked = key["algorithm"].text or "RSA", key["size"].value or 2048, key["encoding"].text
    if asked not in (("RSA", 2048, ""), ("RSA", 2048, "PKCS1")):
        message = "is left to service-ca, which gives RSA-2048 in PKCS#1"
        problems.add(codes.REQUEST_ALTERED, key, message, LEAVE)
    if spec["subject"].value:
        message = "is left out of the certificate"
        problems.add(codes.REQUEST_ALTERED, spec["subject"], message, LEAVE)
