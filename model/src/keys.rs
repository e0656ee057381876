//! The label, annotation, taint and condition names that Tenon shares with Karpenter and Kubernetes.

pub const HOSTNAME: &str = "kubernetes.io/hostname";
pub const ZONE: &str = "topology.kubernetes.io/zone";
pub const ZONE_ID: &str = "topology.k8s.aws/zone-id";
pub const EBS_ZONE: &str = "topology.ebs.csi.aws.com/zone";
pub const REGION: &str = "topology.kubernetes.io/region";
pub const INSTANCE_TYPE: &str = "node.kubernetes.io/instance-type";
pub const WINDOWS_BUILD: &str = "node.kubernetes.io/windows-build";
pub const ARCH: &str = "kubernetes.io/arch";
pub const OS: &str = "kubernetes.io/os";
pub const EXCLUDE_FROM_LOAD_BALANCERS: &str = "node.kubernetes.io/exclude-from-external-load-balancers";
pub const POD_TEMPLATE_HASH: &str = "pod-template-hash";

pub const NODE_POOL: &str = "karpenter.sh/nodepool";
pub const CAPACITY_TYPE: &str = "karpenter.sh/capacity-type";
pub const REGISTERED: &str = "karpenter.sh/registered";
pub const INITIALIZED: &str = "karpenter.sh/initialized";
pub const DO_NOT_SYNC_TAINTS: &str = "karpenter.sh/do-not-sync-taints";
pub const NODE_CLASS: &str = "karpenter.k8s.aws/ec2nodeclass";
pub const RESERVATION_ID: &str = "karpenter.k8s.aws/capacity-reservation-id";
pub const RESERVATION_TYPE: &str = "karpenter.k8s.aws/capacity-reservation-type";
pub const RESERVATION_INTERRUPTIBLE: &str = "karpenter.k8s.aws/capacity-reservation-interruptible";
pub const OF_RESERVATION: [&str; 3] = [RESERVATION_ID, RESERVATION_TYPE, RESERVATION_INTERRUPTIBLE];
pub const PLACEMENT_GROUP: &str = "karpenter.k8s.aws/placement-group-id";
pub const PARTITION: &str = "karpenter.k8s.aws/placement-group-partition";
pub const TENANCY: &str = "karpenter.k8s.aws/instance-tenancy";
/// The extended resource of Elastic Fabric Adapters.
pub const EFA: &str = "vpc.amazonaws.com/efa";
/// What the provider's labels about an instance type start with.
pub const INSTANCE_PREFIX: &str = "karpenter.k8s.aws/instance-";

pub const DO_NOT_DISRUPT: &str = "karpenter.sh/do-not-disrupt";
pub const POOL_HASH: &str = "karpenter.sh/nodepool-hash";
pub const POOL_HASH_VERSION: &str = "karpenter.sh/nodepool-hash-version";
/// The version of Karpenter's template hash that [`crate::Pool::template_hash`] reproduces.
pub const HASH_VERSION: &str = "v3";
/// Karpenter's hash of an EC2NodeClass, and its version. Tenon reads them and never writes them.
pub const KARPENTER_CLASS_HASH: &str = "karpenter.k8s.aws/ec2nodeclass-hash";
pub const KARPENTER_CLASS_HASH_VERSION: &str = "karpenter.k8s.aws/ec2nodeclass-hash-version";
/// On a claim. Karpenter deletes an instance profile that no claim or class names.
pub const INSTANCE_PROFILE: &str = "karpenter.k8s.aws/instance-profile-name";
pub const TERMINATION_TIMESTAMP: &str = "karpenter.sh/nodeclaim-termination-timestamp";
pub const MIN_VALUES_RELAXED: &str = "karpenter.sh/nodeclaim-min-values-relaxed";
pub const PRICE_OVERLAY_APPLIED: &str = "karpenter.sh/price-overlay-applied";
pub const CAPACITY_OVERLAY_APPLIED: &str = "karpenter.sh/capacity-overlay-applied";

/// On a claim: the number of the launch attempt, which is part of its client token.
pub const LAUNCH_ATTEMPT: &str = "tenon.sh/launch-attempt";
/// On a claim: [`crate::NodeClass::hash`] as it was at the launch, and the version of that hash.
pub const CLASS_HASH: &str = "tenon.sh/ec2nodeclass-hash";
pub const CLASS_HASH_VERSION: &str = "tenon.sh/ec2nodeclass-hash-version";
pub const OWN_HASH_VERSION: &str = "v1";
/// On a claim: [`crate::ClassNotes::cluster_ca_hash`] as it was at the launch.
pub const CLUSTER_CA_HASH: &str = "tenon.sh/cluster-ca-hash";
/// On a claim: the subnet of its instance, and its security groups in order with commas between.
pub const SUBNET: &str = "tenon.sh/subnet";
pub const SECURITY_GROUPS: &str = "tenon.sh/security-groups";
/// On a claim: `bind` when Tenon binds the pods planned for it.
pub const PLACEMENT: &str = "tenon.sh/placement";
/// On a claim: the id of the command that disrupts it.
pub const COMMAND: &str = "tenon.sh/command";
/// On a claim that a command disrupts: the claims that replace it, with commas between.
pub const REPLACEMENTS: &str = "tenon.sh/replacements";
/// On a claim: the id of the command that launched it as a replacement.
pub const REPLACES: &str = "tenon.sh/replaces";
/// On a pool with a rate budget: the time and reason of each node that it lost in the last hour.
pub const RECENT_DISRUPTIONS: &str = "tenon.sh/recent-disruptions";
/// On a claim: why it goes whatever the budgets say, such as `expired` or `spot-interrupted`.
pub const REMOVAL: &str = "tenon.sh/removal";
/// On a pod that was released from its ReplicaSet: the label and the owner to give back to it.
pub const SURGE: &str = "tenon.sh/surge";
/// On a Node: Tenon, not a person, set `spec.unschedulable`.
pub const HOLD: &str = "tenon.sh/hold";

pub const FINALIZER: &str = "karpenter.sh/termination";
pub const DISRUPTED_TAINT: &str = "karpenter.sh/disrupted";
pub(crate) const UNREGISTERED_TAINT: &str = "karpenter.sh/unregistered";
pub const UNSCHEDULABLE_TAINT: &str = "node.kubernetes.io/unschedulable";
pub const NOT_READY_TAINT: &str = "node.kubernetes.io/not-ready";

pub const DEFAULT_SCHEDULER: &str = "default-scheduler";

pub mod condition {
    pub const READY: &str = "Ready";
    pub const LAUNCHED: &str = "Launched";
    pub const REGISTERED: &str = "Registered";
    pub const INITIALIZED: &str = "Initialized";
    pub const CONSOLIDATABLE: &str = "Consolidatable";
    pub const DRIFTED: &str = "Drifted";
    pub const DISRUPTION_REASON: &str = "DisruptionReason";
    pub const DRAINED: &str = "Drained";
    pub const VOLUMES_DETACHED: &str = "VolumesDetached";
    pub const INSTANCE_TERMINATING: &str = "InstanceTerminating";
    pub const VALIDATION_SUCCEEDED: &str = "ValidationSucceeded";
    pub const NODE_CLASS_READY: &str = "NodeClassReady";
    pub const NODE_REGISTRATION_HEALTHY: &str = "NodeRegistrationHealthy";
    pub const LAUNCHES_HEALTHY: &str = "LaunchesHealthy";
    pub const PATCHES_ACCEPTED: &str = "PatchesAccepted";
    pub const READY_FOR_PROVISIONING: &str = "ReadyForProvisioning";
    pub const PROVISIONING: &str = "Provisioning";
}

/// Older or driver-specific label keys, each with the key whose value it carries on a node that Tenon launches.
pub const ALIASES: [(&str, &str); 6] = [
    ("failure-domain.beta.kubernetes.io/zone", ZONE),
    ("failure-domain.beta.kubernetes.io/region", REGION),
    ("beta.kubernetes.io/arch", ARCH),
    ("beta.kubernetes.io/os", OS),
    ("beta.kubernetes.io/instance-type", INSTANCE_TYPE),
    (EBS_ZONE, ZONE),
];

/// The key that `key` is an alias of, or `key` itself.
pub fn canonical(key: &str) -> &str {
    ALIASES.iter().find(|(alias, _)| *alias == key).map_or(key, |(_, target)| target)
}
