//! Whether the pods of a node that is about to be drained can still run elsewhere.

use tenon_model::{ClusterView, Host, ObjectName, Pod};

use crate::class::{self, Class};
use crate::site::{self, Ground, Site};
use crate::topology::{Check, Outlook, Topology};

/// How many other nodes are tried for a pod that its own no longer admits.
const MAX_OTHER_HOSTS: usize = 32;

struct Trial<'a> {
    ground: &'a Ground<'a>,
    topology: Topology<'a>,
    /// Sorted by name.
    pods: &'a [&'a Pod],
    /// The hosts that have been tried, with the pods that were placed there.
    sites: Vec<(&'a Host, Site<'a>)>,
}

/// A pod of the host that a scheduling rule keeps off the node planned for it and off every other, and that rule.
///
/// Every other nominated pod is taken to be where it is planned. Whether the planned node still has the resources is
/// for the caller to judge.
pub fn misplaced_pod(view: &ClusterView, host: &Host) -> Option<(ObjectName, String)> {
    let target = |pod: &Pod| view.hosts.get(&view.nominations.get(&pod.name)?.host).map(|host| &**host);
    let pods: Vec<&Pod> = host.bound.pods.values().map(|pod| &**pod).filter(|pod| target(pod).is_some()).collect();
    let ground = Ground::new(view);
    let (classes, refused) = class::classify(view, &ground.volumes, &pods);
    if let Some((why, pod)) = refused.iter().find_map(|(why, pods)| Some((why, pods.first()?))) {
        return Some((pod.clone(), why.clone()));
    }
    let mut topology = Topology::new(&ground, &classes, Outlook::Plan);
    topology.take_census(&pods);
    let mut trial = Trial { ground: &ground, topology, pods: &pods, sites: Vec::new() };

    let members = classes.iter().enumerate().flat_map(|(id, class)| class.pods.iter().map(move |(_, pod)| (id, *pod)));
    let mut left: Vec<_> = members.filter_map(|(id, pod)| Some((id, pod, target(pod)?, String::new()))).collect();
    loop {
        // Under a spread or an affinity, one pod makes way for the next.
        let before = left.len();
        left.retain_mut(|(id, pod, target, why)| {
            trial.place(*id, &classes[*id], pod, target, true).map_err(|words| *why = words).is_err()
        });
        if left.len() < before {
            continue;
        }
        let (id, pod, _, why) = left.pop()?;
        let is_open = |it: &Host| it.is_initialized() && !it.is_leaving() && !it.is_out_of_service() && !it.is_held();
        let others = view.hosts.values().filter(|it| is_open(it) && pod.shape.requests.fits_in(&it.free));
        if !others.take(MAX_OTHER_HOSTS).any(|other| trial.place(id, &classes[id], pod, other, false).is_ok()) {
            return Some((pod.name.clone(), why));
        }
    }
}

impl<'a> Trial<'a> {
    /// `is_planned` says that the host has already set the pod's resources aside.
    fn place(
        &mut self,
        id: usize,
        class: &Class<'a>,
        pod: &Pod,
        host: &'a Host,
        is_planned: bool,
    ) -> Result<(), String> {
        let position = self.sites.iter().position(|(known, _)| known.id == host.id).unwrap_or_else(|| {
            let loads = [&host.bound, &host.nominated, &host.preempting];
            let residents = loads.into_iter().flat_map(|load| load.notable.values()).map(|pod| &**pod);
            let others = residents.filter(|it| self.pods.binary_search_by(|own| own.name.cmp(&it.name)).is_err());
            let mut site = Site::on_host(host, host.free.clone(), others);
            site.await_daemons(self.ground, host);
            self.sites.push((host, site));
            self.sites.len() - 1
        });
        let site = &mut self.sites[position].1;
        site::admits(site.face, class).map_err(|why| why())?;
        let room = if is_planned { Site::slots } else { Site::room };
        room(site, self.ground, class, Some(pod)).map_err(|obstacle| obstacle.to_string())?;
        let required = self.topology.rules[id].iter().filter(|rule| rule.rank.is_none());
        let mut checks: Vec<_> = required.copied().map(Check::new).collect();
        self.topology.refresh(&mut checks);
        if let Some(check) = checks.iter().find(|it| self.topology.allowance(it, site.face, &site.daemons) == 0) {
            return Err(self.topology.explain(check, site.face));
        }
        site.take(self.ground, class, Some(pod), u32::from(!is_planned));
        self.topology.shift(id, site.face, 1);
        Ok(())
    }
}
