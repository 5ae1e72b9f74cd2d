"""Why a trial fails, and what to do about it. The probe and the command report these by name."""

from typing import NamedTuple


class Cause(NamedTuple):
    """A likely cause. Its remedy may name a trial's `words` in braces."""

    likely: str
    remedy: str


_SYNC = "Sync the app, and see whether cert-manager or your secret store has made it."

OF_THE_PROBE = {
    "policy-not-enforced": Cause(
        "The network plugin enforces no NetworkPolicy, or this one was not applied.",
        "Check that {policies} exists. If it does, use a network plugin that enforces policies.",
    ),
    "old-certificate": Cause("A pod has not loaded its renewed certificate.", "{restart}"),
    "old-ca": Cause(
        "A pod serves a certificate from another CA than the one that its clients trust.",
        "Sync both ends with the same seed and issuer. {restart}",
    ),
    "no-tls": Cause("The server's pods were started before it had TLS.", "{restart}"),
    "no-token": Cause("The server's pods were started before it had a token.", "{restart}"),
    "no-client-check": Cause("The server's pods were started without mutual TLS.", "{restart}"),
    "still-protected": Cause(
        "The server's pods were started before its TLS or its token was turned off.", "{restart}"
    ),
    "certificate-refused": Cause(
        "The server trusts another CA than the one that signed the client's certificate.",
        "Sync both ends with the same seed and issuer.rekey. {restart}",
    ),
    "token-refused": Cause(
        "The server holds another token, or the client's ServiceAccount lacks the right.",
        "Sync both ends with the same seed and issuer.rekey, and check any RoleBinding. {restart}",
    ),
    "expires-soon": Cause(
        "Nothing has renewed it.",
        "Render and sync again, after `tls-render rotate --renew` if issuedAt is set. "
        "Under cert-manager, read the Certificate's status.",
    ),
    "expired": Cause("Nothing renewed it in time.", "Render and sync again. {restart}"),
    "not-yet-valid": Cause(
        "It was rendered for a later date, or a clock is wrong.",
        "Check issuer.issuedAt and the nodes' clocks.",
    ),
    "wrong-name": Cause(
        "The certificate was issued before this name was added.", "Sync the server. {restart}"
    ),
    "unknown-name": Cause(
        "The Service does not exist or has no pod, clusterDomain is wrong, or DNS is blocked.",
        "Check `kubectl get service -n {namespace} {service}`, and the caller's egress policies.",
    ),
    "unreachable": Cause(
        "A NetworkPolicy keeps this caller out, or the server's pods were started before they "
        "had this port.",
        "Compare `kubectl get networkpolicy -A` with the input. If those agree: {restart}",
    ),
    "no-answer": Cause(
        "The server is not ready, something else listens on its port, or a service mesh admits "
        "only its own pods.",
        "Read the logs of the pods behind Service {namespace}/{service}, and of their proxies.",
    ),
    "missing-file": Cause("The Secret or ConfigMap is not in the cluster.", _SYNC),
    "predicted": Cause(
        "The manifests show that this call fails, and no Job can show otherwise.", "{mend}"
    ),
}

CAUSES = OF_THE_PROBE | {
    "policy-missing": Cause(
        "Policies hold elsewhere, so this one was not applied, or another admits the stranger.",
        "Check that {policies} exists, and what else `kubectl get networkpolicy -n {namespace}` "
        "lists.",
    ),
    "old-pods": Cause("These pods were started before the sync that added it.", "{restart}"),
    "not-ready": Cause(
        "The app was not synced to this cluster, or its pods do not start.",
        "Check the context, and `kubectl get pods -n {namespace}`. --wait gives it longer.",
    ),
    "job-failed": Cause(
        "The trial's own Job could not run.",
        "Mend what the message names. --image takes any image that has Python 3.8 or later.",
    ),
}
