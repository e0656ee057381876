//! An instant fleet of one instance, and how its reply is read.

use std::collections::BTreeMap;

use aws_sdk_ec2::operation::create_fleet::builders::CreateFleetFluentBuilder;
use aws_sdk_ec2::types::*;
use tenon_model::{CapacityType, Name, OfferingKey, ReservationKind};

use super::Template;
use crate::api::Api;
use crate::tags::{self, Tags};

/// One type in one zone.
#[derive(Clone)]
pub(crate) struct Pool {
    /// The launch template's id.
    pub template: String,
    pub image: Name,
    pub instance_type: Name,
    pub zone: Name,
    pub subnet: String,
    pub reservation: Option<(String, ReservationKind)>,
}

#[derive(Clone)]
pub(crate) struct Fleet {
    pub capacity_type: CapacityType,
    /// In the order of preference.
    pub pools: Vec<Pool>,
    pub tags: Tags,
    pub context: Option<String>,
    /// Overlays have changed prices, so EC2's own must not decide.
    pub repriced: bool,
}

impl Fleet {
    pub fn request(&self, api: &Api) -> CreateFleetFluentBuilder {
        let mut overrides = BTreeMap::<_, Vec<_>>::new();
        for (rank, pool) in (0_u32..).zip(&self.pools) {
            let entry = FleetLaunchTemplateOverridesRequest::builder()
                .instance_type((*pool.instance_type).into())
                .availability_zone(&*pool.zone)
                .subnet_id(&pool.subnet)
                .image_id(&*pool.image)
                .priority(rank.into());
            overrides.entry(&pool.template).or_default().push((rank, entry.build()));
        }
        let mut overrides: Vec<_> = overrides.into_iter().collect();
        overrides.sort_by_key(|(_, entries)| entries.first().map(|(rank, _)| *rank));
        let config = |(id, entries): (&String, Vec<(u32, _)>)| {
            let template =
                FleetLaunchTemplateSpecificationRequest::builder().launch_template_id(id).version(Template::VERSION);
            let config = FleetLaunchTemplateConfigRequest::builder().launch_template_specification(template.build());
            config.set_overrides(Some(entries.into_iter().map(|(_, entry)| entry).collect())).build()
        };
        let tagged =
            [ResourceType::Instance, ResourceType::Volume, ResourceType::Fleet].map(|it| tags::on(it, &self.tags));
        let request = api.ec2.create_fleet().r#type(FleetType::Instant).set_context(self.context.clone());
        let request = request
            .set_launch_template_configs(Some(overrides.into_iter().map(config).collect()))
            .set_tag_specifications(Some(tagged.into()));

        let reservation = self.pools.first().and_then(|pool| Some(pool.reservation.as_ref()?.1));
        let (request, market) = match (self.capacity_type, reservation) {
            (CapacityType::Spot, _) => {
                let strategy = match self.repriced {
                    true => SpotAllocationStrategy::CapacityOptimizedPrioritized,
                    false => SpotAllocationStrategy::PriceCapacityOptimized,
                };
                let options = SpotOptionsRequest::builder().allocation_strategy(strategy);
                (request.spot_options(options.build()), DefaultTargetCapacityType::Spot)
            }
            (_, Some(ReservationKind::CapacityBlock)) => (request, DefaultTargetCapacityType::CapacityBlock),
            (_, Some(ReservationKind::Interruptible)) => {
                let options = ReservedCapacityOptionsRequest::builder();
                let options = options.reservation_types(FleetReservationType::InterruptibleCapacityReservation);
                (request.reserved_capacity_options(options.build()), DefaultTargetCapacityType::ReservedCapacity)
            }
            // By priority, EC2 launches what the plan was priced on whenever it has it.
            _ => {
                let options = OnDemandOptionsRequest::builder();
                let options = options.allocation_strategy(FleetOnDemandAllocationStrategy::Prioritized);
                (request.on_demand_options(options.build()), DefaultTargetCapacityType::OnDemand)
            }
        };
        let target = TargetCapacitySpecificationRequest::builder().total_target_capacity(1);
        request.target_capacity_specification(target.default_target_capacity_type(market).build())
    }

    /// The pools that a part of the reply can be about. What it does not say rules none out.
    pub(super) fn pools_of<'a>(
        &'a self,
        echo: Option<&'a LaunchTemplateAndOverridesResponse>,
    ) -> impl Iterator<Item = &'a Pool> {
        let echo = echo.and_then(|echo| echo.overrides());
        self.pools.iter().filter(move |pool| {
            let agrees = |said: Option<&str>, own: &str| said.is_none_or(|said| said.is_empty() || said == own);
            echo.is_none_or(|echo| {
                agrees(echo.instance_type().map(|it| it.as_str()), &pool.instance_type)
                    && agrees(echo.availability_zone(), &pool.zone)
                    && agrees(echo.subnet_id(), &pool.subnet)
            })
        })
    }

    /// What EC2 would echo for an error about this type in every zone.
    pub(super) fn echo_of_type(instance_type: &str) -> LaunchTemplateAndOverridesResponse {
        let overrides = FleetLaunchTemplateOverrides::builder().instance_type(instance_type.into()).build();
        LaunchTemplateAndOverridesResponse::builder().overrides(overrides).build()
    }

    pub(super) fn offering(&self, pool: &Pool) -> OfferingKey {
        let (instance_type, zone) = (pool.instance_type.clone(), pool.zone.clone());
        OfferingKey { instance_type, zone, capacity_type: self.capacity_type }
    }
}
