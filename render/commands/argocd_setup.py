"""`argocd setup`: the sidecar of repo-server.yaml, for each way in which Argo CD is installed."""

from importlib.resources import files

from render.manifests import reader, writer
from render.manifests.resource import Json
from render.outputs import terminal
from render.problems import Place, failure

_SOURCE = "repo-server.yaml"


def run(installer: str, image: str) -> None:
    """Print what adds the sidecar, running `image`, to an Argo CD that `installer` installs."""
    if image.split() != [image]:
        raise failure(Place(field="--image"), "must be an image reference")
    [document] = reader.documents(files(__package__).joinpath(_SOURCE).read_text("utf-8"), _SOURCE)
    patch = document.value
    _pod(patch)["containers"][0]["image"] = image
    advice, body = {"kustomize": _component, "helm": _values, "operator": _merge}[installer](patch)
    terminal.write([f"# {advice}\n", writer.dump(body)])


def _pod(patch: Json) -> Json:
    spec: Json = patch["spec"]["template"]["spec"]
    return spec


def _component(patch: Json) -> tuple[str, Json]:
    target = {"kind": patch["kind"], "name": patch["metadata"]["name"]}
    return "Save as tls-render/kustomization.yaml, and list that folder under `components`.", {
        "apiVersion": "kustomize.config.k8s.io/v1alpha1",
        "kind": "Component",
        "patches": [{"target": target, "patch": writer.dump(patch)}],
    }


def _values(patch: Json) -> tuple[str, Json]:
    pod = _pod(patch)
    return "Values for the argo-cd chart. Helm replaces lists: join these with any of yours.", {
        "repoServer": {"extraContainers": pod["containers"], "volumes": pod["volumes"]}
    }


def _merge(patch: Json) -> tuple[str, Json]:
    pod = _pod(patch)
    # OpenShift refuses a user that it did not assign. Elsewhere the image's own is the same.
    del pod["containers"][0]["securityContext"]["runAsUser"]
    return "Merge into your ArgoCD resource, and join these lists with any of yours.", {
        "spec": {"repo": {"sidecarContainers": pod["containers"], "volumes": pod["volumes"]}}
    }
