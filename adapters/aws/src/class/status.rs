//! The status of an EC2NodeClass, in Karpenter's shape.

use serde::{Deserialize, Serialize};
use tenon_model::keys::condition::READY;
use tenon_model::{Condition, ConditionStatus, Conditions, Operator, Requirement, ReservationKind};

use crate::api::{AwsError, Cause};
use crate::now;

pub(crate) const AMIS_READY: &str = "AMIsReady";
pub(crate) const SUBNETS_READY: &str = "SubnetsReady";
pub(crate) const SECURITY_GROUPS_READY: &str = "SecurityGroupsReady";
pub(crate) const RESERVATIONS_READY: &str = "CapacityReservationsReady";
pub(crate) const PLACEMENT_GROUP_READY: &str = "PlacementGroupReady";
pub(crate) const PROFILE_READY: &str = "InstanceProfileReady";

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Status {
    pub subnets: Vec<Subnet>,
    pub security_groups: Vec<SecurityGroup>,
    pub amis: Vec<Image>,
    pub capacity_reservations: Vec<Reservation>,
    pub instance_profile: Option<String>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Subnet {
    pub id: String,
    pub zone: String,
    #[serde(rename = "zoneID")]
    pub zone_id: String,
    /// `None` for one that has no IPv4 addresses to run out of.
    #[serde(skip)]
    pub free_addresses: Option<i64>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct SecurityGroup {
    pub id: String,
    pub name: String,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Image {
    pub id: String,
    pub name: String,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub deprecated: bool,
    pub requirements: Vec<Rule>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Rule {
    pub key: String,
    pub operator: Operator,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub values: Vec<String>,
}

impl From<&Image> for tenon_model::Image {
    fn from(image: &Image) -> Self {
        let requirement =
            |rule: &Rule| Requirement::new(&*rule.key, rule.operator, rule.values.iter().map(String::as_str));
        Self { id: image.id.as_str().into(), requirements: image.requirements.iter().map(requirement).collect() }
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Reservation {
    pub id: String,
    pub availability_zone: String,
    pub instance_type: String,
    #[serde(rename = "ownerID")]
    pub owner_id: String,
    pub instance_match_criteria: String,
    pub reservation_type: String,
    pub interruptible: bool,
    pub state: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub end_time: Option<String>,
    #[serde(skip)]
    pub available: i64,
}

impl Reservation {
    pub fn is_expiring(&self) -> bool {
        self.state == "expiring"
    }

    pub fn kind(&self) -> ReservationKind {
        match (&*self.reservation_type, self.interruptible) {
            ("capacity-block", _) => ReservationKind::CapacityBlock,
            (_, true) => ReservationKind::Interruptible,
            _ => ReservationKind::Default,
        }
    }
}

/// Why a condition does not hold.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Fault {
    pub reason: &'static str,
    pub message: String,
    pub remedy: String,
    /// There was no answer, so the last one stands.
    pub passing: bool,
}

impl Fault {
    pub fn new(reason: &'static str, message: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { reason, message: message.into(), remedy: remedy.into(), passing: false }
    }

    pub fn passing(message: String) -> Self {
        Self { passing: true, ..Self::new("ResolutionFailed", message, "check that the API server answers") }
    }
}

impl From<AwsError> for Fault {
    fn from(error: AwsError) -> Self {
        let reason = match error.cause {
            Cause::Credentials => "CredentialsFailed",
            Cause::Denied => "AccessDenied",
            _ => "ResolutionFailed",
        };
        Self { reason, message: error.to_string(), remedy: error.remedy(), passing: error.is_passing() }
    }
}

/// Each condition's type, with its fault if it has one.
pub(crate) type Verdicts = Vec<(&'static str, Option<Fault>)>;

/// The first fault, since later ones tend to follow from it.
pub(crate) fn first_fault(verdicts: &Verdicts) -> Option<&Fault> {
    verdicts.iter().find_map(|(_, fault)| fault.as_ref())
}

/// The conditions to store, with `Ready` as their sum. A condition's time moves only when its status does.
pub(crate) fn conditions(verdicts: &Verdicts, stored: &Conditions) -> Conditions {
    let ready = first_fault(verdicts).map(|fault| Fault { reason: "UnhealthyDependents", ..fault.clone() });
    let condition = |(kind, fault): &(&str, Option<Fault>)| {
        let (status, reason, message) = match fault {
            None => (ConditionStatus::True, *kind, ""),
            Some(fault) if fault.passing => (ConditionStatus::Unknown, fault.reason, &*fault.message),
            Some(fault) => (ConditionStatus::False, fault.reason, &*fault.message),
        };
        let since = stored.get(kind).filter(|old| old.status == status).map_or_else(now, |old| old.since);
        ((*kind).into(), Condition::new(status, reason, message, since))
    };
    Conditions(verdicts.iter().chain([&(READY, ready)]).map(condition).collect())
}
