//! AL2023, whose nodeadm merges every NodeConfig in the user data, the last one winning.

use std::panic::catch_unwind;

use libyaml_safer::{EventData, Parser};
use serde_json::{Value, json};
use tenon_model::Taint;

use super::Bootstrap;
use super::kubelet::Kubelet;
use super::mime::{self, Part};
use crate::class::Fault;

const NODE_CONFIG: &str = "application/node.eks.aws";

pub(super) fn render(bootstrap: &Bootstrap, mut kubelet: Kubelet) -> Result<String, Fault> {
    let cluster = bootstrap.cluster;
    let Some(cidr) = &cluster.service_cidr else {
        let cause = cluster.eks_error.as_deref().unwrap_or("EKS does not give it");
        let message = format!("AL2023 needs the cluster's service CIDR: {cause}");
        let fault =
            Fault::new("ClusterCIDRResolutionFailed", message, "allow eks:DescribeCluster, and check --cluster-name");
        return Err(fault);
    };
    kubelet.config.insert("registerWithTaints".into(), bootstrap.taints.iter().map(taint).collect());
    let mut spec = json!({
        "cluster": {"name": cluster.name, "apiServerEndpoint": cluster.endpoint, "cidr": cidr},
        "kubelet": {"config": kubelet.config, "flags": [format!("--node-labels=\"{}\"", bootstrap.label_list()?)]},
    });
    if let Some(bundle) = &cluster.ca_bundle {
        spec["cluster"]["certificateAuthority"] = json!(bundle);
    }
    if bootstrap.raid0 {
        spec["instance"] = json!({"localStorage": {"strategy": "RAID0"}});
    }
    // JSON is YAML in which every string is quoted, so no name can turn into a number or a key.
    let config = json!({"apiVersion": "node.eks.aws/v1alpha1", "kind": "NodeConfig", "spec": spec});

    let bare = |text: &str| if is_yaml_map(text) { Part::new(NODE_CONFIG, text) } else { Part::script(text) };
    let mut parts = mime::split(bootstrap.own_text(), bare)?;
    parts.push(Part::new(NODE_CONFIG, &format!("{config:#}\n")));
    Ok(mime::join(&parts))
}

fn taint(taint: &Taint) -> Value {
    let mut rendered = json!({"key": taint.key, "effect": taint.effect.to_string()});
    if !taint.value.is_empty() {
        rendered["value"] = json!(taint.value);
    }
    rendered
}

fn is_yaml_map(text: &str) -> bool {
    // A script such as `echo note: done` is a YAML map too.
    if text.trim_start().starts_with("#!") {
        return false;
    }
    // The parser panics on some malformed input.
    let parse = || {
        let (mut parser, mut input) = (Parser::new(), text.as_bytes());
        parser.set_input(&mut input);
        let events: Result<Vec<_>, _> = parser.collect();
        // The stream and the document start first.
        events.is_ok_and(|events| matches!(events.get(2).map(|it| &it.data), Some(EventData::MappingStart { .. })))
    };
    catch_unwind(parse).unwrap_or(false)
}
