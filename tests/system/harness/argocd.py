"""The real Argo CD, with its own API server, in a network namespace with no route out."""

import copy
import shutil
import subprocess
from contextlib import ExitStack, closing, contextmanager

import yaml

from render.manifests.resource import without_nulls

from .apiserver import running, running_api_server
from .crds import ANYTHING, crd
from .network import Isolated
from .tools import CHECKOUT, need, search_path
from .waiting import wait_for

EXAMPLE = yaml.safe_load((CHECKOUT / "argocd/application.yaml").read_text())
API_VERSION, NAMESPACE = EXAMPLE["apiVersion"], EXAMPLE["metadata"]["namespace"]
PROJECTS = (EXAMPLE["spec"]["project"], "guests")
REDIS, REPO_SERVER, COMMIT_SERVER = 6379, 8081, 8086
REFRESH, HYDRATE = "argocd.argoproj.io/refresh", "argocd.argoproj.io/hydrate"


@contextmanager
def running_argocd(folder, sidecar, crds):
    """`sidecar` gives the plugin server its variables and its confinement.

    The calling thread stays in Argo CD's network until the end, and can reach nothing else.
    """
    argocd, redis = need("argocd"), need("redis-server")
    sockets, config = sidecar.root / "tmp/plugins", sidecar.root / "config"
    for each in (sockets, config, folder / "api", folder / "tmp"):
        each.mkdir()
    shutil.copy(CHECKOUT / "plugin.yaml", config)
    link = {"ARGOCD_PLUGINSOCKFILEPATH": str(sockets)}
    variables = link | {
        "PATH": search_path(),
        "HOME": str(folder),
        "TMPDIR": str(folder / "tmp"),
        "KUBECONFIG": str(folder / "api/kubeconfig"),
        "ARGOCD_FAKE_IN_CLUSTER": "true",
        "ARGOCD_GPG_ENABLED": "false",
        "ARGOCD_TLS_DATA_PATH": str(folder / "tmp"),
        "ARGOCD_SSH_DATA_PATH": str(folder / "tmp"),
    }
    with ExitStack() as stack:
        host = stack.enter_context(closing(Isolated()))
        stack.enter_context(host.entered())
        api = stack.enter_context(running_api_server(folder / "api"))
        api.install_crds(crds)
        assert api.apply(_installation(), dry_run=False) == []
        argo = ArgoCD(folder, api)

        def start(name, command, env):
            output = stack.enter_context((folder / f"{name}.log").open("ab"))
            # One program holds all of Argo CD, and this picks the part.
            env = env | {"ARGOCD_BINARY_NAME": f"argocd-{name}"}
            stack.enter_context(running(list(map(str, command)), sidecar.root, output, env))

        cache = f"--redis=127.0.0.1:{REDIS}"
        start("redis", [redis, "--save", "", "--bind", "127.0.0.1"], {})
        plugin_server = sidecar.wrap([argocd, f"--config-dir-path={config}"])
        start("cmp-server", plugin_server, sidecar.env | link)
        start("repo-server", [argocd, cache, "--redis-compress=none"], variables)
        start("commit-server", [argocd], variables)
        ports = {REDIS, REPO_SERVER, COMMIT_SERVER}
        wait_for(lambda: ports <= host.listening_ports() and any(sockets.iterdir()), 300, argo.log)
        controller = [
            *(argocd, cache, f"--namespace={NAMESPACE}", "--hydrator-enabled"),
            f"--repo-server=127.0.0.1:{REPO_SERVER}",
            f"--commit-server=127.0.0.1:{COMMIT_SERVER}",
        ]
        start("application-controller", controller, variables)
        generator = [argocd, f"--namespace={NAMESPACE}", "--probe-addr=0", "--metrics-addr=0"]
        generator += [f"--argocd-repo-server=127.0.0.1:{REPO_SERVER}"]
        start("applicationset-controller", generator, variables)
        yield argo


class ArgoCD:
    def __init__(self, folder, api):
        self._folder, self.api = folder, api

    def create(self, name, repo, path, namespace=None, *, source=None, **spec):
        """The example Application, for another repository. Keywords replace parts of its spec."""
        source = (
            EXAMPLE["spec"]["source"] | {"repoURL": repo.as_uri(), "path": path} | (source or {})
        )
        return self._apply(name, namespace or name, spec | {"source": source})

    def hydrate(self, name, repo, path, branch):
        """The same, with the source hydrator committing what it renders to `branch`."""
        source = EXAMPLE["spec"]["source"] | {"repoURL": repo.as_uri(), "path": path}
        hydrator = {"drySource": source, "syncSource": {"targetBranch": branch, "path": path}}
        return self._apply(name, name, {"source": None, "sourceHydrator": hydrator})

    def _apply(self, name, namespace, spec):
        body = copy.deepcopy(EXAMPLE)
        body["metadata"]["name"], body["spec"]["destination"]["namespace"] = name, namespace
        body = without_nulls(body | {"spec": body["spec"] | spec})
        assert self.api.apply([body], dry_run=False) == []
        return Application(self, body)

    def delete_applications(self):
        """Deletes every ApplicationSet and Application. The objects that they synced stay."""
        for kind in ("ApplicationSet", "Application"):
            self.api.delete(self.api.list(API_VERSION, kind))

    def generate(self, application_set, names):
        """Applies an ApplicationSet, and waits for its Applications of these names."""
        assert self.api.apply([application_set], dry_run=False) == []
        wanted = {name: _object(API_VERSION, "Application", name) for name in names}
        wait_for(lambda: all(map(self.api.get, wanted.values())), 300, self.log)
        return {name: Application(self, body) for name, body in wanted.items()}

    def log(self, name="*"):
        files = sorted(self._folder.glob(f"{name}.log"))
        return "\n".join(file.read_text()[-3000 if name == "*" else 0 :] for file in files)

    def cached(self):
        """All that a caller of Redis can read."""
        client = need("redis-cli")
        keys = subprocess.check_output([client, "--scan"], text=True).splitlines()
        return subprocess.check_output([client, "MGET", *keys]).decode(errors="replace")


class Application:
    def __init__(self, argocd, body):
        self._argocd, self._api, self.body = argocd, argocd.api, body

    @property
    def status(self):
        return self._api.get(self.body).get("status", {})

    def until(self, condition):
        """The first status that meets the condition."""
        return self._until(lambda stored: condition(stored["status"]))

    def refresh(self):
        """Render again, past the cache. Returns the status that results."""
        self._api.patch(
            self.body, {"metadata": {"annotations": {REFRESH: "hard", HYDRATE: "normal"}}}
        )
        return self._until(lambda stored: REFRESH not in stored["metadata"].get("annotations", {}))

    def synced(self):
        """Waits for the newest commit to be applied, and for the cluster to match it."""
        self.refresh()
        return self._until(
            lambda stored: (
                stored["status"]["sync"]["status"] == "Synced"
                and stored["status"].get("operationState", {}).get("phase") == "Succeeded"
                and "operation" not in stored  # a second sync can follow the first at once
            )
        )

    def error(self):
        """What Argo CD's UI shows."""
        [condition] = self.refresh()["conditions"]
        assert condition["type"] == "ComparisonError"
        return condition["message"]

    def _until(self, condition):
        """Return the status of the very read that met the condition. A later one may differ."""

        def met():
            stored = self._api.get(self.body)
            return "status" in stored and condition(stored) and stored["status"]

        return wait_for(met, 300, lambda: f"{yaml.safe_dump(self.status)}\n{self._argocd.log()}")


def _object(api_version, kind, name):
    metadata = {"name": name, "namespace": NAMESPACE}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata}


def _project(name):
    spec = {
        "sourceRepos": ["*"],
        "destinations": [{"server": "*", "namespace": "*"}],
        "clusterResourceWhitelist": [{"group": "*", "kind": "*"}],
    }
    return _object(API_VERSION, "AppProject", name) | {"spec": spec}


def _installation():
    """As little as the controller starts with. Its CRDs here have no schema."""
    settings, secret = (
        _object("v1", "ConfigMap", "argocd-cm"),
        _object("v1", "Secret", "argocd-secret"),
    )
    settings["metadata"]["labels"] = {"app.kubernetes.io/part-of": "argocd"}
    secret["stringData"] = {"server.secretkey": "for tests"}
    group, version = API_VERSION.split("/")
    kinds = [crd(group, kind, [version], ANYTHING) for kind in ("Application", "AppProject")]
    kinds += [crd(group, "ApplicationSet", [version], ANYTHING, subresources={"status": {}})]
    # The controller lists projects before it takes up any Application. One made later may reach it
    # after its Application, which then waits minutes for another try.
    cert_manager = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "cert-manager"}}
    return [*kinds, cert_manager, settings, secret, *map(_project, PROJECTS)]
