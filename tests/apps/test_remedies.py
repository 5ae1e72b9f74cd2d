"""Doing once what `check` says about a call into another app mends that call."""

import json
import re

import pytest

from tests.apps.support import Repository, from_namespace
from tests.feast.specs import ALL_SERVERS, store
from tests.ray.specs import ray
from tests.trust.support import workload
from tests.trust.test_calls import orders

STORE, SERVE = store(services=ALL_SERVERS), ray("RayService", "embed")


class Team:
    """The owners of two apps, who do what a remedy says and nothing more."""

    def __init__(self, root, servers, url, namespace, knows):
        self.repo, self.url, self.namespace = Repository(root), url, namespace
        self.has_config, self.uses = knows != "no config", ["../ml"] * (knows == "uses")
        self.servers, self.annotations = servers, {}
        self.server = {"feast": {}, "ray": {"https": True}}

    def findings(self, code):
        self.repo.app("ml", self.servers, **self.server)
        env = [{"name": "URL", "value": self.url}]
        given = workload(
            name="web", namespace=self.namespace, annotations=self.annotations, env=env
        )
        folder = self.repo.app("shop", given, namespace=self.namespace, uses=self.uses)
        if not self.has_config:
            (folder / "tls-render.yaml").unlink()
        done = self.repo.run("check", "--recursive", "-o", "json", code=code)
        found = json.loads(done.stdout)["problems"]
        return [each for each in found if each["app"] == "shop" and each["severity"] != "note"]

    def follow(self, remedy):
        if url := re.search(r"Call (https://[\w.:-]*\w)", remedy):
            self.url = url[1]
        if port := re.search(r"Use port (\d+) of Service ([\w-]+), over TLS", remedy):
            self.url = f"https://{port[2]}.ml.svc:{port[1]}"
        if asked := re.search(r"nnotate it (tls-render.dev/[\w-]+): ([\w/-]+)", remedy):
            self.annotations[asked[1]] = asked[2]
        if role := re.search(r"its namespace in feast.callers.(\w+)", remedy):
            self.server["feast"]["callers"] = {role[1]: [self.namespace]}
        if section := re.search(r"(?<!or )[Ll]ist it in (?:that cluster's )?(\w+).peers", remedy):
            self.server[section[1]]["peers"] = [from_namespace(self.namespace)]
        self.has_config |= "this folder has a tls-render.yaml" in remedy
        self.uses = ["../ml"] if "spec.uses" in remedy else self.uses


@pytest.mark.parametrize(
    ("servers", "url", "namespace", "knows", "code"),
    [
        (STORE, "https://feast-demo-online.ml.svc", "shop", "uses", 1),
        (STORE, "https://feast-demo-online.ml.svc", "shop", "nothing", 1),
        (STORE, "http://feast-demo-online.ml.svc", "shop", "uses", 1),
        (STORE, "http://feast-demo-online.ml.svc", "shop", "no config", 1),
        (STORE, "http://feast-demo-online.ml.svc", "ml", "nothing", 1),
        (STORE, "http://feast-demo-registry.ml.svc", "shop", "nothing", 1),
        (orders(), "https://orders.ml.svc:8443", "shop", "nothing", 0),
        (SERVE, "http://embed-serve-svc.ml.svc:8000", "shop", "nothing", 1),
        (ray(), "http://demo-head-svc.ml.svc:8265", "shop", "nothing", 1),
        (ray(), "ray://demo-head-svc.ml.svc:10001", "shop", "nothing", 1),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_one_round_of_remedies_mends_the_call(tmp_path, servers, url, namespace, knows, code):
    team = Team(tmp_path, servers, url, namespace, knows)
    found = team.findings(code)
    assert found
    for each in found:
        team.follow(each["remedy"])
    assert team.findings(0) == []


def test_the_remedy_of_a_policy_is_enough_by_itself(tmp_path):
    team = Team(tmp_path, STORE, "https://feast-demo-online.ml.svc", "shop", "nothing")
    [blocked] = [each for each in team.findings(1) if each["code"] == "blocked-by-policy"]
    team.follow(blocked["remedy"])
    assert team.findings(0) == [] and "peers" not in team.server["feast"]
