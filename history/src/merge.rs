//! Puts the chapters of several journals in one order.

use tenon_actors::index::Chapter;

/// Each with the number of its journal. A journal's own order stays, whatever its clock did.
///
/// One leader acts at a time, so whole chapters take turns. A span that was given twice counts once, at its longest.
pub fn merge(journals: &[Vec<Chapter>]) -> Vec<(usize, &Chapter)> {
    let active = |chapter: &&Chapter| chapter.active_from.is_some() || !chapter.blank && chapter.last.is_some();
    let mut queues: Vec<_> = journals.iter().map(|chapters| chapters.iter().filter(active).peekable()).collect();
    let mut merged: Vec<(usize, &Chapter)> = Vec::new();
    loop {
        let heads = queues.iter_mut().enumerate().filter_map(|(journal, queue)| Some((journal, *queue.peek()?)));
        let earliest =
            heads.min_by_key(|(_, chapter)| (chapter.active_from.or(chapter.started), chapter.first_position));
        let Some((journal, chapter)) = earliest else { return merged };
        queues[journal].next();
        let end = |chapter: &Chapter| chapter.last.map(|last| last.position);
        match merged.iter_mut().rev().find(|(_, known)| known.is_same_span(chapter)) {
            Some(known) if end(known.1) < end(chapter) => *known = (journal, chapter),
            Some(_) => {}
            None => merged.push((journal, chapter)),
        }
    }
}
