//! The watch of one kind.

use std::time::{Duration, Instant};

use futures::StreamExt;
use kube::runtime::watcher::{self, Event};
use tenon_actors::message::Fact;
use tenon_model::{Change, Kind};
use tokio::sync::{mpsc, oneshot};
use tokio::time::{sleep, timeout};

use super::mirror::Mirror;
use super::{AccessError, PodDetails, is_optional};
use crate::live::api::{Api, with_root_cause};
use crate::live::raw::Resource;

/// How often a CRD that is not installed is looked for.
const CRD_POLL: Duration = Duration::from_secs(3);
const RIGHTS_POLL: Duration = Duration::from_secs(30);
const FIRST_RETRY: Duration = Duration::from_millis(250);
const LONGEST_RETRY: Duration = Duration::from_secs(10);
/// A watch that lasted this long was healthy, and its next retry is quick again.
const HEALTHY_FOR: Duration = Duration::from_secs(60);
/// A page is held as parsed JSON, at about 50 kB a pod.
const PAGE_SIZE: u32 = 250;
const PAGE_TIMEOUT: Duration = Duration::from_secs(120);

pub(super) struct Follower {
    kind: Kind,
    mirror: Mirror,
    facts: mpsc::Sender<Fact>,
    details: Option<PodDetails>,
    first_list: Option<oneshot::Sender<()>>,
    stale: bool,
    /// False while its CRD is absent, or the optional right to it.
    served: bool,
}

enum Break {
    NoCrd,
    Expired,
    Forbidden(String),
    Failed(String),
}

impl From<watcher::Error> for Break {
    fn from(error: watcher::Error) -> Self {
        let code = match &error {
            watcher::Error::InitialListFailed(kube::Error::Api(status))
            | watcher::Error::WatchStartFailed(kube::Error::Api(status))
            | watcher::Error::WatchError(status) => Some(status.code),
            _ => None,
        };
        match code {
            Some(404) => Self::NoCrd,
            Some(403) => Self::Forbidden(with_root_cause(&error)),
            Some(410) => Self::Expired,
            _ => Self::Failed(with_root_cause(&error)),
        }
    }
}

impl Follower {
    pub fn new(
        kind: Kind,
        facts: mpsc::Sender<Fact>,
        details: Option<PodDetails>,
        first_list: oneshot::Sender<()>,
    ) -> Self {
        let (mirror, first_list) = (Mirror::new(kind), Some(first_list));
        Self { kind, mirror, facts, details, first_list, stale: false, served: true }
    }

    /// Ends when nobody takes facts any more. Every break leads to a new list, because a watch that merely resumes
    /// never says when it has caught up.
    pub async fn run(mut self, api: Api, may_be_forbidden: bool) -> Option<()> {
        let (kind, mut retry) = (self.kind, FIRST_RETRY);
        loop {
            let began = Instant::now();
            let cause = self.follow(&api).await?;
            if may_be_forbidden && matches!(cause, Break::Forbidden(_)) {
                if std::mem::replace(&mut self.served, false) {
                    tracing::info!(%kind, "may not watch this kind, so surgeSingleReplicas has no effect");
                    self.mirror.begin_list();
                    self.end_list().await?;
                }
                self.set_stale(false).await?;
                sleep(RIGHTS_POLL).await;
                continue;
            }
            // An API server that is starting may not serve a CRD yet. Only a list that succeeds removes objects.
            let absent = matches!(cause, Break::NoCrd) && is_optional(kind) && self.mirror.is_empty();
            if absent && self.first_list.is_some() {
                self.mirror.begin_list();
                self.end_list().await?;
            }
            self.set_stale(!absent && self.first_list.is_none()).await?;
            retry = if began.elapsed() > HEALTHY_FOR { FIRST_RETRY } else { LONGEST_RETRY.min(retry * 2) };
            match &cause {
                Break::Expired => tracing::info!(%kind, "watch expired"),
                Break::Failed(error) | Break::Forbidden(error) => tracing::error!(%kind, error, "failed watching"),
                Break::NoCrd if self.served && !absent => {
                    tracing::error!(%kind, error = %AccessError::MissingCrd(kind), "failed watching");
                }
                Break::NoCrd => {}
            }
            self.served = !matches!(cause, Break::NoCrd);
            sleep(if self.served { retry } else { CRD_POLL }).await;
        }
    }

    async fn follow(&mut self, api: &Api) -> Option<Break> {
        let config = watcher::Config::default().page_size(PAGE_SIZE);
        let mut events = api.watch(Resource::Of(self.kind), None, config);
        let mut patience = PAGE_TIMEOUT;
        loop {
            let event = match timeout(patience, events.next()).await {
                Ok(event) => event?,
                Err(_) => return Some(Break::Failed(format!("the list did not go on within {PAGE_TIMEOUT:?}"))),
            };
            if let (Some(details), Ok(event)) = (&self.details, &event) {
                details.follow(event);
            }
            match event {
                Ok(Event::Init) => self.mirror.begin_list(),
                Ok(Event::InitApply(object)) => self.mirror.list(&object.json),
                Ok(Event::InitDone) => {
                    (patience, self.served) = (Duration::MAX, true);
                    self.end_list().await?;
                    self.set_stale(false).await?;
                }
                Ok(Event::Apply(object)) => report(&self.facts, self.mirror.put(&object.json)).await?,
                Ok(Event::Delete(object)) => report(&self.facts, self.mirror.remove(&object.json)).await?,
                Err(error) => return Some(error.into()),
            }
        }
    }

    async fn end_list(&mut self) -> Option<()> {
        report(&self.facts, self.mirror.end_list()).await?;
        self.facts.send(Fact::Listed(self.kind)).await.ok()?;
        self.first_list.take().map(|listed| listed.send(()));
        Some(())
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
