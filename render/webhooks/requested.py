"""The private key and the subject that an adopted Certificate asks for."""

from render import annotations, codes
from render.context import Context
from render.issuers.base import Request
from render.manifests.resource import Node
from render.pki.key_types import KEY_TYPES, P256, SIZES, KeyType
from render.problems import Problems, failure
from render.shapes import INTEGER, TEXT, choice, list_of, matching, partial, record, require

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
    """`request` with what the Certificate's `spec` asks for. Reports all that it won't get."""
    private_key, subject, problems = spec["privateKey"], spec["subject"], ctx.problems
    chosen = ctx.settings.issuer.key_type
    is_named_client = bool(subject.value) and "client auth" in (u.text for u in spec["usages"])
    if not ctx.issuer.signs_any_name:
        _report_left_to_service_ca(spec, problems)
        return request
    # A seed's keys and certificates never change unasked. A named client never had any.
    if not chosen and not is_named_client:
        _report_left_out(spec, problems)
        return request
    require(partial({"privateKey": _PRIVATE_KEY, "subject": _SUBJECT}), spec)
    parts = {key: _values(subject[key]) for key in subject.mapping}
    if is_named_client:
        _refuse_kubernetes_identity(spec)
    elif "client" in request.usages and parts.get("organizations"):
        del parts["organizations"]
        message = "is left out: in a certificate that clients can use too, it names groups"
        remedy = "Set usages: [server auth]."
        problems.add(codes.REQUEST_ALTERED, subject["organizations"], message, remedy)
    return request._replace(
        key_type=_key_type(private_key, KEY_TYPES[chosen or "rsa"]),
        subject=tuple((key, values) for key, values in sorted(parts.items()) if values),
    )


def _values(field: Node) -> tuple[str, ...]:
    return tuple(sorted({each.text for each in (field, *field)} - {""}))


def _key_type(at: Node, default: KeyType) -> KeyType:
    """What cert-manager would give, but `default` stands in for its default algorithm."""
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
    """Whoever trusts our root for clients would grant these rights."""
    if (groups := spec["subject"]["organizations"]).value:
        message = "would be a client's groups to Kubernetes, which may grant it rights"
        raise failure(codes.UNSUPPORTED_REQUEST, groups, message, LEAVE)
    if spec["commonName"].text.startswith("system:"):
        message = "would be one of Kubernetes' own users, which has rights"
        raise failure(codes.UNSUPPORTED_REQUEST, spec["commonName"], message, LEAVE)


def _report_left_out(spec: Node, problems: Problems) -> None:
    key = spec["privateKey"]
    algorithm = key["algorithm"].text or "RSA"
    is_p256 = algorithm == "ECDSA" and key["size"].value in (None, 0, 256)
    remedy = "Set issuer.keyType: rsa, and each Certificate gets what cert-manager would give."
    if not is_p256 or key["encoding"].text == "PKCS1":
        message = f"gets P-256 in PKCS#8, not cert-manager's {algorithm} key, which some need"
        problems.add(codes.REQUEST_ALTERED, key, message, remedy)
    if spec["subject"].value:
        message = "is left out of the certificate"
        problems.add(codes.REQUEST_ALTERED, spec["subject"], message, remedy)


def _report_left_to_service_ca(spec: Node, problems: Problems) -> None:
    key = spec["privateKey"]
    asked = key["algorithm"].text or "RSA", key["size"].value or 2048, key["encoding"].text
    if asked not in (("RSA", 2048, ""), ("RSA", 2048, "PKCS1")):
        message = "is left to service-ca, which gives RSA-2048 in PKCS#1"
        problems.add(codes.REQUEST_ALTERED, key, message, LEAVE)
    if spec["subject"].value:
        message = "is left out of the certificate"
        problems.add(codes.REQUEST_ALTERED, spec["subject"], message, LEAVE)
