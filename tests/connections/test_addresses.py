"""Addresses wherever a container gets them, and texts that only look like one."""

import pytest

from render.connections.addresses import addresses_of
from render.connections.catalog import Catalog
from render.manifests.index import Index
from render.manifests.resource import Resource
from render.workloads.registry import Workloads
from tests.connections.support import Said, caller, resource
from tests.ray.specs import env, ray
from tests.system.feast_support import demo_store
from tests.system.harness.manifests import pod

SURE, GUESS = ["db:81"], ["db:81?"]


def found(*others, spec=None, **container):
    """Each address as host:port, with a question mark if it may never be dialled."""
    given = [pod("it", container.pop("command", ()), spec=spec, **container), *others]
    [read] = Catalog(Index("ml", Workloads().pods, map(Resource, given))).containers
    each = (f"{a.host}:{a.port}{'?' * a.is_guess}" for _, a in addresses_of(read))
    return list(dict.fromkeys(each))


@pytest.mark.parametrize(
    ("variables", "addresses"),
    [
        ({"TARGET": "db:81"}, SURE),
        ({"TARGET": "dns:///db:81"}, SURE),
        ({"TARGET": "dns://10.0.0.10/db:81"}, SURE),
        ({"ORIGINAL_URL": "http://db:81/a?b=c#d"}, SURE),
        ({"PEERS": "db:81,other:82"}, ["db:81", "other:82"]),
        ({"DB_HOST": "db", "DB_PORT": "81", "PORT": "90"}, SURE),
        ({"PGHOST": "db", "PGPORT": "81"}, SURE),
        ({"HOST_OF_DB": "db", "PORT_OF_DB": "81"}, SURE),
        ({"HEAD": "db", "HEAD_PORT": "81"}, SURE),
        ({"DB_URL": "http://db", "DB_PORT": "81"}, SURE),
        ({"JAVA_OPTS": "-Xmx1g -Dcors.origin=http://a -Ddb.host=db -Ddb.port=81"}, SURE),
        ({"URL": "${OVERRIDE:http://db:81}"}, SURE),
        ({"CONFIG": '{"url": "http://db:81"}'}, GUESS),
        ({"BANNER": "We moved from http://db:81."}, GUESS),
        ({"OLD_URL": "http://db:81"}, GUESS),
        ({"RAY_GRAFANA_IFRAME_HOST": "http://db:81"}, GUESS),
        ({"OTEL_PYTHON_EXCLUDED_URLS": "http://db:81"}, GUESS),
        ({"DB_URL": "http://db:81", "DB_ENABLED": "False"}, GUESS),
        ({"DB_URL": "http://db:81", "DB_ENABLED": "true", "CACHE_ENABLED": "false"}, SURE),
        ({"DB_HOST": "db", "CACHE_PORT": "81"}, ["db:0?"]),
        ({"A": "db:0.66.0", "B": "quay.io/db:81", "C": "db:3", "D": "db:81-slim"}, []),
        ({"WORKER_IMAGE": "db:81", "corsOrigins": "http://db:81", "no_proxy": "db:81"}, []),
        ({"URL": "http://$(PREFIX)db:81", "OTHER": "http://db:$(UNSET)"}, []),
    ],
)
def test_variables(variables, addresses):
    assert found(env=env(**variables)) == addresses


@pytest.mark.parametrize(
    ("script", "addresses"),
    [
        ("curl ${URL:-http://db:81}/health", SURE),
        ('U="${URL:-http://db:81}"; curl "$U/health"', SURE),
        ("URL=http://other; curl ${URL:-http://db:81}", ["other:80"]),
        ("curl -H 'Host: a:82' db:81/health", SURE),
        ("until wget -q \\\n  'http://db:81'; do sleep 1; done", SURE),
        ('echo "it is $(curl -s http://db:81)"', SURE),
        ("echo `curl http://db:81`", SURE),
        ("timeout 5 bash -c 'curl http://db:81'", SURE),
        ("export DB_HOST=db DB_PORT=81; run", SURE),
        ("TARGET=db:81 run", SURE),
        ("run --channel '#alerts' --url http://db:81", SURE),
        ("redis-cli -h db -p 81 ping", SURE),
        ("nc -z db 81", SURE),
        ("curl -X POST -u me http://db:81", SURE),
        ("java -Durl=jdbc:postgresql://db:81/a -jar a.jar", SURE),
        ("echo > /dev/tcp/db/81", SURE),
        ("python -c \"import ray; ray.init('ray://db:81')\"", SURE),
        ("python - <<EOF\nrequests.get('http://db:81')\nEOF\necho http://a:82", SURE),
        ("if ! curl http://db:81; then exit 1; fi", SURE),
        ("if a; then b; elif c; then d; fi; case $A in a) b;; esac; curl http://db:81", SURE),
        ("for a in 1 2; do (cd /app && curl http://db:81) || sleep 1; done", SURE),
        ("a || b\ncurl http://db:81", SURE),
        ('if [ "$TLS" ]; then run; else curl http://db:81; fi', GUESS),
        ("if a; then\n  if b; then c; fi\n  A=$(curl http://db:81)\nfi", GUESS),
        ("case $MODE in plain) sh -c 'curl http://db:81';; esac", GUESS),
        ("run ||\n  curl http://db:81", GUESS),
        ('[ -z "$TLS" ] && curl http://db:81', GUESS),
        ("echo 'url: http://db:81' > config.yaml", GUESS),
        ("cat > c.yaml <<'EOF'\nurl: http://db:81\n# http://a:82\nEOF", GUESS),
        ("sed -i 's|http://a:82|http://db:81|' c.yaml", GUESS),
        ('echo "moved from http://db:81" >&2; run', []),
        ("run # http://db:81", []),
        ("grep -q http://db:81 c.yaml", []),
        ("UNUSED=http://db:81; run", []),
        ("run --image db:81 --allowed-origins http://db:81", []),
    ],
)
def test_scripts(script, addresses):
    assert found(command=["/bin/bash", "-ec", script]) == addresses
    assert found(command=["sh", "-c", "--"], args=[script]) == addresses


def test_a_default_is_not_used_where_a_secret_sets_the_variable():
    secret = [{"name": "URL", "valueFrom": {"secretKeyRef": {"name": "a", "key": "b"}}}]
    assert found(command=["sh", "-c", "curl ${URL:-http://db:81}"], env=secret) == []


@pytest.mark.parametrize(
    "container",
    [
        {"args": ["--channel", "#alerts", "--url", "http://db:81"]},
        {"args": ["serve", "--db-host=db", "--verbose", "--db-port", "81"]},
        {"args": ["db:81"]},
        {"args": ["ray job submit --address http://db:81"]},
        {"args": ["--url=$(BASE):81"], "env": env(BASE="db")},
        {"readinessProbe": {"exec": {"command": ["curl", "http://db:81"]}}},
        {"lifecycle": {"preStop": {"exec": {"command": ["sh", "-c", "curl db:81"]}}}},
    ],
)
def test_arguments_probes_and_hooks(container):
    assert found(**container) == SURE


def mounted(name, text, **container):
    spec = {"volumes": [{"name": "v", "configMap": {"name": "it"}}]}
    files = resource("v1", "ConfigMap", data={name: text})
    return found(files, spec=spec, volumeMounts=[{"name": "v", "mountPath": "/app"}], **container)


@pytest.mark.parametrize(
    ("name", "text", "addresses"),
    [
        ("a.yaml", "db:\n  port: 81\n  user: me\n  host: db\ncache: {port: 82}", GUESS),
        ("a.json", '{"stores": [{"hostname": "db", "port": 81}]}', GUESS),
        ("a.ini", "[db]\nhost = db\nport = 81\n[web]\nport = 82", GUESS),
        ("a.properties", "db.url=http://db:81\n# old.url=http://a:82", GUESS),
        ("nginx.conf", "location / {\n  proxy_pass http://db:81;\n}", GUESS),
        ("a.sh", "curl http://db:81\necho http://a:82", GUESS),
        ("a.yaml", "a: {host: db}\nb: {port: 81}", ["db:0?"]),
        ("a.yaml", "cors: {sites: ['http://db:81']}\ndescription: see http://db:81", []),
        ("README.md", "http://db:81", []),
    ],
)
def test_mounted_files(name, text, addresses):
    assert mounted(name, text) == addresses


def test_a_mounted_script_that_is_run_is_no_guess():
    assert mounted("a.sh", "curl http://db:81; sh /app/a.sh", command=["sh", "/app/a.sh"]) == SURE


def test_a_host_alias_leads_elsewhere():
    spec = {"hostAliases": [{"ip": "127.0.0.1", "hostnames": ["db"]}]}
    assert found(env=env(A="db:81", B="db.ml:81"), spec=spec) == ["db.ml:81"]


@pytest.mark.parametrize(
    ("calling", "said"),
    [
        (caller("demo-head-svc.ml:10001"), ["warning missing-credential"]),
        (pod("it", env=env(HOST="demo-head-svc", PORT="10001")), ["warning missing-credential"]),
        (
            pod("it", ["ray", "status", "--address=demo-head-svc:10001"]),
            ["error missing-credential"],
        ),
        (pod("it", ["nc", "-z", "demo-head-svc", "10001"]), []),
        (pod("it", ["wait-for-it.sh", "demo-head-svc:10001"]), []),
    ],
)
def test_an_address_with_no_scheme_meets_mutual_tls(calling, said):
    result = Said(ray(), calling)
    assert result.found == said and ("ray-client: demo" in result.text) == bool(said)


@pytest.mark.parametrize(
    ("command", "said"),
    [
        ("grpcurl -plaintext feast-demo-registry:443 list", ["error wrong-scheme"]),
        ("grpcurl -insecure feast-demo-registry:443 list", []),
        ("curl feast-demo-online/health", ["error wrong-port"]),
        ("a || curl feast-demo-online; curl feast-demo-online", ["error wrong-port"]),
        ("echo http://feast-demo-online > url", ["warning wrong-port"]),
    ],
)
def test_a_program_that_we_know_tells_the_scheme(command, said):
    assert Said(demo_store(), pod("it", ["sh", "-c", command])).found == said


@pytest.mark.parametrize(
    ("version", "kind", "fields", "severity"),
    [
        ("apps/v1", "Deployment", {"replicas": 0}, "warning"),
        ("apps/v1", "Deployment", {"replicas": 1}, "error"),
        ("batch/v1", "CronJob", {"suspend": True}, "warning"),
        ("batch/v1", "CronJob", {"suspend": False}, "error"),
        ("batch/v1", "Job", {"suspend": True}, "error"),
    ],
)
def test_a_stopped_workload_stops_no_sync(version, kind, fields, severity):
    spec = {"template": {"spec": pod("it", ["curl", "feast-demo-online"])["spec"]}}
    spec = {"jobTemplate": {"spec": spec}} if kind == "CronJob" else spec
    calling = resource(version, kind, spec=spec | fields)
    assert Said(demo_store(), calling).found == [f"{severity} wrong-port"]
