//! Uses the room in bins that are there already, before any is bought.

use crate::catalog::Class;
use crate::construct::deal;
use crate::layout::Layout;
use crate::part::Part;

/// A layout of the spares alone, with as much in them as fits.
pub fn fill<'a>(part: &'a Part<'a>) -> Layout<'a> {
    let mut layout = Layout::new(part);
    for kind in part.spares() {
        layout.buy(kind);
    }
    let all = 0..layout.bins.len();
    deal(&mut layout, all);
    layout
}

/// The items that the layout has left, as classes of their own.
pub fn rest(layout: &Layout) -> Vec<Class> {
    let waiting = layout.part.classes.iter().enumerate().filter(|&(index, _)| layout.left[index] > 0);
    let reduced = waiting.map(|(index, class)| {
        let quota = (0..class.quota.len()).map(|zone| (layout.owed(index, zone), layout.open(index, zone))).collect();
        Class { count: layout.left[index], quota, ..class.clone() }
    });
    reduced.collect()
}

/// Adds a layout of the [`rest`] to the one that it came from.
pub fn joined<'a>(base: &Layout<'a>, rest: &Layout) -> Layout<'a> {
    let mut by_id: Vec<_> = base.part.classes.iter().enumerate().map(|(index, class)| (class.id, index)).collect();
    by_id.sort_unstable();
    let mut layout = base.clone();
    for load in &rest.bins {
        let bin = layout.buy(load.kind);
        for &(class, count) in &load.items {
            let id = rest.part.classes[class].id;
            layout.put(bin, by_id[by_id.partition_point(|known| known.0 < id)].1, count);
        }
    }
    layout
}
