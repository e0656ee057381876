//! What CreateFleet's answer comes to. It is HTTP 200 even when nothing was launched.

use std::collections::BTreeSet;

use aws_sdk_ec2::operation::create_fleet::CreateFleetOutput;
use aws_sdk_ec2::types::{CreateFleetError, PlacementStrategy};
use tenon_actors::message::{Instance, Launch, Outcome, Site};
use tenon_model::{CapacityType, OfferingKey, keys};

use super::fleet::{NO_ADDRESSES, NO_SPOT_ROLE, is_lack_of_capacity};
use super::room::Hold;
use super::template::reservation_labels;
use super::{Attempt, Order};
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
    cause_of(error) == Cause::Throttled
}

pub(super) fn is_server_error(error: &CreateFleetError) -> bool {
    matches!(error.error_code(), Some("InternalError" | "InternalFailure" | "ServiceUnavailable" | "Unavailable"))
}

fn cause_of(error: &CreateFleetError) -> Cause {
    Cause::of(400, error.error_code().unwrap_or_default())
}

impl Core {
    pub(super) async fn read_reply(
        &self,
        launch: &Launch,
        order: &Order,
        hold: &Hold<'_>,
        reply: CreateFleetOutput,
    ) -> Attempt {
        let unavailable = self.mark_errors(order, reply.errors()).await;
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
            tracing::warn!(NodeClaim = %launch.claim.name, error = cause, "the fleet launched nothing");
            if reply.errors().iter().any(is_server_error) {
                return Attempt::Settled(Outcome::Refused(cause.into()));
            }
            // Other offerings would be throttled or denied just the same, so the claim stays and says why.
            let outcome = if unavailable.is_empty() || reply.errors().iter().any(|it| cause_of(it) != Cause::Rejected) {
                Outcome::Refused(cause.into())
            } else {
                Outcome::NoCapacity { unavailable }
            };
            return Attempt::Settled(outcome);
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
        Attempt::Settled(Outcome::Launched { instance, unavailable })
    }

    /// The call as a whole failed.
    pub(super) async fn read_error(&self, order: &Order, error: &AwsError) -> Attempt {
        let whole = [CreateFleetError::builder().error_code(&error.code).build()];
        let unavailable = self.mark_errors(order, &whole).await;
        match error.cause {
            Cause::Unknown if unavailable.is_empty() => Attempt::Unanswered(error.to_string()),
            _ if error.code == "IdempotentParameterMismatch" => Attempt::Spent(error.to_string()),
            _ if unavailable.is_empty() => Attempt::NotMade(Outcome::Refused(error.to_string().into())),
            _ => Attempt::NotMade(Outcome::NoCapacity { unavailable }),
        }
    }

    /// Learns from the errors, which a fleet that launched may have too. Gives the offerings that are out.
    async fn mark_errors(&self, order: &Order, errors: &[CreateFleetError]) -> Vec<OfferingKey> {
        let mut unavailable = BTreeSet::new();
        let mut room_changed = false;
        for error in errors {
            let code = error.error_code().unwrap_or_default();
            // The profile may have been deleted since it was last read.
            if let Some(profile) = order.class.profile.as_ref().filter(|_| code == "InvalidParameterValue") {
                self.profiles.forget(profile);
            }
            for pool in order.fleet.pools_of(error.launch_template_and_overrides()) {
                if code.starts_with("InvalidLaunchTemplate") {
                    self.templates.doubt(&pool.template);
                }
                if !is_lack_of_capacity(code) {
                    continue;
                }
                unavailable.insert(order.fleet.offering(pool));
                let used_up =
                    if code == NO_ADDRESSES { Some(&pool.subnet) } else { pool.reservation.as_ref().map(|(id, _)| id) };
                if let Some(id) = used_up {
                    self.room.report(id, 0);
                    room_changed = true;
                }
            }
        }
        if errors.iter().any(|error| error.error_code() == Some(NO_SPOT_ROLE)) {
            for listed in &self.catalog().types {
                let spot = listed.offerings.iter().filter(|it| it.capacity_type == CapacityType::Spot);
                unavailable.extend(spot.map(|it| listed.key_of(it)));
            }
        }
        if room_changed {
            self.publish_catalog().await;
        }
        unavailable.into_iter().collect()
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
