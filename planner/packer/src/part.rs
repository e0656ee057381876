//! Some classes that are packed together.

use std::ops::Deref;

use fixedbitset::FixedBitSet;

use crate::catalog::{Amounts, Catalog, Class, DIMS};

/// Amounts in units of the part's mean item, so that dimensions can be compared.
pub type Scaled = [f32; DIMS];

pub struct Part<'a> {
    catalog: &'a Catalog,
    /// Highest worth first.
    pub classes: Vec<Class>,
    /// The size of each class.
    pub scaled: Vec<Scaled>,
    /// The kinds that any of the classes can use.
    pub usable: FixedBitSet,
    pub items: u64,
    pub demand: [f64; DIMS],
    /// Divides the effort spent on it.
    pub haste: usize,
    unit: Scaled,
}

impl<'a> Part<'a> {
    pub fn new(catalog: &'a Catalog, mut classes: Vec<Class>) -> Self {
        classes.sort_by(|a, b| b.worth.total_cmp(&a.worth));
        let mut usable = FixedBitSet::with_capacity(catalog.kinds.len());
        classes.iter().for_each(|class| usable.union_with(&catalog.sets[class.set]));
        let items: u64 = classes.iter().map(|class| u64::from(class.count)).sum();
        let demand: [f64; DIMS] =
            std::array::from_fn(|d| classes.iter().map(|class| class.size[d] as f64 * f64::from(class.count)).sum());
        let unit = demand.map(|demand| if demand > 0.0 { (items as f64 / demand) as f32 } else { 0.0 });
        let mut part = Self { catalog, classes, scaled: Vec::new(), usable, items, demand, haste: 1, unit };
        part.scaled = part.classes.iter().map(|class| part.scale(&class.size)).collect();
        part
    }

    pub fn scale(&self, amounts: &Amounts) -> Scaled {
        std::array::from_fn(|d| amounts[d] as f32 * self.unit[d])
    }

    pub fn allows(&self, class: usize, kind: usize) -> bool {
        let class = &self.classes[class];
        if self.is_spare(kind) {
            class.spares.binary_search(&kind).is_ok()
        } else {
            self.sets[class.set].contains(kind)
        }
    }

    /// One usable kind out of each family of twins, cheapest first.
    pub fn shapes(&self) -> impl Iterator<Item = usize> {
        self.usable.ones().filter(|&k| self.kinds[k].twins.iter().find(|&&twin| self.usable.contains(twin)) == Some(&k))
    }
}

impl Deref for Part<'_> {
    type Target = Catalog;

    fn deref(&self) -> &Catalog {
        self.catalog
    }
}
