"""The local issuer: every key is derived from the seed, and signed here."""

from datetime import date
from functools import cached_property, lru_cache

from render import annotations, codes
from render.codes import Severity
from render.issuers import expiry
from render.issuers.base import Anchor, ClusterCA, Injection, Issuer, Request, Served
from render.managed import Owner
from render.manifests.resource import Resource, to_base64
from render.pki import certificates, chains, pem
from render.pki.certificates import Authority, Subject
from render.pki.key_types import KeyType
from render.pki.seed import Label, Seed
from render.pki.validity import BACKDATE, Validity, ca_validity, leaf_validity
from render.problems import Failure

Certificates = list[pem.Certificate]


@lru_cache(maxsize=32)  # every leaf asks, and so does every app of a repository
def derived_root(seed: Seed, trust_domain: str, generation: int, validity: Validity) -> Authority:
    """Derive the root of this generation. The derivation is a stored format."""
    key = seed.key(Label(trust_domain, "root", generation=str(generation)))
    title = f"tls-render {trust_domain[:36]} root {generation}"
    return certificates.self_signed(key, title, validity)


class LocalIssuer(Issuer):
    derives_root = True

    def serve(self, owner: Owner, request: Request) -> Served:
        day = self._issue_date(owner)
        authority = self._own_ca or self._root(self._settings.generation, day)
        names = tuple(name for name in request.dns_names if chains.permits(authority.chain, name))
        if refused := [name for name in request.dns_names if name not in names]:
            message = f"the CA's name constraints leave out {', '.join(refused)}"
            remedy = "Have callers dial another of its names, or use a CA that permits these."
            self._problems.add(
                codes.NAME_NOT_IN_CERTIFICATE,
                owner.at,
                message,
                remedy,
                severity="warning" if names else "error",
            )
        if (common_name := request.common_name) is None:
            common_name = (names or (request.secret,))[0]
        subject = Subject(common_name, names, request.addresses, request.usages, request.subject)
        key_type = request.key_type or self.key_type
        revision = self._issue(
            owner, request.secret, subject, key_type, authority, self.roots(day), request.key_name
        )
        return Served(revision, {})

    def anchor(self, owner: Owner, name: str) -> Anchor:
        roots = self.roots(self._issue_date(owner))
        self._emit(owner, "tls/ca-configmap", name=name, ca=pem.to_pem(roots))
        return Anchor("ConfigMap", name, "ca.crt", _identity(roots))

    def injection(self, owner: Owner, secret: str) -> Injection:
        return Injection(pem.to_pem(self.roots(self._issue_date(owner))), {})

    def cluster_ca(self, owner: Owner, secret: str) -> ClusterCA:
        authority = self._cluster_authority(owner)
        self._check_dates(chains.validity_of(*authority.chain))
        public = {"ca.crt": pem.to_pem(authority.chain)}
        self._secret(owner, secret, "Opaque", public, "ca.key", certificates.key_pem(authority.key))
        return ClusterCA("ca.crt", "ca.key", annotations.digest(pem.public_key_id(authority.key)))

    def cluster_anchor(self, owner: Owner, cluster: Owner, ca_secret: str, name: str) -> Anchor:
        chain = list(self._cluster_authority(cluster, self._issue_date(owner)).chain)
        self._emit(owner, "tls/ca-configmap", name=name, ca=pem.to_pem(chain))
        return Anchor("ConfigMap", name, "ca.crt", _identity(chain))

    def cluster_client(self, owner: Owner, cluster: Owner, ca_secret: str, secret: str) -> str:
        authority = self._cluster_authority(cluster, self._issue_date(owner))
        subject = Subject(secret, usages=("client",))
        return self._issue(owner, secret, subject, self.key_type, authority, list(authority.chain))

    def password(
        self,
        owner: Owner,
        secret: str,
        key: str,
        rekeyed: int | None = None,
        of: Owner | None = None,
    ) -> str:
        self._secret(owner, secret, "Opaque", {}, key, self._password(of or owner, key, rekeyed))
        return key

    def contradiction(self, earlier: Resource, owner: Owner) -> str | None:
        is_ours = earlier.is_a("", "Secret", "ConfigMap") and annotations.is_ours(earlier)
        files = earlier.files() if is_ours else {}
        chain, anchors = (pem.certificates_in(files.get(key, b"")) for key in ("tls.crt", "ca.crt"))
        if chain and not chains.may_serve(chain[0]):
            return None  # a client's, perhaps under the CA of a cluster that is not in the input
        if chain and (pinned := self._settings.issued_at):
            start = max(pinned - BACKDATE, chains.validity_of(*chain[1:] or chain).not_before)
            if chains.validity_of(chain[0]).not_before != start:
                return "issuedAt"
        if anchors and "ca.key" not in files:
            if not self.derives_root:
                return None
            is_mine = not self._has_keys or self._is_under_root(owner, earlier.name, chain, anchors)
        elif files and earlier.kind == "Secret":
            is_mine = not self._has_keys or self._is_derived(owner, files, anchors)
        else:
            return None
        return None if is_mine else "seed, CA, trustDomain, generation, alsoTrust or rekey"

    def roots(self, day: date) -> list[pem.Certificate]:
        """Return the roots that clients trust: the one that signs, and others during a rollover."""
        signer = self._own_ca or self._root(self._settings.generation, day)
        roots = [signer.chain[-1]]
        for entry in self._app.at["issuer"]["alsoTrust"]:
            if type(entry.value) is int:
                roots += self._root(entry.value, day).chain
                continue
            try:
                roots += pem.read_certificates(entry.text.encode())
            except pem.PemError as error:
                self._problems.add(
                    codes.BAD_CERTIFICATE, entry, str(error), "Give a generation or a root's PEM."
                )
        return sorted(pem.canonical(roots), key=pem.public_key_id)

    @cached_property
    def _seed(self) -> Seed:
        try:
            return self._keys.seed(self._settings.seed_fingerprint)
        except Failure as failed:
            # The render has failed. Going on with any seed finds its other problems too.
            self._problems.extend(failed.problems)
            return Seed(b"")

    @cached_property
    def _own_ca(self) -> Authority | None:
        with self._problems.collect():
            # Not `_at`: an issuer that is lent out still answers to its own app's config.
            return self._keys.authority(self._app.at["issuer"]["caFingerprint"])
        return None

    @cached_property
    def _has_keys(self) -> bool:
        """Whether the real seed and CA are at hand, to compare earlier output with."""
        try:
            self._keys.seed("")
        except Failure:
            return False
        needs_own_ca = self.derives_root and self._settings.ca_fingerprint
        return not self._seed.is_stand_in and bool(not needs_own_ca or self._own_ca)

    def _is_under_root(
        self, owner: Owner, secret: str, chain: Certificates, anchors: Certificates
    ) -> bool:
        if set(map(pem.public_key_id, anchors)) != set(
            map(pem.public_key_id, self.roots(self._today))
        ):
            return False
        if not chain:
            return True
        signer = self._own_ca or self._root(self._settings.generation, self._today)
        if not chains.signed(chain[0], signer.chain[0]):
            return False
        # Only a match with an earlier key is evidence: the request may have chosen another.
        day, latest = chains.validity_of(chain[0]).not_before + BACKDATE, self._rekeyed(owner)
        label = self._leaf_label(owner, secret, signer, day)
        earlier = (label._replace(generation=str(n)) for n in {0, latest - 1} if 0 <= n < latest)
        return pem.public_key_id(chain[0]) not in map(
            pem.public_key_id, map(self._seed.key, earlier)
        )

    def _is_derived(self, owner: Owner, files: dict[str, bytes], ca: Certificates) -> bool:
        if ca:
            return _identity(ca) == _identity(list(self._cluster_authority(owner).chain))
        latest = self._rekeyed(owner)  # a RayService keeps the token before it too
        return any(
            value == self._password(owner, key, rekeyed).encode()
            for key, value in files.items()
            for rekeyed in (latest, latest - 1)
        )

    def _password(self, owner: Owner, key: str, rekeyed: int | None) -> str:
        label = self._label(owner, f"password {key}")
        if rekeyed is not None:
            label = label._replace(generation=str(rekeyed))
        return self._seed.secret(label, 16).hex()

    def _rekeyed(self, owner: Owner) -> int:
        return int(self._settings.rekey.get(str(owner), 0))

    def _leaf_label(self, owner: Owner, name: str, authority: Authority, day: date) -> Label:
        # The signer is in the label so that a rollover replaces leaf keys too.
        purpose = f"leaf {name} {pem.public_key_id(authority.chain[0])}"
        return self._label(owner, purpose, day.isoformat())

    def _root(self, generation: int, day: date) -> Authority:
        return derived_root(self._seed, self._settings.trust_domain, generation, ca_validity(day))

    def _cluster_authority(self, cluster: Owner, day: date | None = None) -> Authority:
        key = self._seed.key(self._label(cluster, "cluster-ca"))
        validity = ca_validity(day or self._issue_date(cluster))
        return certificates.self_signed(key, f"{cluster.name} CA", validity)

    def _label(self, owner: Owner, purpose: str, period: str = "") -> Label:
        rekeyed = str(self._rekeyed(owner))
        domain = self._settings.trust_domain
        return Label(domain, purpose, owner.kind, owner.namespace, owner.name, rekeyed, period)

    def _issue(
        self,
        owner: Owner,
        secret: str,
        subject: Subject,
        key_type: KeyType,
        authority: Authority,
        anchors: list[pem.Certificate],
        key_name: str = "",
    ) -> str:
        day = self._issue_date(owner)
        wanted, allowed = leaf_validity(day), chains.validity_of(*authority.chain)
        validity = Validity(
            max(wanted.not_before, allowed.not_before), min(wanted.not_after, allowed.not_after)
        )
        self._check_dates(validity, cut_short=validity.not_after < wanted.not_after)
        if validity.not_after <= validity.not_before:
            validity = wanted  # reported above, and never output
        label = self._leaf_label(owner, key_name or secret, authority, day)
        key = self._seed.leaf_key(label, key_type)
        chain = pem.to_pem([certificates.leaf(key, subject, validity, authority), *authority.chain])
        public = {"tls.crt": chain, "ca.crt": pem.to_pem(anchors)}
        private = certificates.key_pem(key, key_type.encoding)
        self._secret(owner, secret, "kubernetes.io/tls", public, "tls.key", private)
        return annotations.digest(*public.values())

    def _secret(
        self, owner: Owner, name: str, kind: str, public: dict[str, str], key: str, private: str
    ) -> None:
        data = {file: to_base64(text) for file, text in public.items()}
        made = self._emit(owner, "tls/secret", name=name, type=kind, data=data)
        secrets = [each for each in made if each.is_a("", "Secret") and each.name == name]
        if not secrets:
            self._problems.add(
                codes.INVALID_TEMPLATE, owner.at, f"template tls/secret must give the Secret {name}"
            )
        # Added after the template has run, so that no template sees a key.
        for secret in secrets:
            secret.body["data"] = secret["data"].mapping | {key: to_base64(private)}

    def _check_dates(self, validity: Validity, *, cut_short: bool = False) -> None:
        problems, today, end = self._problems, self._today, validity.not_after
        pinned = self._settings.issued_at and not cut_short
        at = self._at["issuedAt"] if pinned else self._at
        what = "the pinned certificates" if pinned else "the CA and its certificates"
        remedy = expiry.RENEW if pinned else "Replace the CA file."
        if end <= max(today, validity.not_before):
            problems.add(codes.EXPIRED, at, f"{what} expired on {end}", remedy)
        elif end - today <= expiry.NOTICE:
            problems.add(codes.EXPIRES_SOON, at, f"{what} expire on {end}", remedy)
        elif today < validity.not_before:
            severity: Severity = "error" if (validity.not_before - today).days > 1 else "warning"
            message = f"{what} are not valid until {validity.not_before}"
            remedy = "Check today's date, and the date on which they start."
            problems.add(codes.NOT_YET_VALID, at, message, remedy, severity=severity)


def _identity(roots: list[pem.Certificate]) -> str:
    """Digest the roots' keys and key identifiers. A root reissued with both is the same root."""
    return annotations.digest(
        *(pem.public_key_id(root) + certificates.unusual_key_id(root) for root in roots)
    )
