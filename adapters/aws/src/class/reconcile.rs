//! Keeps every class's status and finalizer up to date.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use tenon_model::Name;
use tokio::time::{Instant, sleep_until};

use super::resolve::{Memory, Mode, Resolution};
use super::status::{self, Fault};
use crate::api::{AwsError, Cause};
use crate::cluster::{ClassObject, ClusterInfo, snapshot};
use crate::provider::Core;

const DISCOVERY_INTERVAL: Duration = Duration::from_secs(300);
const RETRY: Duration = Duration::from_secs(15);
const DELETION_POLL: Duration = Duration::from_secs(3);

#[derive(Default)]
struct Tracked {
    /// The generation that was last worked on, which a deletion raises too.
    generation: i64,
    due: Option<Instant>,
    memory: Memory,
    logged: Option<Fault>,
}

type Discovery = Result<Arc<ClusterInfo>, Fault>;

impl Core {
    /// Ends only when the watch of the classes does.
    pub(crate) async fn reconcile_classes(&self) -> Option<()> {
        let mut mirror = self.cluster.classes();
        let mut tracked = BTreeMap::<Name, Tracked>::new();
        let mut discovery: Option<(Instant, Discovery)> = None;
        loop {
            let classes = mirror.wait_for(Option::is_some).await.ok()?.clone()?;
            self.classes.retain(|name| classes.contains_key(name));
            let mut before = std::mem::take(&mut tracked);
            let mut due = Vec::new();
            for object in classes.values() {
                let meta = &object.reduced.meta;
                let state = before.remove(&meta.uid).unwrap_or_default();
                if state.generation != meta.generation || state.due.is_none_or(|due| due <= Instant::now()) {
                    due.push((object, state));
                } else {
                    tracked.insert(meta.uid.clone(), state);
                }
            }
            if !due.is_empty() {
                let cluster = &self.rediscover(&mut discovery).await;
                let work = due.iter_mut().map(|(object, state)| self.reconcile(object, cluster, state));
                join_all(work.collect::<Vec<_>>()).await;
                tracked.extend(due.into_iter().map(|(object, state)| (object.reduced.meta.uid.clone(), state)));
            }
            let next = tracked.values().filter_map(|state| state.due).min();
            tokio::select! {
                changed = mirror.changed() => changed.ok()?,
                () = sleep_until(next.unwrap_or_else(|| Instant::now() + DISCOVERY_INTERVAL)) => {}
            }
        }
    }

    /// What was once discovered outlives a later failure.
    async fn rediscover(&self, last: &mut Option<(Instant, Discovery)>) -> Discovery {
        let known = last.as_ref().and_then(|(time, info)| Some((*time, info.clone().ok()?)));
        if let Some((_, info)) =
            known.clone().filter(|(time, it)| time.elapsed() < DISCOVERY_INTERVAL && it.eks_error.is_none())
        {
            return Ok(info);
        }
        let found = match (ClusterInfo::discover(&self.api, &self.config, &*self.cluster).await, known) {
            (Ok(info), Some((_, known))) if info.eks_error.is_some() && known.eks_error.is_none() => Ok(known),
            (Err(fault), Some((_, known))) => {
                tracing::warn!(error = fault.message, "failed discovering the cluster; what is known of it stays");
                Ok(known)
            }
            (found, _) => found.map(Arc::new),
        };
        last.insert((Instant::now(), found)).1.clone()
    }

    async fn reconcile(&self, object: &ClassObject, cluster: &Discovery, state: &mut Tracked) {
        let meta = &object.reduced.meta;
        let result = match meta.deleted {
            Some(_) => self.finalize(object).await,
            None => self.refresh(object, cluster, state).await,
        };
        let wait = result.unwrap_or_else(|error| {
            tracing::error!(EC2NodeClass = %meta.name, error, "failed reconciling the node class");
            RETRY
        });
        state.generation = meta.generation;
        state.due = Some(Instant::now() + wait.min(self.config.subnet_refresh).min(self.config.ami_refresh));
    }

    /// Gives the longest that the next visit may wait, as [`Self::finalize`] does.
    async fn refresh(
        &self,
        object: &ClassObject,
        cluster: &Discovery,
        state: &mut Tracked,
    ) -> Result<Duration, String> {
        let (meta, writes) = (&object.reduced.meta, !self.config.dry_run);
        if writes {
            self.cluster.set_finalizer(meta, true).await?;
        }
        let mode = if writes { Mode::Full } else { Mode::ReadOnly };
        let Resolution { status, verdicts, resolved } =
            Box::pin(self.resolve(object, cluster, &mut state.memory, mode)).await;
        let fault = status::first_fault(&verdicts);
        if std::mem::replace(&mut state.logged, fault.cloned()).as_ref() != fault {
            match fault {
                Some(Fault { reason, message, remedy, .. }) => {
                    tracing::error!(EC2NodeClass = %meta.name, reason, error = message, remedy, "failed resolving the node class");
                }
                None => tracing::info!(EC2NodeClass = %meta.name, "the node class is ready again"),
            }
        }
        if fault.is_some_and(|fault| fault.passing) && self.classes.is_ready(meta) {
            return Ok(RETRY);
        }
        // The status comes first: a node launched from an image that it does not list yet would count as drifted.
        if writes {
            let fields = serde_json::to_value(&status).map_err(|error| error.to_string())?;
            self.cluster.set_status(meta, &fields, &status::conditions(&verdicts, &object.reduced.conditions)).await?;
        }
        self.classes.set(meta, resolved.ok_or_else(|| fault.map(|fault| fault.message.clone()).unwrap_or_default()));
        self.publish_catalog().await;
        Ok(if fault.is_some() { RETRY } else { Duration::MAX })
    }

    /// Lets a class go once its claims have, and takes its profiles and templates with it.
    async fn finalize(&self, object: &ClassObject) -> Result<Duration, String> {
        let class = &object.reduced.meta;
        self.classes.set(class, Err("it is being deleted".to_owned()));
        let claims = snapshot(self.cluster.claims()).await.ok_or("the claims are not watched")?;
        if self.config.dry_run || claims.values().any(|claim| claim.spec.node_class.name == class.name) {
            return Ok(DELETION_POLL);
        }
        // A denial would be the same the next time, and must not hold the class for ever.
        let unless_denied = |result: Result<(), AwsError>| match result {
            Err(error) if error.cause == Cause::Denied => {
                let remedy = error.remedy();
                tracing::warn!(EC2NodeClass = %class.name, %error, remedy, "leaving what a deleted class had in AWS");
                Ok(())
            }
            other => other.map_err(|error| error.to_string()),
        };
        if !self.config.isolated_vpc {
            // Another class may name one of these as its instanceProfile.
            let in_use = self.profiles_of_classes(Some(class)).await.ok_or("the classes are not watched")?;
            unless_denied(self.delete_profiles_of(object, &in_use).await)?;
        }
        unless_denied(self.templates.delete_those_of(&class.name).await)?;
        self.cluster.set_finalizer(class, false).await.map(|()| Duration::MAX)
    }

    async fn delete_profiles_of(&self, class: &ClassObject, in_use: &BTreeSet<String>) -> Result<(), AwsError> {
        for profile in self.profiles_made_for(class).await? {
            if !in_use.contains(profile.instance_profile_name()) {
                self.delete_profile(&profile).await?;
            }
        }
        Ok(())
    }
}
