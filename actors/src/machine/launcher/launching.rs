//! From a claim to an instance, once and only once.

use tenon_model::ConditionStatus::Unknown;
use tenon_model::keys::{self, condition};
use tenon_model::{
    Claim, ClusterView, Duration, Host, Kind, Labels, LaunchOption, MinValuesPolicy, Name, OfferingKey, Requirement,
    Resources, Taint,
};

use super::remarks::note_site;
use super::{Key, LAUNCH_TIMEOUT, LISTING_LAG, Launcher, Progress};
use crate::limits::Headroom;
use crate::machine::Step;
use crate::machine::patches::{ClaimEdit, holds};
use crate::message::{CloudEffect, Decision, Event, Instance, Launch, LaunchTerms, Outcome};

/// A claim that nothing can launch lives this long, so that replanning it cannot spin.
const HOPELESS_GRACE: Duration = Duration::seconds(10);
/// A launch that costs this many percent more than its plan is put on record.
const OVERPAID_PERCENT: i64 = 10;

impl Launcher {
    pub(super) fn launch(&mut self, host: &Host, claim: &Claim, step: &mut Step) {
        let key = Key::Claim(claim.meta.name.clone());
        let progress = self.progress(claim).clone();
        if let Some(instance) = &progress.instance {
            return self.record_launch(claim, instance, step);
        }
        if !self.listing.exists() || self.desk.is_busy(&key) {
            return;
        }
        // An instance that may exist is looked for first, and the next attempt has its time after that.
        let timeout = if progress.in_doubt { Duration(LAUNCH_TIMEOUT.0 + LISTING_LAG.0) } else { LAUNCH_TIMEOUT };
        if progress.failing_since.is_some_and(|since| step.now >= since + timeout) {
            let cause = progress.launch_error.map(|error| format!(": {error}")).unwrap_or_default();
            return self.give_up(claim, format!("not launched in {timeout}{cause}"), step);
        }

        // The finalizer and the attempt are stored first, so that any later epoch can find what this one launches.
        let stored = claim.meta.annotation(keys::LAUNCH_ATTEMPT).and_then(|attempt| attempt.parse().ok());
        let attempt = stored.unwrap_or(1).max(progress.refused_attempt.saturating_add(1));
        let mut edit = ClaimEdit::new(claim, step.now);
        edit.annotation(keys::LAUNCH_ATTEMPT, Some(&attempt.to_string()));
        edit.patch.meta.finalizer = (!claim.meta.finalizer).then_some(true);
        if let Some(class) = step.view.node_classes.get(&claim.spec.node_class.name).filter(|_| !progress.in_doubt) {
            class.stamp().for_each(|(key, value)| _ = edit.annotation(&key, Some(&value)));
        }
        if let Some(error) = &progress.launch_error {
            edit.condition(condition::LAUNCHED, Some((Unknown, "LaunchFailed", error)));
        }
        if let Some(effect) = edit.effect() {
            self.call_for(claim, effect, step);
            return;
        }

        // Claims may have been decided under higher limits, or by a leader whose last calls the next did not see.
        let largest = step.view.largest_launch(claim, &host.capacity());
        let others = |other: &Host| self.launched_size(other, step.view).filter(|_| other.id != host.id);
        if let Err(reason) = Headroom::new(step.view).take_beside(claim, &largest, others) {
            return self.give_up(claim, reason, step);
        }
        self.progress(claim).allowed = Some(largest);

        let class = step.view.ready_class(&claim.spec.node_class.name).map_err(|(_, message)| message);
        match class.and_then(|class| Ok((class.clone(), tenon_planner::launch_options(step.view, claim)?))) {
            Ok((class, options)) => {
                let taints = claim.spec.taints.iter().chain(&claim.spec.startup_taints).cloned();
                let taints = taints.chain([Taint::unregistered()]).collect();
                let labels = tenon_planner::launch_labels(step.view, claim);
                let terms = LaunchTerms { in_doubt: progress.in_doubt, ..terms(step.view, claim, &options) };
                let launch = Launch { claim: (&claim.meta).into(), attempt, class, options, labels, taints, terms };
                self.call_for(claim, CloudEffect::Launch(launch), step);
            }
            Err(_) if step.view.unavailable.is_empty() && step.now < claim.meta.created + HOPELESS_GRACE => {
                self.desk.visit_at(key, claim.meta.created + HOPELESS_GRACE);
            }
            Err(reason) => self.give_up_for_capacity(claim, reason.into(), step),
        }
    }

    /// What limits count of a claim that has an instance, or whose launch this epoch has begun.
    fn launched_size(&self, host: &Host, view: &ClusterView) -> Option<Resources> {
        let claim = host.claim.as_ref()?;
        match self.claims.get(&claim.meta.name) {
            _ if claim.is_launched() => Some(host.capacity()),
            Some(Progress { allowed: Some(allowed), .. }) => Some(allowed.clone()),
            Some(Progress { instance: Some(_), .. }) => Some(view.largest_launch(claim, &host.capacity())),
            _ => None,
        }
    }

    fn give_up_for_capacity(&mut self, claim: &Claim, reason: Name, step: &mut Step) {
        let event = Event::warning(Kind::NodeClaim, &claim.meta, "InsufficientCapacityError", reason.clone());
        self.desk.publish(event, step);
        self.give_up(claim, reason, step);
    }

    pub(super) fn conclude_launch(&mut self, launch: &Launch, outcome: &Outcome, step: &mut Step) {
        if let Outcome::Launched { unavailable, .. } | Outcome::NoCapacity { unavailable } = outcome {
            self.mark_out(unavailable, step);
        }
        let claim = step.view.claims.get(&launch.claim.name.name).filter(|claim| claim.meta.uid == launch.claim.uid);
        match (claim, outcome) {
            (Some(claim), Outcome::Launched { instance, .. }) => self.adopt(claim, instance, step),
            (None, Outcome::Launched { instance, .. }) => self.found_leak(instance.provider_id.clone(), step),
            (Some(claim), Outcome::NoCapacity { .. }) => {
                let reason = format!("the cloud has no capacity for any of its {} offerings", launch.options.len());
                self.give_up_for_capacity(claim, reason.into(), step);
            }
            (Some(claim), Outcome::Refused(error) | Outcome::Failed(error)) => {
                let progress = self.progress(claim);
                progress.launch_error = Some(error.clone());
                let since = *progress.failing_since.get_or_insert(step.now);
                // After a failure the launch may have happened, so only the same token is safe.
                progress.in_doubt = matches!(outcome, Outcome::Failed(_));
                if !progress.in_doubt {
                    progress.refused_attempt = launch.attempt;
                    // The search for the last attempt's instance must not use up the time of the next.
                    if launch.terms.in_doubt && launch.attempt == 1 {
                        progress.failing_since = Some(step.now.min(since + LISTING_LAG));
                    }
                }
            }
            _ => {}
        }
    }

    pub(super) fn adopt(&mut self, claim: &Claim, instance: &Instance, step: &mut Step) {
        self.desk.visit(Key::Claim(claim.meta.name.clone()));
        if claim.is_launched() || self.progress(claim).instance.is_some() {
            return;
        }
        self.progress(claim).instance = Some(instance.clone());
        let machine = tenon_planner::machine(step.view, claim, &instance.offering).unwrap_or_default();
        step.decide(Decision::Launched {
            claim: claim.meta.name.clone(),
            provider_id: instance.provider_id.clone(),
            offering: instance.offering.clone(),
            allocatable: machine.allocatable,
        });
        self.compare_with_plan(claim, &instance.offering, step);
    }

    fn compare_with_plan(&mut self, claim: &Claim, launched: &OfferingKey, step: &mut Step) -> Option<()> {
        let planned = tenon_planner::planned_offering(claim)?;
        let catalog = &step.view.catalog;
        let (planned_price, price) = (catalog.offering(&planned)?.price, catalog.offering(launched)?.price);
        if price.0.saturating_mul(100) > planned_price.0.saturating_mul(100 + OVERPAID_PERCENT) {
            let message = format!(
                "launched {launched} at ${} an hour, in place of {planned} at ${}",
                price.dollars(),
                planned_price.dollars()
            );
            self.desk.publish(Event::warning(Kind::NodeClaim, &claim.meta, "LaunchedAbovePlan", message), step);
            let (claim, launched) = (claim.meta.name.clone(), launched.clone());
            step.decide(Decision::Overpaid { claim, planned, planned_price, launched, price });
        }
        Some(())
    }

    fn record_launch(&mut self, claim: &Claim, instance: &Instance, step: &mut Step) {
        let offering = &instance.offering;
        let machine = tenon_planner::machine(step.view, claim, offering).unwrap_or_default();
        let mut edit = ClaimEdit::new(claim, step.now);
        let waiting = Some((Unknown, "NodeNotFound", "the node has not joined yet"));
        edit.condition(condition::LAUNCHED, Some(holds(condition::LAUNCHED)))
            .condition(condition::REGISTERED, waiting)
            .condition(condition::INITIALIZED, waiting)
            .condition(condition::READY, Some((Unknown, "ReconcilingDependents", "the node is not initialized yet")));
        let patch = &mut note_site(&mut edit, &instance.site).patch;
        patch.meta.labels = machine.labels;
        patch.meta.labels.extend(reservation_labels(step.view, instance));
        patch.meta.labels.extend(instance.site.labels.clone());
        // These three are known even where the catalogue has lost the type.
        patch.meta.labels.extend([
            (keys::INSTANCE_TYPE.into(), offering.instance_type.clone()),
            (keys::ZONE.into(), offering.zone.clone()),
            (keys::CAPACITY_TYPE.into(), offering.capacity_type.as_str().into()),
        ]);
        patch.provider_id = Some(instance.provider_id.clone());
        patch.image_id = Some(instance.image_id.clone());
        patch.capacity = Some(machine.capacity);
        patch.allocatable = Some(machine.allocatable);
        if let Some(effect) = edit.effect() {
            self.call_for(claim, effect, step);
        }
    }
}

/// One type and zone may have several reservations, and a listed instance tells only the id of its own.
fn reservation_labels(view: &ClusterView, instance: &Instance) -> Labels {
    let id = instance.site.labels.get(keys::RESERVATION_ID);
    let offerings =
        view.catalog.instance_type(&instance.offering.instance_type).into_iter().flat_map(|it| &it.offerings);
    let own = offerings.filter_map(|offering| offering.reservation.as_ref()).find(|it| Some(&it.id) == id);
    own.into_iter().flat_map(|it| it.kind.labels(&it.id)).map(|(key, value)| (key.into(), value.into())).collect()
}

fn terms(view: &ClusterView, claim: &Claim, options: &[LaunchOption]) -> LaunchTerms {
    let strict = view.settings.min_values_policy == MinValuesPolicy::Strict;
    let unsettled = claim.spec.requirements.iter().filter_map(|it| match &*it.key {
        key if keys::OF_RESERVATION.contains(&key) => Some(it.clone()),
        _ => (strict && it.min_values.is_some()).then(|| Requirement { values: Vec::new(), ..it.clone() }),
    });
    let repriced =
        |option: &LaunchOption| view.catalog.offering(&option.offering).is_some_and(|it| it.price != option.price);
    LaunchTerms {
        requirements: unsettled.collect(),
        relaxed: claim.meta.annotation(keys::MIN_VALUES_RELAXED) == Some("true"),
        repriced: options.iter().any(repriced),
        efa: claim.requests.get(keys::EFA) > 0,
        in_doubt: false,
    }
}
