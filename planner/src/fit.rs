//! Whether pods may run on one host now.

use std::slice;

use tenon_model::{ClusterView, Host, ObjectName, Pod, keys};

use crate::class::{self, Class};
use crate::face;
use crate::site::{self, Ground, Site};
use crate::topology::{Check, Outlook, Topology};
use crate::volumes::Volumes;

/// kube-scheduler's filter verdict on this pod and this host. Tenon's own nominations and holds play no part.
pub fn fits(view: &ClusterView, pod: &Pod, host: &Host) -> Result<(), String> {
    let ground = Ground::new(view);
    let class = Class::of_pod(view, &ground.volumes, pod, false)?;
    let bound = host.bound.pods.values().filter(|other| other.name != pod.name);
    let preempting = host.preempting.pods.values();
    let ahead = preempting.filter(|other| other.name != pod.name && other.shape.priority >= pod.shape.priority);
    let ahead: Vec<&Pod> = ahead.map(|other| &**other).collect();
    let residents: Vec<&Pod> = bound.map(|other| &**other).chain(ahead.iter().copied()).collect();
    let mut free = host.allocatable();
    residents.iter().for_each(|other| free.subtract(&other.shape.requests));

    let mut site = Site::on_host(host, free, residents.into_iter());
    site::admits(site.face, &class).map_err(|why| why())?;
    let cordon = face::cordon();
    if host.node.as_ref().is_some_and(|node| !node.is_held() && node.has_taint(&cordon))
        && !pod.shape.tolerates(&cordon)
    {
        return Err(format!("it does not tolerate the taint {cordon}"));
    }
    site.room(&ground, &class, Some(pod)).map_err(|obstacle| obstacle.to_string())?;

    let mut topology = Topology::new(&ground, slice::from_ref(&class), Outlook::Present);
    topology.take_census(view.pods.get(&pod.name).map(|pod| &**pod).as_slice());
    // kube-scheduler asks both without and with the pods that it is preempting for, since they may never come.
    passing_checks(&mut topology, 0, &site)?;
    ahead.iter().for_each(|other| topology.add(&other.shape, host));
    passing_checks(&mut topology, 0, &site).map(drop)
}

fn passing_checks<'a>(topology: &mut Topology<'a>, class: usize, site: &Site<'a>) -> Result<Vec<Check<'a>>, String> {
    let mut checks: Vec<_> = topology.rules[class].iter().copied().map(Check::new).collect();
    topology.refresh(&mut checks);
    match checks.iter().find(|check| topology.allowance(check, site.face, &[]) == 0) {
        Some(check) => Err(topology.explain(check, site.face)),
        None => Ok(checks),
    }
}

/// The unbound pods nominated to this initialized host that Tenon may bind now, in an order that keeps every rule.
///
/// Spread is judged against the whole plan, and every other rule against the present. Daemons to come keep their room.
pub fn bindable(view: &ClusterView, host: &Host) -> Vec<ObjectName> {
    if !host.is_initialized() || host.is_leaving() || host.node.as_ref().is_some_and(|node| !node.ready) {
        return Vec::new();
    }
    let ground = Ground::new(view);
    let waiting = host.nominated.pods.values().filter(|pod| pod.node.is_none() && pod.is_active());
    let waiting = waiting.filter(|pod| !view.stand_ins.contains_key(&pod.name));
    let waiting: Vec<&Pod> = waiting.map(|pod| &**pod).collect();
    let (classes, _) = class::classify(view, &ground.volumes, &waiting);
    let mut topology = Topology::new(&ground, &classes, Outlook::Binding);
    topology.take_census(&waiting);

    let mut free = host.free.clone();
    free.add(&host.nominated.requests);
    free.subtract(&host.terminating.requests);
    let residents = host.bound.pods.values().chain(host.preempting.pods.values());
    let mut site = Site::on_host(host, free, residents.map(|pod| &**pod));
    site.await_daemons(&ground, host);

    let mut queues: Vec<_> = classes.iter().map(|class| class.pods.iter().peekable()).enumerate().collect();
    queues.retain(|(id, _)| classes[*id].is_bindable() && site::admits(site.face, &classes[*id]).is_ok());
    queues.retain(|(id, _)| host.label(keys::EBS_ZONE).is_some() || !reads_label(&classes[*id], keys::EBS_ZONE));
    // Pods with rules go first, since the others could only get in their way, or else are what they wait for.
    queues.sort_by_key(|(id, _)| topology.rules[*id].is_empty());
    let mut chosen = Vec::new();
    loop {
        let before = chosen.len();
        for (id, queue) in &mut queues {
            while let Some((_, pod)) = queue.peek()
                && site.room(&ground, &classes[*id], Some(pod)).is_ok()
                && let Ok(checks) = passing_checks(&mut topology, *id, &site)
            {
                site.take(&ground, &classes[*id], Some(pod), 1);
                topology.place(*id, &checks, site.face, 1);
                chosen.push(pod.name.clone());
                queue.next();
            }
        }
        if chosen.len() == before {
            return chosen;
        }
    }
}

/// Whether the pod's place on this host is only promised: others have yet to stop, or a label has yet to come.
pub fn is_early_for(view: &ClusterView, pod: &Pod, host: &Host) -> bool {
    let needs_label =
        || Class::of_pod(view, &Volumes::new(view), pod, false).is_ok_and(|it| reads_label(&it, keys::EBS_ZONE));
    host.awaits_terminating_pods() || host.is_settling() && host.label(keys::EBS_ZONE).is_none() && needs_label()
}

/// A plan counts on a label that is still to come. A bind or an eviction cannot be undone if it never does.
fn reads_label(class: &Class, key: &str) -> bool {
    let terms = class.mounts.terms.iter().copied().flatten().chain(&class.shape.node_affinity);
    class.shape.node_selector.contains_key(key) || terms.flat_map(|term| &term.labels).any(|it| &*it.key == key)
}
