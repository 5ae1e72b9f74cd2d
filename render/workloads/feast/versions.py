"""The Feast releases that changed something that we render. `feast.version` is held to these."""

NO_CLIENT_CERTIFICATES = (0, 43)
LAST_FLAT = (0, 45)
NESTED_LAYOUT = (0, 46)
CRON_JOB = (0, 48)
GRPC_FLAG = (0, 50)
NO_DASH_IN_PROJECT = (0, 58)
LAST_WITHOUT_POD_ANNOTATIONS = (0, 61)
APPLY_ON_INIT = POD_ANNOTATIONS = (0, 62)
KUBERNETES_AUTH_BY_DEFAULT = OPTIONAL_ONLINE_SERVER = (0, 66)
FIRST_UNKNOWN = (0, 67)  # whose CRD may have more than our schema
