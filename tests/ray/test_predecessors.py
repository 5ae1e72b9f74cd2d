import pytest

from tests.docs import examples
from tests.ray.specs import OPENSHIFT, by_name, containers, ray
from tests.support import errors, load, render

SAMPLE, CODEFLARE = examples("docs/migrating.md", "diff")


def before(diff):
    return "\n".join(line[1:] for line in diff.splitlines())


def after(diff):
    return "\n".join(line[1:] for line in diff.splitlines() if line[0] != "-")


def head(cluster):
    return cluster["spec"]["headGroupSpec"]["template"]


@pytest.mark.parametrize(
    ("diff", "source"), [(SAMPLE, "KubeRay's TLS sample"), (CODEFLARE, "CodeFlare")]
)
def test_the_guide_leads_from_one_message_to_our_wiring(diff, source):
    old = render(before(diff))
    assert old.warnings.count("warning:") == 1
    assert f"wiring of {source}" in old.warnings and "docs/migrating.md" in old.warnings
    assert [list(each["data"]) for each in old.all("Secret")] == [["auth_token"]]

    for settings in ({}, OPENSHIFT):
        new = render(after(diff), **settings)
        assert "[migration]" not in new.warnings
        assert "create-cert" in by_name(head(new.one("RayCluster")))


@pytest.mark.parametrize(
    ("text", "settings"),
    [
        (before(CODEFLARE), OPENSHIFT),
        (before(CODEFLARE).replace("RAY_USE_TLS", "OTHER"), {}),
        (before(SAMPLE).replace("RAY_USE_TLS", "OTHER"), {}),
    ],
)
def test_clashes_with_it_are_one_error(text, settings):
    said = errors(text, **settings)
    assert said.count("error:") == 1 and "docs/migrating.md" in said


def test_it_is_found_in_a_job_and_in_a_worker_group():
    pod = head(load(before(SAMPLE).replace("ray-head-tls", "ray-worker-tls"))[0])["spec"]
    assert render(ray("RayJob", worker=pod)).warnings.count("[migration]") == 1


def test_a_name_alone_is_not_taken_for_it():
    own = containers() | {"initContainers": [{"name": "ray-head-tls", "image": "busybox"}]}
    assert "[migration]" not in render(ray(head=own)).warnings
