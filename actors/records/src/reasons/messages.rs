//! The messages of the events and conditions that the actors write.

use tenon_model::{
    Duration, HostId, Money, Name, ObjectKind, ObjectName, OfferingKey, Taint, Timestamp, UnhealthyCondition,
};

use super::disruption::{DisruptionDetail, InterruptionNotice, SpareReason};
use super::keeping::KeepReason;
use super::launching::{GiveUpReason, InitializationLack, WaitReason};
use crate::DisruptionReason;

tenon_model::reasons! {
    pub enum EventMessage {
        PatchRefused { error: Name } => "the API server refused a patch: {error}";

        Waiting { reason: WaitReason } => "{reason}";
        Nominated { host: HostId } => "planned for {host}";

        GaveUp { reason: GiveUpReason } => "{reason}";
        Overpaid { launched: Box<OfferingKey>, price: Money, planned: Box<OfferingKey>, planned_price: Money }
            => "launched {launched} at ${} an hour, in place of {planned} at ${}",
            price.dollars(), planned_price.dollars();
        TaintMissing { node: Name, taint: Taint } => "node {node} joined without the taint {taint}";
        Stalled { condition: Box<ConditionMessage> } => "{condition}";

        Kept { reason: KeepReason } => "{reason}";
        Spared { reason: SpareReason } => "{reason}";
        ConsolidationCandidate => "its pods could run for less elsewhere";
        MergeBegun { command: Name, hourly_savings: Money }
            => "command {command} begins a merge that saves ${:.4} an hour once it is done", hourly_savings.dollars();
        ConsolidationApproved { command: Name, hourly_savings: Money }
            => "command {command} saves ${:.4} an hour", hourly_savings.dollars();
        Replacement { command: Name, reason: DisruptionReason }
            => "replacement in command {command}, for {} nodes", reason.as_str();
        Removed { command: Name, reason: DisruptionReason } => "removed as {} by command {command}", reason.as_str();

        ExpiredButKept { reason: KeepReason } => "it has expired, but {reason}";
        Repair { condition: UnhealthyCondition } => "{condition}, so it is removed at once";
        Interruption { notice: InterruptionNotice } => "{notice}";
        RemovedForInterruption => "it is removed because of an interruption";

        DrainDeadline { deadline: Timestamp } => "its pods are deleted by {deadline}";
        VolumesAttached => "its volumes are still attached";
        DoNotDisruptEnds { end: Timestamp } => "do-not-disrupt ends at {end}";
        DoNotDisruptInvalid => "do-not-disrupt is neither \"true\" nor a duration such as 30m, and is ignored";
        Evicted { node: Name } => "node {node} is being removed";
        EvictionRefused { pod: ObjectName, error: Name } => "cannot evict pod {pod}: {error}";
        DeletedForDeadline { node: Name } => "deleted to meet the termination deadline of node {node}";

        SurgeStarted => "it is evicted once its replacement is Ready";
        SurgeSkipped => "it is not replaced before its eviction, because Tenon cannot see its Deployment";
        SurgeUndone => "it stays, and is back with its ReplicaSet: no replacement became Ready";
        SurgeRefused { error: Name } => "it stays, because it cannot be patched: {error}";

        Repairing { detail: Box<DisruptionDetail> } => "{detail}, so it is replaced";
        RepairDeadline { condition: UnhealthyCondition } => "{condition}, so its drain gets a deadline";
        LaunchFailedForPod { claim: Name, reason: GiveUpReason } => "NodeClaim {claim} was planned for it: {reason}";
        ZonalShiftActive { zone: Name } => "a zonal shift has begun, so no node is launched in {zone}";
        ZonalShiftCleared { zone: Name } => "the zonal shift away from {zone} has ended";
    }
}

tenon_model::reasons! {
    /// A condition holds these as text, since that is how it comes back from the cluster.
    pub enum ConditionMessage {
        NotJoined => "the node has not joined yet";
        NotInitialized => "the node is not initialized yet";
        DuplicateNodes { first: Name, second: Name } => "Nodes {first} and {second} have the same provider id";
        Stalled { lack: InitializationLack, timeout: Duration } => "{lack}, more than {timeout} after it registered";
        StalledAndKept { lack: InitializationLack, timeout: Duration, reason: KeepReason }
            => "{lack}, more than {timeout} after it registered; it is kept because {reason}";
        NoRoomForDaemonSet { daemon_set: ObjectName } => "it has no room for DaemonSet {daemon_set}";
        NoRegistrationYet => "no node has registered since the last change";
        RegistrationsFailed => "recent nodes did not join in time";
        PatchRefused { kind: ObjectKind, name: Name, error: Name }
            => "the API server refused a patch of {kind} {name}: {error}";
    }
}
