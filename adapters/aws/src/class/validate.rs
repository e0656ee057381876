//! Whether a resolved class could launch: its tags, its user data, and the permissions, by dry run.

use std::time::{Duration, Instant};

use aws_sdk_ec2::types::{InstanceNetworkInterfaceSpecification, LaunchTemplateSpecification, ResourceType};
use tenon_model::{CapacityType, Labels, Taint, keys};

use super::resolve::{Memory, Mode};
use super::{Fault, Resolved};
use crate::api::{Action, AwsError, permitted};
use crate::launch::{Fleet, Pool, Template, Variant};
use crate::provider::Core;
use crate::{digest, tags};

const VERDICT_LIFETIME: Duration = Duration::from_secs(30 * 60);
/// IAM wants a pool's name on whatever is created.
const TRIAL_POOL: &str = "tenon-validation";

impl Core {
    pub(super) async fn validate(&self, class: &Resolved, memory: &mut Memory, mode: Mode) -> Result<(), Fault> {
        tags::check(&class.spec.tags)
            .map_err(|problem| Fault::new("TagValidationFailed", problem, "correct that tag"))?;
        if let Some(error) = self.market.failure() {
            return Err(error.into());
        }
        let catalog = self.market.catalog();
        let usable = catalog.types.iter().filter(|it| class.class.family_supports(it)).filter_map(|instance_type| {
            let in_subnet = |zone: &str| class.subnets.iter().find(|subnet| subnet.zone == zone);
            let on_demand = instance_type.offerings.iter().filter(|it| it.capacity_type == CapacityType::OnDemand);
            let subnet = on_demand.filter_map(|offering| in_subnet(&offering.zone)).next()?;
            Some((instance_type, subnet, class.image_for(instance_type)?))
        });
        // A policy that limits instance types most likely allows a plain one.
        let Some((instance_type, subnet, image)) =
            usable.min_by_key(|(it, ..)| !matches!(&*it.name, "m5.large" | "m6g.large"))
        else {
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
        let labels = Labels::from([(keys::NODE_POOL.into(), TRIAL_POOL.into())]);
        let template = Template::new(&self.config, class, &variant, &labels, &[Taint::unregistered()])?;

        let key = digest([&*template.name, &subnet.id]);
        let recent = memory.validated.is_some_and(|(time, of)| of == key && time.elapsed() < VERDICT_LIFETIME);
        if recent || mode == Mode::ReadOnly || !self.config.check_permissions {
            return Ok(());
        }
        let pool = Pool {
            template: template.name.clone(),
            image: image.id.clone(),
            instance_type: instance_type.name.clone(),
            zone: subnet.zone.as_str().into(),
            subnet: subnet.id.clone(),
            reservation: None,
        };
        let created = self.templates.ensure(&self.api, &template).await;
        created.map_err(|error| match error.is_unauthorized() {
            true => Fault { reason: "CreateLaunchTemplateAuthCheckFailed", ..error.into() },
            false => Fault { reason: "CreateLaunchTemplateFailed", ..error.into() },
        })?;
        let verdict = self.try_launch(class, &template, pool).await;
        memory.validated = verdict.is_ok().then(|| (Instant::now(), key));
        verdict
    }

    async fn try_launch(&self, class: &Resolved, template: &Template, pool: Pool) -> Result<(), Fault> {
        let interface = InstanceNetworkInterfaceSpecification::builder().device_index(0).subnet_id(&pool.subnet);
        let run = self.api.ec2.run_instances().dry_run(true).min_count(1).max_count(1);
        let run = run
            .launch_template(LaunchTemplateSpecification::builder().launch_template_name(&template.name).build())
            .instance_type((*pool.instance_type).into())
            .network_interfaces(interface.set_groups(Some(class.security_groups.clone())).build())
            .tag_specifications(tags::on(ResourceType::Instance, &template.tags))
            .tag_specifications(tags::on(ResourceType::Volume, &template.tags));
        let fleet = Fleet {
            capacity_type: CapacityType::OnDemand,
            pools: vec![pool],
            tags: template.tags.clone(),
            context: None,
            repriced: false,
        };
        let fleet = fleet.request(&self.api).dry_run(true);
        judge(
            permitted(self.api.call(Action::CreateFleet, || fleet.clone().send()).await),
            "CreateFleetAuthCheckFailed",
        )?;
        judge(
            permitted(self.api.call(Action::RunInstances, || run.clone().send()).await),
            "RunInstancesAuthCheckFailed",
        )
    }
}

/// Only a denial counts. A new template or profile is unknown for a while, and the type tried is not the user's.
fn judge(verdict: Result<(), AwsError>, reason: &'static str) -> Result<(), Fault> {
    match verdict {
        Err(error) if error.is_unauthorized() => Err(Fault { reason, ..error.into() }),
        Err(error) => {
            tracing::warn!(%error, "a dry run gave no verdict");
            Ok(())
        }
        Ok(()) => Ok(()),
    }
}
