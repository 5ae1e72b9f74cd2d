"""Which kinds are namespaced, and which are cluster-scoped.

A kind's name alone does not tell: Longhorn's Node is namespaced, and OpenShift's Ingress is not.
"""

from collections.abc import Iterable

from render.manifests.resource import Resource

GroupKind = tuple[str, str]

# For each API group, its namespaced kinds and then its cluster-scoped ones.
_BUILT_IN = {
    "": (
        "Binding ConfigMap Endpoints Event LimitRange PersistentVolumeClaim Pod PodTemplate "
        "ReplicationController ResourceQuota Secret Service ServiceAccount",
        "ComponentStatus Namespace Node PersistentVolume",
    ),
    "admissionregistration.k8s.io": (
        "",
        "MutatingAdmissionPolicy MutatingAdmissionPolicyBinding MutatingWebhookConfiguration "
        "ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding ValidatingWebhookConfiguration",
    ),
    "apiextensions.k8s.io": ("", "CustomResourceDefinition"),
    "apiregistration.k8s.io": ("", "APIService"),
    "apps": ("ControllerRevision DaemonSet Deployment ReplicaSet StatefulSet", ""),
    "authentication.k8s.io": ("", "SelfSubjectReview TokenReview"),
    "authorization.k8s.io": (
        "LocalSubjectAccessReview",
        "SelfSubjectAccessReview SelfSubjectRulesReview SubjectAccessReview",
    ),
    "autoscaling": ("HorizontalPodAutoscaler", ""),
    "batch": ("CronJob Job", ""),
    "certificates.k8s.io": (
        "PodCertificateRequest",
        "CertificateSigningRequest ClusterTrustBundle",
    ),
    "coordination.k8s.io": ("Lease LeaseCandidate", ""),
    "discovery.k8s.io": ("EndpointSlice", ""),
    "events.k8s.io": ("Event", ""),
    "extensions": ("DaemonSet Deployment Ingress NetworkPolicy ReplicaSet", "PodSecurityPolicy"),
    "flowcontrol.apiserver.k8s.io": ("", "FlowSchema PriorityLevelConfiguration"),
    "internal.apiserver.k8s.io": ("", "StorageVersion"),
    "networking.k8s.io": ("Ingress NetworkPolicy", "IPAddress IngressClass ServiceCIDR"),
    "node.k8s.io": ("", "RuntimeClass"),
    "policy": ("PodDisruptionBudget", "PodSecurityPolicy"),
    "rbac.authorization.k8s.io": ("Role RoleBinding", "ClusterRole ClusterRoleBinding"),
    "resource.k8s.io": (
        "ResourceClaim ResourceClaimTemplate",
        "DeviceClass DeviceTaintRule ResourceSlice",
    ),
    "scheduling.k8s.io": ("", "PriorityClass"),
    "storage.k8s.io": (
        "CSIStorageCapacity",
        "CSIDriver CSINode StorageClass VolumeAttachment VolumeAttributesClass",
    ),
    "storagemigration.k8s.io": ("", "StorageVersionMigration"),
}
# The projects whose objects tls-render reads or writes. Each workload names its own kinds.
_CUSTOM = {
    "acme.cert-manager.io": ("Challenge Order", ""),
    "argoproj.io": (
        "AnalysisTemplate AppProject Application ApplicationSet CronWorkflow Rollout Workflow "
        "WorkflowTemplate",
        "ClusterAnalysisTemplate ClusterWorkflowTemplate",
    ),
    "bitnami.com": ("SealedSecret", ""),
    "cert-manager.io": ("Certificate CertificateRequest Issuer", "ClusterIssuer"),
    "cilium.io": ("CiliumNetworkPolicy", "CiliumClusterwideNetworkPolicy"),
    "configuration.konghq.com": ("KongConsumer KongIngress KongPlugin", "KongClusterPlugin"),
    "crd.projectcalico.org": ("NetworkPolicy", "GlobalNetworkPolicy"),
    "external-secrets.io": (
        "ExternalSecret PushSecret SecretStore",
        "ClusterExternalSecret ClusterSecretStore",
    ),
    "gateway.envoyproxy.io": ("BackendTrafficPolicy ClientTrafficPolicy SecurityPolicy", ""),
    "gateway.networking.k8s.io": (
        "BackendTLSPolicy GRPCRoute Gateway HTTPRoute ListenerSet ReferenceGrant TCPRoute "
        "TLSRoute UDPRoute",
        "GatewayClass",
    ),
    "helm.toolkit.fluxcd.io": ("HelmRelease", ""),
    "jobset.x-k8s.io": ("JobSet", ""),
    "keda.sh": (
        "ScaledJob ScaledObject TriggerAuthentication",
        "ClusterTriggerAuthentication",
    ),
    "kubeflow.org": ("JAXJob MPIJob Notebook PaddleJob PyTorchJob TFJob XGBoostJob", "Profile"),
    "kueue.x-k8s.io": ("LocalQueue", "ClusterQueue ResourceFlavor WorkloadPriorityClass"),
    "kustomize.toolkit.fluxcd.io": ("Kustomization", ""),
    "leaderworkerset.x-k8s.io": ("LeaderWorkerSet", ""),
    "monitoring.coreos.com": ("PodMonitor Probe PrometheusRule ServiceMonitor", ""),
    "networking.istio.io": ("DestinationRule Gateway ServiceEntry VirtualService", ""),
    "operators.coreos.com": ("CatalogSource OperatorGroup Subscription", ""),
    "policy.networking.k8s.io": (
        "",
        "AdminNetworkPolicy BaselineAdminNetworkPolicy ClusterNetworkPolicy",
    ),
    "postgresql.cnpg.io": ("Backup Cluster Database Pooler ScheduledBackup", "ClusterImageCatalog"),
    "projectcalico.org": ("NetworkPolicy", "GlobalNetworkPolicy"),
    "projectcontour.io": ("HTTPProxy", ""),
    "route.openshift.io": ("Route", ""),
    "security.istio.io": ("AuthorizationPolicy PeerAuthentication RequestAuthentication", ""),
    "security.openshift.io": ("", "SecurityContextConstraints"),
    "serving.knative.dev": ("Service", ""),
    "serving.kserve.io": (
        "InferenceGraph InferenceService LLMInferenceService ServingRuntime TrainedModel",
        "ClusterServingRuntime ClusterStorageContainer",
    ),
    "source.toolkit.fluxcd.io": ("Bucket GitRepository HelmChart HelmRepository OCIRepository", ""),
    "sparkoperator.k8s.io": ("ScheduledSparkApplication SparkApplication", ""),
    "tekton.dev": ("Pipeline PipelineRun StepAction Task TaskRun", "ClusterTask"),
    "template.openshift.io": ("Template", ""),
    **dict.fromkeys(
        ("traefik.containo.us", "traefik.io"),
        ("IngressRoute IngressRouteTCP Middleware ServersTransport TraefikService", ""),
    ),
    "trainer.kubeflow.org": ("TrainJob TrainingRuntime", "ClusterTrainingRuntime"),
    "trust.cert-manager.io": ("", "Bundle"),
}
IS_NAMESPACED: dict[GroupKind, bool] = {
    (group, kind): is_namespaced
    for group, (namespaced, cluster_scoped) in (_BUILT_IN | _CUSTOM).items()
    for is_namespaced, kinds in ((True, namespaced), (False, cluster_scoped))
    for kind in kinds.split()
}


def is_cluster_scoped(resource: Resource) -> bool:
    """Return whether the resource is of a kind that is known to have no namespace."""
    return IS_NAMESPACED.get((resource.group, resource.kind)) is False


def declared_by(resources: Iterable[Resource]) -> dict[GroupKind, bool]:
    """Return whether each kind is namespaced, for the CRDs among these resources."""
    specs = (
        each["spec"]
        for each in resources
        if each.is_a("apiextensions.k8s.io", "CustomResourceDefinition")
    )
    return {
        (spec["group"].text, spec["names"]["kind"].text): spec["scope"].text == "Namespaced"
        for spec in specs
        if spec["scope"].text in ("Namespaced", "Cluster")
    }
