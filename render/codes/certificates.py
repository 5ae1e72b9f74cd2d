"""The codes for certificates, keys and their renewal."""

from render.codes.code import Code

EXPIRED = Code(
    "expired",
    "error",
    "A certificate has ended, or ends within `--expires-within`.",
    "Render again. If `issuer.issuedAt` pins it, run `rotate --renew`.",
    is_dated=True,
)
EXPIRES_SOON = Code(
    "expires-soon",
    "warning",
    "A certificate that no render renews ends within 60 days.",
    "Run `rotate --renew`, or replace your CA file or Secret.",
    is_dated=True,
)
NOT_YET_VALID = Code(
    "not-yet-valid",
    "error",
    "A certificate starts after today.",
    "Check the clock, `--now` and `issuer.issuedAt`.",
    is_dated=True,
)
RENEWAL_ERASES = Code(
    "renewal-erases",
    "warning",
    "A renewal replaces a pod that holds the only copy of some data.",
    "Set `feast.renewal: reload`, or give the store `persistence`.",
)
RENEWAL_OUTAGE = Code(
    "renewal-outage",
    "warning",
    "A renewal stops every replica at once.",
    "Set `feast.renewal: reload`, or run several replicas.",
)
OUTLIVES_CERTIFICATE = Code(
    "outlives-certificate",
    "warning",
    "A pod may keep a certificate past its end.",
    "Restart the pod when the certificate renews, or accept this if its server reloads.",
)
BAD_CERTIFICATE = Code(
    "bad-certificate",
    "error",
    "A file holds no certificate, the key of another certificate, or a broken chain.",
    "Replace the file.",
)
MISSING_FILE = Code(
    "missing-file",
    "error",
    "A container reads a certificate from a path where nothing is mounted.",
    "Mount the certificate there.",
)
KEY_EXPOSED = Code(
    "key-exposed",
    "error",
    "A private key would reach Git, a ConfigMap or a container that runs user code.",
    "Keep the key in a Secret, and replace it if it was published.",
)
WRONG_SEED = Code(
    "wrong-seed",
    "error",
    "The seed is missing, or is not the one that the config names.",
    "Use the right one. Another would replace every key.",
)
WRONG_CA = Code(
    "wrong-ca",
    "error",
    "Your own CA is missing, or `issuer.caFingerprint` does not name its root.",
    "Supply the right CA file, or add the `caFingerprint` line that the message gives.",
)
BUNDLE_IGNORED = Code(
    "bundle-ignored",
    "warning",
    "Clients will not use a CA that you gave them.",
    "Put the signing CA in `trust.sources`.",
)
REQUEST_ALTERED = Code(
    "request-altered",
    "warning",
    "An adopted Certificate is not issued quite as it asks.",
    "Accept that, or leave it to cert-manager with `tls-render.dev/skip`.",
)
NEEDS_CERT_MANAGER = Code(
    "needs-cert-manager",
    "warning",
    "The output still has an object that only cert-manager reads.",
    "Remove the object, or keep cert-manager.",
)
UNSUPPORTED_REQUEST = Code(
    "unsupported-request",
    "error",
    "The chosen issuer can't sign what is asked for, or can't supply a CA offline.",
    "Choose another issuer, or leave the object alone with `tls-render.dev/skip`.",
)
WRONG_STEP = Code(
    "wrong-step",
    "error",
    "`rotate` can't take this step with this issuer, or while another rotation is under way.",
    "Finish the rotation that is under way, or rotate where the keys are kept.",
)
