"""The ResourceList protocol itself. tests/system/test_kustomize.py has the real caller."""

import pytest

from tests.hosts.support import NOW, ray, store
from tests.support import config, dump, load, run

INTERNAL = {
    "internal.config.kubernetes.io/id": "1",
    "config.kubernetes.io/index": "0",
    "kustomize.config.k8s.io/id": "kind: Example\n",
}


def resource_list(items, given=None):
    body = {"apiVersion": "config.kubernetes.io/v1", "kind": "ResourceList", "items": items}
    return dump(body | {"functionConfig": given})


def answer(text, *arguments):
    [body] = load(run(*arguments, stdin=text, env=NOW).stdout)
    assert body["kind"] == "ResourceList"
    return load(dump(body["items"]))


def test_fn_and_no_arguments_give_what_build_gives():
    text = resource_list([store(), ray()], config(namespace="ml"))

    built = load(run("build", "-", "-n", "ml", stdin=dump(store(), ray()), env=NOW).stdout)

    assert answer(text) == answer(text, "fn") == built


def test_internal_annotations_stay_on_their_own_item():
    items = [store(), ray()]
    for each in items:
        each["metadata"]["annotations"] = INTERNAL

    objects = answer(resource_list(items, config(namespace="ml")))

    marked = [each for each in objects if INTERNAL.keys() & each["metadata"]["annotations"].keys()]
    assert [each["kind"] for each in marked] == ["RayCluster"]
    assert marked[0]["metadata"]["annotations"].items() >= INTERNAL.items()
    assert objects.text.count("internal.config") == 1


@pytest.mark.parametrize("as_config_too", [True, False])
def test_our_config_may_arrive_as_an_item(as_config_too):
    given = config(namespace="ml")

    objects = answer(resource_list([given, ray()], given if as_config_too else None))

    assert objects.one("RayCluster", "training", "ml")
    assert not objects.all("TLSRender")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "not a kustomize ResourceList"),
        (dump(ray()), "tls-render build -"),
        (resource_list([], config()), "holds no Kubernetes objects"),
        (resource_list(None), "holds no Kubernetes objects"),
        (resource_list([{"kind": "A"}], config()), "apiVersion: is missing"),
        (resource_list([ray()], config(isuer={})), "Did you mean issuer?"),
        (resource_list([ray()], config(day=1) | {"kind": "TLSCheck"}), "spec.day"),
    ],
)
def test_a_failure_is_on_stderr_with_nothing_on_stdout(tmp_path, text, message):
    done = run("fn", stdin=text, cwd=tmp_path, code=1)

    assert message in done.stderr
    assert done.stdout == ""
