"""All that a plan depends on besides the spec. The output records it, for `check` to plan again."""

from typing import NamedTuple, Self

from render.config.settings import Settings


class Options(NamedTuple):
    """The settings and the facts about the app that a Ray resource is planned with."""

    mtls: bool
    https: bool  # ray.https is auto or true
    insists_on_https: bool  # it is true, which also closes Serve's plain ports and the metrics
    oauth: bool
    policies: bool
    token: bool  # ray.tokenAuth is auto or true
    insists: bool  # it is true
    openshift: bool
    proxy: bool
    publishes: bool  # whether ray:// gets a route
    shares_image: bool  # whether create-cert runs Ray's image
    derives: bool  # whether the issuer can derive a token
    selected: bool  # whether a RayJob runs on the cluster by `clusterSelector`

    @classmethod
    def of(cls, settings: Settings, *, derives: bool, selected: bool) -> Self:
        """Take the options from the settings that hold for one resource."""
        ray = settings.ray
        has_routes = settings.gateway.parent_refs or settings.openshift or settings.ingress_domain
        return cls(
            mtls=ray.mtls,
            https=ray.https is not False,
            insists_on_https=ray.https is True,
            oauth=ray.oauth,
            policies=ray.network_policy,
            token=ray.token_auth is not False,
            insists=ray.token_auth is True,
            openshift=settings.openshift,
            proxy=bool(settings.proxy),
            publishes=bool(has_routes),
            shares_image=not settings.images.create_cert,
            derives=derives,
            selected=selected,
        )
