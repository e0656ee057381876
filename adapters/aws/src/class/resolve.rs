//! From a class's spec to its status, and to all that a launch needs.

use std::sync::Arc;
use std::time::Instant;

use serde::Deserialize;
use tenon_model::keys::condition::{READY, VALIDATION_SUCCEEDED};

use super::alias::AliasImages;
use super::selectors::{self, PlacementGroup};
use super::settle::Settling;
use super::spec::Spec;
use super::status::*;
use super::{Resolved, images};
use crate::api::AwsError;
use crate::cluster::{ClassObject, ClusterInfo};
use crate::digest;
use crate::provider::Core;

/// How much a resolution may change in AWS.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mode {
    ReadOnly,
    /// A launch template, to try a launch against.
    Trial,
    /// That and the instance profile.
    Full,
}

/// What is kept from one resolution of a class to the next.
#[derive(Default)]
pub(crate) struct Memory {
    subnets: Settling,
    groups: Settling,
    images: Settling,
    reservations: Settling,
    alias: AliasImages,
    /// When the images in the status were read, and for which generation.
    images_read: Option<(Instant, i64)>,
    pub(super) validated: Option<(Instant, u64)>,
    /// Why the last dry run said neither yes nor no.
    pub no_verdict: Option<AwsError>,
}

pub(crate) struct Resolution {
    pub status: Status,
    pub verdicts: Verdicts,
    /// Set when there is no fault.
    pub resolved: Option<Arc<Resolved>>,
}

fn none_match(reason: &'static str, field: &str, what: &str) -> Fault {
    let remedy = format!("correct spec.{field}, or tag the {what} that it should select");
    Fault::new(reason, format!("spec.{field}: matches no {what}"), remedy)
}

impl Core {
    pub(crate) async fn resolve(
        &self,
        object: &ClassObject,
        cluster: &Result<Arc<ClusterInfo>, Fault>,
        memory: &mut Memory,
        mode: Mode,
    ) -> Resolution {
        let class = &object.reduced;
        let mut status = Status::deserialize(&object.json["status"]).unwrap_or_default();
        let spec = match class.invalid.as_ref().map_or_else(|| Spec::read(&object.json), |it| Err(it.to_string())) {
            Ok(spec) => spec,
            Err(problem) => {
                let verdicts =
                    vec![(VALIDATION_SUCCEEDED, Some(Fault::new("InvalidSpec", problem, "correct that field")))];
                return Resolution { status, verdicts, resolved: None };
            }
        };
        let mut conditions = object.json["status"]["conditions"].as_array().into_iter().flatten();
        let same_spec = conditions.any(|it| it["type"] == READY && it["observedGeneration"] == class.meta.generation);

        // A reading that failed left the images of an earlier spec.
        let images_failed = class.conditions.get(AMIS_READY).is_some() && !class.conditions.is_true(AMIS_READY);
        memory.alias.inherit(spec.alias(), if same_spec && !images_failed { &status.amis } else { &[] });

        let mut reading = Reading { core: self, spec: &spec, status: &mut status, memory, same_spec };
        let subnets = reading.subnets().await;
        let groups = reading.security_groups().await;
        let images = reading.images(cluster, class.meta.generation).await;
        let reservations = reading.reservations().await;
        let placement_group = reading.placement_group().await;
        let profile = self.profile(&class.meta, &spec, status.instance_profile.as_deref(), mode == Mode::Full).await;
        if let Ok(Some(name)) = &profile {
            status.instance_profile = Some(name.clone());
        }

        let mut verdicts = vec![
            (SUBNETS_READY, subnets.clone().err()),
            (SECURITY_GROUPS_READY, groups.err()),
            (AMIS_READY, images.err()),
            (RESERVATIONS_READY, reservations.clone().err()),
            (PLACEMENT_GROUP_READY, placement_group.clone().err()),
            (PROFILE_READY, profile.clone().err()),
        ];
        let resolved = match (first_fault(&verdicts), cluster) {
            (Some(fault), _) | (_, Err(fault)) => Err(Fault { reason: "DependenciesNotReady", ..fault.clone() }),
            (None, Ok(cluster)) => {
                let resolved = Resolved {
                    class: class.clone(),
                    digest: digest([&*object.json["spec"].to_string()]),
                    spec,
                    cluster: cluster.clone(),
                    subnets: subnets.unwrap_or_default(),
                    security_groups: status.security_groups.iter().map(|group| group.id.clone()).collect(),
                    images: status.amis.iter().map(Into::into).collect(),
                    reservations: reservations.unwrap_or_default(),
                    placement_group: placement_group.unwrap_or_default(),
                    profile: profile.unwrap_or_default(),
                };
                self.validate(&resolved, memory, mode).await.map(|()| Arc::new(resolved))
            }
        };
        verdicts.push((VALIDATION_SUCCEEDED, resolved.as_ref().err().cloned()));
        Resolution { status, verdicts, resolved: resolved.ok() }
    }
}

/// Each step updates its part of the status, which a failure leaves as it was.
struct Reading<'a> {
    core: &'a Core,
    spec: &'a Spec,
    status: &'a mut Status,
    memory: &'a mut Memory,
    same_spec: bool,
}

impl Reading<'_> {
    /// Gives those to launch in, which leaves out any that has only just gone missing.
    async fn subnets(&mut self) -> Result<Vec<Subnet>, Fault> {
        let terms = &self.spec.subnet_selector_terms;
        let fresh = selectors::subnets(&self.core.api, terms).await?;
        for subnet in &fresh {
            self.core.market.learn_zone(&subnet.zone, &subnet.zone_id);
            self.core.room.report(&subnet.id, subnet.free_addresses.unwrap_or(i32::MAX.into()));
        }
        let stored = std::mem::replace(&mut self.status.subnets, fresh.clone());
        let settled = self.memory.subnets.accepts(
            terms,
            self.same_spec,
            stored.iter().map(|it| &it.id),
            fresh.iter().map(|it| &it.id),
        );
        if !settled {
            if stored.is_empty() {
                self.status.subnets.clear();
            }
            self.status.subnets.extend(stored.into_iter().filter(|old| fresh.iter().all(|it| it.id != old.id)));
        }
        if fresh.is_empty() || self.status.subnets.is_empty() {
            Err(Fault { passing: !settled, ..none_match("SubnetsNotFound", "subnetSelectorTerms", "subnets") })
        } else {
            Ok(fresh)
        }
    }

    async fn security_groups(&mut self) -> Result<(), Fault> {
        let terms = &self.spec.security_group_selector_terms;
        let fresh = selectors::security_groups(&self.core.api, terms).await?;
        let stored = self.status.security_groups.iter().map(|it| &it.id);
        if self.memory.groups.accepts(terms, self.same_spec, stored, fresh.iter().map(|it| &it.id)) {
            self.status.security_groups = fresh;
        }
        match self.status.security_groups.is_empty() {
            true => Err(none_match("SecurityGroupsNotFound", "securityGroupSelectorTerms", "security groups")),
            false => Ok(()),
        }
    }

    async fn images(&mut self, cluster: &Result<Arc<ClusterInfo>, Fault>, generation: i64) -> Result<(), Fault> {
        let Core { api, parameters, config, .. } = self.core;
        let recent = |(read, of): (Instant, i64)| of == generation && read.elapsed() < config.ami_refresh;
        if self.same_spec && !self.status.amis.is_empty() && self.memory.images_read.is_some_and(recent) {
            return Ok(());
        }
        let started = Instant::now();
        let version = &cluster.as_ref().map_err(Fault::clone)?.version;
        let of_alias = match self.spec.alias() {
            Some(alias) => self.memory.alias.read(api, parameters, alias, version, &self.status.amis).await?,
            None => Default::default(),
        };
        let fresh = images::images(api, parameters, self.spec, of_alias).await?;
        let (terms, stored) = (&self.spec.ami_selector_terms, self.status.amis.iter().map(|it| &it.id));
        if self.memory.images.accepts(terms, self.same_spec, stored, fresh.iter().map(|it| &it.id)) {
            self.status.amis = fresh;
            self.memory.images_read = Some((started, generation));
        }
        if self.status.amis.is_empty() { Err(none_match("AMINotFound", "amiSelectorTerms", "images")) } else { Ok(()) }
    }

    async fn reservations(&mut self) -> Result<Vec<Reservation>, Fault> {
        let terms = &self.spec.capacity_reservation_selector_terms[..];
        let terms = if self.core.config.reserved_capacity { terms } else { &[] };
        let fresh = selectors::reservations(&self.core.api, terms).await?;
        fresh.iter().for_each(|reservation| self.core.room.report(&reservation.id, reservation.available));
        let stored = std::mem::replace(&mut self.status.capacity_reservations, fresh.clone());
        let (old, new) = (stored.iter().map(|it| &it.id), fresh.iter().map(|it| &it.id));
        if !self.memory.reservations.accepts(terms, self.same_spec, old, new) {
            let missing = stored.into_iter().filter(|old| fresh.iter().all(|it| it.id != old.id));
            self.status.capacity_reservations.extend(missing);
        }
        Ok(fresh)
    }

    async fn placement_group(&mut self) -> Result<Option<PlacementGroup>, Fault> {
        let Some(term) = &self.spec.placement_group_selector else { return Ok(None) };
        match selectors::placement_group(&self.core.api, term).await {
            Ok(None) => Err(none_match("PlacementGroupNotFound", "placementGroupSelector", "placement group")),
            Ok(group) => Ok(group),
            Err(error) => Err(Fault { reason: "PlacementGroupResolutionFailed", ..error.into() }),
        }
    }
}
