"""`argocd setup`: the sidecar of repo-server.yaml, for each way in which Argo CD is installed."""

from importlib.resources import files

from render import codes
from render.manifests import reader, writer
from render.manifests.resource import Json
from render.outputs import terminal
from render.problems import Place, failure

_SOURCE = "repo-server.yaml"


def run(installer: str, image: str) -> None:
    """Print what adds the sidecar, running `image`, to an Argo CD that `installer` installs."""
    if image.split() != [image]:
        raise failure(codes.INVALID_OPTION, Place(field="--image"), "must be an image reference")
    [document] = reader.documents(files(__package__).joinpath(_SOURCE).read_text("utf-8"), _SOURCE)
    patch = document.value
    pod = patch["spec"]["template"]["spec"]
    containers, volumes = pod["containers"], pod["volumes"]
    containers[0]["image"] = image
    body: Json
    if installer == "kustomize":
        advice = "Save as tls-render/kustomization.yaml, and list that folder under `components`."
        target = {"kind": patch["kind"], "name": patch["metadata"]["name"]}
        body = {
            "apiVersion": "kustomize.config.k8s.io/v1alpha1",
            "kind": "Component",
            "patches": [{"target": target, "patch": writer.dump(patch)}],
        }
    elif installer == "helm":
        advice = "Values for the argo-cd chart. Helm replaces lists: join these with any of yours."
        body = {"repoServer": {"extraContainers": containers, "volumes": volumes}}
    else:
        # OpenShift refuses a user that it did not assign. Elsewhere the image's own is the same.
        del containers[0]["securityContext"]["runAsUser"]
        advice = "Merge into your ArgoCD resource, and join these lists with any of yours."
        body = {"spec": {"repo": {"sidecarContainers": containers, "volumes": volumes}}}
    terminal.write([f"# {advice}\n", writer.dump(body)])
