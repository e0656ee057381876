//! Whether a resolved class could launch: its tags, its user data, and the permissions, by dry run.

use std::time::{Duration, Instant};

use aws_sdk_ec2::types::{InstanceNetworkInterfaceSpecification, LaunchTemplateSpecification, ResourceType};
use tenon_model::{CapacityType, InstanceType, Labels, Requirement, Taint, keys};

use super::resolve::{Memory, Mode};
use super::{Fault, Resolved, Subnet};
use crate::api::{Action, AwsError, permitted};
use crate::cluster::snapshot;
use crate::launch::{Fleet, Pool, Template, Variant, may_deny_only_the_type};
use crate::provider::Core;
use crate::{digest, tags};

const VERDICT_LIFETIME: Duration = Duration::from_secs(30 * 60);
const POOLS_WAIT: Duration = Duration::from_secs(10);
/// IAM wants a pool's name on whatever is created.
const TRIAL_POOL: &str = "tenon-validation";

fn subnets_for<'a>(class: &'a Resolved, listed: &InstanceType) -> Vec<&'a Subnet> {
    class.subnets.iter().filter(|subnet| listed.offerings.iter().any(|it| *it.zone == *subnet.zone)).collect()
}

/// As far as the type's own labels decide it.
fn allows(requirements: &[Requirement], listed: &InstanceType) -> bool {
    requirements.iter().all(|requirement| {
        let key = keys::canonical(&requirement.key);
        let label = listed.labels.get(key).map(|value| &**value);
        let is_of_type = label.is_some() || key.starts_with(keys::INSTANCE_PREFIX) && key != keys::TENANCY;
        !is_of_type || requirement.admits(label)
    })
}

/// An organization often allows only some types. Launches find out which, so the type of a trial must not fail the class.
fn may_be_of_this_type(error: &AwsError) -> bool {
    error.message.contains("service control policy") && may_deny_only_the_type(&error.message)
}

impl Core {
    pub(super) async fn validate(&self, class: &Resolved, memory: &mut Memory, mode: Mode) -> Result<(), Fault> {
        tags::check(&class.spec.tags)
            .map_err(|problem| Fault::new("TagValidationFailed", problem, "correct that tag"))?;
        if let Some(error) = self.market.failure() {
            return Err(error.into());
        }
        // An account may forbid whatever its pools do not ask for, so the trial is a launch that one of them could make.
        let pools = self.requirements_of_pools(class).await;
        let pool_of = |listed: &InstanceType| pools.iter().find(|requirements| allows(requirements, listed));
        let catalog = self.market.catalog();
        let usable =
            catalog.types.iter().filter(|it| class.class.family_supports(it) && !subnets_for(class, it).is_empty());
        let usable = usable.filter_map(|listed| Some((listed, class.image_for(listed)?)));
        let best = usable.min_by_key(|(it, _)| (pool_of(it).is_none(), !matches!(&*it.name, "m5.large" | "m6g.large")));
        let Some((instance_type, image)) = best else {
            let message = "no instance type of the subnets' zones suits the class's images";
            return Err(Fault::new("NoCompatibleInstanceTypes", message, "select other images or subnets"));
        };
        let variant = Variant {
            image: image.id.clone(),
            capacity_type: CapacityType::OnDemand,
            max_pods: class.max_pods(instance_type),
            efa_interfaces: 0,
            reservation: None,
        };
        let mut labels = Labels::from([(keys::NODE_POOL.into(), TRIAL_POOL.into())]);
        if pool_of(instance_type)
            .into_iter()
            .flatten()
            .any(|it| &*it.key == keys::TENANCY && !it.admits(Some("default")))
        {
            labels.insert(keys::TENANCY.into(), "dedicated".into());
        }
        let template = Template::new(&self.config, class, &variant, &labels, &[Taint::unregistered()])?;

        let key = digest([&*template.name, &*instance_type.name]);
        let recent = memory.validated.is_some_and(|(time, of)| of == key && time.elapsed() < VERDICT_LIFETIME);
        if recent || mode == Mode::ReadOnly || !self.config.check_permissions {
            return Ok(());
        }
        let created = self.templates.ensure(&template).await;
        let template_id = created.map_err(|error| match error.is_unauthorized() {
            true => Fault { reason: "CreateLaunchTemplateAuthCheckFailed", ..error.into() },
            false => Fault { reason: "CreateLaunchTemplateFailed", ..error.into() },
        })?;
        let mut verdict = Ok(None);
        for subnet in subnets_for(class, instance_type) {
            let pool = Pool {
                template: template_id.clone(),
                image: image.id.clone(),
                instance_type: instance_type.name.clone(),
                zone: subnet.zone.as_str().into(),
                subnet: subnet.id.clone(),
                reservation: None,
            };
            verdict = self.try_launch(class, &template, pool).await;
            if verdict.is_ok() {
                break;
            }
        }
        memory.validated =
            verdict.as_ref().is_ok_and(|it| it.as_ref().is_none_or(may_be_of_this_type)).then(|| (Instant::now(), key));
        memory.no_verdict = verdict?;
        if let Some(error) = &memory.no_verdict {
            tracing::warn!(EC2NodeClass = %class.class.meta.name, %error, "a dry run gave no verdict");
        }
        Ok(())
    }

    async fn requirements_of_pools(&self, class: &Resolved) -> Vec<Vec<Requirement>> {
        let pools = tokio::time::timeout(POOLS_WAIT, snapshot(self.cluster.pools())).await;
        let pools = pools.ok().flatten().unwrap_or_default();
        let own = pools.values().filter(|pool| pool.template.node_class.name == class.class.meta.name);
        own.map(|pool| pool.template.requirements.clone()).collect()
    }

    /// Only a denial fails it, because a new template or profile is unknown for a while. Any other error is given.
    async fn try_launch(&self, class: &Resolved, template: &Template, pool: Pool) -> Result<Option<AwsError>, Fault> {
        let interface = InstanceNetworkInterfaceSpecification::builder().device_index(0).subnet_id(&pool.subnet);
        let specification = LaunchTemplateSpecification::builder().launch_template_id(&pool.template);
        let run = self.api.ec2.run_instances().dry_run(true).min_count(1).max_count(1);
        let run = run
            .launch_template(specification.version(Template::VERSION).build())
            .instance_type((*pool.instance_type).into())
            .network_interfaces(interface.set_groups(Some(class.security_groups.clone())).build())
            .tag_specifications(tags::on(ResourceType::Instance, &template.tags))
            .tag_specifications(tags::on(ResourceType::Volume, &template.tags))
            .tag_specifications(tags::on(ResourceType::NetworkInterface, &template.tags));
        let tried = pool.instance_type.clone();
        let fleet = Fleet {
            capacity_type: CapacityType::OnDemand,
            pools: vec![pool],
            tags: template.tags.clone(),
            context: None,
            repriced: false,
        };
        let fleet = fleet.request(&self.api).dry_run(true);
        let judge = |verdict: Result<(), AwsError>, reason: &'static str| match verdict {
            Err(error) if error.is_unauthorized() && !may_be_of_this_type(&error) => {
                let remedy = format!("{}; if only this launch is forbidden, set --disable-dry-run", error.remedy());
                Err(Fault::new(reason, format!("{error} (a dry run for {tried})"), remedy))
            }
            other => Ok(other.err()),
        };
        let of_fleet = permitted(self.api.call(Action::CreateFleet, || fleet.clone().send()).await);
        let of_fleet = judge(of_fleet, "CreateFleetAuthCheckFailed")?;
        let of_run = permitted(self.api.call(Action::RunInstances, || run.clone().send()).await);
        Ok(of_fleet.or(judge(of_run, "RunInstancesAuthCheckFailed")?))
    }
}
