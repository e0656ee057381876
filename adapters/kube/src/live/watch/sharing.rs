//! Lets objects that say the same share one allocation: the pods of a workload, the labels of a pool's nodes.

use std::collections::HashSet;
use std::hash::Hash;
use std::mem;
use std::sync::Arc;

use tenon_model::{Labels, Meta, Object, PodShape};

struct Shared<T: ?Sized> {
    values: HashSet<Arc<T>>,
    after_sweep: usize,
}

impl<T: ?Sized> Default for Shared<T> {
    fn default() -> Self {
        Self { values: HashSet::new(), after_sweep: 0 }
    }
}

impl<T: ?Sized + Eq + Hash> Shared<T> {
    fn share(&mut self, value: &mut Arc<T>) {
        match self.values.get(value) {
            Some(known) => *value = known.clone(),
            None => _ = self.values.insert(value.clone()),
        }
        if self.values.len() > 2 * self.after_sweep {
            self.values.retain(|value| Arc::strong_count(value) > 1);
            self.after_sweep = self.values.len();
        }
    }
}

#[derive(Default)]
pub(super) struct Sharing {
    shapes: Shared<PodShape>,
    names: Shared<str>,
}

impl Sharing {
    pub fn share(&mut self, object: &mut Object) {
        match object {
            Object::Pod(pod) => {
                let pod = Arc::make_mut(pod);
                self.shapes.share(&mut pod.shape);
                let owner = pod.owner.as_mut().map(|owner| &mut owner.name);
                let names = [Some(&mut pod.name.namespace), pod.node.as_mut(), owner];
                names.into_iter().flatten().for_each(|name| self.names.share(name));
            }
            Object::Node(node) => self.share_meta(&mut Arc::make_mut(node).meta),
            Object::Claim(claim) => {
                let claim = Arc::make_mut(claim);
                self.share_meta(&mut claim.meta);
                for requirement in &mut claim.spec.requirements {
                    self.names.share(&mut requirement.key);
                    requirement.values.iter_mut().for_each(|value| self.names.share(value));
                }
            }
            _ => {}
        }
    }

    fn share_meta(&mut self, meta: &mut Meta) {
        for map in [&mut meta.labels, &mut meta.annotations] {
            let shared = mem::take(map).into_iter().map(|(mut key, mut value)| {
                self.names.share(&mut key);
                self.names.share(&mut value);
                (key, value)
            });
            *map = Labels::from_iter(shared);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_values_become_one_and_unused_ones_are_let_go() {
        let mut shared = Shared::<str>::default();
        let [mut first, mut second] = ["kept", "kept"].map(Arc::from);
        shared.share(&mut first);
        (0..1000).for_each(|passing| shared.share(&mut passing.to_string().into()));
        shared.share(&mut second);
        assert!(Arc::ptr_eq(&first, &second));
        assert!(shared.values.len() < 10);
    }
}
