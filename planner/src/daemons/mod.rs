//! Which DaemonSets a node gets, and how much room each takes.

mod waiting;

use std::borrow::Cow;
use std::collections::BTreeMap;

use fixedbitset::FixedBitSet;
use tenon_model::{ClusterView, DaemonSet, Host, PodShape, Pool, Resources, keys};

use crate::face::{self, Face};
use crate::market::{self, Crew};
use crate::site::Ground;
use crate::stock::{Stock, UNNAMED};
pub use waiting::{WaitingDaemon, daemon_faults, waiting_daemons};

/// What a plan keeps for one of its pods.
pub fn requests<'a>(view: &ClusterView, set: &'a DaemonSet) -> Cow<'a, Resources> {
    let mut requests = view.daemon_requests(set);
    let is_listed = |name: &str| {
        view.catalog.types.iter().any(|it| it.allocatable.get(name) > 0)
            || view.overlays.values().any(|overlay| overlay.capacity.get(name) > 0)
    };
    // If it runs although no type lists a resource, a device plugin supplies that.
    if requests.extended().next().is_some() && view.daemon_has_run(set) {
        let supplied: Vec<_> = requests.extended().map(|it| it.0.to_owned()).filter(|it| !is_listed(it)).collect();
        supplied.iter().for_each(|name| requests.to_mut().set(name, 0));
    }
    requests
}

fn selects_by_late_label(view: &ClusterView, pool: &str, shape: &PodShape) -> bool {
    let required = shape.node_affinity.iter().flat_map(|term| &term.labels).map(|it| &it.key);
    shape.node_selector.keys().chain(required).any(|key| view.is_late_label(pool, key))
}

/// Whether the DaemonSet selects the host, or will once the host has the labels that others like it have gained.
pub fn selects_host(view: &ClusterView, shape: &PodShape, host: &Host) -> bool {
    let face = Face::Host(host);
    let once_labelled = || {
        let is_young = !host.is_initialized() || host.is_settling();
        let pool = host.pool().filter(|pool| is_young && selects_by_late_label(view, pool, shape))?;
        let late = view.late_labels(pool, host.label(keys::INSTANCE_TYPE)?)?;
        Some(face::selects(shape, face.name(), |key| face.label(key).or_else(|| late.get(key).map(|it| &**it))))
    };
    face.selected_by(&shape.node_selector, &shape.node_affinity) || once_labelled() == Some(true)
}

/// As [`selects_host`], for the nodes that a pool could launch.
fn selected_offers(stock: &Stock, pool: &Pool, shape: &PodShape, requests: &Resources) -> FixedBitSet {
    let (view, pool) = (stock.view, &pool.meta.name);
    let mut selected = market::selected(stock, &shape.node_selector, &shape.node_affinity);
    if !selects_by_late_label(view, pool, shape) {
        return selected;
    }
    let common = view.common_late_labels(pool);
    for (index, offer) in stock.offers.iter().enumerate() {
        let Some(late) = view.late_labels_of_family(pool, &offer.instance_type.name).or(common.as_ref()) else {
            continue;
        };
        // Such a label often announces a device, and then a type without the device does not get it.
        let has_devices = requests.extended().all(|(name, _)| stock.sizes[offer.size].allocatable.get(name) > 0);
        let label = |key: &str| stock.label(offer, key).or_else(|| late.get(key).map(|it| &**it));
        if has_devices && face::selects(shape, UNNAMED, label) {
            selected.insert(index);
        }
    }
    selected
}

/// The DaemonSets on the nodes of one template.
pub struct Crews {
    /// The distinct sets of them.
    pub crews: Vec<Crew>,
    /// Which of those each offer gets.
    pub by_offer: Vec<usize>,
    /// Those that fit none of the offers that they select, with these offers. They get no room, and so block nothing.
    pub too_large: Vec<(usize, FixedBitSet)>,
}

impl Crews {
    pub fn new(ground: &Ground, pool: &Pool, stock: &Stock) -> Self {
        let mut crews = vec![Crew { daemons: Vec::new(), requests: Resources::default() }];
        let (mut by_offer, mut too_large) = (vec![0; stock.offers.len()], Vec::new());
        for (daemon, (set, requests)) in ground.daemons.iter().zip(&ground.daemon_requests).enumerate() {
            if face::untolerated(&pool.template.taints, &set.shape.tolerations, false).is_some() {
                continue;
            }
            let runs_on = selected_offers(stock, pool, &set.shape, requests);
            let with_it = |crew: &Crew| {
                let mut crew = crew.clone();
                crew.daemons.push(daemon);
                crew.requests.add(requests);
                crew
            };
            let grown: Vec<_> = crews.iter().map(with_it).collect();
            let holds = |offer: usize| {
                grown[by_offer[offer]].requests.fits_in(&stock.sizes[stock.offers[offer].size].allocatable)
            };
            if !runs_on.ones().any(holds) {
                too_large.extend((!runs_on.is_clear()).then_some((daemon, runs_on)));
            } else if runs_on.is_full() {
                crews = grown;
            } else {
                let mut positions = BTreeMap::new();
                for offer in runs_on.ones() {
                    by_offer[offer] = *positions.entry(by_offer[offer]).or_insert_with_key(|crew| {
                        crews.push(grown[*crew].clone());
                        crews.len() - 1
                    });
                }
            }
        }
        Self { crews, by_offer, too_large }
    }
}
