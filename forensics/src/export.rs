//! Exports that are not a copy of a journal's bytes: a range, an anonymized one, or what comes before damage.

use std::path::Path;

use tenon_actors::index::index_span;
use tenon_actors::message::{Position, Record};
use tenon_actors::{FORMAT_VERSION, LOGIC_VERSION, Rerun};
use tenon_journal::{Composer, Error, Identity, Reader};

use crate::anonymize::{Anonymizer, Census, Homonyms, RewriteError};
use crate::range::{Piece, Range, Start};

/// No release has it, so a span that names it is previewed.
const UNKNOWN_LOGIC: u32 = 0;

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ExportError {
    #[error(transparent)]
    Journal(#[from] Error),
    #[error("the journal has no record in that range, apart from any that retention has archived")]
    Empty,
    #[error("cannot anonymize the journal: {0}")]
    Rewrite(#[from] RewriteError),
}

#[derive(Debug, Default)]
pub struct Exported {
    pub spans: usize,
    /// Those of them that another version wrote, which a replay only previews.
    pub previewed_spans: usize,
    pub records: u64,
    /// Of the first and the last record, archived ones aside.
    pub positions: Option<(Position, Position)>,
    /// Where the replay of an anonymized export first differs.
    pub diverged_at: Option<Position>,
    /// Objects' names that an anonymized export keeps, because they are Tenon's own words too.
    pub kept_names: Vec<String>,
    /// Why the export ends early.
    pub damage: Option<Error>,
}

/// The file appears whole or not at all.
pub fn export(reader: &Reader, to: &Path, range: Range, anonymize: bool) -> Result<Exported, ExportError> {
    let mut draft = if anonymize { anonymized(reader, to, range)? } else { Draft::write(reader, to, range, None)? };
    if draft.exported.spans == 0 {
        return Err(draft.exported.damage.take().map_or(ExportError::Empty, ExportError::Journal));
    }
    draft.composer.finish()?;
    // An index comes before its span in the file, so it takes a second pass.
    let written = Reader::open(to, FORMAT_VERSION)?;
    written.export_indexed(to, |span| {
        let (chapter, verdict) = index_span(span);
        verdict.ok().map(|()| chapter.encode())
    })?;
    Ok(draft.exported)
}

fn anonymized(reader: &Reader, to: &Path, range: Range) -> Result<Draft, ExportError> {
    let mut census = Census::default();
    until_damage(range.walk(reader, |piece| match piece {
        Piece::Archived(record) => Ok(census.read_archived(&record)?),
        Piece::Record(record) => Ok(census.read_record(&record)?),
        Piece::Span { start: Start::State(state), .. } => Ok(census.read_state(&state)?),
        Piece::Span { start: Start::Foreign { snapshot, .. }, .. } => Ok(census.read_foreign(&snapshot)?),
    }))?;
    let strict = Draft::write(reader, to, range, Some(census.anonymizer(Homonyms::Hide)))?;
    let Some(diverged_at) = strict.exported.diverged_at.filter(|_| census.has_homonyms()) else { return Ok(strict) };
    let lenient = Draft::write(reader, to, range, Some(census.anonymizer(Homonyms::Keep)))?;
    Ok(if lenient.exported.diverged_at.is_none_or(|later| later > diverged_at) { lenient } else { strict })
}

fn until_damage(walked: Result<(), ExportError>) -> Result<Option<Error>, ExportError> {
    match walked {
        Err(ExportError::Journal(damage @ Error::Damaged { .. })) => Ok(Some(damage)),
        other => other.map(|()| None),
    }
}

struct Draft {
    composer: Composer,
    anonymizer: Option<Anonymizer>,
    /// Decides an anonymized span again as it is written.
    rerun: Option<Rerun>,
    has_archive: bool,
    exported: Exported,
}

impl Draft {
    fn write(reader: &Reader, to: &Path, range: Range, anonymizer: Option<Anonymizer>) -> Result<Self, ExportError> {
        let composer = Composer::create(to, FORMAT_VERSION, LOGIC_VERSION)?;
        let kept_names = anonymizer.as_ref().map(Anonymizer::kept_names).unwrap_or_default();
        let exported = Exported { kept_names, ..Exported::default() };
        let mut draft = Self { composer, anonymizer, rerun: None, has_archive: false, exported };
        draft.exported.damage = until_damage(range.walk(reader, |piece| match piece {
            Piece::Archived(record) => draft.archive(record),
            Piece::Span { position, start } => draft.begin_span(position, start),
            Piece::Record(record) => draft.append(record),
        }))?;
        Ok(draft)
    }

    fn archive(&mut self, record: Record) -> Result<(), ExportError> {
        if !std::mem::replace(&mut self.has_archive, true) {
            self.composer.begin_archive(&tenon_actors::identity(), record.position)?;
        }
        let record = self.anonymizer.as_mut().map(|it| it.rewrite(&record)).transpose()?.unwrap_or(record);
        Ok(self.composer.append(&record)?)
    }

    /// Everything is written with the present types, so the head names the present schema, whatever the original's did.
    fn begin_span(&mut self, position: Position, start: Start) -> Result<(), ExportError> {
        self.exported.spans += 1;
        self.rerun = None;
        let identity = tenon_actors::identity();
        match (start, &mut self.anonymizer) {
            (Start::State(state), None) => self.composer.begin_span(&identity, position, &state.stored())?,
            (Start::State(state), Some(anonymizer)) => {
                let state = anonymizer.rewrite(&*state)?;
                self.composer.begin_span(&identity, position, &state.stored())?;
                self.rerun = Some(Rerun::new(state));
            }
            (Start::Foreign { snapshot, logic }, anonymizer) => {
                self.exported.previewed_spans += 1;
                let snapshot = anonymizer.as_mut().map(|it| it.rewrite(&*snapshot)).transpose()?.unwrap_or(*snapshot);
                let logic = if logic == LOGIC_VERSION { UNKNOWN_LOGIC } else { logic };
                self.composer.begin_span(&Identity { logic, ..identity }, position, &snapshot)?;
            }
        }
        Ok(())
    }

    fn append(&mut self, mut record: Record) -> Result<(), ExportError> {
        if let Some(anonymizer) = &mut self.anonymizer {
            record = anonymizer.rewrite(&record)?;
            if let Some(divergence) = self.rerun.as_mut().and_then(|rerun| rerun.compare(&record)) {
                match divergence.recorded.zip(divergence.replayed) {
                    Some((ours, theirs)) if anonymizer.adopt_wording(&ours, &theirs)? => record.message = theirs,
                    _ => {
                        self.exported.diverged_at.get_or_insert(record.position);
                        self.rerun = None;
                    }
                }
            }
        }
        self.composer.append(&record)?;
        self.exported.records += 1;
        self.exported.positions.get_or_insert((record.position, record.position)).1 = record.position;
        if let Some(rerun) = &mut self.rerun {
            rerun.feed(record);
        }
        Ok(())
    }
}
