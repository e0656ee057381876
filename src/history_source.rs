//! The `JOURNAL...` arguments of `explain`, `audit` and `ui`, which read indexes in place of records.

use std::path::{Path, PathBuf};

use anyhow::Context;
use tenon_actors::Until;
use tenon_actors::index::{Chapter, Chapters};
use tenon_actors::message::Position;
use tenon_history::History;
use tenon_journal::Error;

use crate::commands::{Answer, progress};
use crate::journal_source;

pub const HELP: &str = "Journal directories, exported files, or http://HOST:PORT of controllers' admin ports. \
                        Give one for each replica, and they are merged";

pub struct Indexes {
    pub journals: Vec<PathBuf>,
    /// By journal, up to its first damage.
    chapters: Vec<Vec<Chapter>>,
    pub damage: Vec<Error>,
}

impl Indexes {
    pub fn load(journals: &[PathBuf]) -> anyhow::Result<Self> {
        let mut indexes = Self { journals: journals.to_vec(), chapters: Vec::new(), damage: Vec::new() };
        for journal in journals {
            let (chapters, verdict) = match read(journal) {
                Ok(Chapters { chapters, verdict }) => (chapters, verdict),
                Err(error) => (Vec::new(), Err(error.downcast::<Error>()?)),
            };
            match verdict {
                Err(damage @ Error::Damaged { .. }) => indexes.damage.push(damage),
                other => other?,
            }
            indexes.chapters.push(chapters);
        }
        Ok(indexes)
    }

    pub fn history(&self, until: Option<Until>) -> History {
        History::new(&self.chapters, until)
    }

    /// Says what is damaged. It comes after the output, where it is seen.
    pub fn conclude(&self) -> Answer {
        self.damage.iter().for_each(|damage| eprintln!("error: {damage}"));
        if !self.damage.is_empty() {
            eprintln!("Everything before the damage was read.");
        }
        Answer::yes_if(self.damage.is_empty())
    }

    pub fn is_live(&self) -> bool {
        self.journals.iter().any(|journal| journal_source::url(journal).is_some())
    }

    /// Asks running controllers for news. Gives whether there was any, and the failure of each that did not answer.
    pub fn refresh(&mut self) -> (bool, Vec<anyhow::Error>) {
        let journals = self.journals.iter().zip(&mut self.chapters);
        let outcomes = journals.filter_map(|(journal, known)| Some(update(journal_source::url(journal)?, known)));
        let (news, failures): (Vec<_>, Vec<_>) = outcomes.partition(Result::is_ok);
        (news.into_iter().flatten().any(|news| news), failures.into_iter().filter_map(Result::err).collect())
    }
}

fn read(journal: &Path) -> anyhow::Result<Chapters> {
    if let Some(url) = journal_source::url(journal)
        && let Some(chapters) = fetch(url, 0)?
    {
        return Ok(Chapters { chapters, verdict: Ok(()) });
    }
    // The whole export also serves where the controller is of another version, or says where it is damaged.
    let reader = journal_source::open(journal)?;
    let _spinner = progress("reading the journal", None);
    Ok(Chapters::read(&reader, 0))
}

fn fetch(url: &str, from: Position) -> anyhow::Result<Option<Vec<Chapter>>> {
    let bytes = journal_source::get(url, &format!("/journal/index?from={from}"))?;
    Ok(bytes.and_then(|bytes| Chapter::decode_all(&bytes)))
}

fn update(url: &str, known: &mut Vec<Chapter>) -> anyhow::Result<bool> {
    let fetch = |from| fetch(url, from)?.with_context(|| format!("{url} serves no index that this version reads"));
    let end = |chapters: &[Chapter]| chapters.last().map(|chapter| chapter.last);
    let before = end(known);
    if let Some(open) = known.last_mut() {
        let mut later = fetch(open.first_position)?.into_iter();
        if later.next().is_some_and(|same| open.extend(same)) {
            known.extend(later);
            return Ok(end(known) != before);
        }
    }
    // The controller has started over with another journal. What is known of the old one stays.
    let mut fresh = fetch(0)?;
    fresh.retain(|chapter| !known.iter().any(|old| old.is_same_span(chapter)));
    known.extend(fresh);
    Ok(end(known) != before)
}
