//! Checks that the provider could do its work.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use tenon_model::Catalog;

use crate::api::{Action, AwsError, Cause, permitted};
use crate::class::{Fault, Memory, Mode};
use crate::cluster::{ClassObject, Cluster, ClusterInfo};
use crate::config::Config;
use crate::interruptions::queue_url;
use crate::provider::Core;
use crate::{ownership, tags};

pub struct Check {
    pub subject: String,
    /// What was found, or what is wrong.
    pub verdict: Result<String, Trouble>,
}

pub struct Trouble {
    pub problem: String,
    pub remedy: String,
    /// Nodes still come and go.
    pub minor: bool,
}

impl From<Fault> for Trouble {
    fn from(fault: Fault) -> Self {
        Self { problem: fault.message, remedy: fault.remedy, minor: false }
    }
}

impl From<AwsError> for Trouble {
    fn from(error: AwsError) -> Self {
        Fault::from(error).into()
    }
}

fn check<E: Into<Trouble>>(subject: &str, verdict: Result<impl Into<String>, E>) -> Check {
    Check { subject: subject.to_owned(), verdict: verdict.map(Into::into).map_err(Into::into) }
}

fn minor(trouble: impl Into<Trouble>) -> Trouble {
    Trouble { minor: true, ..trouble.into() }
}

/// All that it creates is one launch template for each class, which a dry run of CreateFleet needs. It deletes them.
pub async fn examine(
    config: Config,
    cluster: Arc<dyn Cluster>,
    classes: &[ClassObject],
    builtin: Catalog,
) -> Vec<Check> {
    let core = match Core::connect(config, cluster, builtin).await {
        Ok(core) => core,
        Err(_) => return vec![check("AWS region", Err::<&str, _>(Fault::new("", "found none", "set AWS_REGION")))],
    };
    let types = core.market.read_types().await;
    if let Err(error) = types.as_ref().map_err(AwsError::clone)
        && matches!(error.cause, Cause::Credentials | Cause::Unknown)
    {
        return vec![check("AWS credentials", Err::<&str, _>(error))];
    }
    let mut checks = vec![
        check("AWS credentials", Ok::<_, Trouble>(format!("accepted in {}", core.api.region))),
        check("instance types", types.map(|()| format!("{} listed", core.market.records().len()))),
        check("spot prices", core.market.read_spot_prices().await.map(|()| "readable").map_err(minor)),
    ];
    if !core.config.isolated_vpc && core.market.has_price_list() {
        checks.push(check(
            "on-demand prices",
            core.market.read_on_demand_prices().await.map(|()| "readable").map_err(minor),
        ));
    }
    let info = ClusterInfo::discover(&core.api, &core.config, &*core.cluster).await.map(Arc::new);
    checks.push(check("EKS cluster", info.clone().map(|info| format!("nodes join {}", info.endpoint))));
    let unconfirmed = |reason| {
        let problem = format!("{reason}, so instances that Karpenter left without a claim are not collected");
        minor(Fault::new("", problem, ownership::REMEDY))
    };
    let named = core.ownership.check_name().await.map(|()| "EKS confirms that it names this cluster");
    checks.push(check("cluster name", named.map_err(unconfirmed)));
    checks.push(check("interruption queue", queue(&core).await));
    checks.extend(permissions(&core).await);

    for object in classes {
        let subject = format!("EC2NodeClass {}", object.reduced.meta.name);
        let mut memory = Memory::default();
        let resolution = Box::pin(core.resolve(object, &info, &mut memory, Mode::Trial)).await;
        let lacks_profile = resolution.resolved.as_ref().is_some_and(|class| class.profile.is_none());
        let status = &resolution.status;
        let found = (status.subnets.len(), status.security_groups.len(), status.amis.len());
        let found = format!("subnets: {}, security groups: {}, images: {}", found.0, found.1, found.2);
        let mut faults: Vec<_> = resolution.verdicts.into_iter().filter_map(|(_, fault)| fault).collect();
        let mut said = BTreeSet::new();
        faults.retain(|fault| said.insert(fault.message.clone()));
        if let Some(error) = memory.no_verdict {
            let fault = Fault::new("", format!("a dry run gave no verdict: {error}"), error.remedy());
            checks.push(check(&subject, Err::<&str, _>(minor(fault))));
        } else if faults.is_empty() {
            checks.push(check(&subject, Ok::<_, Trouble>(found)));
        }
        if lacks_profile {
            let problem = "its role has no instance profile yet, so iam:PassRole was not tried";
            let fault = Fault::new("", problem, "run this again once the controller has made the profile");
            checks.push(check(&subject, Err::<&str, _>(minor(fault))));
        }
        checks.extend(faults.into_iter().map(|fault| check(&subject, Err::<&str, _>(fault))));
    }
    if let Err(error) = core.templates.delete_unused_for(Duration::ZERO).await {
        checks.push(check("trial launch templates", Err::<&str, _>(error)));
    }
    checks
}

async fn queue(core: &Core) -> Result<String, Trouble> {
    let Some(name) = &core.config.interruption_queue else {
        let fault = Fault::new(
            "",
            "none is set, so spot nodes go without a drain",
            "set --interruption-queue to Karpenter's queue",
        );
        return Err(minor(fault));
    };
    Ok(queue_url(&core.api, name).await?)
}

/// Those that resolving a class does not try.
async fn permissions(core: &Core) -> Vec<Check> {
    let (api, ec2) = (&core.api, &core.api.ec2);
    let allowed = |action: Action, verdict: Result<(), AwsError>| check(action.name(), verdict.map(|()| "allowed"));
    let statuses = ec2.describe_instance_status().dry_run(true);
    let statuses = permitted(api.call(Action::DescribeInstanceStatus, || statuses.clone().send()).await);
    let templates = ec2.describe_launch_templates().dry_run(true);
    let templates = permitted(api.call(Action::DescribeLaunchTemplates, || templates.clone().send()).await);
    let census = core.instances.census(&Default::default()).await;
    let mut checks = vec![
        check(Action::DescribeInstanceStatus.name(), statuses.map(|()| "allowed").map_err(minor)),
        allowed(Action::DescribeLaunchTemplates, templates),
        allowed(Action::DescribeInstances, census.as_ref().map(drop).map_err(AwsError::clone)),
    ];
    if !core.config.isolated_vpc {
        let listed = core.list_profiles(None).await.map(|_| "allowed");
        checks.push(check(Action::ListInstanceProfiles.name(), listed.map_err(minor)));
    }
    // The policy allows these by an instance's tags, so they can be tried only on a real one.
    if let Some(id) = census.iter().flat_map(|census| &census.listed).find_map(|it| it.instance_id()) {
        let terminate = ec2.terminate_instances().dry_run(true).instance_ids(id);
        let terminate = permitted(api.call(Action::TerminateInstances, || terminate.clone().send()).await);
        let name = tags::for_ec2(&[(tags::NAME.to_owned(), id.to_owned())].into());
        let tag = ec2.create_tags().dry_run(true).resources(id).set_tags(Some(name));
        let tag = permitted(api.call(Action::CreateTags, || tag.clone().send()).await);
        checks.extend([allowed(Action::TerminateInstances, terminate), allowed(Action::CreateTags, tag)]);
    }
    checks
}
