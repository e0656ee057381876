//! What the packer is asked, and what it answers. It knows nothing of Kubernetes.

use fixedbitset::FixedBitSet;

/// Something that can be bought any number of times: one instance type in one zone.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BinKind {
    /// Millionths of a dollar an hour, per-node costs included.
    pub cost: u64,
    /// Room per dimension, once daemons have theirs. Never negative.
    pub room: Vec<i64>,
    /// Below [`Problem::zones`].
    pub zone: usize,
}

/// Interchangeable items: the pods of one class.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ItemClass {
    pub count: u32,
    /// Need per dimension. Never negative, and positive in at least one.
    pub size: Vec<i64>,
    /// Index into [`Problem::masks`]: the bin kinds that these items may use.
    pub mask: usize,
    /// Per zone, the fewest and the most of these items that it may get.
    pub zone_quota: Option<Vec<(u32, u32)>>,
    /// kube-scheduler offers room to higher priorities first.
    pub priority: i32,
}

/// One bin holds at most `most` items of all these classes together.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BinLimit {
    pub classes: Vec<usize>,
    pub most: u32,
}

/// A bin that is there already and costs nothing more. Limits and conflicts count only the items added to it.
///
/// A pod that waits only because another zone lags behind can use such room once that zone has a new node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Spare {
    /// What it has left per dimension.
    pub room: Vec<i64>,
    pub zone: usize,
    /// The classes that it may take. Items that fit no kind in its zone are not put there.
    pub classes: Vec<usize>,
}

/// Who puts the items into the bins, which decides what "cheapest" means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Objective {
    /// The items go where the packing says.
    Planned,
    /// kube-scheduler fills the bins as they appear, and what it strands gets one top-up.
    Landed,
    /// As `Landed`, but this is the top-up, so it should strand nothing.
    LastCall,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    pub zones: usize,
    pub kinds: Vec<BinKind>,
    /// Sets of indices into `kinds`.
    pub masks: Vec<FixedBitSet>,
    pub classes: Vec<ItemClass>,
    pub limits: Vec<BinLimit>,
    /// Pairs of different classes that never share a bin.
    pub conflicts: Vec<(usize, usize)>,
    pub spares: Vec<Spare>,
    pub objective: Objective,
}

/// `copies` bins of one kind with the same contents.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Bin {
    pub kind: usize,
    pub copies: u32,
    /// Class and count, per copy.
    pub items: Vec<(usize, u32)>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Packing {
    pub bins: Vec<Bin>,
    /// What goes into spares. Here a bin's `kind` indexes [`Problem::spares`], and it has one copy.
    pub in_spares: Vec<Bin>,
    /// Class and count of the items that no allowed kind can hold.
    pub left: Vec<(usize, u32)>,
    /// No packing of the items in `bins` costs less.
    pub lower_bound: u64,
}
