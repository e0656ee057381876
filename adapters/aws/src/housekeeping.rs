//! Chores that decide nothing: naming instances, and deleting templates and profiles that nothing uses.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use tenon_model::{Claim, Meta, Name, keys};

use crate::api::{Action, AwsError};
use crate::cluster::snapshot;
use crate::instances::instance_of;
use crate::provider::Core;
use crate::{now, tags, timestamp};

const ROUND: Duration = Duration::from_secs(20);
const SWEEP_INTERVAL: Duration = Duration::from_secs(30 * 60);
/// A younger profile may not have reached its class's status yet.
const PROFILE_AGE: tenon_model::Duration = tenon_model::Duration::minutes(60);

#[derive(Default)]
struct Chores {
    /// The UIDs of the claims whose instances have their names.
    named: BTreeSet<Name>,
    /// The profiles that the last sweep found no use of.
    unused: BTreeSet<String>,
    swept: Option<Instant>,
}

fn report(chore: &str, result: Result<(), AwsError>) {
    if let Err(error) = result {
        tracing::error!(%error, remedy = error.remedy(), "failed {chore}");
    }
}

impl Core {
    /// Ends only when the watch of the claims does.
    pub(crate) async fn keep_house(&self) -> Option<()> {
        let mut chores = Chores::default();
        loop {
            let claims = snapshot(self.cluster.claims()).await?;
            if chores.swept.is_none_or(|swept| swept.elapsed() >= SWEEP_INTERVAL) {
                chores.swept = Some(Instant::now());
                let types = claims.values().filter(|claim| claim.is_launched());
                self.market
                    .inquire(types.filter_map(|it| it.meta.labels.get(keys::INSTANCE_TYPE).cloned()).collect())
                    .await;
                self.publish_catalog().await;
                if !self.config.dry_run {
                    report("listing launch templates", self.templates.adopt().await);
                    report(
                        "deleting instance profiles",
                        self.delete_unused_profiles(&claims, &mut chores.unused).await,
                    );
                }
            }
            if !self.config.dry_run {
                self.name_instances(&claims, &mut chores.named).await;
                report("deleting launch templates", self.templates.delete_idle().await);
            }
            tokio::time::sleep(ROUND.min(self.config.subnet_refresh)).await;
        }
    }

    async fn name_instances(&self, claims: &BTreeMap<Name, Arc<Claim>>, named: &mut BTreeSet<Name>) {
        let before = std::mem::take(named);
        let registered = claims.values().filter(|it| it.status.node_name.is_some() && it.meta.deleted.is_none());
        let (done, due): (Vec<_>, Vec<_>) = registered.partition(|claim| before.contains(&claim.meta.uid));
        named.extend(done.iter().map(|claim| claim.meta.uid.clone()));
        let namings: Vec<_> = due.iter().map(|claim| self.name_instance(claim)).collect();
        let mut failure = Ok(());
        for (claim, result) in due.iter().zip(futures::future::join_all(namings).await) {
            match result {
                Ok(false) => {}
                Err(error) if error.is_passing() => failure = Err(error),
                // A denial would be the same the next time.
                other => {
                    failure = failure.and(other.map(drop));
                    named.insert(claim.meta.uid.clone());
                }
            }
        }
        report("naming instances", failure);
    }

    /// False while EC2 does not list the instance.
    async fn name_instance(&self, claim: &Claim) -> Result<bool, AwsError> {
        let Some((id, node)) = instance_of(claim).zip(claim.status.node_name.as_ref()) else { return Ok(true) };
        let Some(listed) = self.instances.describe(id).await? else { return Ok(false) };
        let wanted = [(tags::NAME, node), (tags::CLAIM, &claim.meta.name)].into_iter();
        let missing = wanted.filter(|(key, _)| tags::value(listed.tags(), key).is_none());
        let missing: tags::Tags = missing.map(|(key, value)| (key.to_owned(), value.to_string())).collect();
        if !missing.is_empty() && tags::is_owned(listed.tags(), &self.config.cluster_name) {
            let request = self.api.ec2.create_tags().resources(id).set_tags(Some(tags::for_ec2(&missing)));
            self.api.call(Action::CreateTags, || request.clone().send()).await?;
        }
        Ok(true)
    }

    /// The profiles that classes name in their spec or status.
    pub(crate) async fn profiles_of_classes(&self, except: Option<&Meta>) -> Option<BTreeSet<String>> {
        let classes = snapshot(self.cluster.classes()).await?;
        let others = classes.values().filter(|it| except.is_none_or(|except| except.uid != it.reduced.meta.uid));
        let names =
            others.flat_map(|class| ["spec", "status"].map(|part| class.json[part]["instanceProfile"].as_str()));
        Some(names.flatten().map(str::to_owned).collect())
    }

    /// A node that loses its profile loses its credentials, so one goes only after two whole sweeps found no use.
    async fn delete_unused_profiles(
        &self,
        claims: &BTreeMap<Name, Arc<Claim>>,
        unused: &mut BTreeSet<String>,
    ) -> Result<(), AwsError> {
        let before = std::mem::take(unused);
        let Some(named) = self.profiles_of_classes(None).await.filter(|_| !self.config.isolated_vpc) else {
            return Ok(());
        };
        let mut profiles = self.list_profiles(None).await?;
        profiles.retain(|it| {
            !named.contains(it.instance_profile_name()) && now() >= timestamp(it.create_date()) + PROFILE_AGE
        });
        if !profiles.is_empty() && self.ownership.check_name().await.is_err() {
            // The path of any other has only the cluster's name to go by.
            let classes = snapshot(self.cluster.classes()).await.unwrap_or_default();
            profiles
                .retain(|it| classes.values().any(|class| it.path() == self.profile_path(Some(&class.reduced.meta))));
        }
        if profiles.is_empty() {
            return Ok(());
        }
        let census = self.instances.census(claims).await?;
        let attached: BTreeSet<_> = census.listed.iter().filter_map(|it| it.iam_instance_profile()?.arn()).collect();
        for profile in profiles.iter().filter(|it| census.unconfirmed.is_empty() && !attached.contains(it.arn())) {
            if before.contains(profile.arn()) {
                self.delete_profile(profile).await?;
            } else {
                unused.insert(profile.arn().to_owned());
            }
        }
        Ok(())
    }
}
