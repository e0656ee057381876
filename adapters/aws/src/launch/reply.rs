//! What CreateFleet's answer comes to. It is HTTP 200 even when nothing was launched.

use std::collections::BTreeSet;

use aws_sdk_ec2::operation::create_fleet::CreateFleetOutput;
use aws_sdk_ec2::types::{CreateFleetError, PlacementStrategy};
use tenon_actors::message::{Instance, Launch, Outcome, Site};
use tenon_model::keys;

use super::errors::Findings;
use super::room::Hold;
use super::template::reservation_labels;
use super::{Attempt, Order, choice};
use crate::api::{AwsError, Cause, backoff};
use crate::instances::provider_id;
use crate::now;
use crate::provider::Core;

/// About six seconds of asking which partition EC2 chose.
const PARTITION_LOOKS: u32 = 6;

/// Whether the fleet launched nothing, and such an error is among the reasons.
pub(super) fn failed_with(reply: &CreateFleetOutput, is_meant: fn(&CreateFleetError) -> bool) -> bool {
    reply.instances().iter().all(|started| started.instance_ids().is_empty()) && reply.errors().iter().any(is_meant)
}

pub(super) fn is_throttling(error: &CreateFleetError) -> bool {
    Cause::of(400, error.error_code().unwrap_or_default()) == Cause::Throttled
}

pub(super) fn is_server_error(error: &CreateFleetError) -> bool {
    matches!(error.error_code(), Some("InternalError" | "InternalFailure" | "ServiceUnavailable" | "Unavailable"))
}

impl Core {
    pub(super) async fn read_reply(
        &self,
        launch: &Launch,
        order: &Order,
        hold: &Hold<'_>,
        reply: CreateFleetOutput,
    ) -> Attempt {
        let findings = self.mark_errors(order, reply.errors()).await;
        let started = reply.instances().iter().find_map(|it| Some((it, it.instance_ids().first()?)));
        let Some((started, id)) = started else {
            let code = |error: &CreateFleetError| error.error_code().unwrap_or_default().to_owned();
            let causes =
                reply.errors().iter().map(|it| format!("{}: {}", code(it), it.error_message().unwrap_or_default()));
            let causes: Vec<_> = causes.collect::<BTreeSet<_>>().into_iter().take(3).collect();
            let causes = causes.iter().filter_map(|cause| cause.split(" Encoded authorization failure message").next());
            let cause = format!("ec2:CreateFleet: {}", causes.collect::<Vec<_>>().join("; "));
            if reply.errors().is_empty() {
                return Attempt::Spent("ec2:CreateFleet: the reply has neither an instance nor an error".into());
            }
            if reply.errors().iter().any(is_server_error) {
                return Attempt::Settled(Outcome::Refused(cause.into()));
            }
            return Attempt::Settled(self.failure(launch, order, findings, cause));
        };

        let pools = order.fleet.pools_of(started.launch_template_and_overrides());
        let pools: Vec<_> =
            pools.filter(|pool| started.instance_type().is_none_or(|it| *it.as_str() == *pool.instance_type)).collect();
        let [pool] = pools[..] else {
            return Attempt::Spent(format!("ec2:CreateFleet: the reply does not say what {id} is"));
        };
        hold.spend(&pool.subnet);
        let annotations = [
            (keys::INSTANCE_PROFILE, order.class.profile.as_deref()),
            (keys::CLUSTER_CA_HASH, order.class.cluster.ca_hash.as_deref()),
        ];
        let mut site = Site {
            annotations: annotations.into_iter().filter_map(|(key, value)| Some((key.into(), value?.into()))).collect(),
            subnet: pool.subnet.as_str().into(),
            security_groups: order.class.security_groups.join(",").into(),
            ..Site::default()
        };
        if let Some((reservation, kind)) = &pool.reservation {
            hold.spend(reservation);
            site.labels = reservation_labels(reservation, *kind);
        }
        let partitioned =
            order.class.placement_group.as_ref().is_some_and(|it| it.strategy == PlacementStrategy::Partition);
        if partitioned && !launch.labels.contains_key(keys::PARTITION) {
            site.labels
                .extend(self.partition_of(id).await.map(|number| (keys::PARTITION.into(), number.to_string().into())));
        }
        let instance = Instance {
            provider_id: provider_id(&pool.zone, id),
            offering: order.fleet.offering(pool),
            image_id: pool.image.clone(),
            claim_uid: launch.claim.uid.clone(),
            launched: now(),
            shutting_down: false,
            site,
        };
        self.instances.note_launch(id, instance.launched);
        Attempt::Settled(Outcome::Launched { instance, unavailable: findings.unavailable })
    }

    /// The call as a whole failed.
    pub(super) async fn read_error(&self, launch: &Launch, order: &Order, error: &AwsError) -> Attempt {
        let findings = self.mark_errors(order, &self.attribute(&order.fleet, error).await).await;
        match error.cause {
            Cause::Unknown if !findings.needs_other_offerings => Attempt::Unanswered(error.to_string()),
            _ if error.code == "IdempotentParameterMismatch" => Attempt::Spent(error.to_string()),
            _ => Attempt::NotMade(self.failure(launch, order, findings, error.to_string())),
        }
    }

    /// A refusal keeps the claim for another attempt, and a lack of capacity has its pods planned again.
    fn failure(&self, launch: &Launch, order: &Order, findings: Findings, cause: String) -> Outcome {
        let falls_back = || findings.hit_quota && choice::falls_back(launch, &self.exclusions.of(&order.class));
        if !findings.needs_other_offerings || falls_back() {
            return Outcome::Refused(cause.into());
        }
        tracing::warn!(NodeClaim = %launch.claim.name, error = cause, "the fleet launched nothing");
        Outcome::NoCapacity { unavailable: findings.unavailable }
    }

    async fn partition_of(&self, id: &str) -> Option<i32> {
        for look in 0..PARTITION_LOOKS {
            tokio::time::sleep(backoff(look.min(3))).await;
            if let Ok(Some(listed)) = self.instances.describe(id).await {
                return listed.placement()?.partition_number();
            }
        }
        None
    }
}
