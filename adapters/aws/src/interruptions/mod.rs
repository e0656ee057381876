//! Warnings that an instance is about to go: from the queue, from status checks, and from reservations that end.

mod event;
mod queue;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use aws_sdk_ec2::types::{InstanceStatus, InstanceStatusEvent, InstanceStatusSummary, StatusType};
use tenon_actors::message::{Fact, Interruption};
use tenon_model::{Claim, Duration, Name, keys};
use tokio::sync::mpsc;

use crate::api::{Action, AwsError, Cause, filter};
use crate::cluster::snapshot;
use crate::instances::instance_of;
use crate::meter::report;
use crate::provider::Core;
use crate::{now, timestamp};
pub(crate) use queue::queue_url;

const CHECK_INTERVAL: std::time::Duration = std::time::Duration::from_secs(60);
/// Older roles lack the permission, which is then said now and again.
const DENIED_INTERVAL: std::time::Duration = std::time::Duration::from_secs(30 * 60);
const IMPAIRED_FOR: Duration = Duration::minutes(2);
const EVENTS: [&str; 5] =
    ["instance-reboot", "instance-retirement", "instance-stop", "system-reboot", "system-maintenance"];

fn claim_of<'a>(claims: &'a BTreeMap<Name, Arc<Claim>>, id: &str) -> Option<&'a Arc<Claim>> {
    claims.values().find(|claim| instance_of(claim) == Some(id))
}

impl Core {
    /// Ends only when nobody takes facts any more.
    pub(crate) async fn follow_health(&self, facts: &mpsc::Sender<Fact>) -> Option<()> {
        let mut statuses_due = std::time::Instant::now();
        let mut told = Vec::new();
        loop {
            let claims = snapshot(self.cluster.claims()).await?;
            let mut warnings = self.ending_reservations(&claims);
            if statuses_due <= std::time::Instant::now() && claims.values().any(|claim| claim.is_launched()) {
                match self.failing_instances().await {
                    Ok(failing) => {
                        warnings.extend(
                            failing.iter().filter_map(|(id, kind)| Some((claim_of(&claims, id)?.clone(), *kind))),
                        );
                    }
                    Err(error) => {
                        tracing::error!(%error, remedy = error.remedy(), "failed reading status checks");
                        if error.cause == Cause::Denied {
                            statuses_due = std::time::Instant::now() + DENIED_INTERVAL;
                        }
                    }
                }
            }
            let before = std::mem::take(&mut told);
            for (claim, kind) in warnings {
                let Some(provider_id) = claim.status.provider_id.clone() else { continue };
                let fact = Fact::Interrupted { provider_id, kind };
                if kind != Interruption::ReservationEnding && !before.contains(&fact) {
                    let category = if kind == Interruption::ScheduledChange { "EventStatus" } else { "InstanceStatus" };
                    report("karpenter_interruption_instance_status_unhealthy_total", &[("category", category)], 1.);
                }
                if claim.meta.deleted.is_none() && !self.config.dry_run || !before.contains(&fact) {
                    facts.send(fact.clone()).await.ok()?;
                }
                told.push(fact);
            }
            tokio::time::sleep(CHECK_INTERVAL.min(self.config.subnet_refresh)).await;
        }
    }

    fn ending_reservations(&self, claims: &BTreeMap<Name, Arc<Claim>>) -> Vec<(Arc<Claim>, Interruption)> {
        let classes = self.classes.all();
        let reservations = classes.iter().flat_map(|class| &class.reservations);
        let ending: BTreeSet<_> = reservations.filter(|it| it.is_expiring()).map(|it| &*it.id).collect();
        let on_one = |claim: &&Arc<Claim>| claim.meta.label(keys::RESERVATION_ID).is_some_and(|id| ending.contains(id));
        claims.values().filter(on_one).map(|claim| (claim.clone(), Interruption::ReservationEnding)).collect()
    }

    /// Of the whole region, since this call cannot filter by tag.
    async fn failing_instances(&self) -> Result<BTreeMap<String, Interruption>, AwsError> {
        let mut failing = BTreeMap::new();
        let failed = |check| filter(check, ["failed"]);
        for filter in
            [filter("event.code", EVENTS), failed("instance-status.reachability"), failed("system-status.reachability")]
        {
            let request = self.api.ec2.describe_instance_status().filters(filter).max_results(1000);
            let send = |token| request.clone().set_next_token(token).send();
            let action = Action::DescribeInstanceStatus;
            let statuses = self.api.pages(action, send, |page| (page.instance_statuses, page.next_token)).await?;
            failing.extend(statuses.iter().filter_map(|status| Some((status.instance_id.clone()?, trouble(status)?))));
        }
        Ok(failing)
    }
}

fn trouble(status: &InstanceStatus) -> Option<Interruption> {
    let has_failed = |summary: &InstanceStatusSummary| {
        let mut failed = summary.details().iter().filter(|it| it.status() == Some(&StatusType::Failed));
        failed.any(|it| it.impaired_since().is_some_and(|since| now() >= timestamp(since) + IMPAIRED_FOR))
    };
    if [status.instance_status(), status.system_status()].into_iter().flatten().any(has_failed) {
        return Some(Interruption::StatusCheckFailed);
    }
    // An event that is over stays listed for up to a week, with a mark on its description.
    let is_ahead = |event: &InstanceStatusEvent| {
        let description = event.description().unwrap_or_default();
        event.code().is_some_and(|code| EVENTS.contains(&code.as_str()))
            && !["[Completed]", "[Canceled]"].iter().any(|mark| description.starts_with(mark))
    };
    status.events().iter().any(is_ahead).then_some(Interruption::ScheduledChange)
}
