//! Fills the counters with the pods that the cluster already has.

use std::sync::Arc;

use tenon_model::{Host, Pod, PodPhase, PodShape};

use super::atlas::Atlas;
use super::{Topology, Tracks};
use crate::Lookup;
use crate::face::Face;

/// Which cluster the rules are judged against.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Outlook {
    /// What kube-scheduler sees: Nodes, and the pods bound to them.
    Present,
    /// What there will be once the claims are up, the nominated pods have moved and the leaving hosts have gone.
    Plan,
    /// `Plan` for spread, and `Present` for every other rule.
    Binding,
}

impl Outlook {
    /// Whether the host makes its domain one that a spread looks at.
    pub(super) fn sees(self, host: &Host) -> bool {
        if self == Self::Present { host.node.is_some() } else { !host.is_leaving() }
    }

    fn follows_nominations(self, tracks: Tracks) -> bool {
        self == Self::Plan || (self == Self::Binding && matches!(tracks, Tracks::Spread(_)))
    }

    /// A plan does not count on the company of a pod that is on its way out.
    fn counts_terminating(self, tracks: Tracks) -> bool {
        match tracks {
            Tracks::Spread(_) => false,
            Tracks::Affinity => self != Self::Plan,
            Tracks::AntiAffinity | Tracks::Holders => true,
        }
    }
}

impl<'a> Topology<'a> {
    /// Counts every pod but `placing`, which must be sorted by name.
    pub fn take_census(&mut self, placing: &[&'a Pod]) {
        if self.counters.is_empty() {
            return;
        }
        let (view, outlook) = (self.view, self.outlook);
        let mut counted = Lookup::<*const PodShape, Vec<usize>>::default();
        let mut atlas = Atlas::new(view);
        for (shape, usage) in &view.shapes {
            let counters = self.counters_of(shape);
            if counters.is_empty() {
                continue;
            }
            for (nodes, terminating) in [(&usage.active, false), (&usage.terminating, true)] {
                let residents = atlas.residents(nodes);
                for &counter in &counters {
                    let counter = &mut self.counters[counter];
                    if !terminating || outlook.counts_terminating(counter.tracks) {
                        atlas.count(&residents, counter, &self.scopes);
                    }
                }
            }
            counted.insert(Arc::as_ptr(shape), counters);
        }
        let counters = |pod: &Pod| counted.get(&Arc::as_ptr(&pod.shape)).map_or(&[][..], Vec::as_slice);

        for pod in placing.iter().filter(|pod| pod.node.is_some()) {
            self.lift(counters(pod), pod, |_| true);
        }
        if outlook == Outlook::Present {
            return;
        }
        let waits = |pod: &&Arc<Pod>| placing.binary_search_by(|other| other.name.cmp(&pod.name)).is_err();
        for host in view.hosts_awaiting_pods() {
            for pod in host.preempting.pods.values() {
                self.adjust_all(counters(pod), host, 1, |tracks| tracks != Tracks::Affinity);
            }
            for pod in host.nominated.pods.values().filter(|pod| !counters(pod).is_empty()).filter(waits) {
                self.lift(counters(pod), pod, |tracks| outlook.follows_nominations(tracks));
                self.adjust_all(counters(pod), host, 1, |tracks| outlook.follows_nominations(tracks));
            }
        }
    }

    /// Counts one more pod on a host.
    pub fn add(&mut self, shape: &PodShape, host: &'a Host) {
        self.adjust_all(&self.counters_of(shape), host, 1, |_| true);
    }

    /// Takes a bound pod off its node.
    fn lift(&mut self, counters: &[usize], pod: &Pod, applies: impl Fn(Tracks) -> bool) {
        let (view, outlook) = (self.view, self.outlook);
        let node = pod.node.as_ref().filter(|_| pod.phase != PodPhase::Finished);
        if let Some(host) = node.and_then(|node| view.host_of_node(node)) {
            self.adjust_all(counters, host, -1, |it| {
                applies(it) && (pod.is_active() || outlook.counts_terminating(it))
            });
        }
    }

    fn adjust_all(&mut self, counters: &[usize], host: &'a Host, change: i64, applies: impl Fn(Tracks) -> bool) {
        for &counter in counters {
            if applies(self.counters[counter].tracks) {
                self.adjust(counter, Face::Host(host), change);
            }
        }
    }
}
