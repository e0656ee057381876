//! Which known name a misspelt one stands for.

/// The name that `word` is a likely slip for. Of two as near, one of its own length is likelier.
pub(crate) fn resembling<'a>(word: &str, names: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let distances = names.into_iter().map(|name| (distance(word, name), name));
    let near = distances.filter(|(distance, name)| *distance <= name.len().div_ceil(6).min(3));
    near.min_by_key(|(distance, name)| (*distance, name.len() != word.len(), *name)).map(|(_, name)| name)
}

/// Of the space-separated `names`. One that holds the word, or that the word holds, comes first.
pub(super) fn nearest<'a>(word: &str, names: &'a str) -> &'a str {
    let lower = word.to_ascii_lowercase();
    let overlaps = |name: String| name.len() > 2 && (name.contains(&lower) || lower.contains(&name));
    let rank = |name: &&str| (!overlaps(name.to_ascii_lowercase()), distance(word, name));
    names.split_ascii_whitespace().min_by_key(rank).unwrap_or_default()
}

pub(super) fn distance(word: &str, name: &str) -> usize {
    // No name is this long, and the time grows with the length.
    let word: String = word.chars().take(100).collect();
    strsim::osa_distance(&word.to_ascii_lowercase(), &name.to_ascii_lowercase())
}
