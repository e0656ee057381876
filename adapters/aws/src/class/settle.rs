//! Guards a class's status against replies that are empty or cut short, since what leaves it drifts nodes.

use std::collections::BTreeSet;

use super::spec::Term;

/// How many readings in a row must agree that something is gone.
const READINGS: u32 = 3;

/// The recent readings of one selector.
#[derive(Default)]
pub(super) struct Settling {
    /// The terms that the stored list was resolved from, where that is known.
    terms: Option<Vec<Term>>,
    /// The last stored list that was not empty, so that a short reply after empty ones is doubted too.
    known: BTreeSet<String>,
    missing: BTreeSet<String>,
    readings: u32,
}

impl Settling {
    /// Whether `fresh` may replace `stored`. `same_spec` says if the status is of the present generation.
    pub fn accepts<'a>(
        &mut self,
        terms: &[Term],
        same_spec: bool,
        stored: impl Iterator<Item = &'a String>,
        fresh: impl Iterator<Item = &'a String>,
    ) -> bool {
        let same_terms = self.terms.replace(terms.to_vec()).map_or(same_spec, |before| before == terms);
        let fresh: BTreeSet<_> = fresh.collect();
        let stored: BTreeSet<_> = stored.filter(|_| same_terms).cloned().collect();
        if !stored.is_empty() || !same_terms {
            self.known = stored;
        }
        let missing: BTreeSet<_> = self.known.iter().filter(|id| !fresh.contains(id)).cloned().collect();
        self.readings = if missing == self.missing { self.readings.saturating_add(1) } else { 1 };
        self.missing = missing;
        self.missing.is_empty() || self.readings >= READINGS
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(settling: &mut Settling, term: &str, fresh: &[&str]) -> bool {
        let (stored, fresh): (_, Vec<_>) =
            (["a", "b"].map(String::from), fresh.iter().map(|id| id.to_string()).collect());
        settling.accepts(&[Term { name: Some(term.into()), ..Term::default() }], true, stored.iter(), fresh.iter())
    }

    #[test]
    fn a_loss_counts_only_when_it_is_seen_three_times_in_a_row() {
        let settling = &mut Settling::default();
        let readings: [&[&str]; 7] = [&["a"], &["a"], &["a", "b", "c"], &[], &["a"], &["a"], &["a"]];
        assert_eq!(readings.map(|fresh| read(settling, "x", fresh)), [false, false, true, false, false, false, true]);
    }

    #[test]
    fn what_was_there_is_still_missed_once_the_status_has_been_emptied() {
        let settling = &mut Settling::default();
        assert_eq!([(); 3].map(|()| read(settling, "x", &[])), [false, false, true]);
        let (terms, part) = ([Term { name: Some("x".into()), ..Term::default() }], ["a".to_owned()]);
        assert!(!settling.accepts(&terms, true, [].iter(), part.iter()));
    }

    #[test]
    fn a_changed_selector_counts_at_once() {
        let settling = &mut Settling::default();
        assert!(read(settling, "x", &["a", "b"]));
        assert!(read(settling, "y", &["c"]));
    }
}
