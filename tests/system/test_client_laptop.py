"""`client`: real Feast and Ray clients, on a machine that has only the exported folder."""

from tests.samples import app
from tests.support import OTHER_SEED, SEED, load, run
from tests.system.feast_support import (
    EVERYTHING,
    demo_store,
    deploy_servers,
    materialize,
    read_features,
)
from tests.system.laptops import connect, laptop
from tests.system.ray_support import deploy_ray, ray_cluster, run_client, with_a_worker
from tests.system.test_ray import CONNECT


def test_a_real_feast_client(node, tmp_path):
    folder = app(tmp_path / "app", demo_store())
    materialize(deploy_servers(node, load(run("build", folder).stdout))["feast-demo"])

    def read(name, seed, *parts):
        machine, env = laptop(node, name, folder, seed)
        connect(machine)
        return read_features(machine, *parts, env=env)

    assert read("ours", SEED) == EVERYTHING
    assert "CERTIFICATE_VERIFY_FAILED" in read("theirs", OTHER_SEED, "registry")["registry"]


def test_a_real_ray_client(node, tmp_path):
    folder = app(tmp_path / "app", with_a_worker(ray_cluster()), ray={"tokenAuth": True})
    ray = deploy_ray(node, load(run("build", folder).stdout))

    ours, env = laptop(node, "ours", folder, SEED)
    connect(ours)
    done = run_client(ours, env["RAY_ADDRESS"], env=env)
    assert done.stdout.splitlines()[-1:] == [ray.worker.hostname], done.stderr
    assert ray.worker.ip in ours.exec("main", ["ray", "list", "nodes"], env=env, check=True).stdout

    theirs, env = laptop(node, "theirs", folder, OTHER_SEED)
    connect(theirs)
    env["RAY_CLIENT_INITIAL_CONNECTION_TIMEOUT_S"] = "2"
    once = ["python", "-c", CONNECT, env["RAY_ADDRESS"].removeprefix("ray://")]
    assert "CERTIFICATE_VERIFY_FAILED" in theirs.exec("main", once, env=env).stderr
