//! `tenon doctor`: checks that a cluster and its AWS account are fit for the controller.

mod cluster;
mod permissions;

use std::io::{self, Write};
use std::path::PathBuf;

use serde::Serialize;
use tenon_kube::live::Api;
use tenon_model::ObjectName;

use super::run::{CloudName, aws};
use super::{Answer, Format, print_json, printable, progress};

const EXAMPLE: &str = "Example:
  tenon doctor --cluster-name prod --interruption-queue prod --service-account kube-system/tenon

IAM is checked for the credentials that this command has, so run it under the controller's role.
It exits with 1 if a check fails.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLE)]
pub struct Args {
    /// Where nodes are to come from. With sim, only the cluster is checked
    #[arg(long, default_value = "aws")]
    cloud: CloudName,
    /// [default: $KUBECONFIG, ~/.kube/config or the pod's service account]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// Check the RBAC of the controller's service account [default: that of the caller]
    #[arg(long, value_name = "NAMESPACE/NAME", value_parser = service_account)]
    service_account: Option<ObjectName>,
    /// The name of the Lease
    #[arg(long, env = "LEADER_ELECTION_NAME", value_name = "NAME", default_value = "karpenter-leader-election")]
    leader_election_name: String,
    /// The namespace of the Lease [default: that of the service account, the pod or the kubeconfig's context]
    #[arg(long, env = "LEADER_ELECTION_NAMESPACE", value_name = "NAMESPACE")]
    leader_election_namespace: Option<String>,
    /// How to print the findings
    #[arg(short, long, default_value = "table")]
    output: Format,
    #[command(flatten, next_help_heading = "AWS")]
    aws: aws::Flags,
}

fn service_account(text: &str) -> Result<ObjectName, &'static str> {
    let parts = text.split_once('/').filter(|(namespace, name)| !namespace.is_empty() && !name.is_empty());
    parts.map(|(namespace, name)| ObjectName::new(namespace, name)).ok_or("must be NAMESPACE/NAME")
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Status {
    Ok,
    Warning,
    Failed,
}

#[derive(Serialize)]
struct Finding {
    check: String,
    status: Status,
    detail: String,
    remedy: Option<String>,
}

impl Finding {
    fn ok(check: &str, detail: impl ToString) -> Self {
        Self { check: check.to_owned(), status: Status::Ok, detail: detail.to_string(), remedy: None }
    }

    fn warning(check: &str, detail: impl ToString, remedy: impl ToString) -> Self {
        Self { status: Status::Warning, remedy: Some(remedy.to_string()), ..Self::ok(check, detail) }
    }

    fn failed(check: &str, detail: impl ToString, remedy: impl ToString) -> Self {
        Self { status: Status::Failed, ..Self::warning(check, detail, remedy) }
    }
}

pub fn run(args: &Args) -> anyhow::Result<Answer> {
    let checking = progress("Checking", None);
    let findings = tokio::runtime::Runtime::new()?.block_on(examine(args))?;
    drop(checking);
    match args.output {
        Format::Json => print_json(&findings)?,
        Format::Table => print(&findings)?,
    }
    Ok(Answer::yes_if(findings.iter().all(|finding| finding.status != Status::Failed)))
}

async fn examine(args: &Args) -> anyhow::Result<Vec<Finding>> {
    let api = Api::connect(args.kubeconfig.as_deref()).await?;
    let mut findings = vec![cluster::version(&api).await];
    if findings.iter().any(|finding| finding.status == Status::Failed) {
        return Ok(findings);
    }
    findings.extend(cluster::definitions(&api).await);
    findings.push(permissions::check(&api, args).await);
    findings.extend(cluster::objects(&api).await);
    if args.cloud == CloudName::Aws {
        findings.extend(examine_aws(&api, &args.aws).await);
    }
    Ok(findings)
}

#[cfg(not(feature = "aws"))]
async fn examine_aws(_: &Api, _: &aws::Flags) -> Vec<Finding> {
    vec![Finding::failed("AWS", aws::NO_PROVIDER, "use such a build, or pass --cloud sim")]
}

#[cfg(feature = "aws")]
async fn examine_aws(api: &Api, flags: &aws::Flags) -> Vec<Finding> {
    use tenon_aws::{Check, ClassObject, Trouble};
    use tenon_model::{Kind, Object};

    let config = match flags.config(&Default::default()) {
        Ok(config) => config,
        Err(error) => return vec![Finding::failed("AWS", error, "pass the controller's --cluster-name")],
    };
    let class = |json| match tenon_kube::reduce::reduce(Kind::EC2NodeClass, &json) {
        Ok(Object::NodeClass(reduced)) => Some(ClassObject { reduced, json }),
        _ => None,
    };
    // A list that fails has been reported with the cluster's objects.
    let classes: Vec<_> = api.objects(Kind::EC2NodeClass).await.into_iter().flatten().filter_map(class).collect();
    let cluster = std::sync::Arc::new(aws::KubeSide::new(api));
    let finding = |Check { subject, verdict }| match verdict {
        Ok(detail) => Finding::ok(&subject, detail),
        Err(Trouble { problem, remedy, minor: true }) => Finding::warning(&subject, problem, remedy),
        Err(Trouble { problem, remedy, .. }) => Finding::failed(&subject, problem, remedy),
    };
    tenon_aws::examine(config, cluster, &classes, tenon_sim::catalog::builtin())
        .await
        .into_iter()
        .map(finding)
        .collect()
}

fn print(findings: &[Finding]) -> io::Result<()> {
    let mut out = io::stdout().lock();
    for finding in findings {
        let status = match finding.status {
            Status::Ok => "ok",
            Status::Warning => "WARNING",
            Status::Failed => "FAILED",
        };
        writeln!(out, "{status:<8} {}: {}", printable(&finding.check), printable(&finding.detail))?;
        if let Some(remedy) = &finding.remedy {
            writeln!(out, "{:<8} To mend: {}", "", printable(remedy))?;
        }
    }
    Ok(())
}
