"""The codes for calls that fail and ports that stay open."""

from render.codes.code import Code

BLOCKED_BY_POLICY = Code(
    "blocked-by-policy",
    "error",
    "A NetworkPolicy drops a call.",
    "Annotate the caller as a client, or list it in the server's `peers`.",
    is_between_apps=True,
)
WRONG_PORT = Code(
    "wrong-port",
    "error",
    "A caller or a Service names a port that the server does not have.",
    "Use a port that the server has. Turning TLS on moves Feast's Services to 443.",
    is_between_apps=True,
)
WRONG_SCHEME = Code(
    "wrong-scheme",
    "error",
    "One side of a call speaks TLS, and the other plaintext.",
    "Dial the server with the scheme that it serves.",
    is_between_apps=True,
)
MISSING_CREDENTIAL = Code(
    "missing-credential",
    "error",
    "A caller lacks the client certificate or the token that its server asks for.",
    "Annotate the caller as a client of that server.",
    is_between_apps=True,
)
NAME_NOT_IN_CERTIFICATE = Code(
    "name-not-in-certificate",
    "warning",
    "A caller dials a name that the server's certificate lacks.",
    "Dial a name that the certificate has, or have it issued for this one.",
    is_between_apps=True,
)
UNTRUSTED_CA = Code(
    "untrusted-ca",
    "warning",
    "A caller's CA does not verify its server's certificate.",
    "Take both from the same issuer, seed and root.",
    is_between_apps=True,
)
ROUTE_REFUSED = Code(
    "route-refused",
    "error",
    "No listener of a Gateway takes a route, or its backend in another namespace has no grant.",
    "Set the listener's `allowedRoutes`, or add a ReferenceGrant beside the Service.",
    is_between_apps=True,
)
PLAINTEXT = Code(
    "plaintext",
    "warning",
    "A connection stays unencrypted.",
    "Turn the server's TLS on, or accept the finding.",
)
NO_LOGIN = Code(
    "no-login",
    "warning",
    "A port that runs code, or a Feast server, can be reached with no login. "
    "For a port that runs code, this is an error.",
    "Remove the route to it, or put a login in front of it.",
    is_between_apps=True,
)
OPENED_BY_POLICY = Code(
    "opened-by-policy",
    "warning",
    "Another NetworkPolicy opens a port that ours closes.",
    "Narrow that policy, or require a login on the port.",
    is_between_apps=True,
)
NO_NETWORK_POLICY = Code(
    "no-network-policy",
    "warning",
    "tls-render adds no NetworkPolicy around this server.",
    "Protect its ports with a login, or with a policy of your own.",
)
OPERATOR_NOT_FOUND = Code(
    "operator-not-found",
    "warning",
    "KubeRay must call a job port that has no token, and the input does not show where it runs.",
    "Set `ray.operatorNamespace`.",
)
UNKNOWN_PORT = Code(
    "unknown-port",
    "error",
    "A port of Ray's that runs code is moved to a number that the input does not show.",
    "Write the number, or put the variable or script that gives it into the input.",
)
TOKEN_AUTH_OFF = Code(
    "token-auth-off",
    "warning",
    "A Ray cluster asks for no token, so whoever reaches its dashboard can run code.",
    "Use Ray 2.52 or later, and leave `ray.tokenAuth` on.",
)
TOKEN_UNMANAGED = Code(
    "token-unmanaged",
    "warning",
    "The spec decides on Ray's token itself, so tls-render can't give it to callers.",
    "Use `authOptions`, or give callers their token yourself.",
)
TLS_UNMANAGED = Code(
    "tls-unmanaged",
    "warning",
    "KubeRay or the spec manages Ray's TLS, so tls-render adds none.",
    "Remove those settings to have tls-render manage it.",
)
MIGRATION = Code(
    "migration",
    "warning",
    "A Ray spec still has the wiring of CodeFlare or of KubeRay's TLS sample.",
    "Remove that wiring, as docs/migrating.md shows.",
)
SHARED_CA = Code(
    "shared-ca",
    "warning",
    "Two Ray resources have the same `generateName`, so they trust each other.",
    "Change one of the prefixes.",
)
NESTED_SPEC = Code(
    "nested-spec",
    "warning",
    "A spec or chart inside another object gets no TLS.",
    "Render it on its own.",
)
NO_REGISTRY = Code(
    "no-registry",
    "warning",
    "A client or another store needs a store's registry, which is not served.",
    "Turn the registry's server on.",
)
DATABASE_VERIFIED = Code(
    "database-verified",
    "note",
    "A database connection checks the server's certificate and name.",
    "Nothing needs doing.",
)
DATABASE_UNVERIFIED = Code(
    "database-unverified",
    "warning",
    "A database connection is encrypted, but would accept an impostor.",
    "Turn on the driver's verification, and name the CA bundle in its settings.",
)
DATABASE_PLAINTEXT = Code(
    "database-plaintext",
    "warning",
    "A database connection is not sure to be encrypted.",
    "Require TLS in the driver's settings.",
)
DATABASE_MISCONFIGURED = Code(
    "database-misconfigured",
    "error",
    "A database's client refuses the settings that it is given.",
    "Remove the setting that the message names, or use another client.",
)
DATABASE_UNKNOWN = Code(
    "database-unknown",
    "note",
    "The input lacks a database's Secret, a variable, its CA file, or its client's version.",
    "Give `check` that object too, or set the TLS options that the message names.",
)
