"""The objects that make the API server call a Service."""

from render.manifests.resource import Node, Resource

WEBHOOK_KINDS = ("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration")
CALLER_KINDS = (*WEBHOOK_KINDS, "APIService", "CustomResourceDefinition")


def client_configs(resource: Resource) -> list[Node]:
    """List the mappings that hold a `service` or `url`, and the `caBundle` that goes with it."""
    found = []
    if resource.kind in WEBHOOK_KINDS:
        found = [webhook["clientConfig"] for webhook in resource["webhooks"]]
    elif resource.kind == "CustomResourceDefinition":
        found = [resource["spec"]["conversion"]["webhook"]["clientConfig"]]
    elif resource.kind == "APIService":
        found = [resource["spec"]]
    return [node for node in found if node["service"] or node["url"]]


def service_of(client_config: Node) -> tuple[str, str]:
    """Return the namespace and name of the Service that a client config calls."""
    return client_config["service"]["namespace"].text, client_config["service"].name
