"""The claims and scratch folders that hold a pod's files."""

import posixpath

from render import codes
from render.manifests.resource import Json, Node
from render.problems import Problems
from render.workloads.feast.names import DATA_PATH, is_within
from render.workloads.feast.plan import DeploymentPlan
from render.workloads.feast.store import Store

_OWN_PATHS = ("/feast-config", "/tls")
# A volume over one of these would hide the programs in the image.
_IMAGE_FOLDERS = ("", "bin", "dev", "etc", "lib", "lib64", "opt", "proc", "sbin", "sys", "usr")


def claim_of(role: str, store: Store) -> tuple[Node, str]:
    """A store's `pvc` field, and the name of its claim."""
    pvc = store.persistence(role)["file"]["pvc"]
    return pvc, pvc["ref"].name or f"{store.prefix}-{role}"


def data_volumes(plan: DeploymentPlan, problems: Problems) -> Json:
    """`claims` maps a volume to its claim, or to None for scratch; `mounts` a path to a volume."""
    store = plan.store
    volumes: dict[str, str] = {}  # one for each claim: a pod that lists a claim twice can hang
    mounts: dict[str, str] = {}
    for role in plan.local:
        pvc, claim = claim_of(role, store)
        if pvc:
            volume = volumes.setdefault(claim, f"{store.prefix}-{role}")
            if mounts.setdefault(posixpath.normpath(pvc["mountPath"].text), volume) != volume:
                message = "is also the mountPath of another store's claim"
                problems.add(
                    codes.CONFLICTING_SETTINGS,
                    pvc["mountPath"],
                    message,
                    "Give each claim its own.",
                )
            for own in (each for each in _OWN_PATHS if is_within(pvc["mountPath"].text, each)):
                message = f"clashes with tls-render's own mount at {own}"
                problems.add(codes.CLASH, pvc["mountPath"], message, "Choose another.")
    scratch = {DATA_PATH: "feast-data"} if DATA_PATH not in mounts else {}
    for role in plan.local:
        if folder := _unbacked_folder(role, plan, [*mounts, *scratch]):
            scratch[folder] = f"feast-{role}-data"
    claims = {volume: claim for claim, volume in volumes.items()}
    return {"claims": dict.fromkeys(scratch.values()) | claims, "mounts": scratch | mounts}


def _unbacked_folder(role: str, plan: DeploymentPlan, mounted: list[str]) -> str | None:
    """A store's folder that Feast's image can't write to, and that containers would not share."""
    path = plan.store.persistence(role)["file"]["path"].text
    folder = posixpath.dirname(posixpath.normpath(path))
    if not path.startswith("/") or folder.split("/")[1] in _IMAGE_FOLDERS:
        return None
    # The user's own image may have the file baked in.
    has_own_image = any(server.config["image"].text for server in plan.servers)
    if has_own_image or plan.repo.origin == "packaged":
        return None
    users = [m["mountPath"].text for each in plan.servers for m in each.config["volumeMounts"]]
    return None if any(is_within(folder, each) for each in [*mounted, *users]) else folder
