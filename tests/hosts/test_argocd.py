"""What the plugin makes of Argo CD's request: its parameters, project and cluster."""

from datetime import date

import pytest
from cryptography import x509

from render.hosts.argocd import PARAMETERS
from render.issuers.local import derived_root
from render.pki import certificates, pem
from render.pki.own_ca import root_fingerprint
from render.pki.seed import Seed
from render.pki.validity import ca_validity
from tests.hosts.support import (
    CERT_MANAGER,
    KUBERNETES,
    OPENSHIFT,
    PLUGIN,
    build,
    ray,
    store,
    write,
)
from tests.support import OTHER_SEED, SEED, config, secret_file

WAVE, OPTIONS = "argocd.argoproj.io/sync-wave", "argocd.argoproj.io/sync-options"
ANNOUNCED = PLUGIN["spec"]["parameters"]["static"]
NO_SEED = {"ARGOCD_APP_PROJECT_NAME": "other"}


def app(repo, *resources, **spec):
    specs = list(resources) or [store(), ray()]
    write(repo / "app", {"tls-render.yaml": config(**spec), "specs.yaml": specs})
    return repo


def test_discovery_matches_only_a_folder_with_a_config(repo):
    write(app(repo), {"chart/Chart.yaml": "", "kustomized/kustomization.yaml": ""})
    pattern = PLUGIN["spec"]["discover"]["fileName"]

    assert [each.name for each in (repo, *repo.iterdir()) if list(each.glob(pattern))] == ["app"]
    assert "version" not in PLUGIN["spec"], "it would become part of the plugin's name"


def test_it_gives_the_bytes_of_the_command_line(sidecar, repo):
    assert sidecar.generate(app(repo)).text == build(repo / "app", "-n", "destination").text


@pytest.mark.parametrize(
    ("own", "parameter", "configured", "expected"),
    [
        (None, None, None, "destination"),
        (None, None, "config", "config"),
        (None, "parameter", "config", "parameter"),
        ("own", "parameter", "config", "own"),
    ],
)
def test_where_the_namespace_comes_from(sidecar, repo, own, parameter, configured, expected):
    cluster = ray()
    cluster["metadata"]["namespace"] = own
    app(repo, cluster, namespace=configured)

    objects = sidecar.generate(repo, parameters=parameter and {"namespace": parameter})

    assert {each["metadata"]["namespace"] for each in objects} == {expected}


def test_no_namespace_is_guessed(sidecar, repo):
    said = sidecar.generate(app(repo), env={"ARGOCD_APP_NAMESPACE": ""}, code=1)

    assert "metadata.namespace: is not set" in said


def test_the_announced_parameters_are_the_real_ones(sidecar, repo):
    assert [each["name"] for each in ANNOUNCED] == list(PARAMETERS)
    for each in ANNOUNCED:
        assert ", ".join(PARAMETERS[each["name"]].choices or ()) in each["tooltip"]
    app(repo, namespace="config", platform="kubernetes", issuer={"type": "local"})
    announced = {each["name"]: each.get("string", "") for each in ANNOUNCED}

    sent = sidecar.generate(repo, parameters=announced, apis=OPENSHIFT)

    assert sent.text == sidecar.generate(repo, apis=OPENSHIFT).text
    assert sent.text == sidecar.generate(repo, env={"ARGOCD_APP_PARAMETERS": None}).text


def test_two_clusters_get_their_own_domains_from_one_folder(sidecar, repo):
    def generated(name, **parameters):
        spec = {"ingressDomain": f"{name}.example", "issuer": {"trustDomain": name}}
        write(repo / "app", {"tls-render.yaml": config(**spec), "ray.yaml": ray()})
        return sidecar.generate(repo, parameters=parameters).text

    east = generated("west", ingressDomain="east.example", trustDomain="east")
    assert east == generated("east") != generated("west")
    for name in ("ingressDomain", "trustDomain"):
        assert f"{name}: must be" in sidecar.generate(repo, parameters={name: "a b"}, code=1)


def test_parameters_beat_the_config(sidecar, repo):
    app(repo, store(), platform="kubernetes", issuer={"type": "local"})
    chosen = {"platform": "openshift", "issuer": "openshift"}

    assert sidecar.generate(repo, apis=OPENSHIFT).all("Secret")
    assert not sidecar.generate(repo, apis=OPENSHIFT, parameters=chosen).all("Secret")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[{"name": "isuer", "string": "local"}]', "Did you mean issuer?"),
        ('[{"name": "issuer", "string": "certmanager"}]', "Did you mean cert-manager?"),
        ('[{"name": "issuer", "array": ["local"]}]', "parameter issuer: must be a string"),
        ('[{"name": "namespace", "string": "Not One"}]', "namespace: must be"),
        ('[{"name": "seed-file", "string": "seed"}]', "parameter seed-file: is unknown"),
        *((text, "must be a JSON list") for text in ("{", '["a"]', '{"a": 1}', "[{}]", "1")),
    ],
)
def test_bad_parameters(sidecar, repo, text, message):
    assert message in sidecar.generate(app(repo), env={"ARGOCD_APP_PARAMETERS": text}, code=1)


def test_each_project_has_its_own_seed(sidecar, repo):
    sidecar.mount("TLS_RENDER_SEED_DIR", {"ml": SEED, "other": OTHER_SEED + "\n"})
    app(repo, namespace="ml")

    ours, theirs = sidecar.generate(repo), sidecar.generate(repo, env=NO_SEED)

    assert ours.text == build(repo / "app").text
    assert theirs.text == build(repo / "app", seed=OTHER_SEED).text != ours.text


def test_a_project_with_no_seed_gets_no_keys(sidecar, repo):
    write(sidecar.root, {"seed": SEED, "home/.config/tls-render/seed": SEED})
    shared = {"TLS_RENDER_SEED": SEED, "TLS_RENDER_SEED_FILE": str(sidecar.root / "seed")}

    assert "there is no seed at" in sidecar.generate(app(repo), env=NO_SEED | shared, code=1)

    keyless = {"issuer": "cert-manager"}
    objects = sidecar.generate(repo, env=NO_SEED, apis=CERT_MANAGER, parameters=keyless)
    assert objects.all("Certificate")
    assert not objects.all("Secret")


@pytest.mark.parametrize("name", ["", "..data/ml", "../seeds/ml", "ML"])
def test_only_a_projects_name_selects_a_seed(sidecar, repo, name):
    said = sidecar.generate(app(repo), env={"ARGOCD_APP_PROJECT_NAME": name}, code=1)

    assert "must be an AppProject's name" in said


def test_one_seed_may_serve_every_project(sidecar, repo):
    expected, unset = sidecar.generate(app(repo)).text, {"TLS_RENDER_SEED_DIR": None}

    assert sidecar.generate(repo, env=NO_SEED | unset | {"TLS_RENDER_SEED": SEED}).text == expected
    assert "there is no seed" in sidecar.generate(repo, env=unset, code=1)


def test_an_application_cannot_choose_the_seed(sidecar, repo):
    write(app(repo), {"app/ml": OTHER_SEED, "app/.config/tls-render/seed": OTHER_SEED})
    values = {"SEED": OTHER_SEED, "SEED_FILE": "ml", "SEED_DIR": ".", "CA_FILE": "ml"}
    values["NOW"] = "2030-01-01"
    sent = {
        f"{prefix}TLS_RENDER_{name}": value
        for name, value in values.items()
        for prefix in ("ARGOCD_ENV_", "PARAM_")
    }

    assert sidecar.generate(repo, env=sent).text == sidecar.generate(repo).text


def test_the_fingerprint_picks_among_a_projects_own_seeds(sidecar, repo):
    fingerprint = Seed(OTHER_SEED.encode()).fingerprint
    app(repo, namespace="ml", issuer={"seedFingerprint": fingerprint})
    sidecar.mount("TLS_RENDER_SEED_DIR", {"ml": SEED, f"other_{fingerprint}": OTHER_SEED})
    assert "would replace every key" in sidecar.generate(repo, code=1)

    sidecar.mount("TLS_RENDER_SEED_DIR", {"ml": SEED, f"ml_{fingerprint}": OTHER_SEED})
    assert sidecar.generate(repo).text == build(repo / "app", seed=OTHER_SEED).text


@pytest.fixture(scope="module")
def company():
    return derived_root(Seed(OTHER_SEED.encode()), "company", 1, ca_validity(date(2026, 1, 1)))


def ca_file(authority):
    return pem.to_pem(authority.chain) + certificates.key_pem(authority.key)


def test_each_project_may_have_its_own_ca(sidecar, repo, company):
    sidecar.mount("TLS_RENDER_SEED_DIR", {"ml": SEED, "other": SEED})
    sidecar.mount("TLS_RENDER_CA_DIR", {"ml": ca_file(company)})
    pinned = {"issuer": {"caFingerprint": root_fingerprint(company)}}
    assert "caFingerprint: is needed" in sidecar.generate(app(repo, store()), code=1)

    def leaf(spec, **options):
        objects = sidecar.generate(app(repo, store(), **spec), **options)
        secret = objects.one("Secret", "feast-example-online-tls")
        return x509.load_pem_x509_certificate(secret_file(secret, "tls.crt"))

    leaf(pinned).verify_directly_issued_by(company.chain[0])
    with pytest.raises(ValueError, match="does not match"):
        leaf({}, env=NO_SEED).verify_directly_issued_by(company.chain[0])


def test_a_broken_ca_mount_never_falls_back_on_the_derived_root(sidecar, repo, company):
    folder = sidecar.mount("TLS_RENDER_CA_DIR", {"ml": ca_file(company)})
    (folder / "..data").unlink()
    assert "can't read" in sidecar.generate(app(repo), code=1)

    gone = {"TLS_RENDER_CA_DIR": str(folder / "gone")}
    assert "is not a folder" in sidecar.generate(repo, env=gone, code=1)


def test_one_ca_for_all_projects_is_refused_beside_their_seeds(sidecar, repo, company):
    shared = {"TLS_RENDER_CA_FILE": str(write(sidecar.root, {"ca": ca_file(company)}) / "ca")}

    assert "would sign for every project" in sidecar.generate(app(repo), env=shared, code=1)


@pytest.mark.parametrize("value", ["", None])
def test_the_hydrator_gets_no_keys(sidecar, repo, value):
    hydrator = {"KUBE_API_VERSIONS": value}
    assert "source hydrator" in sidecar.generate(app(repo), env=hydrator, code=1)

    for spec in ({"secrets": "omit"}, {"issuer": {"type": "cert-manager"}}):
        objects = sidecar.generate(app(repo, **spec), env=hydrator)
        assert objects.all("Deployment")
        assert not objects.all("Secret")


def test_a_check_in_a_plain_folder_runs(sidecar, repo):
    def check(days):
        return config(expiresWithin=days) | {"kind": "TLSCheck"}

    assert not sidecar.generate(app(repo, store(), check(30))).all("TLSCheck")
    assert "expire" in sidecar.generate(app(repo, store(), check(400)), code=1)


def test_an_empty_result_is_refused(sidecar, repo):
    assert "would prune everything" in sidecar.generate(app(repo, "# nothing\n"), code=1)


def test_sealing_is_refused(sidecar, repo):
    write(app(repo, secrets="sealed", sealingCert="cert.pem"), {"app/cert.pem": "unused"})

    assert "sealing is random" in sidecar.generate(repo, code=1)


@pytest.mark.parametrize(
    ("parameters", "cluster", "message"),
    [
        ({"issuer": "cert-manager"}, CERT_MANAGER, "does not serve cert-manager.io"),
        ({"platform": "openshift"}, OPENSHIFT, "does not serve route.openshift.io"),
        ({"issuer": "openshift"}, OPENSHIFT, "needs OpenShift"),
    ],
)
def test_the_cluster_must_have_the_api(sidecar, repo, parameters, cluster, message):
    assert sidecar.generate(app(repo, store()), parameters=parameters, apis=cluster)
    assert message in sidecar.generate(repo, parameters=parameters, code=1)


def test_openshift_is_recognised(sidecar, repo):
    mark = "service.beta.openshift.io/serving-cert-secret-name"

    assert mark in sidecar.generate(app(repo, store()), apis=OPENSHIFT).text
    assert mark not in sidecar.generate(repo).text


def test_with_the_feast_operator_the_mode_must_be_chosen(sidecar, repo):
    apis = (*KUBERNETES, "feast.dev/v1")

    assert "spec.feast.mode: must be set" in sidecar.generate(app(repo), apis=apis, code=1)
    assert sidecar.generate(app(repo, feast={"mode": "operator"}), apis=apis).all("FeatureStore")
    assert sidecar.generate(app(repo, feast={"mode": "standalone"}), apis=apis).all("Deployment")


def annotated(objects, key):
    found = ((each, each["metadata"].get("annotations", {}).get(key)) for each in objects)
    return {(each["kind"], each["metadata"]["name"]): value for each, value in found if value}


@pytest.mark.parametrize("issuer", ["local", "openshift", "cert-manager"])
def test_an_ordinary_app_has_no_waves_or_options(sidecar, repo, issuer):
    app(repo, issuer={"type": issuer, "issuerRef": {"name": "corp"}}, ingressDomain="example.com")

    objects = sidecar.generate(repo, apis=(*OPENSHIFT, *CERT_MANAGER))

    assert annotated(objects, WAVE) == annotated(objects, OPTIONS) == {}


def test_what_a_resource_needs_is_in_its_wave(sidecar, repo):
    feast = store()
    feast["metadata"]["annotations"] = {WAVE: "-3"}
    app(repo, feast, issuer={"type": "cert-manager"})

    objects = sidecar.generate(repo, apis=CERT_MANAGER)

    assert objects.all("Certificate")
    assert list(annotated(objects, WAVE).values()) == ["-3"] * len(objects)


def test_a_clusters_ca_outlives_its_redis_cleanup(sidecar, repo):
    cluster = ray()
    cluster["spec"]["gcsFaultToleranceOptions"] = {"redisAddress": "redis:6379"}

    objects = sidecar.generate(app(repo, cluster, ingressDomain="example.com"))

    waves = annotated(objects, WAVE)
    assert ("Ingress", *objects.names("Ingress")) not in waves, "the cluster would wait for it"
    assert {waves["Secret", name] for name in objects.names("Secret")} == {"-1"}
    assert ("RayCluster", "training") not in waves


def test_only_a_large_bundle_is_applied_server_side(sidecar, repo):
    large = sidecar.generate(app(repo, trust={"sources": [{"ownRoot": True}]}))
    own = [{"ownRoot": True}, {"publicRoots": False}]
    small = sidecar.generate(app(repo, trust={"sources": own}))

    for objects in (large, small):
        [(name, data)] = [
            (each["metadata"]["name"], "".join(each["data"].values()))
            for each in objects.all("ConfigMap")
            if "trust" in each["metadata"]["name"]
        ]
        expected = {("ConfigMap", name): "ServerSideApply=true"} if len(data) > 200_000 else {}
        assert annotated(objects, OPTIONS) == expected


@pytest.mark.parametrize("path", ["app", "./app/", "apps/ml/app", "link"])
def test_the_whole_repo_copy_may_be_read(sidecar, repo, path):
    """The last two: only a part of the repository was sent, and the path is a link."""
    write(app(repo, resources=["../specs/ray.yaml"]), {"specs/ray.yaml": ray()})
    (repo / "link").symlink_to("app")

    objects = sidecar.generate(repo, env={"ARGOCD_APP_SOURCE_PATH": path})

    assert objects.one("RayCluster")
