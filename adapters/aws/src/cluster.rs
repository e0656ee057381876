//! What the provider needs of the Kubernetes cluster, and what a node must know to join it.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use futures::future::BoxFuture;
use serde_json::Value;
use tenon_model::{Claim, Conditions, Meta, Name, NodeClass, Pool};
use tokio::sync::watch;

use crate::api::{Action, Api};
use crate::class::Fault;
use crate::config::Config;
use crate::digest;

const POD_CA_FILE: &str = "/var/run/secrets/kubernetes.io/serviceaccount/ca.crt";

/// The objects of one kind, by name. `None` until their first list is whole.
pub type Mirror<T> = watch::Receiver<Option<BTreeMap<Name, Arc<T>>>>;

/// An EC2NodeClass with the parts, such as user data, that stay out of the journal.
pub struct ClassObject {
    pub reduced: Arc<NodeClass>,
    pub json: Value,
}

/// The API server that the controller is connected to.
#[derive(Clone, Default)]
pub struct ApiServer {
    pub url: String,
    /// The certificate authorities that the connection trusts, in DER.
    pub certificates: Vec<Vec<u8>>,
}

pub trait Cluster: Send + Sync {
    fn classes(&self) -> Mirror<ClassObject>;
    fn claims(&self) -> Mirror<Claim>;
    fn pools(&self) -> Mirror<Pool>;
    /// Sets these fields and conditions of a class's status, as of the generation in `class`.
    fn set_status<'a>(
        &'a self,
        class: &'a Meta,
        fields: &'a Value,
        conditions: &'a Conditions,
    ) -> BoxFuture<'a, Result<(), String>>;
    fn set_finalizer<'a>(&'a self, class: &'a Meta, present: bool) -> BoxFuture<'a, Result<(), String>>;
    fn api_server(&self) -> ApiServer;
    /// What tells this cluster from every other: the UID of its namespace `kube-system`.
    fn uid(&self) -> BoxFuture<'_, Result<String, String>>;
    /// That of the Node with this name, if there is one.
    fn provider_id_of<'a>(&'a self, node: &'a str) -> BoxFuture<'a, Result<Option<String>, String>>;
    /// Such as `1.34`.
    fn version(&self) -> BoxFuture<'_, Result<String, String>>;
    /// That of the Service `kube-system/kube-dns`, if there is one.
    fn dns_address(&self) -> BoxFuture<'_, Result<Option<IpAddr>, String>>;
}

/// Waits for the first list.
pub(crate) async fn snapshot<T>(mut mirror: Mirror<T>) -> Option<BTreeMap<Name, Arc<T>>> {
    mirror.wait_for(Option::is_some).await.ok()?.clone()
}

/// The certificates of a PEM bundle that is in base64, each in DER.
pub(crate) fn certificates(bundle: &str) -> BTreeSet<Vec<u8>> {
    let blocks = BASE64_STANDARD.decode(bundle).ok().and_then(|text| pem::parse_many(text).ok());
    blocks.into_iter().flatten().map(pem::Pem::into_contents).collect()
}

fn hash_of_bundle(bundle: &str) -> Option<Name> {
    let all: Vec<_> = certificates(bundle).iter().map(|certificate| BASE64_STANDARD.encode(certificate)).collect();
    (!all.is_empty()).then(|| digest(all.iter().map(String::as_str)).to_string().into())
}

#[derive(Clone, Debug, Default)]
pub(crate) struct ClusterInfo {
    pub name: String,
    pub uid: String,
    pub endpoint: String,
    /// In base64.
    pub ca_bundle: Option<String>,
    /// Of its certificates, whatever their order and layout. `None` while EKS may yet give others.
    pub ca_hash: Option<Name>,
    pub service_cidr: Option<String>,
    pub dns: Option<IpAddr>,
    pub version: String,
    /// Why EKS said nothing, where the settings made up for it.
    pub eks_error: Option<String>,
}

impl ClusterInfo {
    pub async fn discover(api: &Api, config: &Config, cluster: &dyn Cluster) -> Result<Self, Fault> {
        let request = api.eks.describe_cluster().name(&config.cluster_name);
        let (eks, eks_error) = match api.call(Action::DescribeCluster, || request.clone().send()).await {
            Ok(reply) => (reply.cluster, None),
            Err(error) if config.cluster_endpoint.is_none() || config.eks_control_plane => return Err(error.into()),
            Err(error) => (None, Some(error)),
        };
        let eks = eks.as_ref();
        let endpoint = config.cluster_endpoint.clone().or_else(|| eks?.endpoint.clone());
        let no_endpoint = || Fault::new("ClusterEndpointNotFound", "EKS gives no endpoint", "set --cluster-endpoint");
        let ca_bundle = config.cluster_ca_bundle.clone().or_else(|| eks?.certificate_authority()?.data.clone());
        let is_settled = config.cluster_ca_bundle.is_some() || eks_error.as_ref().is_none_or(|it| !it.is_passing());
        let ca_bundle = ca_bundle.or_else(|| Some(BASE64_STANDARD.encode(std::fs::read(POD_CA_FILE).ok()?)));
        let network = eks.and_then(|eks| eks.kubernetes_network_config());
        let version = match eks.and_then(|eks| eks.version.clone()).filter(|_| config.eks_control_plane) {
            Some(version) => version,
            None => cluster.version().await.map_err(Fault::passing)?,
        };
        Ok(Self {
            name: config.cluster_name.clone(),
            uid: cluster.uid().await.map_err(Fault::passing)?,
            endpoint: endpoint.ok_or_else(no_endpoint)?,
            ca_hash: ca_bundle.as_deref().filter(|_| is_settled).and_then(hash_of_bundle),
            ca_bundle,
            service_cidr: network.and_then(|it| it.service_ipv4_cidr().or(it.service_ipv6_cidr())).map(str::to_owned),
            dns: cluster.dns_address().await.map_err(Fault::passing)?,
            version,
            eks_error: eks_error.map(|error| error.to_string()),
        })
    }

    pub fn is_ipv6(&self) -> bool {
        self.dns.map_or_else(|| self.service_cidr.as_ref().is_some_and(|it| it.contains(':')), |dns| dns.is_ipv6())
    }
}
