"""Turns a pod's volumes into folders on the host, and volume mounts into binds."""

import os
import shutil
import tempfile
from pathlib import Path

from .environment import field_value
from .errors import PodError

SERVICE_ACCOUNT_PATH = "/var/run/secrets/kubernetes.io/serviceaccount"
SERVICE_ACCOUNT_VOLUME = {
    "name": "kube-api-access",
    "projected": {
        "sources": [
            {"serviceAccountToken": {"path": "token"}},
            {"configMap": {"name": "kube-root-ca.crt"}},
            {
                "downwardAPI": {
                    "items": [
                        {"path": "namespace", "fieldRef": {"fieldPath": "metadata.namespace"}}
                    ]
                }
            },
        ]
    },
}


class Volumes:
    def __init__(self, pod, store, claims_folder):
        self._pod = pod
        self._store = store
        self._claims_folder = claims_folder
        self._made = {
            volume["name"]: self._make(volume)
            for volume in [*(pod.spec.get("volumes") or []), SERVICE_ACCOUNT_VOLUME]
        }

    def sync(self):
        for volume in self._pod.spec.get("volumes") or []:
            if volume.keys() & {"secret", "configMap", "projected"}:
                self._make(volume)

    def binds(self, container):
        """(host path, container path, read-only) for each of the container's mounts."""
        mounts = list(container.get("volumeMounts") or [])
        paths = [mount["mountPath"] for mount in mounts]
        if len(set(paths)) < len(paths):
            raise PodError(f"{container['name']} repeats a mount path: {paths}")
        automount = self._pod.spec.get("automountServiceAccountToken", True)
        if automount and SERVICE_ACCOUNT_PATH not in paths:
            mounts.append({"name": "kube-api-access", "mountPath": SERVICE_ACCOUNT_PATH})
        return [self._bind(mount) for mount in mounts]

    def _bind(self, mount):
        if mount["name"] not in self._made:
            raise PodError(f"the pod has no volume {mount['name']}")
        folder, read_only = self._made[mount["name"]]
        source = folder / mount.get("subPath", "")
        if not source.exists():  # The kubelet does this too, even for a missing key.
            _open_folder(source)
        return str(source), mount["mountPath"], read_only or mount.get("readOnly", False)

    def _make(self, volume):
        """(folder, whether it is always read-only)."""
        folder = self._pod.folder / "volumes" / volume["name"]
        kind = next((key for key in volume if key != "name"), "emptyDir")
        source = volume.get(kind) or {}
        match kind:
            case "emptyDir" | "ephemeral":
                return _open_folder(folder), False
            case "hostPath":
                return Path(source["path"]).resolve(strict=True), False
            case "persistentVolumeClaim":
                claim = (self._pod.namespace, source["claimName"])
                self._store.find("PersistentVolumeClaim", *claim)
                folder = self._claims_folder.joinpath(*claim)
                return _open_folder(folder), source.get("readOnly", False)
            case "secret" | "configMap" | "downwardAPI" | "projected":
                parts = source["sources"] if kind == "projected" else [{kind: source}]
                files = [file for part in parts for file in self._files(*next(iter(part.items())))]
                self._publish(folder, files, source.get("defaultMode", 0o644))
                return folder, True
        raise PodError(f"volume {volume['name']}: {kind} is not played")

    def _files(self, kind, source):
        """(path, content, mode or None) for each file that one source gives."""
        if kind == "serviceAccountToken":
            yield source["path"], b"played-token", None
        elif kind == "downwardAPI":
            for item in source["items"]:
                value = field_value(item["fieldRef"]["fieldPath"], self._pod)
                yield item["path"], value.encode(), item.get("mode")
        else:
            name, optional = source.get("secretName") or source["name"], source.get("optional")
            object_kind = {"secret": "Secret", "configMap": "ConfigMap"}[kind]
            data = self._store.data(object_kind, self._pod.namespace, name, optional)
            for item in source.get("items") or [{"key": key, "path": key} for key in data]:
                if item["key"] in data:
                    yield item["path"], data[item["key"]], item.get("mode")
                elif not optional:
                    raise PodError(f"{object_kind} {name} has no key {item['key']}")

    def _publish(self, folder, files, default_mode):
        # The kubelet's layout, which trips scripts that don't follow links or that recurse.
        folder.mkdir(parents=True, exist_ok=True)
        earlier = [each for each in folder.glob("..*") if not each.is_symlink()]
        content = Path(tempfile.mkdtemp(prefix="..", dir=folder))
        for path, data, mode in files:
            file = content / path
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(data)
            mode = default_mode if mode is None else mode
            if self._pod.fs_group is not None:
                os.chown(file, 0, self._pod.fs_group)
                mode |= 0o440
            file.chmod(mode)
        for parent, _, _ in os.walk(folder):
            Path(parent).chmod(0o755)
        (folder / "..data_tmp").symlink_to(content.name)
        (folder / "..data_tmp").replace(folder / "..data")
        for entry in content.iterdir():
            if not (folder / entry.name).is_symlink():
                (folder / entry.name).symlink_to(f"..data/{entry.name}")
        for each in earlier:
            shutil.rmtree(each)


def _open_folder(folder):
    folder.mkdir(parents=True, exist_ok=True)
    folder.chmod(0o777)
    return folder
