//! The API server's answers to Tenon's calls.

use std::collections::BTreeSet;
use std::sync::Arc;

use tenon_actors::message::{ClusterEffect, Inspection, Outcome, Target};
use tenon_model::{Claim, ClaimStatus, Conditions, Kind, Meta, Name, Object, ObjectName, Pool};

use super::Cluster;

impl Cluster {
    pub fn call(&mut self, effect: &ClusterEffect) -> Outcome {
        self.answer(effect).unwrap_or(Outcome::Gone)
    }

    pub fn claim(&self, target: &Target) -> Option<&Arc<Claim>> {
        self.claims.get(&target.name.name).filter(|claim| claim.meta.uid == target.uid)
    }

    fn node_meta(&self, target: &Target) -> Option<&Meta> {
        self.nodes.get(&target.name.name).map(|node| &node.meta).filter(|meta| meta.uid == target.uid)
    }

    /// `None` if the object does not exist.
    fn answer(&mut self, effect: &ClusterEffect) -> Option<Outcome> {
        match effect {
            ClusterEffect::CreateClaim { claim, pool } => self.create_claim(claim, pool),
            ClusterEffect::PatchClaim(target, patch) => {
                let mut claim = Claim::clone(self.claim(target)?);
                patch.apply(&mut claim);
                round_times(&mut claim.status.conditions);
                claim.status.last_pod_event = claim.status.last_pod_event.map(|time| time.whole_seconds());
                self.put_claim(claim);
            }
            ClusterEffect::DeleteClaim(target) => {
                self.claim(target)?;
                self.delete_claim(&target.name.name);
            }
            ClusterEffect::PatchNode(target, patch) => {
                self.node_meta(target)?;
                self.update_node(&target.name.name, |node| patch.apply(node));
                if let Some(owner) = &patch.owner {
                    self.owned_nodes.insert(owner.uid.clone(), target.name.name.clone());
                    if self.claim(owner).is_none() {
                        self.delete_node(&target.name.name);
                    }
                }
            }
            ClusterEffect::DeleteNode(target) => {
                self.node_meta(target)?;
                self.delete_node(&target.name.name);
            }
            ClusterEffect::PatchPool { pool: target, annotations, status } => {
                let mut pool = Pool::clone(self.pool(&target.name.name).filter(|it| it.meta.uid == target.uid)?);
                pool.meta.annotations.extend(annotations.clone());
                pool.status = status.clone().unwrap_or(pool.status);
                round_times(&mut pool.status.conditions);
                self.put_other(Object::Pool(Arc::new(pool)));
            }
            ClusterEffect::SetStatus { kind, name, conditions, replicas } => {
                self.set_status(*kind, name, conditions.clone(), *replicas)?;
            }
            ClusterEffect::Evict(target) => {
                if let Some(obstacle) = self.eviction_obstacle(&*self.pod(target)?) {
                    return Some(Outcome::Refused(obstacle.into()));
                }
                self.delete_pod(&target.name, None);
            }
            ClusterEffect::DeletePod { pod, grace_period } => {
                self.pod(pod)?;
                self.delete_pod(&pod.name, Some(*grace_period));
            }
            ClusterEffect::ReleasePod { pod, deployment } => self.release_pod(&self.pod(pod)?, &deployment.name),
            ClusterEffect::RestorePod(pod) => self.restore_pod(&self.pod(pod)?.name),
            ClusterEffect::Bind { pod, node } => {
                let pod = self.pod(pod)?;
                if pod.node.is_some() || pod.gated {
                    return Some(Outcome::Refused("the pod is already bound, or gated".into()));
                }
                self.bind(&pod, node);
            }
            ClusterEffect::Inspect(target) => {
                self.node_meta(target)?;
                return Some(Outcome::Inspected(self.inspect(&target.name.name)));
            }
            ClusterEffect::Publish(_) => {}
        }
        Some(Outcome::Done)
    }

    fn create_claim(&mut self, claim: &Claim, pool: &Target) {
        if self.claims.contains_key(&claim.meta.name) {
            return;
        }
        let meta = Meta { uid: self.new_uid(), generation: 1, created: self.now.whole_seconds(), ..claim.meta.clone() };
        self.put_claim(Claim { meta, status: ClaimStatus::default(), ..claim.clone() });
        if self.pool(&pool.name.name).is_none_or(|owner| owner.meta.uid != pool.uid) {
            self.delete_claim(&claim.meta.name);
        }
    }

    fn set_status(
        &mut self,
        kind: Kind,
        name: &ObjectName,
        mut conditions: Conditions,
        replicas: Option<u32>,
    ) -> Option<()> {
        round_times(&mut conditions);
        let mut object = self.other(kind, name)?.clone();
        match &mut object {
            Object::Policy(policy) => Arc::make_mut(policy).conditions = conditions,
            Object::Overlay(overlay) => Arc::make_mut(overlay).conditions = conditions,
            Object::Buffer(buffer) => Arc::make_mut(buffer).status = tenon_model::BufferStatus { replicas, conditions },
            _ => return None,
        }
        self.put_other(object);
        Some(())
    }

    fn inspect(&self, node: &Name) -> Inspection {
        let nominated = self.scheduler.nominated_to(node).filter_map(|name| self.pods.get(name));
        let pods: Vec<_> = self.pods_on(node).chain(nominated).map(|state| state.pod.clone()).collect();
        let namespaces: BTreeSet<_> = pods.iter().map(|pod| &pod.name.namespace).collect();
        let pdbs = self.all_of(Kind::PodDisruptionBudget).filter_map(|object| match object {
            Object::Pdb(pdb) if namespaces.contains(&pdb.name.namespace) => Some(pdb.clone()),
            _ => None,
        });
        Inspection { node: self.nodes[node].clone(), pdbs: pdbs.collect(), pods }
    }
}

/// Kubernetes stores whole seconds.
fn round_times(conditions: &mut Conditions) {
    conditions.0.values_mut().for_each(|condition| condition.since = condition.since.whole_seconds());
}
