//! Reads the interruption queue.

use std::sync::Arc;
use std::time::Duration;

use aws_sdk_sqs::types::{Message, MessageSystemAttributeName::SentTimestamp};
use tenon_actors::message::{Fact, Interruption};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::{claim_of, event};
use crate::api::{Action, Api, AwsError, Cause, backoff};
use crate::cluster::snapshot;
use crate::meter::report;
use crate::provider::Core;

/// How long a message stays in the queue for its claim to show that the warning was heard. A crash before then
/// leaves it for the next leader.
const UPTAKE: Duration = Duration::from_secs(10);
const MOST_IN_HAND: usize = 1000;

pub(crate) async fn queue_url(api: &Api, name: &str) -> Result<String, AwsError> {
    let request = api.sqs.get_queue_url().queue_name(name);
    let url = api.call(Action::GetQueueUrl, || request.clone().send()).await?.queue_url;
    url.ok_or_else(|| AwsError::new(Action::GetQueueUrl, Cause::Unknown, "the reply is empty"))
}

fn message_type(kind: Interruption) -> &'static str {
    match kind {
        Interruption::Spot => "spot_interrupted",
        Interruption::Rebalance => "rebalance_recommendation",
        Interruption::Stopping => "instance_stopped",
        Interruption::Terminating => "instance_terminated",
        Interruption::ReservationEnding => "capacity_reservation_interrupted",
        Interruption::ScheduledChange => "scheduled_change",
        Interruption::StatusCheckFailed => "instance_status_failure",
    }
}

impl Core {
    /// Never ends.
    pub(crate) async fn follow_queue(self: &Arc<Self>, name: &str, facts: &mpsc::Sender<Fact>) {
        let (mut failures, mut known_url, mut in_hand) = (0, None, JoinSet::new());
        loop {
            while in_hand.try_join_next().is_some() {}
            if in_hand.len() >= MOST_IN_HAND {
                in_hand.join_next().await;
            }
            match self.receive(name, known_url.take()).await {
                Ok((url, messages)) => {
                    for message in messages {
                        in_hand.spawn(self.clone().handle(url.clone(), message, facts.clone()));
                    }
                    (failures, known_url) = (0, Some(url));
                }
                Err(error) => {
                    tracing::error!(queue = name, %error, remedy = error.remedy(), "failed reading the interruption queue");
                    failures += 1;
                    sleep(backoff(failures + 1)).await;
                }
            }
        }
    }

    async fn receive(&self, name: &str, url: Option<String>) -> Result<(String, Vec<Message>), AwsError> {
        let url = match url {
            Some(url) => url,
            None => queue_url(&self.api, name).await?,
        };
        let request = self.api.sqs.receive_message().queue_url(&url).message_system_attribute_names(SentTimestamp);
        let request = request.max_number_of_messages(10).wait_time_seconds(20).visibility_timeout(20);
        let reply = self.api.call(Action::ReceiveMessage, || request.clone().send()).await?;
        Ok((url, reply.messages.unwrap_or_default()))
    }

    async fn handle(self: Arc<Self>, url: String, message: Message, facts: mpsc::Sender<Fact>) {
        let notice = event::read(message.body().unwrap_or_default());
        let kind = notice.as_ref().ok().and_then(Option::as_ref).map_or("no_op", |(kind, _)| message_type(*kind));
        report("karpenter_interruption_received_messages_total", &[("message_type", kind)], 1.);
        if let Some(sent) = message.attributes().and_then(|all| all.get(&SentTimestamp)?.parse::<i64>().ok()) {
            let waited = crate::now().0.saturating_sub(sent).max(0);
            report("karpenter_interruption_message_queue_duration_seconds", &[], waited as f64 / 1000.);
        }
        let heard = match notice {
            Ok(Some((kind, ids))) => self.announce(kind, &ids, &facts).await.is_some(),
            Ok(None) => true,
            Err(error) => {
                tracing::warn!(id = message.message_id(), %error, "dropping a malformed message of the interruption queue");
                true
            }
        };
        if heard {
            let request = self.api.sqs.delete_message().queue_url(url).set_receipt_handle(message.receipt_handle);
            match self.api.call(Action::DeleteMessage, || request.clone().send()).await {
                Ok(_) => report("karpenter_interruption_deleted_messages_total", &[], 1.),
                Err(error) => tracing::error!(%error, "failed deleting a message of the interruption queue"),
            }
        }
    }

    /// `None` if the message must come again.
    async fn announce(&self, kind: Interruption, ids: &[String], facts: &mpsc::Sender<Fact>) -> Option<()> {
        let claims = snapshot(self.cluster.claims()).await?;
        let mut settled = true;
        for id in ids {
            let Some(claim) = claim_of(&claims, id) else {
                // One of ours may have been launched a moment ago. Any other is none of this cluster's business.
                settled &= kind == Interruption::Terminating || !self.instances.knows(id);
                continue;
            };
            facts.send(Fact::Interrupted { provider_id: claim.status.provider_id.clone()?, kind }).await.ok()?;
        }
        if kind != Interruption::Rebalance {
            let mut mirror = self.cluster.claims();
            let leaving = mirror.wait_for(|claims| {
                ids.iter().filter_map(|id| claim_of(claims.as_ref()?, id)).all(|claim| claim.meta.deleted.is_some())
            });
            // Until then the warning is only in memory.
            settled &= timeout(UPTAKE, leaving).await.is_ok();
        }
        settled.then_some(())
    }
}
