//! The provider as the controller sees it.

use std::future::pending;
use std::sync::Arc;

use futures::future::BoxFuture;
use tenon_actors::message::{CloudEffect, Fact, Outcome};
use tenon_actors::ports::Cloud;
use tenon_model::Catalog;
use tokio::sync::mpsc;

use crate::api::{Api, AwsError, NoRegion};
use crate::catalog::{Market, Publisher};
use crate::class::{CheckedProfiles, Classes, Parameters};
use crate::cluster::{Cluster, snapshot};
use crate::config::Config;
use crate::instances::{Instances, instance_id, instance_of};
use crate::launch::{Doubts, Exclusions, Room, Templates};
use crate::ownership::Ownership;

/// What the provider's parts share. Each part adds its methods in its own module.
pub(crate) struct Core {
    pub config: Config,
    pub api: Arc<Api>,
    pub cluster: Arc<dyn Cluster>,
    pub ownership: Arc<Ownership>,
    pub market: Market,
    pub publisher: Publisher,
    pub classes: Classes,
    pub parameters: Parameters,
    pub profiles: CheckedProfiles,
    pub room: Arc<Room>,
    pub templates: Templates,
    pub doubts: Doubts,
    pub exclusions: Exclusions,
    pub instances: Instances,
}

impl Core {
    pub async fn connect(config: Config, cluster: Arc<dyn Cluster>, builtin: Catalog) -> Result<Self, NoRegion> {
        let api = Arc::new(Api::connect(None, config.dry_run).await?);
        let ownership = Arc::new(Ownership::new(api.clone(), cluster.clone(), &config));
        let room = Arc::new(Room::new(&config));
        Ok(Self {
            market: Market::new(api.clone(), builtin, config.sizing),
            instances: Instances::new(&api, &config, ownership.clone(), room.clone()),
            publisher: Publisher::default(),
            classes: Classes::default(),
            parameters: Parameters::default(),
            profiles: CheckedProfiles::default(),
            room,
            templates: Templates::new(api.clone(), &config, ownership.clone()),
            doubts: Doubts::default(),
            exclusions: Exclusions::default(),
            config,
            api,
            cluster,
            ownership,
        })
    }

    async fn perform(&self, effect: &CloudEffect) -> Result<Outcome, AwsError> {
        let Some(claims) = snapshot(self.cluster.claims()).await else {
            return Ok(Outcome::Failed("the claims are not watched".into()));
        };
        match effect {
            CloudEffect::Launch(launch) => Ok(Box::pin(self.launch(launch)).await),
            CloudEffect::ListInstances => self.instances.list(&claims).await,
            CloudEffect::Terminate { provider_id } => {
                let Some(id) = instance_id(provider_id) else {
                    return Ok(Outcome::Refused(
                        format!("{provider_id} is not the provider id of an EC2 instance").into(),
                    ));
                };
                let claim = claims.values().find(|claim| instance_of(claim) == Some(id)).cloned();
                drop(claims);
                self.instances.terminate(id, claim.as_deref()).await
            }
        }
    }
}

#[derive(Clone)]
pub struct Provider {
    core: Arc<Core>,
    first_catalog: Arc<Catalog>,
}

impl Provider {
    /// Reads the region's types and prices, and writes nothing. `builtin` is the table to fall back on.
    ///
    /// If AWS cannot be read, the catalogue starts empty and the classes' conditions will say why.
    pub async fn connect(config: Config, cluster: Arc<dyn Cluster>, builtin: Catalog) -> Result<Self, NoRegion> {
        let core = Arc::new(Core::connect(config, cluster, builtin).await?);
        Box::pin(core.read_market()).await;
        Ok(Self { first_catalog: core.catalog(), core })
    }

    /// The catalogue to start the controller with. [`Self::lead`] reports every change to it.
    pub fn catalog(&self) -> Arc<Catalog> {
        self.first_catalog.clone()
    }

    /// The leader's work besides effects. Start it once the controller has listed the cluster, since warnings that
    /// come earlier go unheard. It ends only if that work can no longer be done.
    pub async fn lead(&self, facts: mpsc::Sender<Fact>) {
        let core = &self.core;
        core.report_catalog_to(facts.clone(), self.catalog()).await;
        let queue = async {
            match core.config.interruption_queue.as_ref().filter(|_| !core.config.dry_run) {
                Some(name) => core.follow_queue(name, &facts).await,
                None => pending().await,
            }
        };
        tokio::select! {
            () = Box::pin(core.follow_market()) => {}
            _ = Box::pin(core.reconcile_classes()) => {}
            () = Box::pin(queue) => {}
            _ = Box::pin(core.follow_health(&facts)) => {}
            _ = Box::pin(core.keep_house()) => {}
        }
    }
}

impl Cloud for Provider {
    fn perform<'a>(&'a self, effect: &'a CloudEffect) -> BoxFuture<'a, Outcome> {
        Box::pin(async move {
            self.core.perform(effect).await.unwrap_or_else(|error| {
                tracing::error!(%error, remedy = error.remedy(), "failed calling AWS");
                let cause = error.to_string().into();
                if error.is_passing() { Outcome::Failed(cause) } else { Outcome::Refused(cause) }
            })
        })
    }
}
