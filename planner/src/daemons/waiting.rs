//! Why a DaemonSet's pod has no room on its node, and whether another node would have some.

use std::cell::LazyCell;

use tenon_model::{ClusterView, Host, ObjectName, Pod, Resources};

use crate::fit::fits;
use crate::market::{Market, Template};
use crate::plan::too_large;
use crate::site::Ground;

pub struct WaitingDaemon<'a> {
    pub pod: &'a Pod,
    pub host: &'a Host,
    pub reason: String,
    /// The node is full, and its pool would launch one that keeps room for this DaemonSet.
    pub needs_replacement: bool,
}

/// The pods of DaemonSets that kube-scheduler cannot put on their initialized nodes.
pub fn waiting_daemons(view: &ClusterView) -> Vec<WaitingDaemon<'_>> {
    if view.waiting_daemons.is_empty() {
        return Vec::new();
    }
    let ground = Ground::new(view);
    let market = LazyCell::new(|| Market::new(&ground, &[]));
    let waiting = view.waiting_daemons.iter().filter_map(|(node, pod)| {
        let (pod, host) = (&**view.pods.get(pod)?, &**view.host_of_node(node)?);
        if !host.is_initialized() || host.is_deleting() {
            return None;
        }
        let Some((name, need)) = shortage(pod, host) else {
            let reason = format!("it cannot run on node {node}: {}", fits(view, pod, host).err()?);
            return Some(WaitingDaemon { pod, host, reason, needs_replacement: false });
        };
        let template = host.pool().and_then(|pool| market.templates.iter().find(|it| it.pool.meta.name == *pool));
        let set = pod.workload();
        let futility = match template {
            None => Some("no pool of Tenon's can replace that node".to_owned()),
            Some(template) => fault_in(&ground, template, &set).or_else(|| {
                if host.allocatable().get(name) == 0 {
                    return Some(format!("that node has no {name} at all"));
                }
                let mut counted = template.crews.iter().flat_map(|crew| &crew.daemons);
                let selects = counted.any(|daemon| ground.daemons[*daemon].name == set);
                (!selects).then(|| format!("its template selects no new node of pool {}", template.pool.meta.name))
            }),
        };
        let lack = format!("node {node} has no room for its {} {name}", Resources::format_amount(name, need));
        let reason = futility.as_ref().map_or(lack.clone(), |why| format!("{lack}; {why}"));
        Some(WaitingDaemon { pod, host, reason, needs_replacement: futility.is_none() })
    });
    waiting.collect()
}

/// The first resource that the node lacks even once its terminating pods have gone, and how much the pod needs.
fn shortage<'p>(pod: &'p Pod, host: &Host) -> Option<(&'p str, i64)> {
    let (size, staying) = (host.allocatable(), host.bound.pods.values().filter(|other| other.is_active()));
    let mut free = size.clone();
    staying.for_each(|other| free.subtract(&other.shape.requests));
    let short = pod.shape.requests.iter().filter(|(name, need)| *need > free.get(name));
    // What the node has none of comes first, since no room would make up for it.
    short.min_by_key(|(name, _)| size.get(name) > 0)
}

fn fault_in(ground: &Ground, template: &Template, set: &ObjectName) -> Option<String> {
    let (daemon, offers) = template.daemons_too_large.iter().find(|(it, _)| ground.daemons[*it].name == *set)?;
    let why = too_large(template, offers, &ground.daemon_requests[*daemon]);
    Some(format!("DaemonSet {set} fits no node of pool {}: {why}", template.pool.meta.name))
}

/// One sentence for each DaemonSet and each pool whose new nodes keep no room for it.
pub fn daemon_faults(view: &ClusterView) -> Vec<String> {
    if view.daemon_sets.is_empty() {
        return Vec::new();
    }
    let ground = Ground::new(view);
    let market = Market::new(&ground, &[]);
    let faults = market.templates.iter().flat_map(|it| view.daemon_sets.keys().map(move |set| (it, set)));
    faults.filter_map(|(template, set)| fault_in(&ground, template, set)).collect()
}
