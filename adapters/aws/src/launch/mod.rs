//! From a launch to one instance, however often it is asked for.
//!
//! An attempt makes one fleet request at a time, under one client token. While it is unknown whether that went
//! through, the claim's tag is searched for, and only the same token is sent. A token that can tell no more is given
//! up only after the search has gone on through EC2's consistency window.

mod choice;
mod errors;
mod exclusions;
mod fleet;
mod reply;
mod room;
mod template;
mod templates;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tenon_actors::message::{Launch, Outcome};
use tenon_model::keys;

use crate::api::{Action, THROTTLED_RETRIES, backoff};
use crate::class::{Resolved, given};
use crate::provider::Core;
use crate::{lock, tags};
use choice::{Candidate, Dearth};
pub(crate) use errors::may_deny_only_the_type;
pub(crate) use exclusions::Exclusions;
use exclusions::{Quota, Scope};
pub(crate) use fleet::{Fleet, Pool};
use room::Hold;
pub(crate) use room::Room;
pub(crate) use template::{Template, Variant};
pub(crate) use templates::Templates;

/// By then the claim has launched or been given up.
const DOUBT_LIFETIME: Duration = Duration::from_secs(3600);
/// After these the attempt is refused, so that the claim says why it waits.
const MAX_SERVER_ERROR_RETRIES: u32 = 2;

/// A fleet request that is ready to send.
struct Order {
    class: Arc<Resolved>,
    fleet: Fleet,
    /// What it may take of each subnet and reservation.
    needs: BTreeMap<String, i64>,
    /// It asks for hardware of its own, which runs out apart from shared hardware.
    dedicated: bool,
}

impl Order {
    /// Whom a lack of capacity concerns, where it does not concern everybody.
    fn scope(&self) -> Scope {
        Scope::of_group(&self.class).unwrap_or_else(|| Scope::of_class(&self.class))
    }
}

enum Attempt {
    /// EC2's verdict on this token.
    Settled(Outcome),
    /// This call launched nothing, which says nothing of an earlier one.
    NotMade(Outcome),
    Unanswered(String),
    /// The token may have launched an instance, and sending it again will not tell.
    Spent(String),
}

#[derive(Clone)]
struct Doubt {
    since: Instant,
    /// To send again exactly as it was.
    order: Option<Arc<Order>>,
    spent: Option<String>,
}

/// By client token: the attempts whose outcome is unknown.
#[derive(Default)]
pub(crate) struct Doubts(Mutex<BTreeMap<String, Doubt>>);

impl Core {
    pub(crate) async fn launch(&self, launch: &Launch) -> Outcome {
        let token = launch.client_token();
        let fresh = || Doubt { since: Instant::now(), order: None, spent: None };
        let earlier = lock(&self.doubts.0).get(&token).cloned().or_else(|| launch.terms.in_doubt.then(fresh));
        let (mut outcome, doubt) = self.pursue(launch, earlier).await;
        if let Outcome::Launched { unavailable, .. } | Outcome::NoCapacity { unavailable } = &mut outcome {
            let quotas = self.exclusions.take_unreported_quotas();
            if !quotas.is_empty() {
                unavailable.extend(self.offerings_where(|offering| quotas.contains(&Quota::of(offering))));
            }
        }
        let mut doubts = lock(&self.doubts.0);
        doubts.retain(|of, doubt| *of != token && doubt.since.elapsed() < DOUBT_LIFETIME);
        doubts.extend(doubt.map(|doubt| (token, doubt)));
        if let Outcome::Refused(error) | Outcome::Failed(error) = &outcome {
            tracing::error!(NodeClaim = %launch.claim.name, %error, "failed launching an instance");
        }
        outcome
    }

    /// The outcome is [`Outcome::Failed`], which keeps the token in use, exactly while a doubt remains.
    async fn pursue(&self, launch: &Launch, earlier: Option<Doubt>) -> (Outcome, Option<Doubt>) {
        let waiting = |cause: &str, doubt| {
            (Outcome::Failed(format!("{cause}; looking for an instance that it may have launched").into()), Some(doubt))
        };
        let mut window_is_over = false;
        if let Some(doubt) = &earlier {
            window_is_over = doubt.since.elapsed() >= self.config.consistency_window;
            match (self.instances.of_claim(&launch.claim.uid).await, &doubt.spent) {
                (Ok(Some(instance)), _) => return (Outcome::Launched { instance, unavailable: Vec::new() }, None),
                (Err(error), _) => return (Outcome::Failed(error.to_string().into()), earlier),
                (Ok(None), Some(cause)) if window_is_over => return (Outcome::Refused(cause.as_str().into()), None),
                (Ok(None), Some(cause)) => return waiting(cause, doubt.clone()),
                (Ok(None), None) => {}
            }
        }

        let prepared = match earlier.as_ref().and_then(|doubt| doubt.order.clone()) {
            Some(order) => Ok((self.room.hold(order.needs.clone()), order)),
            None => self.prepare(launch).await,
        };
        let (attempt, order) = match prepared {
            Ok((hold, order)) => (self.send(launch, &order, &hold).await, Some(order)),
            Err(outcome) => (Attempt::NotMade(outcome), None),
        };
        match (attempt, earlier) {
            (Attempt::NotMade(outcome), Some(doubt)) if !window_is_over => match &outcome {
                Outcome::Refused(cause) => waiting(cause, doubt),
                _ => waiting("there is no capacity to repeat the request with", doubt),
            },
            (Attempt::Settled(outcome) | Attempt::NotMade(outcome), _) => (outcome, None),
            (Attempt::Unanswered(cause), _) => waiting(&cause, Doubt { since: Instant::now(), order, spent: None }),
            (Attempt::Spent(cause), _) => {
                waiting(&cause, Doubt { since: Instant::now(), order: None, spent: Some(cause.clone()) })
            }
        }
    }

    /// EC2 would answer the token of a fleet that failed in passing with that same fleet, so the request goes again
    /// under the next token of a fixed row. A repeat of the attempt gets the same answers, and so comes to the same token.
    async fn send(&self, launch: &Launch, order: &Order, hold: &Hold<'_>) -> Attempt {
        let (mut token, mut throttled, mut server_errors) = (launch.client_token(), 0, 0);
        loop {
            let request = order.fleet.request(&self.api).client_token(token);
            let reply = match self.api.call(Action::CreateFleet, || request.clone().send()).await {
                Ok(reply) => reply,
                Err(error) => return self.read_error(launch, order, &error).await,
            };
            if reply::failed_with(&reply, reply::is_server_error) {
                // Should an instance have started all the same, and show only later, it is collected as a leak.
                tokio::time::sleep(backoff(server_errors + 2)).await;
                if let Ok(Some(instance)) = self.instances.of_claim(&launch.claim.uid).await
                    && !instance.shutting_down
                {
                    return Attempt::Settled(Outcome::Launched { instance, unavailable: Vec::new() });
                }
                if server_errors == MAX_SERVER_ERROR_RETRIES {
                    return self.read_reply(launch, order, hold, reply).await;
                }
                server_errors += 1;
            } else if throttled < THROTTLED_RETRIES && reply::failed_with(&reply, reply::is_throttling) {
                self.api.slow_down(Action::CreateFleet, throttled).await;
                throttled += 1;
            } else {
                return self.read_reply(launch, order, hold, reply).await;
            }
            token = format!("{}-r{}", launch.client_token(), throttled + server_errors);
        }
    }

    /// Chooses what to ask for, and creates the launch templates.
    async fn prepare(&self, launch: &Launch) -> Result<(Hold<'_>, Arc<Order>), Outcome> {
        let refused = |cause: String| Outcome::Refused(cause.into());
        let class = self.classes.get(&launch.class.meta).await.map_err(refused)?;
        let catalog = self.catalog();
        let excluded = self.exclusions.of(&class);
        let chosen =
            choice::choose(launch, &class, &catalog, &self.room, &excluded).map_err(|dearth| match dearth {
                Dearth::Capacity => {
                    // The planner knows of full subnets and of the class's exclusions, which concern no other class.
                    let offerings = launch.options.iter().map(|it| &it.offering);
                    let unexplained =
                        offerings.filter(|it| !excluded.contains(it) && !self.is_zone_full(&class, &it.zone));
                    Outcome::NoCapacity { unavailable: unexplained.cloned().collect() }
                }
                Dearth::MinValues(key) => refused(format!("no one capacity type is left with the minValues of {key}")),
            })?;
        let needs = needs(&chosen);
        let hold = self.room.hold(needs.clone());

        let variants: BTreeSet<_> = chosen.iter().map(|it| &it.variant).collect();
        let template =
            |variant: &&Variant| Template::new(&self.config, &class, variant, &launch.labels, &launch.taints);
        let templates: Result<Vec<_>, _> = variants.iter().map(template).collect();
        let templates = templates.map_err(|fault| refused(fault.message))?;
        let creations: Vec<_> = templates.iter().map(|template| self.templates.ensure(template)).collect();
        let ids = futures::future::try_join_all(creations).await.map_err(|error| refused(error.to_string()))?;
        let ids: BTreeMap<_, _> = variants.into_iter().zip(ids).collect();

        let mut pools = Vec::new();
        for Candidate { variant, option, subnet, .. } in &chosen {
            pools.push(Pool {
                template: ids[variant].clone(),
                image: variant.image.clone(),
                instance_type: option.offering.instance_type.clone(),
                zone: option.offering.zone.clone(),
                subnet: subnet.id.clone(),
                reservation: variant.reservation.clone(),
            });
        }
        let tags = templates.first().map(|template| template.tags.clone()).unwrap_or_default();
        let fleet = Fleet {
            capacity_type: chosen.first().map(|it| it.variant.capacity_type).unwrap_or_default(),
            pools,
            tags: tags::of_instance(tags, &launch.claim),
            context: given(&class.spec.context).filter(|_| !launch.terms.relaxed).map(str::to_owned),
            repriced: launch.terms.repriced,
        };
        let dedicated = launch.labels.get(keys::TENANCY).is_some_and(|tenancy| &**tenancy != "default");
        Ok((hold, Arc::new(Order { class: class.clone(), fleet, needs, dedicated })))
    }

    fn is_zone_full(&self, class: &Resolved, zone: &str) -> bool {
        let mut subnets = class.subnets.iter().filter(|subnet| subnet.zone == zone).peekable();
        subnets.peek().is_some() && subnets.all(|subnet| self.room.is_out_of_addresses(&subnet.id))
    }
}

/// Of each subnet, what the first choice there would take.
fn needs(chosen: &[Candidate]) -> BTreeMap<String, i64> {
    let addresses = chosen.iter().rev().map(|it| (it.subnet.id.clone(), it.addresses));
    addresses.chain(chosen.iter().filter_map(|it| Some((it.reservation?.id.clone(), 1)))).collect()
}
