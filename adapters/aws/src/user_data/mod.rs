//! What a node runs to join the cluster, merged with the class's own user data.
//!
//! Errors end up in conditions and in the journal, so none of them quotes the user's text.

mod bottlerocket;
mod kubelet;
mod mime;
mod nodeadm;
mod scripts;

use tenon_model::{AmiFamily, Labels, Taint};

use crate::class::{Fault, Spec};
use crate::cluster::ClusterInfo;
use kubelet::Kubelet;

/// EC2's limit, before base64.
const MOST_BYTES: usize = 16_384;

pub(crate) struct Bootstrap<'a> {
    pub family: AmiFamily,
    pub spec: &'a Spec,
    pub raid0: bool,
    pub cluster: &'a ClusterInfo,
    pub labels: Labels,
    pub taints: &'a [Taint],
    pub max_pods: i64,
}

impl Bootstrap<'_> {
    pub fn render(mut self) -> Result<String, Fault> {
        // The kubelet refuses to start with most of these, and registration puts them on the Node anyway.
        self.labels.retain(|key, _| !is_kubernetes_label(key));
        let text = match self.family {
            AmiFamily::Custom => self.own_text().to_owned(),
            AmiFamily::Al2023 => nodeadm::render(&self, self.kubelet()?)?,
            AmiFamily::Al2 => scripts::al2(&self, &self.kubelet()?)?,
            AmiFamily::Bottlerocket => bottlerocket::render(&self, &self.kubelet()?)?,
            AmiFamily::Windows2019 | AmiFamily::Windows2022 | AmiFamily::Windows2025 => {
                scripts::windows(&self, &self.kubelet()?)?
            }
        };
        if text.len() > MOST_BYTES {
            let message =
                format!("spec.userData: comes to {} bytes once merged, and EC2 takes {MOST_BYTES}", text.len());
            return Err(Fault::new(
                "UserDataSizeLimitExceeded",
                message,
                "move the bulk into the image, or fetch it at boot",
            ));
        }
        Ok(text)
    }

    fn own_text(&self) -> &str {
        self.spec.user_data.as_deref().unwrap_or_default()
    }

    fn kubelet(&self) -> Result<Kubelet, Fault> {
        Kubelet::new(self)
    }

    /// The value of the kubelet's `--node-labels`.
    fn label_list(&self) -> Result<String, Fault> {
        let pair =
            |(key, value): (&tenon_model::Name, &tenon_model::Name)| Ok(format!("{}={}", word(key)?, word(value)?));
        Ok(self.labels.iter().map(pair).collect::<Result<Vec<_>, Fault>>()?.join(","))
    }
}

fn is_kubernetes_label(key: &str) -> bool {
    let domain = key.split_once('/').map_or("", |(domain, _)| domain);
    ["kubernetes.io", "k8s.io"]
        .iter()
        .any(|it| domain.strip_suffix(it).is_some_and(|sub| sub.is_empty() || sub.ends_with('.')))
}

/// Text for a kubelet flag. The images' own scripts expand those once more, so quoting alone would not keep it data.
/// Every valid label, taint and quantity passes.
fn word(text: &str) -> Result<&str, Fault> {
    if text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./%+:".contains(c)) {
        return Ok(text);
    }
    let message = format!("{text:?} cannot be part of a kubelet flag");
    Err(Fault::new(
        "InvalidKubeletConfiguration",
        message,
        "use only letters, digits and -_./%+: in labels, taints and spec.kubelet",
    ))
}

fn invalid_user_data(problem: impl std::fmt::Display) -> Fault {
    Fault::new("InvalidUserData", format!("spec.userData: {problem}"), "correct spec.userData")
}
