//! The values that a pool's nodes could take for its custom label keys.

use std::collections::{BTreeMap, BTreeSet};

use tenon_model::{ClusterView, Labels, Name, NodeTerm, Operator, Overlay, Pool, Requirement, keys};

use crate::class::Class;
use crate::labels::{custom_keys, pool_labels, with_custom_values};
use crate::site::Ground;
use crate::{blocks, face, values};

/// The most combinations of values that are kept for the sake of topology alone.
const MOST_COMBINATIONS: usize = 128;

/// The label sets worth planning with: a default, one for each domain of a topology key, and what the pods ask for.
pub fn labelings(view: &ClusterView, pool: &Pool, classes: &[Class]) -> Vec<Labels> {
    let (requirements, fixed) = (&pool.template.requirements, pool_labels(pool));
    let custom = custom_keys(view, requirements, &fixed);
    let mut seeds = vec![with_custom_values(view, requirements, fixed)];
    if custom.is_empty() || pool.replicas.is_some() {
        return seeds;
    }
    let topology_keys: BTreeSet<_> = classes.iter().flat_map(Class::topology_keys).collect();
    for (&key, on_key) in custom.iter().filter(|(key, _)| topology_keys.contains(*key)) {
        let listed = on_key.iter().filter(|it| it.operator == Operator::In).flat_map(|it| &it.values);
        let allowed: BTreeSet<_> = listed.filter(|value| on_key.iter().all(|it| it.admits(Some(value)))).collect();
        if !allowed.is_empty() {
            let with = |seed: &Labels, value: &Name| seed.clone().into_iter().chain([(key.clone(), value.clone())]);
            let product = seeds.iter().flat_map(|seed| allowed.iter().map(|value| with(seed, value).collect()));
            seeds = product.take(MOST_COMBINATIONS).collect();
        }
    }
    let wishes: BTreeSet<_> = classes.iter().flat_map(|class| wishes(class, &custom)).collect();
    let granted = wishes.iter().flat_map(|wish| seeds.iter().filter_map(|seed| grant(seed, wish, &custom)));
    let granted: BTreeSet<_> = granted.filter(|labels| !seeds.contains(labels)).collect();
    seeds.extend(granted);
    seeds
}

/// The keys by which overlays, block lists and daemons tell nodes apart. Label sets that agree on them have the same
/// offers.
pub fn decisive_keys<'a>(ground: &'a Ground, pool: &'a Pool, overlays: &[&'a Overlay]) -> BTreeSet<&'a str> {
    let daemons = || ground.daemons.iter().map(|daemon| &daemon.shape);
    let affine = daemons().flat_map(|shape| &shape.node_affinity).flat_map(|term| &term.labels);
    let required = affine.chain(overlays.iter().flat_map(|overlay| &overlay.requirements)).map(|it| &it.key);
    let selected = daemons().flat_map(|shape| shape.node_selector.keys());
    let blocked = blocks::rules(ground.view, Some(pool)).map(|rule| rule.key());
    required.chain(selected).map(|key| keys::canonical(key)).chain(blocked).collect()
}

type Custom<'a> = BTreeMap<&'a Name, Vec<&'a Requirement>>;

/// For each way that the class can be satisfied, what it asks of the custom keys.
fn wishes(class: &Class, custom: &Custom) -> Vec<Vec<Requirement>> {
    let shape = class.shape;
    let relevant = |requirement: &Requirement| custom.contains_key(&requirement.key);
    let mut wishes = vec![face::selector_requirements(&shape.node_selector).filter(relevant).collect::<Vec<_>>()];
    let combine = |wishes: &[Vec<Requirement>], terms: &[&NodeTerm]| -> Vec<Vec<Requirement>> {
        let with = |wish: &[Requirement], term: &NodeTerm| {
            wish.iter().chain(term.labels.iter().filter(|it| relevant(it))).cloned().collect()
        };
        let product = wishes.iter().flat_map(|wish| terms.iter().map(move |term| with(wish, term)));
        product.take(MOST_COMBINATIONS).collect()
    };
    for terms in [&shape.node_affinity[..]].iter().chain(&class.mounts.terms).filter(|terms| !terms.is_empty()) {
        wishes = combine(&wishes, &terms.iter().collect::<Vec<_>>());
    }
    wishes.extend(combine(&wishes, &class.node_preferences()));
    wishes.retain(|wish| !wish.is_empty());
    wishes
}

/// Changes the labels that the wish rules out, if the pool allows a value that it accepts.
fn grant(seed: &Labels, wish: &[Requirement], custom: &Custom) -> Option<Labels> {
    let mut labels = seed.clone();
    for key in wish.iter().filter(|requirement| !requirement.matches(seed)).map(|requirement| &requirement.key) {
        let both: Vec<_> = wish.iter().filter(|it| it.key == *key).chain(custom[key].iter().copied()).collect();
        match values::witness(&both)? {
            Some(value) => labels.insert(key.clone(), value),
            None => labels.remove(key),
        };
    }
    Some(labels)
}
