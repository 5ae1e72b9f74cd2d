"""Starts rendered Feast servers, and reads from them with a real client.

    objects = render(demo_store(), client_pod(), now=today())
    materialize(deploy_servers(node, objects)["feast-demo"])
    assert read_features(node.pod({"app": "client"}).wait_ready()) == EVERYTHING

The data is the driver statistics that `feast init` makes in the server's pod.
"""

import json
from datetime import UTC, datetime

from tests.system.harness.manifests import pod

VIEW = "driver_hourly_stats"
EVERYTHING = {"registry": "ok", "online": "ok", "offline": "ok"}

# A feature view of the user's own with one row, and the request that reads that row.
DEFINE_AND_WRITE = """
import pandas
from feast import Entity, FeatureStore, FeatureView, Field, FileSource, ValueType
from feast.types import Float64, Int64

customer = Entity(name="customer", value_type=ValueType.INT64)
view = FeatureView(
    name="spending",
    entities=[customer],
    schema=[Field(name="customer", dtype=Int64), Field(name="total", dtype=Float64)],
    source=FileSource(path="/feast-data/spending.parquet", timestamp_field="at"),
)
store = FeatureStore()
store.apply([customer, view])
rows = {"customer": [7], "total": [42.5], "at": [pandas.Timestamp.now("UTC")]}
store.write_to_online_store("spending", pandas.DataFrame(rows))
print(store.get_online_features(["spending:total"], [{"customer": 7}]).to_dict()["total"])
"""
QUERY = '{"features": ["spending:total"], "entities": {"customer": [7]}}'

_CLIENT = """
import json, sys, pandas
from feast import FeatureStore

view, *parts = sys.argv[1:]
store, feature = FeatureStore(), view + ":conv_rate"

def registry():
    assert view in [each.name for each in store.list_feature_views()], "no such view"

def online():
    values = store.get_online_features([feature], [{"driver_id": 1001}]).to_dict()
    assert 0 <= values["conv_rate"][0] <= 1, values

def offline():
    rows = pandas.DataFrame({"driver_id": [1001], "event_timestamp": [pandas.Timestamp.now("UTC")]})
    values = store.get_historical_features(rows, [feature]).to_df()
    assert 0 <= values["conv_rate"][0] <= 1, values

def outcome(part):
    try:
        globals()[part]()
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    return "ok"

print(json.dumps({part: outcome(part) for part in parts}))
"""


def today():
    return datetime.now(UTC).date()


def demo_store(name="demo", services=None, **spec):
    """A v1 store with registry, online and offline servers, and no authorization."""
    servers = {"offlineStore": {"server": {}}, "registry": {"local": {"server": {}}}}
    defaults = {"feastProject": "demo", "authz": {"noAuth": True}}
    return {
        "apiVersion": "feast.dev/v1",
        "kind": "FeatureStore",
        "metadata": {"name": name},
        "spec": defaults | {"services": servers | (services or {})} | spec,
    }


def client_pod(store="demo", name="client", **fields):
    """An idle pod, annotated as the store's client. Render it together with the store."""
    client = pod(name, **fields)
    client["metadata"]["annotations"] = {"tls-render.dev/feast-client": store}
    return client


def deploy_servers(node, objects):
    """Apply the objects to the node. Return a Ready pod of each Feast Deployment, by its name."""
    node.apply(objects)
    return {
        name: node.rolled_out(name, each["metadata"]["namespace"])
        for name, each in _deployments(objects).items()
    }


def _deployments(objects):
    return {
        each["metadata"]["name"]: each
        for each in objects.all("Deployment")
        if "feast.dev/name" in each["spec"]["selector"]["matchLabels"]
    }


def materialize(server, container="online"):
    """Fills the online store, which `feast apply` leaves empty."""
    until = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S")
    command = ["feast", "materialize-incremental", "--views", VIEW, until]
    server.exec(container, command, timeout=300, check=True)


def read_features(client, *parts, container="main", env=None, cwd="."):
    """For registry, online and offline, or for the `parts` named: "ok", or the client's error.

    Feast finds its config as it would for a user: by FEAST_FS_YAML_FILE_PATH, or else in `cwd`.
    """
    command = ["env", "-C", cwd, "python", "-", VIEW, *(parts or EVERYTHING)]
    done = client.exec(container, command, stdin=_CLIENT, env=env, timeout=300, check=True)
    return json.loads(done.stdout.splitlines()[-1])
