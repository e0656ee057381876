//! `--cloud aws`: Karpenter's flags and variables for AWS, and the provider, where this build has it.

#[cfg(feature = "aws")]
mod provider;

use clap::ArgAction;
use tenon_model::Duration;

use super::args::go_bool;
#[cfg(feature = "aws")]
pub use provider::{Aws, KubeSide};
#[cfg(not(feature = "aws"))]
pub use without_provider::Aws;

#[cfg(not(feature = "aws"))]
pub const NO_PROVIDER: &str = "this build has no AWS provider; build it with the default feature `aws`";

#[derive(clap::Args)]
#[group(id = "aws")]
#[cfg_attr(not(feature = "aws"), allow(dead_code))]
pub struct Flags {
    /// The EKS cluster, as the instances' tags name it. Required on AWS
    #[arg(long, env = "CLUSTER_NAME", value_name = "NAME")]
    cluster_name: Option<String>,
    /// The API server's address for nodes [default: asked of EKS]
    #[arg(long, env = "CLUSTER_ENDPOINT", value_name = "URL", value_parser = endpoint)]
    cluster_endpoint: Option<String>,
    /// The cluster's certificate authority for nodes, in base64 [default: asked of EKS]
    #[arg(long, env = "CLUSTER_CA_BUNDLE", value_name = "BASE64", value_parser = base64, hide_env_values = true)]
    cluster_ca_bundle: Option<String>,
    /// The name of the SQS queue of spot warnings and health events [default: none]
    #[arg(long, env = "INTERRUPTION_QUEUE", value_name = "NAME")]
    interruption_queue: Option<String>,
    /// The fraction of an instance's memory that its node is expected to lack
    #[arg(long, env = "VM_MEMORY_OVERHEAD_PERCENT", value_name = "FRACTION", default_value = "0.075")]
    #[arg(value_parser = fraction)]
    vm_memory_overhead_percent: f64,
    /// How many network interfaces hold no pods
    #[arg(long, env = "RESERVED_ENIS", value_name = "N", default_value_t = 0)]
    reserved_enis: u32,
    /// Do without the Price List API, and without clean-up in IAM
    #[arg(long, env = "ISOLATED_VPC", value_name = "BOOL", value_parser = go_bool, action = ArgAction::Set)]
    #[arg(num_args = 0..=1, require_equals = true, default_value = "false", default_missing_value = "true")]
    isolated_vpc: bool,
    /// Take the Kubernetes version from EKS and not from the API server
    #[arg(long, env = "EKS_CONTROL_PLANE", value_name = "BOOL", value_parser = go_bool, action = ArgAction::Set)]
    #[arg(num_args = 0..=1, require_equals = true, default_value = "false", default_missing_value = "true")]
    eks_control_plane: bool,
    /// Call a node class ready without trying its launch by EC2's dry run
    #[arg(long, env = "DISABLE_DRY_RUN", value_name = "BOOL", value_parser = go_bool, action = ArgAction::Set)]
    #[arg(num_args = 0..=1, require_equals = true, default_value = "false", default_missing_value = "true")]
    disable_dry_run: bool,
    /// Not supported: it only logs a warning
    #[arg(long, env = "ENABLE_ZONAL_SHIFT", value_name = "BOOL", value_parser = go_bool, action = ArgAction::Set)]
    #[arg(num_args = 0..=1, require_equals = true, default_value = "false", default_missing_value = "true")]
    enable_zonal_shift: bool,
    /// How often a node class's images are looked up
    #[arg(long, env = "AMI_REFRESH_INTERVAL", value_name = "DURATION", default_value = "1m", value_parser = interval)]
    ami_refresh_interval: std::time::Duration,
    /// How often its subnets, security groups and reservations are
    #[arg(long, env = "SUBNET_REFRESH_INTERVAL", value_name = "DURATION", default_value = "1m", value_parser = interval)]
    subnet_refresh_interval: std::time::Duration,
    /// Accepted, with no effect
    #[arg(long, env = "AWS_FEATURE_GATES", value_name = "GATES")]
    aws_feature_gates: Option<String>,
}

fn endpoint(text: &str) -> Result<String, &'static str> {
    let is_url =
        text.strip_prefix("https://").is_some_and(|rest| !rest.is_empty() && !rest.contains(char::is_whitespace));
    (is_url || text.is_empty()).then(|| text.to_owned()).ok_or("must be an https:// address")
}

fn base64(text: &str) -> Result<String, &'static str> {
    let text: String = text.split_whitespace().collect();
    text.chars().all(|c| c.is_ascii_alphanumeric() || "+/=".contains(c)).then_some(text).ok_or("must be in base64")
}

fn fraction(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|share| (0.0..1.0).contains(share)).ok_or("must be a fraction below 1, such as 0.075")
}

fn interval(text: &str) -> Result<std::time::Duration, &'static str> {
    let interval = text.parse().ok().filter(|it| (Duration::seconds(1)..=Duration::minutes(24 * 60 * 30)).contains(it));
    let interval = interval.ok_or("must be a duration from 1s to 720h, such as 1m")?;
    Ok(std::time::Duration::from_millis(interval.0.unsigned_abs()))
}

#[cfg(not(feature = "aws"))]
mod without_provider {
    use std::sync::Arc;

    use tenon_actors::message::Fact;
    use tenon_actors::ports::Cloud;
    use tenon_kube::live::Api;
    use tenon_model::{Catalog, Settings};
    use tokio::sync::mpsc;

    pub enum Aws {}

    impl super::Flags {
        pub fn check(&self) -> anyhow::Result<()> {
            anyhow::bail!(super::NO_PROVIDER)
        }
    }

    impl Aws {
        pub async fn connect(_: &super::Flags, _: &Api, _: &Settings) -> anyhow::Result<Self> {
            anyhow::bail!(super::NO_PROVIDER)
        }

        pub fn catalog(&self) -> Arc<Catalog> {
            match *self {}
        }

        pub fn cloud(&self) -> Arc<dyn Cloud> {
            match *self {}
        }

        pub async fn lead(&self, _: mpsc::Sender<Fact>) {
            match *self {}
        }
    }
}
