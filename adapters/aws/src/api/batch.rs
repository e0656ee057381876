//! Turns requests about single instances into calls about many.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use futures::future::join_all;
use tokio::sync::{mpsc, oneshot};

use crate::meter::report;

/// How long the first request waits for company.
const GATHERING: Duration = Duration::from_millis(100);

pub(crate) struct Batcher<T> {
    requests: mpsc::UnboundedSender<(String, oneshot::Sender<T>)>,
}

impl<T: Clone + Send + 'static> Batcher<T> {
    /// `serve` is given at most `most` distinct keys, and answers by key.
    pub fn start<F>(name: &'static str, most: usize, serve: impl Fn(Vec<String>) -> F + Send + 'static) -> Self
    where
        F: Future<Output = BTreeMap<String, T>> + Send + 'static,
    {
        let (requests, mut queue) = mpsc::unbounded_channel::<(String, oneshot::Sender<T>)>();
        tokio::spawn(async move {
            while let Some(first) = queue.recv().await {
                let opened = Instant::now();
                if queue.len() + 1 < most {
                    tokio::time::sleep(GATHERING).await;
                }
                let others = std::iter::from_fn(|| queue.try_recv().ok());
                let mut waiting = BTreeMap::<_, Vec<oneshot::Sender<T>>>::new();
                for (key, reply) in std::iter::once(first).chain(others).filter(|(_, it)| !it.is_closed()).take(most) {
                    waiting.entry(key).or_default().push(reply);
                }
                if waiting.is_empty() {
                    continue;
                }
                let labels = [("batcher", name)];
                report("karpenter_cloudprovider_batcher_batch_size", &labels, waiting.len() as f64);
                report("karpenter_cloudprovider_batcher_batch_time_seconds", &labels, opened.elapsed().as_secs_f64());
                let answers = serve(waiting.keys().cloned().collect());
                tokio::spawn(async move {
                    // A leader that has lost its lease drops its callers, and their call must not go out after them.
                    let abandoned = join_all(waiting.values_mut().flatten().map(|reply| reply.closed()));
                    let answers = tokio::select! {
                        biased;
                        _ = abandoned => return,
                        answers = answers => answers,
                    };
                    for (key, answer) in answers {
                        waiting.remove(&key).into_iter().flatten().for_each(|reply| _ = reply.send(answer.clone()));
                    }
                });
            }
        });
        Self { requests }
    }

    /// `None` if the batch gave no answer for this key.
    pub async fn ask(&self, key: &str) -> Option<T> {
        let (reply, answer) = oneshot::channel();
        self.requests.send((key.to_owned(), reply)).ok()?;
        answer.await.ok()
    }
}
