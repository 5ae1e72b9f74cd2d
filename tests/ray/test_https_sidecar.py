"""Where the proxy of `ray.https` stands in a pod."""

import pytest

from render.templating import FOLDER
from tests.ray.specs import CERT_MANAGER, ray
from tests.support import render
from tests.system.harness import kuberay
from tests.system.ray_https_support import HTTPS

FLOW_CONTROL = "flowcontrol.apiserver.k8s.io"


def layout(**options):
    given = ray(head={"initContainers": [{"name": "fetch", "image": "busybox"}]})
    spec = kuberay.head_pod(render(given, ray=HTTPS, **options).one("RayCluster"))["spec"]
    lists = spec["initContainers"], spec["containers"]
    return [[(each["name"], each.get("restartPolicy")) for each in listed] for listed in lists]


INITS, RAY = [("create-cert", None), ("fetch", None)], ("ray", None)
ORDINARY = [INITS, [RAY, ("https-proxy", None)]]


@pytest.mark.parametrize("apis", [(), (f"{FLOW_CONTROL}/v1", f"{FLOW_CONTROL}/v1beta3")])
def test_it_starts_after_the_init_containers_and_outlives_ray(apis):
    assert layout(apis=apis) == [[*INITS, ("https-proxy", "Always")], [RAY]]


def test_before_kubernetes_1_29_it_is_an_ordinary_container():
    assert layout(apis=(f"{FLOW_CONTROL}/v1beta3",)) == ORDINARY


@pytest.mark.parametrize("issuer", [{}, CERT_MANAGER])
def test_a_template_may_keep_it_an_ordinary_container_with_one_certificate(tmp_path, issuer):
    ours = (FOLDER / "ray/pod-https.yaml.j2").read_text()
    (tmp_path / "own/ray").mkdir(parents=True)
    own = ours.replace("if is_native", "if false").replace("if issued", "if false")
    (tmp_path / "own/ray/pod-https.yaml.j2").write_text(own)
    assert layout(templates="own", base=tmp_path, **issuer) == ORDINARY
