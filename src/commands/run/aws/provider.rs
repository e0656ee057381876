//! Joins the AWS provider to the cluster.

use std::net::IpAddr;
use std::sync::{Arc, OnceLock};

use anyhow::Context;
use futures::future::BoxFuture;
use futures::{FutureExt, TryFutureExt};
use serde_json::Value;
use tenon_actors::message::Fact;
use tenon_actors::ports::Cloud;
use tenon_aws::{ApiServer, ClassObject, Cluster, Config, Mirror, Provider, Sizing};
use tenon_kube::live::{Api, ProviderApi};
use tenon_model::{Catalog, Claim, Conditions, Kind, Meta, Object, Pool, Settings};
use tokio::sync::mpsc;

use super::Flags;

impl Flags {
    pub fn check(&self) -> anyhow::Result<()> {
        self.config(&Settings::default()).map(drop)
    }

    pub fn config(&self, settings: &Settings) -> anyhow::Result<Config> {
        // Charts pass a setting that is not made as an empty variable.
        let given = |flag: &Option<String>| flag.clone().filter(|text| !text.is_empty());
        let name = given(&self.cluster_name).context("--cluster-name or CLUSTER_NAME is required on AWS")?;
        Ok(Config {
            cluster_endpoint: given(&self.cluster_endpoint),
            cluster_ca_bundle: given(&self.cluster_ca_bundle),
            interruption_queue: given(&self.interruption_queue),
            sizing: Sizing { memory_overhead: self.vm_memory_overhead_percent, reserved_enis: self.reserved_enis },
            isolated_vpc: self.isolated_vpc,
            eks_control_plane: self.eks_control_plane,
            check_permissions: !self.disable_dry_run,
            reserved_capacity: settings.gates.reserved_capacity,
            ami_refresh: self.ami_refresh_interval,
            subnet_refresh: self.subnet_refresh_interval,
            dry_run: settings.dry_run,
            ..Config::new(&name)
        })
    }
}

pub struct Aws(Provider);

impl Aws {
    pub async fn connect(flags: &Flags, api: &Api, settings: &Settings) -> anyhow::Result<Self> {
        if flags.enable_zonal_shift {
            tracing::warn!(
                "zonal shift is not supported; nodes are still launched in a zone that is shifted away from"
            );
        }
        if flags.aws_feature_gates.as_ref().is_some_and(|gates| gates.contains("=true")) {
            tracing::warn!("no AWS feature gate is supported; a node class with CEL expressions is invalid");
        }
        let cluster = Arc::new(KubeSide::new(api));
        Ok(Self(Provider::connect(flags.config(settings)?, cluster, tenon_sim::catalog::builtin()).await?))
    }

    pub fn catalog(&self) -> Arc<Catalog> {
        self.0.catalog()
    }

    pub fn cloud(&self) -> Arc<dyn Cloud> {
        Arc::new(self.0.clone())
    }

    pub async fn lead(&self, facts: mpsc::Sender<Fact>) {
        self.0.lead(facts).await;
    }
}

/// Its watches start when they are first needed, so a standby has none.
pub struct KubeSide {
    api: ProviderApi,
    classes: OnceLock<Mirror<ClassObject>>,
    claims: OnceLock<Mirror<Claim>>,
    pools: OnceLock<Mirror<Pool>>,
}

impl KubeSide {
    pub fn new(api: &Api) -> Self {
        Self { api: ProviderApi::new(api), classes: OnceLock::new(), claims: OnceLock::new(), pools: OnceLock::new() }
    }
}

impl Cluster for KubeSide {
    fn classes(&self) -> Mirror<ClassObject> {
        let keep = |object, json| match object {
            Object::NodeClass(reduced) => Some(Arc::new(ClassObject { reduced, json })),
            _ => None,
        };
        self.classes.get_or_init(|| self.api.mirror(Kind::EC2NodeClass, keep)).clone()
    }

    fn claims(&self) -> Mirror<Claim> {
        let keep = |object, _| match object {
            Object::Claim(claim) if claim.spec.node_class.is_supported() => Some(claim),
            _ => None,
        };
        self.claims.get_or_init(|| self.api.mirror(Kind::NodeClaim, keep)).clone()
    }

    fn pools(&self) -> Mirror<Pool> {
        let keep = |object, _| match object {
            Object::Pool(pool) if pool.template.node_class.is_supported() => Some(pool),
            _ => None,
        };
        self.pools.get_or_init(|| self.api.mirror(Kind::NodePool, keep)).clone()
    }

    fn set_status<'a>(
        &'a self,
        class: &'a Meta,
        fields: &'a Value,
        conditions: &'a Conditions,
    ) -> BoxFuture<'a, Result<(), String>> {
        self.api
            .set_class_status(class, fields, conditions)
            .map_err(|error| format!("cannot write its status: {error}"))
            .boxed()
    }

    fn set_finalizer<'a>(&'a self, class: &'a Meta, present: bool) -> BoxFuture<'a, Result<(), String>> {
        self.api
            .set_class_finalizer(class, present)
            .map_err(|error| format!("cannot write its finalizer: {error}"))
            .boxed()
    }

    fn api_server(&self) -> ApiServer {
        let (url, certificates) = self.api.server();
        ApiServer { url, certificates }
    }

    fn uid(&self) -> BoxFuture<'_, Result<String, String>> {
        self.api.cluster_uid().map_err(|error| format!("cannot read the namespace kube-system: {error}")).boxed()
    }

    fn provider_id_of<'a>(&'a self, node: &'a str) -> BoxFuture<'a, Result<Option<String>, String>> {
        self.api.provider_id_of(node).map_err(move |error| format!("cannot read the Node {node}: {error}")).boxed()
    }

    fn version(&self) -> BoxFuture<'_, Result<String, String>> {
        self.api.version().map_err(|error| format!("cannot read the Kubernetes version: {error}")).boxed()
    }

    fn dns_address(&self) -> BoxFuture<'_, Result<Option<IpAddr>, String>> {
        self.api.dns_address().map_err(|error| format!("cannot read the Service kube-dns: {error}")).boxed()
    }
}
