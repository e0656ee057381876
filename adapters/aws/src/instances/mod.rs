//! This cluster's instances: listing, finding and terminating them.
//!
//! An instance counts as gone only when EC2 says that it is terminated, or, asked for it by id once it is old
//! enough, that it does not exist. Being left out of one reply means nothing. But EC2 may answer with an empty list
//! for an instance that ended over an hour ago, so that counts once it has lasted through the consistency window.

mod describe;
mod terminate;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, OnceLock};

use aws_sdk_ec2::types::{Instance as Listed, InstanceStateName};
use futures::{StreamExt, TryStreamExt};
use tenon_actors::message::{Instance, Outcome, Site};
use tenon_model::keys::{self, condition};
use tenon_model::{Claim, Duration, Name, OfferingKey, Timestamp};

use crate::api::{Action, Api, AwsError, Batcher, filter};
use crate::config::Config;
use crate::launch::Room;
use crate::ownership::Ownership;
use crate::{lock, now, tags, timestamp};
use describe::{Answer, reduce};

/// A call takes 200 filter values in all.
const MOST_FILTER_VALUES: usize = 190;
const MOST_TERMINATED_AT_ONCE: usize = 500;
const EMPTY_READINGS: u32 = 3;
const LOOKUPS_AT_ONCE: usize = 256;

pub(crate) fn provider_id(zone: &str, id: &str) -> Name {
    format!("aws:///{zone}/{id}").into()
}

pub(crate) fn instance_id(provider_id: &str) -> Option<&str> {
    let (_, id) = provider_id.strip_prefix("aws://")?.rsplit_once('/')?;
    id.strip_prefix("i-")
        .is_some_and(|rest| !rest.is_empty() && rest.chars().all(|c| c.is_ascii_alphanumeric()))
        .then_some(id)
}

pub(crate) fn instance_of(claim: &Claim) -> Option<&str> {
    instance_id(claim.status.provider_id.as_ref()?)
}

fn state(listed: &Listed) -> Option<&InstanceStateName> {
    listed.state()?.name()
}

fn is_terminated(listed: &Listed) -> bool {
    state(listed) == Some(&InstanceStateName::Terminated)
}

enum Presence {
    There(Arc<Listed>),
    Gone,
    /// Nothing but empty replies, for long.
    Forgotten,
    Unknown,
}

pub(crate) struct Census {
    pub listed: Vec<Arc<Listed>>,
    /// Claims whose instance EC2 neither lists nor calls gone.
    pub unconfirmed: Vec<Arc<Claim>>,
}

pub(crate) struct Instances {
    api: Arc<Api>,
    cluster: String,
    ownership: Arc<Ownership>,
    room: Arc<Room>,
    window: Duration,
    by_id: Batcher<Answer>,
    by_claim: Batcher<Answer>,
    terminations: Batcher<Result<(), AwsError>>,
    /// By instance id.
    launched: Mutex<BTreeMap<String, Timestamp>>,
    /// By instance id: since when, and how often in a row, asking for it has given an empty reply.
    unlisted: Mutex<BTreeMap<String, (Timestamp, u32)>>,
    /// The first call of this leader. No other has launched anything since.
    leading_since: OnceLock<Timestamp>,
}

impl Instances {
    pub fn new(api: &Arc<Api>, config: &Config, ownership: Arc<Ownership>, room: Arc<Room>) -> Self {
        let (for_ids, for_claims, for_ends) = (api.clone(), api.clone(), api.clone());
        Self {
            api: api.clone(),
            cluster: config.cluster_name.clone(),
            ownership,
            room,
            window: Duration(i64::try_from(config.consistency_window.as_millis()).unwrap_or(i64::MAX)),
            by_id: Batcher::start("describe_instances", MOST_FILTER_VALUES, move |ids| {
                describe::by_ids(for_ids.clone(), ids)
            }),
            by_claim: Batcher::start("describe_instances", MOST_FILTER_VALUES, move |uids| {
                describe::by_claims(for_claims.clone(), uids)
            }),
            terminations: Batcher::start("terminate_instances", MOST_TERMINATED_AT_ONCE, move |ids| {
                terminate::all(for_ends.clone(), ids)
            }),
            launched: Mutex::default(),
            unlisted: Mutex::default(),
            leading_since: OnceLock::new(),
        }
    }

    pub fn note_launch(&self, id: &str, time: Timestamp) {
        lock(&self.launched).insert(id.to_owned(), time);
    }

    /// Whether it was launched or listed as this cluster's.
    pub fn knows(&self, id: &str) -> bool {
        lock(&self.launched).contains_key(id)
    }

    /// `None` says only that the reply left it out.
    pub async fn describe(&self, id: &str) -> Answer {
        self.by_id.ask(id).await.unwrap_or(Ok(None))
    }

    /// The instance that carries this claim's tag, even a terminated one: its token cannot launch another.
    pub async fn of_claim(&self, uid: &str) -> Result<Option<Instance>, AwsError> {
        let listed = self.by_claim.ask(uid).await.unwrap_or(Ok(None))?;
        Ok(listed.filter(|it| tags::is_owned(it.tags(), &self.cluster)).and_then(|it| reduce(&it)))
    }

    async fn presence(&self, id: &str, claim: Option<&Claim>) -> Result<Presence, AwsError> {
        let of_claim =
            |claim: &Claim| claim.status.conditions.get(condition::LAUNCHED).map_or(claim.meta.created, |it| it.since);
        let launched = lock(&self.launched).get(id).copied().or(claim.map(of_claim));
        let old = now() >= launched.unwrap_or_else(|| *self.leading_since.get_or_init(now)) + self.window;
        let listed = match self.describe(id).await? {
            None if old => {
                let request = self.api.ec2.describe_instances().instance_ids(id);
                match self.api.call(Action::DescribeInstances, || request.clone().send()).await {
                    Err(error) if error.code.starts_with("InvalidInstanceID.") => return Ok(Presence::Gone),
                    other => describe::flatten(other?.reservations.unwrap_or_default())
                        .find(|it| it.instance_id() == Some(id)),
                }
            }
            listed => listed,
        };
        let mut unlisted = lock(&self.unlisted);
        if let Some(listed) = listed {
            unlisted.remove(id);
            return Ok(if is_terminated(&listed) { Presence::Gone } else { Presence::There(listed) });
        }
        if !old {
            return Ok(Presence::Unknown);
        }
        let (since, readings) = unlisted.entry(id.to_owned()).or_insert((now(), 0));
        *readings = readings.saturating_add(1);
        let lasting = *readings >= EMPTY_READINGS && now() >= *since + self.window;
        Ok(if lasting { Presence::Forgotten } else { Presence::Unknown })
    }

    /// Those with this cluster's tags, and those that its claims name.
    pub async fn census(&self, claims: &BTreeMap<Name, Arc<Claim>>) -> Result<Census, AwsError> {
        self.leading_since.get_or_init(now);
        let filters = vec![
            filter(&format!("tag:{}", tags::CLUSTER_NAME), [&self.cluster]),
            filter("tag-key", [keys::NODE_POOL]),
            filter("instance-state-name", ["pending", "running", "shutting-down", "stopping", "stopped"]),
        ];
        let owned = describe::matching(&self.api, filters).await?.into_iter();
        let owned = owned.filter(|it| tags::is_owned(it.tags(), &self.cluster) && !is_terminated(it));
        let mut listed: BTreeMap<_, _> = owned.filter_map(|it| Some((it.instance_id.clone()?, it))).collect();

        let mut lookups = Vec::new();
        for claim in claims.values() {
            if let Some(id) = instance_of(claim).filter(|id| !listed.contains_key(*id)) {
                lookups.push(self.look_up(id.to_owned(), claim.clone()));
            }
        }
        let found: Vec<_> = futures::stream::iter(lookups).buffered(LOOKUPS_AT_ONCE).try_collect().await?;
        let mut unconfirmed = Vec::new();
        for (id, claim, presence) in found {
            match presence {
                Presence::There(instance) => _ = listed.insert(id, instance),
                Presence::Unknown => unconfirmed.push(claim),
                Presence::Gone | Presence::Forgotten => {}
            }
        }
        let claimed: BTreeSet<_> = claims.values().filter_map(|claim| instance_of(claim)).collect();
        lock(&self.unlisted).retain(|id, (since, _)| {
            !listed.contains_key(id) && (claimed.contains(id.as_str()) || now() < *since + self.window + self.window)
        });
        let mut launched = lock(&self.launched);
        launched.retain(|_, time| now() < *time + self.window);
        launched.extend(listed.iter().filter_map(|(id, it)| Some((id.clone(), timestamp(it.launch_time()?)))));
        Ok(Census { listed: listed.into_values().collect(), unconfirmed })
    }

    async fn look_up(&self, id: String, claim: Arc<Claim>) -> Result<(String, Arc<Claim>, Presence), AwsError> {
        let presence = self.presence(&id, Some(&claim)).await?;
        Ok((id, claim, presence))
    }

    /// The id of each instance that no claim names and that may be another cluster's, with the reason.
    async fn not_established(&self, census: &Census, claims: &BTreeMap<Name, Arc<Claim>>) -> Vec<(String, String)> {
        let claimed: BTreeSet<_> = claims.values().filter_map(|claim| instance_of(claim)).collect();
        let by_uid: BTreeMap<_, _> = claims.values().map(|claim| (&*claim.meta.uid, &**claim)).collect();
        let mut found = Vec::new();
        for listed in &census.listed {
            let Some(id) = listed.instance_id().filter(|id| !claimed.contains(id)) else { continue };
            let claim = tags::value(listed.tags(), tags::CLAIM_UID).and_then(|uid| by_uid.get(uid).copied());
            if let Err(reason) = self.ownership.check_instance(listed, claim).await {
                found.push((id.to_owned(), reason));
            }
        }
        found
    }

    /// A node is initialized only once its network is up, and by then the VPC CNI holds addresses for its pods.
    fn learn_address_use(&self, census: &Census, claims: &BTreeMap<Name, Arc<Claim>>) {
        let initialized = claims.values().filter(|claim| claim.is_initialized());
        let initialized: BTreeSet<_> = initialized.filter_map(|claim| instance_of(claim)).collect();
        let nodes = census.listed.iter().filter(|it| it.instance_id().is_some_and(|id| initialized.contains(id)));
        if let Some(any) = nodes.filter_map(|it| describe::has_pod_addresses_in_own_subnet(it)).max() {
            self.room.set_pods_use_node_subnets(any);
        }
    }

    /// The controller takes a listed instance without a claim for a leak, so it hears only of this cluster's.
    pub async fn list(&self, claims: &BTreeMap<Name, Arc<Claim>>) -> Result<Outcome, AwsError> {
        let census = self.census(claims).await?;
        let mut instances: BTreeMap<_, _> =
            census.listed.iter().filter_map(|it| Some((it.instance_id()?, reduce(it)?))).collect();
        let kept = self.not_established(&census, claims).await;
        kept.iter().for_each(|(id, _)| _ = instances.remove(id.as_str()));
        self.ownership.report_kept(&kept);
        self.learn_address_use(&census, claims);
        let unreadable = |claim: &&Arc<Claim>| {
            instance_of(claim).is_some_and(|id| {
                !instances.contains_key(id) && census.listed.iter().any(|it| it.instance_id() == Some(id))
            })
        };
        let presumed: Vec<_> = claims.values().filter(unreadable).chain(&census.unconfirmed).collect();
        instances.extend(presumed.into_iter().filter_map(|claim| Some((instance_of(claim)?, presume(claim)?))));
        Ok(Outcome::Instances(instances.into_values().collect()))
    }
}

/// An instance as its claim describes it.
fn presume(claim: &Claim) -> Option<Instance> {
    Some(Instance {
        provider_id: claim.status.provider_id.clone()?,
        offering: OfferingKey::from_labels(&claim.meta.labels).unwrap_or_default(),
        image_id: claim.status.image_id.clone().unwrap_or_default(),
        claim_uid: claim.meta.uid.clone(),
        launched: claim.meta.created,
        shutting_down: false,
        site: Site::default(),
    })
}
