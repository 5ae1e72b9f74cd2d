"""The stable name of each kind of problem. docs/messages.md explains them, in this order."""

from typing import Literal

Code = Literal[
    # Callers and open doors
    "blocked-by-policy",
    "wrong-port",
    "wrong-scheme",
    "missing-credential",
    "name-not-in-certificate",
    "untrusted-ca",
    "plaintext",
    "no-login",
    "opened-by-policy",
    "no-network-policy",
    "token-auth-off",
    "token-unmanaged",
    "tls-unmanaged",
    "migration",
    "shared-ca",
    "nested-spec",
    "no-registry",
    "database-verified",
    "database-unverified",
    "database-plaintext",
    "database-unknown",
    # Certificates and keys
    "expired",
    "expires-soon",
    "not-yet-valid",
    "renewal-erases",
    "renewal-outage",
    "outlives-certificate",
    "bad-certificate",
    "missing-file",
    "key-exposed",
    "wrong-seed",
    "bundle-ignored",
    "request-altered",
    "needs-cert-manager",
    # Specs and syncs
    "no-effect",
    "setting-lost",
    "may-not-start",
    "wrong-version",
    "unknown-field",
    "ambiguous-layout",
    "sync-order",
    "large-object",
    "clash",
    "shared-object",
    "rollover-gap",
    "name-too-long",
    "not-in-input",
    "not-checked",
    # Input and output
    "invalid-input",
    "unrendered-template",
    "file-not-read",
    "not-rendered",
    "stale-output",
    "stale-reference",
    "unused-accept",
    "not-vendored",
    "values-not-validated",
    "unstable-chart",
    "default-namespace",
    "confined",
    "limit",
    "program-failed",
    "io",
    "bug",
]

# What a later date can bring on by itself. A quiet repository must not stop syncing for these.
DATED: frozenset[Code] = frozenset({"expired", "expires-soon", "not-yet-valid"})
# What another app can bring on. One app's render can't tell if accepting these is needless.
BETWEEN_APPS: frozenset[Code] = frozenset(
    {
        "blocked-by-policy",
        "wrong-port",
        "wrong-scheme",
        "missing-credential",
        "name-not-in-certificate",
        "untrusted-ca",
        "no-login",
        "opened-by-policy",
        "shared-object",
        "rollover-gap",
    }
)
