"""Every kind of problem. A code is one line here, and a Markdown page in a folder beside this file.

`explain`, SARIF's rules and the tables of docs/messages.md come from those two.
"""

from typing import Literal, NamedTuple

Severity = Literal["error", "warning", "note"]


class Code(NamedTuple):
    """A kind of problem. Users write its name in `accept`, so a name never changes."""

    name: str
    severity: Severity  # unless the place that reports it knows better
    # A later date can bring it on by itself. A quiet repository must not stop syncing for that.
    is_dated: bool = False
    # Another app can bring it on, so one app's render can't tell that accepting it is needless.
    is_between_apps: bool = False

    def __str__(self) -> str:
        return self.name


AMBIGUOUS_LAYOUT = Code("ambiguous-layout", "warning")
AMBIGUOUS_NAME = Code("ambiguous-name", "error")
BAD_CERTIFICATE = Code("bad-certificate", "error")
BLOCKED_BY_POLICY = Code("blocked-by-policy", "error", is_between_apps=True)
BUG = Code("bug", "error")
BUNDLE_IGNORED = Code("bundle-ignored", "warning")
BUSY = Code("busy", "error")
CLASH = Code("clash", "error")
CONFINED = Code("confined", "error")
CONFLICTING_CONFIGS = Code("conflicting-configs", "error")
CONFLICTING_SETTINGS = Code("conflicting-settings", "error")
DATABASE_MISCONFIGURED = Code("database-misconfigured", "error")
DATABASE_PLAINTEXT = Code("database-plaintext", "warning")
DATABASE_UNKNOWN = Code("database-unknown", "note")
DATABASE_UNVERIFIED = Code("database-unverified", "warning")
DATABASE_VERIFIED = Code("database-verified", "note")
DEFAULT_NAMESPACE = Code("default-namespace", "warning")
EMPTY_INPUT = Code("empty-input", "error")
EXPIRED = Code("expired", "error", is_dated=True)
EXPIRES_SOON = Code("expires-soon", "warning", is_dated=True)
FILE_NOT_READ = Code("file-not-read", "warning")
FOLDER_NOT_READ = Code("folder-not-read", "note", is_between_apps=True)
HTTPS_OFF = Code("https-off", "warning")
INVALID_CHART = Code("invalid-chart", "error")
INVALID_FIELD = Code("invalid-field", "error")
INVALID_INPUT = Code("invalid-input", "error")
INVALID_OPTION = Code("invalid-option", "error")
INVALID_TEMPLATE = Code("invalid-template", "error")
INVALID_YAML = Code("invalid-yaml", "error")
IO = Code("io", "error")
KEY_EXPOSED = Code("key-exposed", "error")
LARGE_OBJECT = Code("large-object", "note")
LEAVES_DESTINATION = Code("leaves-destination", "warning")
LIMIT = Code("limit", "error")
MAY_NOT_START = Code("may-not-start", "warning")
MIGRATION = Code("migration", "warning")
MISSING_API = Code("missing-api", "error")
MISSING_CREDENTIAL = Code("missing-credential", "error", is_between_apps=True)
MISSING_FIELD = Code("missing-field", "error")
MISSING_FILE = Code("missing-file", "error")
MISSING_KEY = Code("missing-key", "error")
NAME_NOT_IN_CERTIFICATE = Code("name-not-in-certificate", "warning", is_between_apps=True)
NAME_TOO_LONG = Code("name-too-long", "error")
NEEDS_CERT_MANAGER = Code("needs-cert-manager", "warning")
NESTED_SPEC = Code("nested-spec", "warning")
NOT_CHECKED = Code("not-checked", "note")
NOT_IN_INPUT = Code("not-in-input", "warning")
NOT_RENDERED = Code("not-rendered", "warning")
NOT_VENDORED = Code("not-vendored", "error")
NOT_YET_VALID = Code("not-yet-valid", "error", is_dated=True)
NO_EFFECT = Code("no-effect", "warning")
NO_LOGIN = Code("no-login", "warning", is_between_apps=True)
NO_NAMESPACE = Code("no-namespace", "error")
NO_NETWORK_POLICY = Code("no-network-policy", "warning")
NO_REGISTRY = Code("no-registry", "warning")
NO_SERVER = Code("no-server", "error")
OPENED_BY_POLICY = Code("opened-by-policy", "warning", is_between_apps=True)
OPERATOR_NOT_FOUND = Code("operator-not-found", "warning")
OUTLIVES_CERTIFICATE = Code("outlives-certificate", "warning")
PLAINTEXT = Code("plaintext", "warning")
PROGRAM_FAILED = Code("program-failed", "error")
RENEWAL_ERASES = Code("renewal-erases", "warning")
RENEWAL_OUTAGE = Code("renewal-outage", "warning")
REPEATED_KEY = Code("repeated-key", "warning")
REQUEST_ALTERED = Code("request-altered", "warning")
ROLLOVER_GAP = Code("rollover-gap", "error", is_between_apps=True)
ROUTE_REFUSED = Code("route-refused", "error", is_between_apps=True)
SAMPLE_APPLIED = Code("sample-applied", "warning")
SECOND_CLUSTER = Code("second-cluster", "warning")
SETTING_IGNORED = Code("setting-ignored", "error")
SETTING_LOST = Code("setting-lost", "warning")
SHARED_CA = Code("shared-ca", "warning")
SHARED_OBJECT = Code("shared-object", "error", is_between_apps=True)
STALE_OUTPUT = Code("stale-output", "error")
STALE_REFERENCE = Code("stale-reference", "warning")
SYNC_ORDER = Code("sync-order", "warning")
TLS_UNMANAGED = Code("tls-unmanaged", "warning")
TOKEN_AUTH_OFF = Code("token-auth-off", "warning")
TOKEN_UNMANAGED = Code("token-unmanaged", "warning")
UNKNOWN_FIELD = Code("unknown-field", "warning")
UNKNOWN_KIND = Code("unknown-kind", "error")
UNKNOWN_PORT = Code("unknown-port", "error")
UNKNOWN_SCOPE = Code("unknown-scope", "warning")
UNRENDERED_TEMPLATE = Code("unrendered-template", "error")
UNSTABLE_CHART = Code("unstable-chart", "warning")
UNSUPPORTED_REQUEST = Code("unsupported-request", "error")
UNTRUSTED_CA = Code("untrusted-ca", "warning", is_between_apps=True)
UNUSED_ACCEPT = Code("unused-accept", "note")
USED_APP_FAILS = Code("used-app-fails", "error")
VALUES_NOT_VALIDATED = Code("values-not-validated", "warning")
WRONG_ANNOTATION = Code("wrong-annotation", "error")
WRONG_CA = Code("wrong-ca", "error")
WRONG_KUSTOMIZATION = Code("wrong-kustomization", "error")
WRONG_PATH = Code("wrong-path", "error")
WRONG_PORT = Code("wrong-port", "error", is_between_apps=True)
WRONG_SCHEME = Code("wrong-scheme", "error", is_between_apps=True)
WRONG_SEED = Code("wrong-seed", "error")
WRONG_STEP = Code("wrong-step", "error")
WRONG_VERSION = Code("wrong-version", "warning")

BY_NAME = {each.name: each for each in list(globals().values()) if isinstance(each, Code)}
