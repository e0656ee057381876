//! Keeps one task going for each watched object that needs something done.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use futures::StreamExt;
use futures::stream::BoxStream;
use kube::runtime::watcher::{self, Event};
use serde_json::Value;
use tokio::task::JoinHandle;

use crate::live::api::{ApiError, with_root_cause};
use crate::live::raw::{Raw, uid_of};

struct Task(JoinHandle<()>);

impl Drop for Task {
    fn drop(&mut self) {
        self.0.abort();
    }
}

/// `job_of` says what an object needs. A task is cancelled when that changes, or when the object goes.
pub(super) async fn supervise<Job: Clone + PartialEq, Work: Future<Output = ()> + Send + 'static>(
    mut events: BoxStream<'static, watcher::Result<Event<Raw>>>,
    job_of: impl Fn(&Value) -> Option<Job>,
    work: impl Fn(Job) -> Work,
) {
    let mut tasks: HashMap<String, (Job, Task)> = HashMap::new();
    let mut unlisted = HashSet::new();
    while let Some(event) = events.next().await {
        match event {
            Ok(Event::Init) => {
                // What was done may have been undone unseen.
                tasks.retain(|_, (_, task)| !task.0.is_finished());
                unlisted = tasks.keys().cloned().collect();
            }
            Ok(Event::InitDone) => tasks.retain(|uid, _| !unlisted.remove(uid)),
            Ok(Event::Apply(object) | Event::InitApply(object)) => {
                let uid = uid_of(&object.json);
                unlisted.remove(uid);
                match job_of(&object.json) {
                    Some(job) if tasks.get(uid).is_some_and(|(present, _)| *present == job) => {}
                    Some(job) => drop(tasks.insert(uid.into(), (job.clone(), Task(tokio::spawn(work(job)))))),
                    None => drop(tasks.remove(uid)),
                }
            }
            Ok(Event::Delete(object)) => drop(tasks.remove(uid_of(&object.json))),
            // The watch fell too far behind, and lists again by itself.
            Err(watcher::Error::WatchError(status)) if status.code == 410 => {}
            Err(error) => tracing::error!(error = with_root_cause(&error), "the simulator failed watching"),
        }
    }
}

/// Repeats a call until it succeeds. `None` if its object is gone.
pub(super) async fn persist<T, Call: Future<Output = Result<T, ApiError>>>(
    what: &str,
    call: impl Fn() -> Call,
) -> Option<T> {
    let mut pause = Duration::from_millis(250);
    loop {
        match call().await {
            Ok(answer) => return Some(answer),
            Err(ApiError::NotFound) => return None,
            Err(error) => tracing::error!(%error, "the simulator failed {what}"),
        }
        tokio::time::sleep(pause).await;
        pause = (pause * 2).min(Duration::from_secs(10));
    }
}
