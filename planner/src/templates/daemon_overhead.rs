//! Which DaemonSets would run on a new node, and how much room they take.

use std::collections::BTreeMap;
use std::sync::Arc;

use fixedbitset::FixedBitSet;
use tenon_model::{Labels, NodePool, PodShape, Resources};

use crate::context::SchedulingContext;
use crate::matching::{self, UNNAMED};
use crate::offerings::Offerings;

/// The offers that the DaemonSet selects, now or once their nodes have the labels that similar nodes gained later.
/// A family that has not been seen is taken to gain the labels `of_unseen`.
fn selected_offers(
    offerings: &Offerings,
    pool: &NodePool,
    shape: &PodShape,
    requests: &Resources,
    of_unseen: Option<&Arc<Labels>>,
) -> FixedBitSet {
    let (view, pool) = (offerings.view, &pool.meta.name);
    let mut selected = offerings.selected_by(&shape.node_selector, &shape.node_affinity);
    if !matching::selects_by_late_label(view, pool, shape) {
        return selected;
    }
    for (index, offer) in offerings.offers.iter().enumerate() {
        let Some(late) = view.late_labels_of_family(pool, &offer.instance_type.name).or(of_unseen) else {
            continue;
        };
        // Such a label often announces a device, and then a type without the device does not get it.
        let has_devices = requests.extended().all(|(name, _)| offerings.sizes[offer.size].allocatable.get(name) > 0);
        let label = |key: &str| offerings.label(offer, key).or_else(|| late.get(key).map(|it| &**it));
        if has_devices && matching::selects(shape, UNNAMED, label) {
            selected.insert(index);
        }
    }
    selected
}

/// The DaemonSets that would run on a node, and the sum of their requests.
#[derive(Clone)]
pub struct DaemonOverhead {
    /// Indices into [`SchedulingContext::daemons`].
    pub daemons: Vec<usize>,
    pub requests: Resources,
}

/// The DaemonSets on the nodes of one template.
pub struct DaemonOverheads {
    /// The distinct combinations of DaemonSets.
    pub overheads: Vec<DaemonOverhead>,
    /// By offer, an index into `overheads`.
    pub by_offer: Vec<usize>,
    /// The DaemonSets that fit none of the offers that they select, with those offers. No room is reserved for them, so
    /// they block no launch.
    pub too_large: Vec<(usize, FixedBitSet)>,
}

impl DaemonOverheads {
    pub fn new(context: &SchedulingContext, pool: &NodePool, offerings: &Offerings) -> Self {
        let mut overheads = vec![DaemonOverhead { daemons: Vec::new(), requests: Resources::default() }];
        let (mut by_offer, mut too_large) = (vec![0; offerings.offers.len()], Vec::new());
        let (view, name) = (offerings.view, &pool.meta.name);
        let common = view.common_late_labels(name);
        for (daemon, (set, requests)) in context.daemons.iter().zip(&context.daemon_requests).enumerate() {
            if matching::untolerated_taint(&pool.template.taints, &set.shape.tolerations, false).is_some() {
                continue;
            }
            let select = |of_unseen| selected_offers(offerings, pool, &set.shape, requests, of_unseen);
            let with_daemon = |overhead: &DaemonOverhead| {
                let mut overhead = overhead.clone();
                overhead.daemons.push(daemon);
                overhead.requests.add(requests);
                overhead
            };
            let grown: Vec<_> = overheads.iter().map(with_daemon).collect();
            let holds = |offer: usize| {
                grown[by_offer[offer]].requests.fits_in(&offerings.sizes[offerings.offers[offer].size].allocatable)
            };
            let mut selected = select(common.as_ref());
            // A larger node of another family either gains the label and holds the DaemonSet, or does not need it.
            // Pods on special hardware have no other family to go to, and the DaemonSet must not block them.
            let type_of = |offer: usize| offerings.offers[offer].instance_type;
            let widens = !selected.ones().any(|offer| holds(offer) || type_of(offer).has_special_hardware());
            if let Some(seen) = selected.minimum().filter(|_| widens) {
                selected.union_with(&select(view.late_labels_of_family(name, &type_of(seen).name)));
            }
            if !selected.ones().any(holds) {
                too_large.extend((!selected.is_clear()).then_some((daemon, selected)));
            } else if selected.is_full() {
                overheads = grown;
            } else {
                let mut positions = BTreeMap::new();
                for offer in selected.ones() {
                    by_offer[offer] = *positions.entry(by_offer[offer]).or_insert_with_key(|overhead| {
                        overheads.push(grown[*overhead].clone());
                        overheads.len() - 1
                    });
                }
            }
        }
        Self { overheads, by_offer, too_large }
    }
}
