//! The watch of one kind.

use std::time::Duration;

use tenon_actors::message::Fact;
use tenon_model::{Change, Kind};
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep, timeout_at};

use super::mirror::Mirror;
use super::{AccessError, PodDetails, is_optional};
use crate::live::api::Api;
use crate::live::error::ApiError;
use crate::live::list_watch::{Event, Selection};
use crate::live::raw::Resource;

const RIGHTS_POLL: Duration = Duration::from_secs(30);
/// How long the first sync waits for a watch to catch up. After that the kind is stale, and launches can begin.
const MAX_FIRST_CATCH_UP: Duration = Duration::from_secs(10);

pub(super) struct Follower {
    kind: Kind,
    mirror: Mirror,
    facts: mpsc::Sender<Fact>,
    details: Option<PodDetails>,
    first_sync: Option<oneshot::Sender<()>>,
    /// From the end of the first list until the first sync.
    sync_deadline: Option<Instant>,
    stale: bool,
    /// False while its CRD is absent, or the optional right to it.
    served: bool,
}

impl Follower {
    pub fn new(
        kind: Kind,
        facts: mpsc::Sender<Fact>,
        details: Option<PodDetails>,
        first_sync: oneshot::Sender<()>,
    ) -> Self {
        let (mirror, first_sync) = (Mirror::new(kind), Some(first_sync));
        Self { kind, mirror, facts, details, first_sync, sync_deadline: None, stale: false, served: true }
    }

    /// Ends when nobody takes facts any more.
    pub async fn run(mut self, api: Api, may_be_forbidden: bool) -> Option<()> {
        loop {
            self.follow(&api, may_be_forbidden).await?;
            if std::mem::replace(&mut self.served, false) {
                tracing::info!(kind = %self.kind, "may not watch this kind, so surgeSingleReplicas has no effect");
                self.mirror.begin_list();
                self.end_list().await?;
            }
            self.sync(false).await?;
            sleep(RIGHTS_POLL).await;
        }
    }

    /// Returns if the kind may be forbidden, and is.
    async fn follow(&mut self, api: &Api, may_be_forbidden: bool) -> Option<()> {
        let mut events = api.watch(Resource::Of(self.kind), Selection::default());
        loop {
            let event = match self.sync_deadline {
                Some(deadline) => timeout_at(deadline, events.next()).await.ok(),
                None => Some(events.next().await),
            };
            let Some(event) = event else {
                self.sync(true).await?;
                continue;
            };
            let event = event?;
            self.details.iter().for_each(|details| details.follow(&event));
            match event {
                Event::ListBegan => self.mirror.begin_list(),
                Event::Listed(object) => self.mirror.list(&object),
                Event::ListEnded => {
                    self.served = true;
                    self.end_list().await?;
                    if self.first_sync.is_some() {
                        self.sync_deadline.get_or_insert(Instant::now() + MAX_FIRST_CATCH_UP);
                    }
                }
                Event::Put(object) => report(&self.facts, self.mirror.put(&object)).await?,
                Event::Deleted(object) => report(&self.facts, self.mirror.remove(&object)).await?,
                Event::Behind => self.set_stale(self.first_sync.is_none()).await?,
                Event::CaughtUp => self.sync(false).await?,
                Event::Failed(error) if may_be_forbidden && error.code() == Some(403) => return Some(()),
                Event::Failed(error) => self.fail(&error).await?,
            }
        }
    }

    async fn fail(&mut self, error: &ApiError) -> Option<()> {
        let (kind, no_crd) = (self.kind, error.code() == Some(404));
        let was_served = std::mem::replace(&mut self.served, !no_crd);
        // An API server that is starting may not serve a CRD yet. Only a list that succeeds removes objects.
        if no_crd && is_optional(kind) && self.mirror.is_empty() {
            if self.first_sync.is_some() {
                self.mirror.begin_list();
                self.end_list().await?;
            }
            return self.sync(false).await;
        }
        self.set_stale(self.first_sync.is_none()).await?;
        match error.code() {
            Some(410) => tracing::info!(%kind, "watch expired"),
            Some(429) => tracing::info!(%kind, %error, "watch throttled"),
            Some(404) if was_served => {
                tracing::error!(%kind, error = %AccessError::MissingCrd(kind), "failed watching")
            }
            Some(404) => {}
            _ => tracing::error!(%kind, %error, "failed watching"),
        }
        Some(())
    }

    /// Says how the kind stands, and stops holding up the first sync.
    async fn sync(&mut self, stale: bool) -> Option<()> {
        self.set_stale(stale).await?;
        self.sync_deadline = None;
        self.first_sync.take().map(|synced| synced.send(()));
        Some(())
    }

    async fn end_list(&mut self) -> Option<()> {
        report(&self.facts, self.mirror.end_list()).await?;
        self.facts.send(Fact::Listed(self.kind)).await.ok()
    }

    async fn set_stale(&mut self, stale: bool) -> Option<()> {
        if std::mem::replace(&mut self.stale, stale) == stale {
            return Some(());
        }
        if !stale {
            tracing::info!(kind = %self.kind, "watch restored");
        }
        self.facts.send(if stale { Fact::Stale(self.kind) } else { Fact::Fresh(self.kind) }).await.ok()
    }
}

async fn report(facts: &mpsc::Sender<Fact>, changes: Vec<Change>) -> Option<()> {
    for change in changes {
        facts.send(Fact::Observed(change)).await.ok()?;
    }
    Some(())
}
