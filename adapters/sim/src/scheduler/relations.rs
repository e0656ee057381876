//! Which pods each spread constraint and affinity term selects.

use std::sync::Arc;

use tenon_model::{AffinityTerm, LabelSelector, Labels, Name, OwnerKind, Pod, PodShape, Spread};

use super::cache::{Cache, ClassId};
use super::topology::Domains;

/// Another class's term that selects this class.
pub(super) struct Inverse {
    pub class: ClassId,
    pub key: Name,
    /// For the score. `None` for a required anti-affinity.
    pub weight: Option<i64>,
}

/// Which classes each of a class's rules selects. It grows as classes appear.
#[derive(Default)]
pub(super) struct Relations {
    classes_seen: usize,
    opinionated_seen: usize,
    /// For each spread constraint.
    pub spread_over: Vec<Vec<ClassId>>,
    /// Those that match all of its required affinity terms.
    pub affine: Vec<ClassId>,
    pub repelled: Vec<Vec<ClassId>>,
    /// In the order of [`preferences`].
    pub preferred: Vec<Vec<ClassId>>,
    pub inverse: Vec<Inverse>,
}

pub(super) fn is_replica(pod: &Pod) -> bool {
    use OwnerKind::{Deployment, ReplicaSet, ReplicationController, StatefulSet};
    [Deployment, ReplicaSet, ReplicationController, StatefulSet].into_iter().any(|kind| pod.is_owned_by(kind))
}

pub(super) fn has_rules(shape: &PodShape) -> bool {
    !shape.affinity.is_empty() || !shape.anti_affinity.is_empty() || shape.spreads.iter().any(|spread| spread.required)
}

/// Whether a pod that binds or starts to terminate may let a waiting one fit.
pub(super) fn is_helped_by(waiting: &PodShape, other: &PodShape) -> bool {
    waiting.spreads.iter().any(|spread| spread.required && spread_counts(spread, waiting, other))
        || waiting.affinity.iter().any(|term| term.selector.as_ref().is_some_and(|it| selects(it, &other.labels)))
}

/// Preferred terms with their weights, which are negative for anti-affinity.
pub(super) fn preferences(shape: &PodShape) -> impl Iterator<Item = (&AffinityTerm, i64)> {
    let near = shape.preferred_affinity.iter().map(|it| (&it.term, i64::from(it.weight)));
    near.chain(shape.preferred_anti_affinity.iter().map(|it| (&it.term, -i64::from(it.weight))))
}

pub(super) fn selects(selector: &LabelSelector, labels: &Labels) -> bool {
    selector.0.iter().all(|it| it.admits(labels.get(&it.key).map(|value| &**value)))
}

/// kube-scheduler counts no pod for an empty selector, though the incoming pod matches it.
pub(super) fn spread_counts(spread: &Spread, own: &PodShape, other: &PodShape) -> bool {
    own.namespace == other.namespace
        && spread.selector.as_ref().is_some_and(|it| !it.0.is_empty() && selects(it, &other.labels))
}

impl Cache {
    pub(super) fn track_key(&mut self, key: &Name) {
        if !self.domains.contains_key(key) {
            let mut domains = Domains::default();
            for (id, slot) in self.slots.iter().enumerate() {
                domains.set(id, slot.node.as_ref().and_then(|node| node.meta.labels.get(key)));
            }
            self.domains.insert(key.clone(), domains);
        }
    }

    pub(super) fn introduce(&mut self, class: ClassId) {
        let shape = self.classes[class].shape.clone();
        let terms = || shape.affinity.iter().chain(&shape.anti_affinity).chain(preferences(&shape).map(|it| it.0));
        for key in terms().map(|term| &term.topology_key).chain(shape.spreads.iter().map(|it| &it.topology_key)) {
            self.track_key(key);
        }
        if terms().next().is_some() {
            self.opinionated.push(class);
        }
    }

    pub(super) fn term_selects(&self, term: &AffinityTerm, other: &PodShape) -> bool {
        let by_label = |selector: &LabelSelector| {
            // The API server puts this label on every namespace.
            let mut labels = self.namespaces.get(&other.namespace).cloned().unwrap_or_default();
            labels.insert("kubernetes.io/metadata.name".into(), other.namespace.clone());
            selects(selector, &labels)
        };
        term.selector.as_ref().is_some_and(|selector| selects(selector, &other.labels))
            && (term.namespaces.contains(&other.namespace) || term.namespace_selector.as_ref().is_some_and(by_label))
    }

    /// A pod with no constraints of its own gets the configured ones, if a workload or a Service groups it.
    pub(super) fn with_default_spreads(&self, pod: &Pod) -> Arc<PodShape> {
        let shape = &pod.shape;
        if !shape.spreads.is_empty() || self.default_spreads.is_empty() {
            return shape.clone();
        }
        let services = self.services.iter().filter(|(name, _)| name.namespace == shape.namespace);
        let serving = services.filter(|(_, labels)| selects(&LabelSelector::from_labels(labels), &shape.labels));
        // All of its labels stand in for its workload's selector.
        let labels: Labels = if is_replica(pod) {
            shape.labels.clone()
        } else {
            serving.flat_map(|(_, labels)| labels.clone()).collect()
        };
        let selector = Some(LabelSelector::from_labels(&labels));
        let defaults = self.default_spreads.iter().filter(|_| !labels.is_empty());
        let spreads = defaults.map(|spread| Spread { selector: selector.clone(), ..spread.clone() }).collect();
        Arc::new(PodShape { spreads, ..PodShape::clone(shape) })
    }

    pub(super) fn relate(&mut self, id: ClassId) {
        let mut relations = std::mem::take(&mut self.classes[id].relations);
        let shape = &self.classes[id].shape;
        if relations.classes_seen == 0 {
            relations.spread_over = vec![Vec::new(); shape.spreads.len()];
            relations.repelled = vec![Vec::new(); shape.anti_affinity.len()];
            relations.preferred = vec![Vec::new(); preferences(shape).count()];
        }
        let selects_any = !shape.spreads.is_empty() || self.opinionated.binary_search(&id).is_ok();
        for other_id in (relations.classes_seen..self.classes.len()).take_while(|_| selects_any) {
            let other = &self.classes[other_id].shape;
            for (spread, classes) in shape.spreads.iter().zip(&mut relations.spread_over) {
                classes.extend(spread_counts(spread, shape, other).then_some(other_id));
            }
            relations.affine.extend(self.is_affine(shape, other).then_some(other_id));
            let terms = shape.anti_affinity.iter().chain(preferences(shape).map(|it| it.0));
            for (term, classes) in terms.zip(relations.repelled.iter_mut().chain(&mut relations.preferred)) {
                classes.extend(self.term_selects(term, other).then_some(other_id));
            }
        }
        for &class in &self.opinionated[relations.opinionated_seen..] {
            let other = &self.classes[class].shape;
            let terms = (other.anti_affinity.iter().map(|term| (term, None)))
                .chain(other.affinity.iter().map(|term| (term, Some(1))))
                .chain(preferences(other).map(|(term, weight)| (term, Some(weight))));
            let selecting = terms.filter(|(term, _)| self.term_selects(term, shape));
            relations.inverse.extend(selecting.map(|(it, weight)| Inverse {
                class,
                key: it.topology_key.clone(),
                weight,
            }));
        }
        (relations.classes_seen, relations.opinionated_seen) = (self.classes.len(), self.opinionated.len());
        self.classes[id].relations = relations;
    }

    pub(super) fn is_affine(&self, shape: &PodShape, other: &PodShape) -> bool {
        !shape.affinity.is_empty() && shape.affinity.iter().all(|term| self.term_selects(term, other))
    }
}
