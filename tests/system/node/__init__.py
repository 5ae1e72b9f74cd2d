"""A real one-node cluster, made from packages. Tests get it as the fixture `node`.

node.apply(render(demo_store(), now=today()))
server = node.pod({"feast.dev/name": "demo"}).wait_ready()
server.exec("online", ["feast", "version"], check=True)
node.run(["kubectl", "get", "pods", "--namespace=ml"])  # Any program of this machine.
"""
