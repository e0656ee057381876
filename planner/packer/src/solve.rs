//! The entry points: prepare, split, pack each piece, and put the answer together.

use std::collections::BTreeMap;

use rayon::prelude::*;

use crate::catalog::{Catalog, Class};
use crate::layout::Layout;
use crate::needs::Fluid;
use crate::part::Part;
use crate::prepare::prepare;
use crate::problem::{Bin, Objective, Packing, Problem};
use crate::split::{Piece, components, is_one_piece, pieces};
use crate::{landed, last_call, planned, spares};

/// Below this many items, waking other threads costs more than it gains.
const LEAST_PARALLEL_ITEMS: u64 = 500;

/// Puts the items into bins as cheaply as it can. The answer depends on the problem alone.
pub fn pack(problem: &Problem) -> Packing {
    let (catalog, classes) = prepare(problem);
    let parallel = classes.iter().map(|class| u64::from(class.count)).sum::<u64>() >= LEAST_PARALLEL_ITEMS;
    let packed = each(components(&catalog, classes), parallel, |classes| {
        pack_component(&catalog, classes, problem.objective, parallel)
    });
    let mut packing = Packing::default();
    let mut left: Vec<_> = problem.classes.iter().map(|class| class.count).collect();
    let mut copies = BTreeMap::new();
    for (bins, bound) in packed {
        packing.lower_bound = packing.lower_bound.saturating_add(bound);
        for bin in bins {
            bin.items.iter().for_each(|&(class, count)| left[class] -= count * bin.copies);
            *copies.entry((bin.kind, bin.items)).or_insert(0) += bin.copies;
        }
    }
    for ((kind, items), copies) in copies {
        let list = if catalog.is_spare(kind) { &mut packing.in_spares } else { &mut packing.bins };
        list.push(Bin { kind: catalog.kinds[kind].id, copies, items });
    }
    packing.left = left.into_iter().enumerate().filter(|&(_, count)| count > 0).collect();
    packing
}

/// No packing into new bins costs less. Items that fit no kind are ignored. [`pack`] often proves a higher bound.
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

/// The bins name kinds of the catalog and classes of the problem.
fn pack_component(catalog: &Catalog, classes: Vec<Class>, objective: Objective, parallel: bool) -> (Vec<Bin>, u64) {
    let whole = Part::new(catalog, classes);
    let in_spares = spares::fill(&whole);
    let rest = Part::new(catalog, spares::rest(&in_spares));
    if rest.items == 0 {
        return (bins(&in_spares, 1), 0);
    }
    if objective == Objective::LastCall && whole.items > rest.items && is_one_piece(&whole) {
        let layout = last_call::pack(&in_spares, &rest, &Fluid::of(&rest), parallel);
        let mut bought = layout.clone();
        (0..bought.bins.len())
            .rev()
            .filter(|&bin| !catalog.is_spare(layout.bins[bin].kind))
            .for_each(|bin| bought.sell(bin));
        return (bins(&layout, 1), fluid_bound(&Part::new(catalog, spares::rest(&bought))));
    }
    let pieces = pieces(&rest);
    let haste = if pieces.len() > 4 { 2 } else { 1 };
    let packed = each(pieces, parallel, |Piece { classes, copies }| {
        let mut part = Part::new(catalog, classes);
        part.haste = haste;
        let (layout, bound) = pack_part(&part, objective, parallel);
        (bins(&layout, copies), bound)
    });
    let bound = if is_one_piece(&rest) { packed[0].1 } else { fluid_bound(&rest) };
    (packed.into_iter().flat_map(|(bins, _)| bins).chain(bins(&in_spares, 1)).collect(), bound)
}

fn pack_part<'a>(part: &'a Part<'a>, objective: Objective, parallel: bool) -> (Layout<'a>, u64) {
    let fluid = Fluid::of(part);
    let bound = fluid.relaxation.bound(part);
    // Items of one class cannot take each other's place.
    let order_matters = !matches!(&part.classes[..], [class] if class.quota.is_empty());
    match objective {
        Objective::Landed if order_matters => (landed::pack(part, &fluid, parallel), bound),
        Objective::LastCall if order_matters => (last_call::pack(&Layout::new(part), part, &fluid, parallel), bound),
        _ => planned::pack(part, &fluid),
    }
}

fn bins(layout: &Layout, copies: u32) -> Vec<Bin> {
    let bins = layout.bins.iter().filter(|load| !load.items.is_empty()).map(|load| {
        let mut items: Vec<_> = load.items.iter().map(|&(class, n)| (layout.part.classes[class].id, n)).collect();
        items.sort_unstable();
        Bin { kind: load.kind, copies, items }
    });
    bins.collect()
}
