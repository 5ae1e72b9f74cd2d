"""A user's mount above or below one of ours is a clash, unless the two work together."""

import pytest

from tests.feast.specs import MODES, online, store
from tests.support import errors, render
from tests.trust.support import CALLS, CORP, TRUST, only, workload

CALLER, CLIENT = {CALLS: "feast-demo-online"}, {"tls-render.dev/feast-client": "demo"}
SECRET, CLAIM = {"secret": {"secretName": "own"}}, {"persistentVolumeClaim": {"claimName": "own"}}
ITEMS = {"name": "own", "items": [{"key": "a", "path": "online/tls.crt"}]}


def mounting(annotations, path, volume, **mount):
    mounts = [{"name": "own", "mountPath": path} | mount]
    spec = {"volumes": [{"name": "own"} | volume]}
    return workload(annotations=annotations, volumeMounts=mounts, spec=spec)


@pytest.mark.parametrize(
    ("annotations", "path", "volume", "mount"),
    [
        (CALLER, "/etc/tls-render", SECRET, {}),
        (CALLER, "/etc//tls-render/", CLAIM, {}),
        (CALLER, "/etc/tls-render/trust/ca-bundle.crt", SECRET, {"subPath": "ca.crt"}),
        (CALLER, "/etc/tls-render/java/more", SECRET, {}),
        ({TRUST: "true"}, "/etc/tls-render/trust/more", SECRET, {}),
        (CALLER, "/etc", CLAIM, {"readOnly": True}),
        (CLIENT, "/tls", CLAIM, {"readOnly": True}),
        (CLIENT, "/tls", SECRET, {"subPath": "folder"}),
        (CLIENT, "/tls", {"configMap": ITEMS}, {}),
        (CLIENT, "/tls", {"projected": {"sources": [{"secret": ITEMS}]}}, {}),
        (CLIENT, "/tls/online/tls.crt", CLAIM, {}),
        (CLIENT, "/etc/feast/features.py", SECRET, {"subPath": "features.py"}),
    ],
)
def test_a_mount_that_hides_a_file_or_stops_the_pod_is_a_clash(annotations, path, volume, mount):
    said = errors(store(), mounting(annotations, path, volume, **mount), trust=only(CORP))
    assert "containers[0].volumeMounts[0]: needs another mountPath" in said and "[clash]" in said


@pytest.mark.parametrize(
    ("annotations", "path", "volume", "mount"),
    [
        (CALLER, "/etc/tls-render-own", SECRET, {}),
        (CLIENT, "/tls", SECRET, {"readOnly": True}),
        (CLIENT, "/tls", CLAIM, {}),
        (CLIENT, "/etc/feast/repo", CLAIM, {"subPath": "repo"}),
    ],
)
def test_mounts_that_work_together_are_kept(annotations, path, volume, mount):
    first = render(store(), mounting(annotations, path, volume, **mount))
    assert f"mountPath: {path}\n" in first.text and render(first.text).text == first.text


@MODES
def test_a_stores_own_mount_is_reported_at_its_field(mode):
    services = online(volumeMounts=[{"name": "own", "mountPath": "/etc/tls-render"}])
    given = store(services=services | {"volumes": [{"name": "own"} | SECRET]})
    said = errors(given, trust=only(CORP), feast=mode)
    assert "FeatureStore ml/demo: spec.services.onlineStore.server.volumeMounts[0]: needs" in said
