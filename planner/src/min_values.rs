//! `minValues`: how many distinct values of a label a claim's options must offer between them.

use std::collections::BTreeSet;
use std::fmt;

use tenon_model::{Name, Requirement, keys};

use crate::stock::Stock;

/// The most instance types that a launch is given.
pub const MOST_TYPES: usize = 60;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Minimum {
    pub key: Name,
    pub values: usize,
}

pub struct Shortfall {
    pub minimum: Minimum,
    pub available: usize,
}

impl fmt::Display for Shortfall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { minimum: Minimum { key, values }, available } = self;
        write!(f, "minValues on {key} needs {values} values and has {available} available")
    }
}

/// One for each key, the largest.
pub fn minimums(requirements: &[Requirement]) -> Vec<Minimum> {
    let mut minimums = Vec::<Minimum>::new();
    for requirement in requirements {
        let Some(values) = requirement.min_values.map(|values| values as usize) else { continue };
        let key = keys::canonical(&requirement.key);
        match minimums.iter_mut().find(|minimum| &*minimum.key == key) {
            Some(minimum) => minimum.values = minimum.values.max(values),
            None => minimums.push(Minimum { key: key.into(), values }),
        }
    }
    minimums
}

/// Counts distinct values, as far as the minimums ask.
pub struct Tally<'t> {
    stock: &'t Stock<'t>,
    minimums: &'t [Minimum],
    seen: Vec<BTreeSet<&'t str>>,
}

impl<'t> Tally<'t> {
    pub fn new(stock: &'t Stock<'t>, minimums: &'t [Minimum]) -> Self {
        Self { stock, minimums, seen: vec![BTreeSet::new(); minimums.len()] }
    }

    /// Reads no more offers than it needs.
    pub fn over(stock: &'t Stock<'t>, minimums: &'t [Minimum], mut offers: impl Iterator<Item = usize>) -> Self {
        let mut tally = Self::new(stock, minimums);
        while !tally.is_met()
            && let Some(offer) = offers.next()
        {
            tally.add(offer);
        }
        tally
    }

    /// Whether the offer brought a value that was still needed.
    pub fn add(&mut self, offer: usize) -> bool {
        let mut helped = false;
        for (minimum, seen) in self.minimums.iter().zip(&mut self.seen).filter(|(it, seen)| seen.len() < it.values) {
            helped |= self.stock.label(&self.stock.offers[offer], &minimum.key).is_some_and(|value| seen.insert(value));
        }
        helped
    }

    pub fn is_met(&self) -> bool {
        self.minimums.iter().zip(&self.seen).all(|(minimum, seen)| seen.len() >= minimum.values)
    }

    pub fn shortfall(&self) -> Option<Shortfall> {
        let (minimum, seen) = self.minimums.iter().zip(&self.seen).find(|(it, seen)| seen.len() < it.values)?;
        Some(Shortfall { minimum: minimum.clone(), available: seen.len() })
    }

    /// The minimums, lowered to what was found.
    pub fn attained(&self) -> Vec<Minimum> {
        let pairs = self.minimums.iter().zip(&self.seen);
        pairs.map(|(minimum, seen)| Minimum { key: minimum.key.clone(), values: seen.len() }).collect()
    }
}

/// At most [`MOST_TYPES`] types, by index: those of `candidates` that the minimums need, then those of `wanted`.
pub fn choose_types(
    stock: &Stock,
    minimums: &[Minimum],
    mut candidates: impl Iterator<Item = usize>,
    wanted: impl Iterator<Item = usize>,
) -> BTreeSet<usize> {
    let mut tally = Tally::new(stock, minimums);
    let mut types = BTreeSet::new();
    while !tally.is_met()
        && types.len() < MOST_TYPES
        && let Some(offer) = candidates.next()
    {
        if tally.add(offer) {
            types.insert(stock.offers[offer].type_index);
        }
    }
    for offer in wanted {
        if types.len() == MOST_TYPES {
            break;
        }
        types.insert(stock.offers[offer].type_index);
    }
    types
}
