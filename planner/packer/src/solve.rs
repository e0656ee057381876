//! The entry points: prepare, split, pack each piece, and put the answer together.

use std::collections::BTreeMap;

use rayon::prelude::*;

use crate::catalog::{Catalog, Class};
use crate::needs::Fluid;
use crate::part::Part;
use crate::prepare::prepare;
use crate::problem::{Bin, Objective, Packing, Problem};
use crate::split::{Piece, components, pieces};
use crate::{landed, last_call, planned};

/// Below this many items, waking other threads costs more than it gains.
const LEAST_PARALLEL_ITEMS: u64 = 500;

/// Puts the items into bins as cheaply as it can. The answer depends on the problem alone.
pub fn pack(problem: &Problem) -> Packing {
    let (catalog, classes) = prepare(problem);
    let parallel = classes.iter().map(|class| u64::from(class.count)).sum::<u64>() >= LEAST_PARALLEL_ITEMS;
    let packed = each(components(&catalog, classes), parallel, |classes| {
        pack_component(&catalog, classes, problem.objective, parallel)
    });
    let lower_bound = packed.iter().fold(0, |sum: u64, (_, bound)| sum.saturating_add(*bound));
    let mut left: Vec<_> = problem.classes.iter().map(|class| class.count).collect();
    let mut copies = BTreeMap::new();
    for bin in packed.into_iter().flat_map(|(bins, _)| bins) {
        bin.items.iter().for_each(|&(class, count)| left[class] -= count * bin.copies);
        *copies.entry((bin.kind, bin.items)).or_insert(0) += bin.copies;
    }
    Packing {
        bins: copies.into_iter().map(|((kind, items), copies)| Bin { kind, copies, items }).collect(),
        left: left.into_iter().enumerate().filter(|&(_, count)| count > 0).collect(),
        lower_bound,
    }
}

/// No packing costs less. Items that fit no kind are ignored. [`pack`] often proves a higher bound.
pub fn lower_bound(problem: &Problem) -> u64 {
    let (catalog, classes) = prepare(problem);
    let bounds = components(&catalog, classes).into_iter().map(|classes| fluid_bound(&Part::new(&catalog, classes)));
    bounds.fold(0, u64::saturating_add)
}

fn fluid_bound(part: &Part) -> u64 {
    Fluid::of(part).relaxation.bound(part)
}

/// Maps in order, on all cores if `parallel`.
pub fn each<T: Send, U: Send>(inputs: Vec<T>, parallel: bool, work: impl Fn(T) -> U + Send + Sync) -> Vec<U> {
    if parallel && inputs.len() > 1 {
        inputs.into_par_iter().map(work).collect()
    } else {
        inputs.into_iter().map(work).collect()
    }
}

fn pack_component(catalog: &Catalog, classes: Vec<Class>, objective: Objective, parallel: bool) -> (Vec<Bin>, u64) {
    let whole = Part::new(catalog, classes);
    let pieces = pieces(&whole.classes);
    let undivided = matches!(pieces[..], [Piece { copies: 1, .. }]);
    let haste = if pieces.len() > 4 { 2 } else { 1 };
    let packed = each(pieces, parallel, |Piece { classes, copies }| {
        let mut part = Part::new(catalog, classes);
        part.haste = haste;
        pack_part(&part, copies, objective, parallel)
    });
    let bound = if undivided { packed[0].1 } else { fluid_bound(&whole) };
    (packed.into_iter().flat_map(|(bins, _)| bins).collect(), bound)
}

fn pack_part(part: &Part, copies: u32, objective: Objective, parallel: bool) -> (Vec<Bin>, u64) {
    let fluid = Fluid::of(part);
    // Items of one class cannot take each other's place.
    let order_matters = !matches!(&part.classes[..], [class] if class.quota.is_empty());
    let (layout, bound) = match objective {
        Objective::Landed if order_matters => (landed::pack(part, &fluid, parallel), fluid.relaxation.bound(part)),
        Objective::LastCall if order_matters => (last_call::pack(part, &fluid, parallel), fluid.relaxation.bound(part)),
        _ => planned::pack(part, &fluid),
    };
    let bins = layout.bins.iter().map(|load| {
        let mut items: Vec<_> = load.items.iter().map(|&(class, count)| (part.classes[class].id, count)).collect();
        items.sort_unstable();
        Bin { kind: part.kinds[load.kind].id, copies, items }
    });
    (bins.collect(), bound)
}
