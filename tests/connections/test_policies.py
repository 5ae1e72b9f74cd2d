"""The policy evaluator, held against one that follows Kubernetes' text and tries everything."""

from hypothesis import given, settings
from hypothesis import strategies as st

from render.connections.labels import Labels
from render.connections.policies import Network, Peer
from render.manifests.index import Index
from render.manifests.resource import Resource
from tests.connections.naive import connects
from tests.connections.support import resource

NAMESPACES, KEYS, VALUES = ["a", "b"], ["app", "tier"], ["x", "y"]
PORTS, PROTOCOLS = [80, 81, 82], ["TCP", "UDP"]


def optional(**fields):
    return st.fixed_dictionaries({}, optional=fields)


def selectors(keys=KEYS, values=VALUES):
    key, value = st.sampled_from(keys), st.sampled_from(values)
    with_values = {
        "operator": st.sampled_from(["In", "NotIn"]),
        "values": st.lists(value, min_size=1, max_size=2),
    }
    without = {"operator": st.sampled_from(["Exists", "DoesNotExist"])}
    expression = st.one_of(
        st.fixed_dictionaries({"key": key} | each) for each in (with_values, without)
    )
    return optional(
        matchLabels=st.dictionaries(key, value, max_size=2),
        matchExpressions=st.lists(expression, max_size=1),
    )


def rules(side):
    namespaces = selectors() | selectors(["kubernetes.io/metadata.name"], NAMESPACES)
    peer = optional(podSelector=selectors(), namespaceSelector=namespaces).filter(bool)
    protocol = st.sampled_from(PROTOCOLS)
    port = optional(port=st.sampled_from([*PORTS, "web"]), protocol=protocol) | st.just(
        {"port": 80, "endPort": 81}
    )
    return st.lists(
        optional(ports=st.lists(port, max_size=2), **{side: st.lists(peer, max_size=2)}), max_size=2
    )


labels = st.dictionaries(st.sampled_from(KEYS), st.sampled_from(VALUES))
specs = st.fixed_dictionaries(
    {"podSelector": st.just({}) | selectors()},
    optional={
        "policyTypes": st.lists(st.sampled_from(["Ingress", "Egress"]), unique=True),
        "ingress": rules("from"),
        "egress": rules("to"),
    },
)
policies = st.builds(
    resource,
    st.just("networking.k8s.io/v1"),
    st.just("NetworkPolicy"),
    namespace=st.sampled_from(NAMESPACES),
    spec=specs,
)
# Every pod that these labels can tell apart. What a pod calls "web" depends on its tier.
PODS = [
    {
        "metadata": {
            "namespace": namespace,
            "labels": {k: v for k, v in (("app", app), ("tier", tier)) if v},
        },
        "spec": {
            "containers": [
                {"ports": [{"name": "web", "containerPort": 80 + (tier == "x")}] if tier else []}
            ]
        },
    }
    for namespace in NAMESPACES
    for app in (None, *VALUES)
    for tier in (None, *VALUES)
]


def peer(pod, hidden=()):
    known = {k: v for k, v in pod["metadata"]["labels"].items() if k not in hidden}
    spec = None if hidden else Resource(pod)["spec"]
    return Peer(pod["metadata"]["namespace"], Labels(known, is_partial=bool(hidden)), spec)


def network(objects):
    return Network(Index(None, lambda _: [], map(Resource, objects)))


@settings(max_examples=150)
@given(
    st.lists(policies, min_size=1, max_size=3),
    labels,
    labels,
    st.sampled_from(PORTS),
    st.sampled_from(PROTOCOLS),
)
def test_it_agrees_with_a_naive_evaluator(written, a, b, port, protocol):
    namespaces = [
        {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": each}}
        for name, each in zip(NAMESPACES, (a, b), strict=True)
    ]
    whole, blind = network([*written, *namespaces]), network(written)
    peers, vague = [peer(each) for each in PODS], [peer(each, ["tier"]) for each in PODS]
    for source, caller, unsure in zip(PODS[::2], peers[::2], vague[::2], strict=True):
        for target, server in zip(PODS, peers, strict=True):
            truth = connects([*written, *namespaces], source, target, port, protocol)
            ends = caller, server, port, protocol
            assert (whole.egress(*ends).is_admitted and whole.ingress(*ends).is_admitted) is truth
            # Knowing less, it may not know. It must never be wrong.
            guess = blind.ingress(unsure, server, port, protocol).is_admitted
            assert guess in (None, whole.ingress(*ends).is_admitted)
