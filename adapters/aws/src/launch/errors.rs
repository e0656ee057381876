//! What each of CreateFleet's errors is about, and so what it takes out of plans.

use std::collections::BTreeSet;

use aws_sdk_ec2::types::CreateFleetError;
use tenon_model::{CapacityType, Name, OfferingKey};

use super::exclusions::{CAPACITY_LIFETIME, REFUSAL_LIFETIME, Scope};
use super::{Fleet, Order};
use crate::api::{Action, AwsError, Cause, permitted};
use crate::provider::Core;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Subject {
    /// EC2 has run out of a type in a zone, or has none that fits the placement group.
    Capacity,
    /// A spread placement group has its seven instances in a zone.
    GroupInZone,
    Subnet,
    /// The account's vCPUs for some families.
    Quota,
    /// The account may not use spot.
    AllSpot,
    /// The type cannot or may not be launched as this class asks.
    TypeInClass,
}

/// `None` for an error that any other offering would meet too.
fn subject(error: &CreateFleetError) -> Option<Subject> {
    let message = error.error_message().unwrap_or_default();
    Some(match error.error_code()? {
        _ if message.contains("limit of instances in this spread placement group") => Subject::GroupInZone,
        "InsufficientInstanceCapacity" | "UnfulfillableCapacity" | "ReservationCapacityExceeded" => Subject::Capacity,
        "InsufficientFreeAddressesInSubnet" => Subject::Subnet,
        "MaxSpotInstanceCountExceeded" | "VcpuLimitExceeded" => Subject::Quota,
        "AuthFailure.ServiceLinkedRoleCreationNotPermitted" => Subject::AllSpot,
        "Unsupported" | "InvalidFleetConfiguration" => Subject::TypeInClass,
        "UnauthorizedOperation" if may_deny_only_the_type(message) => Subject::TypeInClass,
        _ if message.contains("not eligible for Free Tier") => Subject::TypeInClass,
        _ => return None,
    })
}

/// A denial names its resource, and only an instance has a type for a policy to test.
pub(crate) fn may_deny_only_the_type(message: &str) -> bool {
    message.split_once("on resource: ").is_none_or(|(_, resource)| resource.contains(":instance/"))
}

/// What a fleet's errors came to.
#[derive(Default)]
pub(super) struct Findings {
    /// The offerings that are out for every class.
    pub unavailable: Vec<OfferingKey>,
    /// Something was taken out, and nothing says that another plan would fail alike.
    pub needs_other_offerings: bool,
    pub hit_quota: bool,
}

impl Core {
    /// Learns from the errors, which a fleet that launched may have too.
    pub(super) async fn mark_errors(&self, order: &Order, errors: &[CreateFleetError]) -> Findings {
        let (fleet, class) = (&order.fleet, &*order.class);
        let (mut unavailable, mut subjects, mut blocked) = (BTreeSet::new(), Vec::new(), false);
        for error in errors {
            let code = error.error_code().unwrap_or_default();
            // The profile may have been deleted since it was last read.
            if let Some(profile) = class.profile.as_ref().filter(|_| code == "InvalidParameterValue") {
                self.profiles.forget(profile);
            }
            let pools = fleet.pools_of(error.launch_template_and_overrides());
            let Some(subject) = subject(error) else {
                blocked |= Cause::of(400, code) != Cause::Rejected;
                if code.starts_with("InvalidLaunchTemplate") {
                    pools.for_each(|pool| self.templates.doubt(&pool.template));
                }
                continue;
            };
            for pool in pools {
                subjects.push(subject);
                let offering = fleet.offering(pool);
                match subject {
                    Subject::Subnet => self.room.report(&pool.subnet, 0),
                    Subject::GroupInZone => self.exclusions.add_zone(order.scope(), pool.zone.clone()),
                    Subject::TypeInClass => self.exclusions.add(Scope::of_class(class), offering, REFUSAL_LIFETIME),
                    Subject::Quota if pool.reservation.is_none() => self.exclusions.add_quota(&offering),
                    Subject::Capacity | Subject::Quota => {
                        if let Some((reservation, _)) = &pool.reservation {
                            self.room.report(reservation, 0);
                        }
                        match class.placement_group.is_some() || order.dedicated {
                            true => self.exclusions.add(order.scope(), offering, CAPACITY_LIFETIME),
                            false => _ = unavailable.insert(offering),
                        }
                    }
                    Subject::AllSpot => {}
                }
            }
        }
        if subjects.contains(&Subject::AllSpot) {
            unavailable.extend(self.offerings_where(|it| it.capacity_type == CapacityType::Spot));
        }
        // Only what concerns the catalogue is worth building it again.
        let is_reserved = fleet.capacity_type == CapacityType::Reserved;
        if !subjects.is_empty()
            && (is_reserved || self.exclusions.any_for(class) || subjects.contains(&Subject::Subnet))
        {
            self.publish_catalog().await;
        }
        Findings {
            unavailable: unavailable.into_iter().collect(),
            needs_other_offerings: !subjects.is_empty() && !blocked,
            hit_quota: subjects.contains(&Subject::Quota),
        }
    }

    /// The error of a whole call, as errors about the types that caused it.
    pub(super) async fn attribute(&self, fleet: &Fleet, error: &AwsError) -> Vec<CreateFleetError> {
        let whole = CreateFleetError::builder().error_code(&error.code).error_message(&error.message);
        let types: BTreeSet<_> = fleet.pools.iter().map(|pool| pool.instance_type.clone()).collect();
        let culprits: Vec<_> = match &*error.code {
            "UnauthorizedOperation" if may_deny_only_the_type(&error.message) => self.denied_types(fleet, types).await,
            code if code.starts_with("InvalidFleetConfig") => {
                let words = || error.message.split(|c: char| !c.is_ascii_alphanumeric() && !".-".contains(c));
                let named: Vec<_> = types.into_iter().filter(|it| words().any(|word| word == &**it)).collect();
                if named.is_empty() {
                    return vec![whole.build()];
                }
                named
            }
            _ => return vec![whole.build()],
        };
        let about = |instance_type: &Name| {
            let refusal = whole.clone().error_code("InvalidFleetConfiguration");
            refusal.launch_template_and_overrides(Fleet::echo_of_type(instance_type)).build()
        };
        culprits.iter().map(about).collect()
    }

    /// One forbidden type fails the call for the others too, so each is tried alone by dry run.
    async fn denied_types(&self, fleet: &Fleet, types: BTreeSet<Name>) -> Vec<Name> {
        let mut denied = Vec::new();
        for instance_type in types {
            let mut alone = fleet.clone();
            alone.pools.retain(|pool| pool.instance_type == instance_type);
            let request = alone.request(&self.api).dry_run(true);
            let verdict = permitted(self.api.call(Action::CreateFleet, || request.clone().send()).await);
            if verdict.is_err_and(|error| error.cause == Cause::Denied) {
                denied.push(instance_type);
            }
        }
        denied
    }

    pub(super) fn offerings_where(&self, is_meant: impl Fn(&OfferingKey) -> bool) -> Vec<OfferingKey> {
        let catalog = self.catalog();
        let all = catalog.types.iter().flat_map(|listed| listed.offerings.iter().map(|it| listed.key_of(it)));
        all.filter(is_meant).collect()
    }
}
