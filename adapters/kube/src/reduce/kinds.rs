//! Where each kind lives in the Kubernetes API.

use tenon_model::Kind;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KindInfo {
    pub(crate) kind: Kind,
    /// Empty for the core group.
    pub(crate) group: &'static str,
    pub version: &'static str,
    pub(crate) plural: &'static str,
    pub(crate) namespaced: bool,
}

pub(crate) const KINDS: [Kind; 22] = {
    use Kind::*;
    [
        Pod,
        Node,
        NodeClaim,
        NodePool,
        EC2NodeClass,
        NodePolicy,
        NodeOverlay,
        CapacityBuffer,
        DaemonSet,
        PodDisruptionBudget,
        PersistentVolumeClaim,
        PersistentVolume,
        StorageClass,
        CSINode,
        VolumeAttachment,
        Namespace,
        Service,
        Deployment,
        ReplicaSet,
        StatefulSet,
        ReplicationController,
        PodTemplate,
    ]
};

impl KindInfo {
    pub fn of(kind: Kind) -> Self {
        let (group, version, plural, namespaced) = match kind {
            Kind::Pod => ("", "v1", "pods", true),
            Kind::Node => ("", "v1", "nodes", false),
            Kind::NodeClaim => ("karpenter.sh", "v1", "nodeclaims", false),
            Kind::NodePool => ("karpenter.sh", "v1", "nodepools", false),
            Kind::EC2NodeClass => ("karpenter.k8s.aws", "v1", "ec2nodeclasses", false),
            Kind::NodePolicy => ("tenon.sh", "v1alpha1", "nodepolicies", false),
            Kind::NodeOverlay => ("karpenter.sh", "v1alpha1", "nodeoverlays", false),
            Kind::CapacityBuffer => ("autoscaling.x-k8s.io", "v1beta1", "capacitybuffers", true),
            Kind::DaemonSet => ("apps", "v1", "daemonsets", true),
            Kind::PodDisruptionBudget => ("policy", "v1", "poddisruptionbudgets", true),
            Kind::PersistentVolumeClaim => ("", "v1", "persistentvolumeclaims", true),
            Kind::PersistentVolume => ("", "v1", "persistentvolumes", false),
            Kind::StorageClass => ("storage.k8s.io", "v1", "storageclasses", false),
            Kind::CSINode => ("storage.k8s.io", "v1", "csinodes", false),
            Kind::VolumeAttachment => ("storage.k8s.io", "v1", "volumeattachments", false),
            Kind::Namespace => ("", "v1", "namespaces", false),
            Kind::Service => ("", "v1", "services", true),
            Kind::Deployment => ("apps", "v1", "deployments", true),
            Kind::ReplicaSet => ("apps", "v1", "replicasets", true),
            Kind::StatefulSet => ("apps", "v1", "statefulsets", true),
            Kind::ReplicationController => ("", "v1", "replicationcontrollers", true),
            Kind::PodTemplate => ("", "v1", "podtemplates", true),
        };
        Self { kind, group, version, plural, namespaced }
    }

    pub(crate) fn api_version(&self) -> String {
        if self.group.is_empty() { self.version.to_owned() } else { format!("{}/{}", self.group, self.version) }
    }
}
