//! Why a node is disrupted, why it is spared after all, and why the writer rejects a decision.

use tenon_model::reasons::FitFailure;
use tenon_model::{Duration, HostId, Name, ObjectName, UnhealthyCondition};

use super::keeping::{FailedCheck, KeepReason};
use super::launching::LimitExceeded;
use crate::DisruptionReason;

tenon_model::reasons! {
    /// What is the matter with a disrupted node.
    pub enum DisruptionDetail {
        /// The command's reason says all.
        None => "";
        /// The message of its `Drifted` condition.
        Drifted { message: Name } => "{message}";
        Expiring { expire_after: Duration } => "it is close to its expireAfter of {expire_after}";
        Expired { expire_after: Duration } => "it is older than its expireAfter of {expire_after}";
        RoomForPendingPods => "a larger node makes room for pending pods within the limits";
        OverLimit => "a move has left its pool over a limit";
        Unhealthy { condition: UnhealthyCondition } => "{condition}";
        Interrupted { notice: InterruptionNotice } => "{notice}";
        FirstStep { later: u32 } => "the replacement also takes the place of {later} more, as the budgets let them go";
    }
}

impl DisruptionDetail {
    pub fn is_empty(&self) -> bool {
        self.to_string().is_empty()
    }
}

#[expect(clippy::derivable_impls, reason = "the macro that defines the enum chooses its derives")]
impl Default for DisruptionDetail {
    fn default() -> Self {
        Self::None
    }
}

tenon_model::reasons! {
    pub enum InterruptionNotice {
        Spot => "the cloud takes its spot instance back in two minutes";
        Rebalance => "its spot instance is at risk of an interruption";
        Stopping => "its instance is stopping";
        Terminating => "its instance is terminating";
        ReservationEnding => "the cloud takes its capacity reservation back";
        ScheduledChange => "the cloud has scheduled maintenance of its instance";
        StatusCheckFailed => "its instance fails its status checks";
    }
}

tenon_model::reasons! {
    /// Why a node's validation ended early, or why it was rolled back out of its command.
    pub enum SpareReason {
        DuringValidation { check: FailedCheck } => "{check} during validation";
        AfterValidation { check: FailedCheck } => "{check} after validation";
        /// It held the command up until that timed out.
        Blocked { check: FailedCheck } => "{check}";
        Kept { reason: KeepReason } => "{reason}";
        ValidationEnded => "its validation ended as the command began";
        ApiTimeout => "the API server did not answer in time";
        Expired => "it reached its expireAfter before it could be replaced";
        TaintRemoved => "its disruption taint was removed";
        Replanned { node: Name } => "it is planned again without node {node}";
        Rejected { conflict: Box<DecisionConflict> } => "{conflict}";
        ReplacementFailed { claim: Name } => "replacement {claim} did not come up";
        ReplacementTimedOut { claim: Name } => "replacement {claim} was not initialized in time";
        NoRoom { pod: ObjectName } => "there is no longer room for pod {pod}";
        TargetNotReady { pod: ObjectName } => "the node planned for pod {pod} cannot take it yet";
        NoLongerFits { pod: ObjectName, failure: Box<FitFailure> }
            => "pod {pod} can no longer run where it was planned: {failure}";
        RemovedInstead { reason: DisruptionReason } => "it was removed as {} instead", reason.as_str();
    }
}

tenon_model::reasons! {
    /// How the latest view contradicts a decision.
    pub enum DecisionConflict {
        Kept { reason: KeepReason } => "{reason}";
        Check { check: FailedCheck } => "{check}";
        NodeCheck { node: Name, check: Box<FailedCheck> } => "node {node}: {check}";
        Limit { limit: LimitExceeded } => "{limit}";
        CommandEnded { command: Name } => "command {command} has ended";
        PoolGone { pool: Name } => "pool {pool} is gone";
        AlreadyLeaving { node: Name } => "node {node} is already being removed";
        TargetLeaving { host: HostId } => "{host} is being removed";
        TargetFull { host: HostId } => "{host} has no room left for the pods";
        PodNotPlanned { node: Name, pod: ObjectName } => "node {node}: pod {pod} has no place in the plan";
        PodNotNominated { pod: ObjectName } => "pod {pod} has no place to go";
        WithinMaximum { pool: Name } => "pool {pool} is within its maximum";
        WithinMaximumAgain { pool: Name } => "pool {pool} is within its maximum again";
        NeededForMinimum { pool: Name, minimum: u32 } => "pool {pool} needs it for its minimum of {minimum}";
        BudgetLowered { pool: Name, allowed: u32 }
            => "the disruption budgets of pool {pool} now allow only {allowed} at once";
        /// Only a preview of other logic gives this.
        NotRecorded => "the recorded controller did not do this";
    }
}
