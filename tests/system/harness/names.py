"""Plays cluster DNS with a hosts file per pod."""


def service_records(services, pods, namespace, domain):
    """(address, names) for each Service, as a pod in `namespace` may spell it."""
    for service in services:
        metadata = service.manifest["metadata"]
        name = f"{metadata['name']}.{metadata['namespace']}"
        names = [f"{name}.svc.{domain}", f"{name}.svc.{domain}.", f"{name}.svc", name]
        if metadata["namespace"] == namespace:
            names.append(metadata["name"])
        groups = (
            [service.addresses]
            if service.addresses
            else [pod.ips for pod in service.backends(pods)]
        )
        for addresses in groups:
            for address in service.in_its_families(addresses):
                yield address, names


def write_hosts(pod, records):
    # The kubelet's order: scripts that read the file's last line must see a host alias there.
    rows = [
        ("127.0.0.1", ["localhost"]),
        ("::1", ["localhost", "ip6-localhost", "ip6-loopback"]),
        *((address, [pod.host.name]) for address in pod.ips),
        *records,
        *((alias["ip"], alias["hostnames"]) for alias in pod.spec.get("hostAliases", [])),
    ]
    text = "".join(f"{address}\t{' '.join(names)}\n" for address, names in rows).encode()
    # In place, because containers have the file mounted, and never empty, because they read it.
    pod.hosts_file.touch()
    pod.hosts_file.chmod(0o644)
    with pod.hosts_file.open("r+b") as file:
        file.write(text)
        file.truncate()
