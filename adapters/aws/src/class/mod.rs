//! EC2NodeClasses: what their selectors find, their status, their instance profiles and their finalizer.

mod alias;
mod images;
mod profile;
mod reconcile;
mod resolve;
mod selectors;
mod settle;
mod spec;
mod status;
mod validate;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use aws_sdk_ec2::types::{InstanceTypeHypervisor, InstanceTypeInfo, SupportedAdditionalProcessorFeature};
use tenon_model::{Image, InstanceType, Meta, Name, NodeClass};
use tokio::sync::watch;

use crate::cluster::ClusterInfo;
pub(crate) use images::Parameters;
pub(crate) use profile::CheckedProfiles;
pub(crate) use resolve::{Memory, Mode};
use selectors::PlacementGroup;
pub(crate) use spec::{BlockDevice, Ebs, Spec, given};
pub(crate) use status::{Fault, Reservation, Subnet};

/// How long a launch waits for a class that was only just created or changed.
const RESOLUTION_WAIT: Duration = Duration::from_secs(30);

/// A class that can launch.
pub(crate) struct Resolved {
    pub class: Arc<NodeClass>,
    pub spec: Spec,
    /// Of the whole spec.
    pub digest: u64,
    pub cluster: Arc<ClusterInfo>,
    pub subnets: Vec<Subnet>,
    pub security_groups: Vec<String>,
    pub images: Vec<Image>,
    pub reservations: Vec<Reservation>,
    pub placement_group: Option<PlacementGroup>,
    pub profile: Option<String>,
}

impl Resolved {
    pub fn image_for(&self, instance_type: &InstanceType) -> Option<&Image> {
        self.images.iter().find(|image| image.suits(&instance_type.labels))
    }

    pub fn max_pods(&self, instance_type: &InstanceType) -> i64 {
        self.class.kubelet.max_pods.unwrap_or_else(|| instance_type.size(&self.class).0.pods)
    }

    /// Whether the type has the hardware that the spec asks for.
    pub fn suits(&self, info: &InstanceTypeInfo) -> bool {
        let nitro = info.hypervisor() == Some(&InstanceTypeHypervisor::Nitro) || info.bare_metal() == Some(true);
        let features = info.processor_info().map_or(&[][..], |it| it.supported_features());
        let nests = features.contains(&SupportedAdditionalProcessorFeature::NestedVirtualization);
        let strategies = info.placement_group_info().map_or(&[][..], |it| it.supported_strategies());
        let placeable = |group: &PlacementGroup| strategies.iter().any(|it| it.as_str() == group.strategy.as_str());
        let network = info.network_info();
        let attachable = |wanted: &spec::Interface| {
            let mut cards = network.into_iter().flat_map(|it| it.network_cards());
            let card = cards.find(|card| card.network_card_index() == Some(wanted.network_card_index));
            card.and_then(|card| card.maximum_network_interfaces()).is_some_and(|most| wanted.device_index < most)
        };
        let efas = network.and_then(|it| it.efa_info()?.maximum_efa_interfaces()).unwrap_or(0);
        let interfaces = &self.spec.network_interfaces;
        (nitro || self.spec.connection_tracking.is_none())
            && (nests || self.spec.cpu_options.nested_virtualization.as_deref() != Some("enabled"))
            && self.placement_group.as_ref().is_none_or(placeable)
            && interfaces.iter().all(attachable)
            && interfaces.iter().filter(|it| it.is_efa_only()).count() <= usize::try_from(efas).unwrap_or(0)
    }
}

struct Entry {
    uid: Name,
    generation: i64,
    resolved: Result<Arc<Resolved>, String>,
}

/// The latest resolution of each class.
#[derive(Default)]
pub(crate) struct Classes(watch::Sender<BTreeMap<Name, Entry>>);

impl Classes {
    pub fn all(&self) -> Vec<Arc<Resolved>> {
        self.0.borrow().values().filter_map(|entry| entry.resolved.clone().ok()).collect()
    }

    /// The class at exactly this generation, since the claim carries the hash of that one.
    pub async fn get(&self, class: &Meta) -> Result<Arc<Resolved>, String> {
        let caught_up = |entries: &BTreeMap<Name, Entry>| {
            entries.get(&class.name).is_some_and(|it| it.uid == class.uid && it.generation >= class.generation)
        };
        let mut entries = self.0.subscribe();
        _ = tokio::time::timeout(RESOLUTION_WAIT, entries.wait_for(caught_up)).await;
        match entries.borrow().get(&class.name).filter(|it| it.uid == class.uid && it.generation == class.generation) {
            Some(entry) => {
                entry.resolved.clone().map_err(|cause| format!("EC2NodeClass {} is not ready: {cause}", class.name))
            }
            None => Err(format!("EC2NodeClass {} is not resolved at generation {}", class.name, class.generation)),
        }
    }

    fn is_ready(&self, class: &Meta) -> bool {
        let current = |it: &Entry| it.uid == class.uid && it.generation == class.generation && it.resolved.is_ok();
        self.0.borrow().get(&class.name).is_some_and(current)
    }

    fn set(&self, class: &Meta, resolved: Result<Arc<Resolved>, String>) {
        let entry = Entry { uid: class.uid.clone(), generation: class.generation, resolved };
        self.0.send_modify(|entries| _ = entries.insert(class.name.clone(), entry));
    }

    fn retain(&self, exists: impl Fn(&Name) -> bool) {
        self.0.send_modify(|entries| entries.retain(|name, _| exists(name)));
    }
}
