//! The events that only comment on the records, and that no actor therefore needs to know of.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use tenon_actors::message::{ClusterEffect, Decision, Event, Message, Reason, Record};
use tenon_actors::ports::Cluster;
use tenon_model::{Claim, ClusterView, Duration, KeepCause, Kind, Meta, Name, Resources, Timestamp, keys};
use tokio::sync::mpsc;

const QUEUE: usize = 4096;
const REPEAT: Duration = Duration::minutes(1);

enum Job {
    Publish(Event),
    /// Too slow for the writer's thread.
    CheckPools(Box<ClusterView>),
}

pub struct Events {
    jobs: mpsc::Sender<Job>,
    /// By reason and UID: until when a repeat is left out.
    quiet: Mutex<HashMap<(&'static str, Name), Timestamp>>,
}

impl Events {
    /// Publishes in the background, one at a time, until it is dropped.
    pub fn start(cluster: Arc<dyn Cluster>) -> Self {
        let (jobs, mut queue) = mpsc::channel(QUEUE);
        tokio::spawn(async move {
            while let Some(job) = queue.recv().await {
                let events = match job {
                    Job::Publish(event) => vec![event],
                    Job::CheckPools(view) => {
                        tokio::task::spawn_blocking(move || pools_without_types(&view)).await.unwrap_or_default()
                    }
                };
                for event in events {
                    cluster.perform(&ClusterEffect::Publish(event)).await;
                }
            }
        });
        Self { jobs, quiet: Mutex::default() }
    }

    /// Events are a courtesy, so one that finds the queue full is dropped.
    pub fn publish(&self, event: Event) {
        _ = self.jobs.try_send(Job::Publish(event));
    }

    fn is_due(&self, reason: &'static str, uid: &Name, now: Timestamp) -> bool {
        let mut quiet = self.quiet.lock().unwrap_or_else(PoisonError::into_inner);
        if quiet.len() >= QUEUE {
            quiet.retain(|_, until| now < *until);
        }
        let key = (reason, uid.clone());
        let due = quiet.len() < QUEUE && quiet.get(&key).is_none_or(|until| now >= *until);
        if due {
            quiet.insert(key, now + REPEAT);
        }
        due
    }

    pub fn appended(&self, record: &Record, view: &ClusterView) {
        let Message::Decision(decision) = &record.message else { return };
        let on_pool = |pool: &Name, reason, message: &str| {
            let pool = view.pools.get(pool).filter(|pool| self.is_due(reason, &pool.meta.uid, record.time));
            pool.inspect(|pool| self.publish(event(Kind::NodePool, &pool.meta, false, reason, message)));
        };
        match decision {
            Decision::NodeKept {
                node, cause: KeepCause::Budget | KeepCause::Window | KeepCause::Rate, reason, ..
            } => {
                let pool = view.host_of_node(node).and_then(|host| host.pool());
                pool.inspect(|pool| on_pool(pool, "DisruptionBlocked", reason));
            }
            Decision::CommandStarted(command) if command.reason == Reason::Underutilized => {
                let message = format!("command {} consolidates {} node(s)", command.id, command.nodes.len());
                command.nodes.iter().for_each(|node| on_pool(&node.pool, "ConsolidationApproved", &message));
            }
            Decision::PodsWaiting { .. } if self.is_due("pools", &Name::default(), record.time) => {
                _ = self.jobs.try_send(Job::CheckPools(Box::new(view.clone())));
            }
            Decision::Initialized { claim, node, .. } => {
                let Some((claim, node)) = view.claims.get(claim).zip(view.nodes.get(node)) else { return };
                for (resource, _) in claim.requests.iter() {
                    let (found, expected) = (node.capacity.get(resource), claim.status.capacity.get(resource));
                    if (found as f64) < 0.9 * expected as f64 {
                        let [found, expected] = [found, expected].map(|it| Resources::format_amount(resource, it));
                        let message = format!("its Node has {found} {resource}, where {expected} was expected");
                        self.publish(event(Kind::NodeClaim, &claim.meta, true, "FailedConsistencyCheck", &message));
                    }
                }
            }
            _ => {}
        }
    }
}

fn event(kind: Kind, about: &Meta, warning: bool, reason: &str, message: &str) -> Event {
    Event { kind, about: about.into(), warning, reason: reason.into(), message: message.into() }
}

/// The pools that could not even launch a claim that asks for nothing.
fn pools_without_types(view: &ClusterView) -> Vec<Event> {
    let launchable = view.pools.values().filter(|pool| view.launchable(pool).is_ok());
    let barren = launchable.filter_map(|pool| {
        let mut meta = Meta { labels: pool.template_labels.clone(), ..Meta::default() };
        meta.labels.insert(keys::NODE_POOL.into(), pool.meta.name.clone());
        meta.labels.insert(keys::NODE_CLASS.into(), pool.template.node_class.name.clone());
        let claim = Claim { meta, spec: pool.template.clone(), ..Claim::default() };
        let why = tenon_planner::launch_options(view, &claim).err()?;
        Some(event(Kind::NodePool, &pool.meta, true, "NoCompatibleInstanceTypes", &why))
    });
    barren.collect()
}
