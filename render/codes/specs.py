"""The codes for what is wrong with a spec, or with syncing it."""

from render.codes.code import Code

INVALID_FIELD = Code(
    "invalid-field",
    "error",
    "A field is unknown, or has a value that it can't take.",
    "Correct the field that the message names.",
)
MISSING_FIELD = Code(
    "missing-field",
    "error",
    "A field that tls-render needs is not set.",
    "Set the field that the message names.",
)
MISSING_KEY = Code(
    "missing-key",
    "error",
    "A Secret or ConfigMap of the input lacks a key that something reads.",
    "Add the key, or correct its name.",
)
UNKNOWN_KIND = Code(
    "unknown-kind",
    "error",
    "A kind or API version is almost one that tls-render knows, so it would get no TLS.",
    "Correct its spelling, or annotate the object with `tls-render.dev/skip`.",
)
WRONG_ANNOTATION = Code(
    "wrong-annotation",
    "error",
    "An annotation of tls-render is misspelt, or does nothing where it is.",
    "Correct it, or move it to the resource's own `metadata`.",
)
NO_NAMESPACE = Code(
    "no-namespace",
    "error",
    "A resource names no namespace, and a guess would be signed into a certificate.",
    "Set `spec.namespace`, or pass `--namespace`.",
)
UNKNOWN_SCOPE = Code(
    "unknown-scope",
    "warning",
    "An object names no namespace, and tls-render can't tell whether its kind has one.",
    "Set `metadata.namespace`, or add the CRD to the input. If it is cluster-scoped, accept this.",
)
LEAVES_DESTINATION = Code(
    "leaves-destination",
    "warning",
    "The app's namespace takes an object out of its Argo CD destination. For a volume claim, "
    "this is an error.",
    "Set `metadata.namespace` on the object, or make the two namespaces the same.",
)
CONFLICTING_SETTINGS = Code(
    "conflicting-settings",
    "error",
    "Two fields or settings contradict each other.",
    "Remove one of them.",
)
MISSING_API = Code(
    "missing-api",
    "error",
    "A setting needs OpenShift, or an API that the cluster does not serve.",
    "Set `platform`, install that API, or remove the setting.",
)
AMBIGUOUS_NAME = Code(
    "ambiguous-name",
    "error",
    "A name fits several resources.",
    "Write its kind or namespace too.",
)
NO_SERVER = Code(
    "no-server",
    "error",
    "A store or cluster has no server for what is asked of it.",
    "Turn on a server, or its TLS.",
)
NO_EFFECT = Code(
    "no-effect",
    "warning",
    "A field or annotation does nothing where it is.",
    "Remove it, or move it.",
)
SAMPLE_APPLIED = Code(
    "sample-applied",
    "warning",
    "Feast's sample project would replace the definitions in a registry that outlives its pod.",
    "Name a repository in `feastProjectDir`, or remove what runs `feast apply`.",
)
SETTING_LOST = Code(
    "setting-lost",
    "warning",
    "A setting does not reach every container that should have it.",
    "Give those containers the setting yourself.",
)
MAY_NOT_START = Code(
    "may-not-start",
    "warning",
    "A pod is likely to exit, to wait for ever, or to run out of memory.",
    "Give it the variable, object or memory that the message names.",
)
WRONG_VERSION = Code(
    "wrong-version",
    "warning",
    "A spec or setting needs another version of Feast or Ray.",
    "State the version that you run, or upgrade.",
)
UNKNOWN_FIELD = Code(
    "unknown-field",
    "warning",
    "A field or value that tls-render doesn't know passes on to the operator.",
    "Check its spelling, and then accept the finding.",
)
AMBIGUOUS_LAYOUT = Code(
    "ambiguous-layout",
    "warning",
    "A `v1alpha1` FeatureStore fits both of Feast's layouts.",
    "Set `feast.version`.",
)
SYNC_ORDER = Code(
    "sync-order",
    "warning",
    "A pod would start before Argo CD or Helm makes what it needs.",
    "Change its sync wave or hook.",
)
LARGE_OBJECT = Code(
    "large-object",
    "note",
    "An object is too large for client-side apply.",
    "Apply it server-side.",
)
CLASH = Code(
    "clash",
    "error",
    "A name, port, variable or mount of yours is also one of tls-render's.",
    "Rename or remove yours.",
)
SHARED_OBJECT = Code(
    "shared-object",
    "error",
    "Two apps of one trust domain render the same object.",
    "Leave it to one app, or give each cluster its own `trustDomain`.",
    is_between_apps=True,
)
ROLLOVER_GAP = Code(
    "rollover-gap",
    "error",
    "An app does not trust the root that another app signs with.",
    "Take `rotate` steps in the app that is behind.",
    is_between_apps=True,
)
NAME_TOO_LONG = Code(
    "name-too-long",
    "error",
    "A name that follows from yours passes a limit.",
    "Shorten yours.",
)
NOT_IN_INPUT = Code(
    "not-in-input",
    "warning",
    "Something that the input names is not in it.",
    "Check the name, list its app in `uses`, or render the two together.",
)
NOT_CHECKED = Code(
    "not-checked",
    "note",
    "Only the cluster knows the answer.",
    "Nothing needs doing.",
)
