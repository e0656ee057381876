//! A journal as the input of a simulation: the cluster at its start, and what happened that was not Tenon's doing.

mod demand;
mod fleet;
mod paces;
mod surroundings;

use std::collections::BTreeMap;
use std::sync::Arc;

use tenon_actors::message::{Fact, Interruption, Message, Position, Record};
use tenon_actors::{SpanStart, Until, ViewFold};
use tenon_journal::{Error, Reader};
use tenon_model::{
    CapacityType, Catalog, Change, Claim, ClusterView, Duration, Kind, Name, Node, Object, ObjectName, OwnerKind, Pod,
    Settings, Timestamp,
};

use crate::ec2::Shortage;
use crate::scenario::{Action, Controller, Manifest, PodTimes, Scenario, Step};
use crate::{Report, Simulation};
use demand::Demand;
pub(crate) use demand::unplaced;
use fleet::Fleet;
use paces::Paces;
use surroundings::Surroundings;

/// Something that a journal shows, for the simulated cluster to repeat.
#[derive(Clone, Debug)]
pub enum Recorded {
    Put(Object),
    Remove(Kind, ObjectName),
    /// One of Tenon's nodes that runs from the start, as old as it was.
    Host(Arc<Claim>, Arc<Node>),
    /// A workload, with those of its pods that exist from the start.
    Workload(Box<Controller>, Vec<Arc<Pod>>),
    /// How long the pods of a [workload](Pod::workload) take to start and to stop.
    Times(ObjectName, PodTimes),
    Scale(ObjectName, u32),
    End(OwnerKind, ObjectName),
    /// It hits a node of this capacity type if there is one, and by preference of this pool.
    Interruption(Interruption, CapacityType, Option<Name>),
    Shortage(Shortage),
    /// How long an instance takes from a terminate call until it is gone.
    Shutdown(Duration),
}

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum RecordingError {
    #[error(transparent)]
    Journal(#[from] Error),
    #[error("the journal ends before the controller had listed the cluster, so it shows no demand")]
    NeverSynced,
    #[error("the journal runs from {0} to {1}, and a what-if covers at most 366 days; end it with --until")]
    TooLong(Timestamp, Timestamp),
}

pub struct Recording {
    pub start: Timestamp,
    pub end: Timestamp,
    /// What happened, measured as a simulation measures it.
    pub report: Report,
    pub settings: Settings,
    pub catalog: Arc<Catalog>,
    /// The median from launch to Ready. `None` if no node booted.
    pub boot_time: Option<Duration>,
    /// The pods that are left out of the demand, because they only replaced displaced ones.
    pub replacements: usize,
    pub interruptions: usize,
    /// For how long no controller was watching.
    pub unwatched: Duration,
    /// Whether the settings or the catalogue changed later.
    pub setup_changed: bool,
    /// Why it ends early.
    pub damage: Option<Error>,
    /// In order of time.
    events: Vec<(Timestamp, Recorded)>,
}

impl Recording {
    pub fn read(reader: &Reader, until: Option<Until>, progress: impl FnMut(Position)) -> Result<Self, RecordingError> {
        let mut recorder = None;
        let damage = match Recorder::read(&mut recorder, reader, until, progress) {
            Err(damage @ Error::Damaged { .. }) if recorder.is_some() => Some(damage),
            other => other.map(|()| None)?,
        };
        let recorder = recorder.ok_or(RecordingError::NeverSynced)?;
        if recorder.now - recorder.start > Duration::minutes(366 * 24 * 60) {
            return Err(RecordingError::TooLong(recorder.start, recorder.now));
        }
        Ok(recorder.finish(damage))
    }

    /// Every version of every object besides pods and Tenon's nodes.
    pub fn objects(&self) -> impl Iterator<Item = &Object> {
        self.events.iter().filter_map(|(_, event)| if let Recorded::Put(object) = event { Some(object) } else { None })
    }

    /// The objects that are `given` exist from start to end. Recorded ones that are `left_out` never do. `edit` sees
    /// every object.
    pub fn simulation(
        &self,
        given: &[Object],
        left_out: impl Fn(&(Kind, ObjectName)) -> bool,
        edit: impl Fn(&mut Object),
    ) -> Simulation {
        let given = given.iter().map(|object| (self.start, Recorded::Put(object.clone())));
        let recorded = self.events.iter().filter(|(_, event)| match event {
            Recorded::Put(object) => !left_out(&object.key()),
            Recorded::Remove(kind, name) => !left_out(&(*kind, name.clone())),
            _ => true,
        });
        let (mut manifests, mut steps) = (Vec::new(), Vec::new());
        for (time, mut event) in given.chain(recorded.cloned()) {
            if let Recorded::Put(object) = &mut event {
                edit(object);
            }
            if time <= self.start && !matches!(event, Recorded::Interruption(..)) {
                manifests.push(Manifest::Recorded(event));
            } else {
                steps.push(Step { at: time - self.start, action: Action::Recorded(event) });
            }
        }
        let usual = Scenario::default();
        let (start, duration, boot_time) =
            (self.start, self.end - self.start, self.boot_time.unwrap_or(usual.boot_time));
        Simulation {
            manifests,
            scenario: Scenario { start, duration, boot_time, steps },
            // The what-if of a dry run shows what Tenon would have done in charge.
            settings: Settings { dry_run: false, ..self.settings.clone() },
            catalog: self.catalog.clone(),
            seed: 0,
            faults: crate::Faults::None,
            journal: None,
            retention: Default::default(),
        }
    }
}

fn as_pod(object: &Object) -> Option<&Pod> {
    if let Object::Pod(pod) = object { Some(pod) } else { None }
}

fn median(mut times: Vec<Duration>) -> Option<Duration> {
    times.sort_unstable();
    times.get(times.len() / 2).copied()
}

struct Recorder {
    start: Timestamp,
    now: Timestamp,
    settings: Arc<Settings>,
    catalog: Arc<Catalog>,
    setup_changed: bool,
    unwatched: Duration,
    /// It outlasts epochs, so that a new list shows what changed in between.
    known: BTreeMap<(Kind, ObjectName), Object>,
    demand: Demand,
    fleet: Fleet,
    paces: Paces,
    surroundings: Surroundings,
}

impl Recorder {
    fn read(
        recorder: &mut Option<Self>,
        reader: &Reader,
        until: Option<Until>,
        mut progress: impl FnMut(Position),
    ) -> Result<(), Error> {
        for span in reader.spans() {
            let span = span?;
            let records = span.records::<Record>();
            let mut fold = SpanStart::read(reader, &span)?.into_fold();
            let mut is_listed = false;
            for record in records {
                let record = record?;
                if until.is_some_and(|until| until.is_before(&record)) {
                    return Ok(());
                }
                progress(record.position);
                let is_new_list = record.message == Message::Fact(Fact::Synced);
                if is_new_list {
                    fold.fold(&record);
                }
                if fold.is_whole() {
                    let recorder = recorder.get_or_insert_with(|| Self::new(record.time, fold.view()));
                    if !std::mem::replace(&mut is_listed, true) {
                        recorder.relist(&record, fold.view());
                    }
                    recorder.hear(&record, &fold);
                }
                if !is_new_list {
                    fold.fold(&record);
                }
            }
        }
        Ok(())
    }

    fn new(start: Timestamp, view: &ClusterView) -> Self {
        Self {
            start,
            now: start,
            settings: view.settings.clone(),
            catalog: view.catalog.clone(),
            setup_changed: false,
            unwatched: Duration::ZERO,
            known: BTreeMap::new(),
            demand: Demand::new(start),
            fleet: Fleet::new(start, view),
            paces: Paces::default(),
            surroundings: Surroundings::default(),
        }
    }

    fn relist(&mut self, first: &Record, view: &ClusterView) {
        if matches!(first.message, Message::Fact(Fact::Synced) | Message::EpochOpened { .. }) {
            self.unwatched = Duration(self.unwatched.0.saturating_add((first.time - self.now).0.max(0)));
        }
        self.now = self.now.max(first.time);
        self.setup_changed |= view.settings != self.settings || view.catalog != self.catalog;
        let exists = |object: &Object| !matches!(object, Object::Claim(claim) if !claim.exists());
        let mut vanished = self.known.clone();
        view.objects().for_each(|object| _ = vanished.remove(&object.key()));
        vanished.into_keys().for_each(|(kind, name)| self.observe(&Change::Removed(kind, name), view));
        view.objects().filter(exists).for_each(|object| self.observe(&Change::Put(object), view));
    }

    fn hear(&mut self, record: &Record, fold: &ViewFold) {
        self.now = self.now.max(record.time);
        match &record.message {
            Message::Fact(Fact::Observed(change)) => self.observe(change, fold.view()),
            Message::Fact(Fact::CatalogChanged(_)) => self.setup_changed = true,
            _ => {
                self.demand.hear(record, fold.view());
                self.fleet.hear(self.now, record, fold.view());
            }
        }
    }

    fn observe(&mut self, change: &Change, view: &ClusterView) {
        let key = change.key();
        let (old, new) = match change {
            Change::Put(object) => (self.known.insert(key.clone(), object.clone()), Some(object)),
            Change::Removed(..) => (self.known.remove(&key), None),
        };
        self.paces.observe(self.now, old.as_ref().and_then(as_pod), new.and_then(as_pod));
        match (old.as_ref(), new) {
            (old, new) if old == new => {}
            (_, Some(Object::Pod(pod))) if !pod.belongs_to_node() => self.demand.put(self.now, pod, view),
            (Some(Object::Pod(pod)), None) => self.demand.remove(self.now, pod, view),
            (old, new) => {
                self.fleet.observe(self.now, old, new);
                self.surroundings.observe(self.now, old, new, view, &self.fleet);
            }
        }
    }

    fn finish(self, damage: Option<Error>) -> Recording {
        let mut report = self.fleet.report(self.now, &self.catalog, &self.known);
        self.demand.complete(&mut report, self.settings.dry_run);
        let times = self.paces.into_events().map(|times| (self.start, times));
        let (workloads, replacements) = self.demand.into_events(self.now);
        let (boot_time, interruptions) = (self.fleet.boot_time(), self.fleet.interruptions());
        let (mut events, daemons) = self.surroundings.into_events(&self.fleet);
        events.extend(self.fleet.into_events().into_iter().chain(times).chain(daemons).chain(workloads));
        // The sort is stable, so at the start nodes come before the pods on them.
        events.sort_by_key(|(time, _)| *time);
        Recording {
            start: self.start,
            end: self.now,
            report,
            settings: Arc::unwrap_or_clone(self.settings),
            catalog: self.catalog,
            boot_time,
            replacements,
            interruptions,
            unwatched: self.unwatched,
            setup_changed: self.setup_changed,
            damage,
            events,
        }
    }
}
