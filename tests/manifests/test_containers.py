"""A container's variables and mounts, read with nothing but an index."""

import tracemalloc

import pytest

from render.manifests.containers import MAX_EXPANSION, Environment, Mounts, Ref, volumes_of
from render.manifests.index import Index
from render.manifests.resource import Resource
from render.problems import Failure
from tests.connections.support import resource
from tests.ray.specs import env, ray
from tests.support import errors
from tests.system.harness.manifests import pod

SETTINGS = resource("v1", "ConfigMap", "settings", data={"MODE": "token", "RAW": "$(MODE)"})
LOGIN = resource("v1", "Secret", "login", stringData={"PASSWORD": "hunter2"})


def indexed(given):
    resources = [Resource(each) for each in (given, SETTINGS, LOGIN)]
    return resources[0]["spec"], Index("ml", lambda _: [], resources)


def read(**container):
    spec, index = indexed(pod("it", **container))
    return Environment(spec["containers"][0], index)


def taken(name, field, holder, key, **more):
    return {"name": name, "valueFrom": {field: {"name": holder, "key": key, **more}}}


def test_env_beats_env_from_and_the_last_entry_counts():
    sources = [{"configMapRef": {"name": "settings"}, "prefix": each} for each in ("", "MY_")]
    found = read(envFrom=sources, env=[*env(MODE="a"), *env(MODE="b")])
    assert [found.value_of(name) for name in ("MODE", "MY_MODE", "UNSET")] == ["b", "token", ""]
    assert found.variables["MY_MODE"].source == Ref("ConfigMap", "ml", "settings", "MODE")
    assert found.shows_all_variables
    assert not read(envFrom=[{"secretRef": {"name": "elsewhere"}}]).shows_all_variables


def test_a_key_of_a_config_map_is_read_if_the_input_has_it():
    found = read(
        env=[
            taken("A", "configMapKeyRef", "settings", "MODE"),
            taken("B", "configMapKeyRef", "elsewhere", "MODE"),
            taken("C", "configMapKeyRef", "settings", "absent", optional=True),
        ]
    )
    assert found.value_of("A") == "token" and found.hides("B") and "C" not in found.variables


def test_a_secret_shows_only_in_the_revealed_value():
    password = taken("PASSWORD", "secretKeyRef", "login", "PASSWORD")
    found = read(env=[password, *env(URL="redis://:$(PASSWORD)@db")], args=["$(URL)"])
    assert found.hides("PASSWORD") and found.secret_of("PASSWORD").name == "login"
    assert found.value_of("URL") == found.command_line[-1][1] == "redis://:$(PASSWORD)@db"
    assert found.variables["URL"].revealed == "redis://:hunter2@db"
    assert "hunter2" not in repr(found.variables)


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ("$(EARLY)-$(MODE)", "1-token"),
        ("$(LATE) $(UNSET)", "$(LATE) $(UNSET)"),
        ("$$(EARLY) $$$(EARLY)", "$(EARLY) $1"),
        ("$EARLY ${EARLY} $(EARLY", "$EARLY ${EARLY} $(EARLY"),
        ("$(RAW)", "$(MODE)"),
    ],
)
def test_references_are_filled_in_as_by_the_kubelet(written, value):
    sources = [{"configMapRef": {"name": "settings"}}]
    assert read(envFrom=sources, env=env(EARLY="1", IT=written, LATE="2")).value_of("IT") == value


DOUBLING = env(V0="x" * 64, **{f"V{n + 1}": f"$(V{n})$(V{n})" for n in range(40)})


@pytest.mark.parametrize(
    "container",
    [
        {"env": DOUBLING},
        {"env": env(A="x" * 4000, B="$(A)" * 50_000)},
        {"env": env(A="x" * 4000), "args": ["$(A)" * 1000] * 50},
        {"env": env(A="x" * 4000), "command": ["sh", "-c", "curl " + "$A" * 50_000]},
    ],
    ids=["doubling", "in one variable", "over many arguments", "in a shell"],
)
def test_repeated_references_are_refused_before_they_take_memory(container):
    tracemalloc.start()
    try:
        said = errors(ray(), pod("it", **container))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert "add more than 16 MiB" in said and "[limit]" in said and "Pod ml/it" in said
    assert peak < 4 * MAX_EXPANSION


def test_the_limit_is_for_the_whole_input_and_counts_a_container_once():
    given = pod("it", env=env(A="x" * 2**20, B="$(A)" * 9))
    given["spec"]["containers"] *= 2
    spec, index = indexed(given)
    for _ in range(3):
        assert len(Environment(spec["containers"][0], index).value_of("B")) == 9 * 2**20
    with pytest.raises(Failure, match=r"containers\[1\]"):
        Environment(spec["containers"][1], index).value_of("B")


def test_a_path_leads_through_the_innermost_mount_to_a_key():
    renamed = {"name": "settings", "items": [{"key": "MODE", "path": "deep/mode"}]}
    volumes = [
        {"name": "a", "secret": {"secretName": "login"}},
        {"name": "b", "configMap": renamed},
    ]
    listed = [
        {"name": "a", "mountPath": "/etc/app/"},
        {"name": "b", "mountPath": "/etc/app/inner", "subPath": "deep"},
    ]
    spec, index = indexed(pod("it", spec={"volumes": volumes}, volumeMounts=listed))
    mounts = Mounts(spec["containers"][0], volumes_of(spec, index))

    def keys(path):
        mount, inner = mounts.holding(path)
        return [(ref.name, ref.key) for ref, _ in mount.volume.keys_at(inner)]

    assert keys("/etc/app/x/../PASSWORD") == [("login", "PASSWORD")]
    assert keys("/etc/app/inner/mode") == [("settings", "MODE")]
    assert keys("/etc/app/inner/MODE") == [] and mounts.holding("/etc/application") is None
