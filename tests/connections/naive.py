"""NetworkPolicy as Kubernetes' API reference states it. It shares nothing with `render`."""


def selects(selector, labels):
    for key, value in selector.get("matchLabels", {}).items():
        if labels.get(key) != value:
            return False
    for each in selector.get("matchExpressions", []):
        is_there, is_in = each["key"] in labels, labels.get(each["key"]) in each.get("values", [])
        met = {"In": is_in, "NotIn": not is_in, "Exists": is_there, "DoesNotExist": not is_there}
        if not met[each["operator"]]:
            return False
    return True


def rules_of(objects, pod, direction):
    """The rules of the policies that isolate a pod for "Ingress" or "Egress". None if none does."""
    found, metadata = None, pod["metadata"]
    for each in objects:
        if (
            each["kind"] != "NetworkPolicy"
            or each["metadata"]["namespace"] != metadata["namespace"]
        ):
            continue
        spec = each["spec"]
        types = spec.get("policyTypes") or ["Ingress", "Egress" if spec.get("egress") else ""]
        if direction in types and selects(spec["podSelector"], metadata["labels"]):
            found = (found or []) + spec.get(direction.lower(), [])
    return found


def is_peer(objects, peers, home, pod):
    """Whether the `from` or `to` of a policy in the namespace `home` lists this pod."""
    name = pod["metadata"]["namespace"]
    labels = {"kubernetes.io/metadata.name": name}
    for each in objects:
        if each["kind"] == "Namespace" and each["metadata"]["name"] == name:
            labels |= each["metadata"].get("labels", {})
    for peer in peers or []:
        is_there = name == home
        if "namespaceSelector" in peer:
            is_there = selects(peer["namespaceSelector"], labels)
        if is_there and selects(peer.get("podSelector", {}), pod["metadata"]["labels"]):
            return True
    return not peers


def port_ranges(rule, target, protocol):
    """The ports of the target pod that a rule names."""
    declared = [port for each in target["spec"]["containers"] for port in each.get("ports", [])]
    for entry in rule.get("ports") or [{"protocol": protocol}]:
        if entry.get("protocol", "TCP") != protocol:
            continue
        if "port" not in entry:
            yield 1, 65535
        elif isinstance(entry["port"], int):
            yield entry["port"], entry.get("endPort", entry["port"])
        else:
            yield from (
                (p["containerPort"],) * 2 for p in declared if p.get("name") == entry["port"]
            )


def connects(objects, source, target, port, protocol="TCP"):
    """Whether both ends' policies allow it."""
    ends = (source, "Egress", "to", target), (target, "Ingress", "from", source)
    for pod, direction, side, other in ends:
        rules = rules_of(objects, pod, direction)
        if rules is not None and not any(
            is_peer(objects, rule.get(side), pod["metadata"]["namespace"], other)
            and any(low <= port <= high for low, high in port_ranges(rule, target, protocol))
            for rule in rules
        ):
            return False
    return True
