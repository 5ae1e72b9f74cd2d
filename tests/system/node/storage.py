"""Stands in for a storage provisioner: each claim gets a folder of the node."""

_ON_THE_NODE = {"key": "kubernetes.io/hostname", "operator": "Exists"}


class Provisioner:
    WATCHES = {("v1", "PersistentVolumeClaim")}

    def __init__(self, machine, api):
        self._machine, self._api = machine, api

    def reconcile(self):
        for claim in self._api.list("v1", "PersistentVolumeClaim"):
            if "volumeName" not in claim["spec"]:
                self._bind(claim)

    def _bind(self, claim):
        name, asked = claim["metadata"]["uid"], claim["spec"]
        folder = f"/var/lib/volumes/{name}"
        spec = {
            "local": {"path": folder},  # Unlike a hostPath, it honours the pod's fsGroup.
            "nodeAffinity": {
                "required": {"nodeSelectorTerms": [{"matchExpressions": [_ON_THE_NODE]}]}
            },
            "accessModes": asked["accessModes"],
            "capacity": asked["resources"]["requests"],
            "claimRef": {key: claim["metadata"][key] for key in ("name", "namespace", "uid")},
        }
        volume = {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name}}
        self._machine.run("mkdir", "-p", folder)
        assert self._api.apply([volume | {"spec": spec}], dry_run=False) == []
        binding = {
            "metadata": {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}},
            "spec": {"volumeName": name},
        }
        self._api.patch(claim, binding)
        self._api.patch_status(claim, {"phase": "Bound", "capacity": spec["capacity"]})
