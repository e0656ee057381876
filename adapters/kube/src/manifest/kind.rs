//! Which documents matter, and which only look as if they should.

use tenon_model::Kind;

use super::{Document, ManifestError};
use crate::reduce::spelling::resembling;
use crate::reduce::{KINDS, KindInfo};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ManifestKind {
    Model(Kind),
    Job,
    CronJob,
    LimitRange,
    RuntimeClass,
    PriorityClass,
    Scenario,
}

pub struct Known {
    pub kind: ManifestKind,
    pub name: String,
    pub group: &'static str,
    pub version: &'static str,
    pub plural: &'static str,
}

/// Groups in which Tenon reads every kind, in one version.
const OWN_GROUPS: [&str; 3] = ["karpenter.sh", "karpenter.k8s.aws", "tenon.sh"];

/// Karpenter's kinds before v1beta1, and what became of them.
const RETIRED: [(&str, Kind); 3] =
    [("Provisioner", Kind::NodePool), ("Machine", Kind::NodeClaim), ("AWSNodeTemplate", Kind::EC2NodeClass)];

pub static KNOWN: std::sync::LazyLock<Vec<Known>> = std::sync::LazyLock::new(|| {
    let model = KINDS.map(KindInfo::of).map(|it| (ManifestKind::Model(it.kind), it.group, it.version, it.plural));
    let others = [
        (ManifestKind::Job, "batch", "v1", "jobs"),
        (ManifestKind::CronJob, "batch", "v1", "cronjobs"),
        (ManifestKind::LimitRange, "", "v1", "limitranges"),
        (ManifestKind::RuntimeClass, "node.k8s.io", "v1", "runtimeclasses"),
        (ManifestKind::PriorityClass, "scheduling.k8s.io", "v1", "priorityclasses"),
        (ManifestKind::Scenario, "tenon.sh", "v1alpha1", "scenarios"),
    ];
    let name = |kind| if let ManifestKind::Model(kind) = kind { kind.to_string() } else { format!("{kind:?}") };
    let all = model.into_iter().chain(others);
    all.map(|(kind, group, version, plural)| Known { kind, name: name(kind), group, version, plural }).collect()
});

impl Known {
    pub fn api_version(&self) -> String {
        format!("{}/{}", self.group, self.version).trim_start_matches('/').to_owned()
    }

    fn wrong_version(&self, document: &Document, verdict: &str) -> ManifestError {
        let given = document.text("apiVersion");
        let is_old = given.starts_with("extensions/")
            || (self.version == "v1" && (given.contains("v1alpha") || given.contains("v1beta")));
        let age = if is_old { ", which is an old API version; convert the object" } else { "" };
        document.error("apiVersion", format!("{verdict} {}, not {given}{age}", self.api_version()))
    }
}

/// The warning for one of Kubernetes' own kinds in a version that it no longer serves, whose fields mostly still fit.
pub fn other_version(kind: ManifestKind, document: &Document) -> Option<ManifestError> {
    let known = KNOWN.iter().find(|known| known.kind == kind && known.version == "v1")?;
    (document.text("apiVersion") != known.api_version()).then(|| known.wrong_version(document, "is read as"))
}

/// The error for a key at the top that stands where `field` should.
fn misspelt(document: &Document, field: &str) -> Option<ManifestError> {
    let fields = document.value.as_object().filter(|fields| !fields.contains_key(field))?;
    let key = fields.keys().find(|key| resembling(key, [field]).is_some())?;
    Some(document.error(key, format!("unknown field; did you mean {field}?")))
}

/// `None` for a kind that has nothing to do with Tenon.
pub fn classify(document: &Document) -> Result<Option<ManifestKind>, ManifestError> {
    let (kind, api_version) = (document.text("kind"), document.text("apiVersion"));
    for (field, value) in [("kind", kind), ("apiVersion", api_version)] {
        if value.is_empty() {
            let missing = || document.error(field, "is required; every document must be a Kubernetes object");
            return Err(misspelt(document, field).unwrap_or_else(missing));
        }
    }
    if !kind.chars().all(|c| c.is_ascii_alphanumeric() || c == '-') {
        return Err(document.error("kind", format!("{kind:?} is not a kind, which has only ASCII letters and digits")));
    }
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    let is_own = OWN_GROUPS.contains(&group);
    // The group of a CRD has a dot, and other projects may use any kind's name in theirs.
    let is_familiar = !group.contains('.') || KNOWN.iter().any(|known| known.group == group);
    if let Some(known) = KNOWN.iter().find(|known| known.name == kind) {
        if known.group == group && (known.version == version || !is_own) {
            return misspelt(document, "metadata").map_or(Ok(Some(known.kind)), Err);
        }
        if is_familiar || resembling(group, [known.group]).is_some() {
            return Err(known.wrong_version(document, "must be"));
        }
    }
    if let Some((_, successor)) = RETIRED.iter().find(|(old, _)| is_own && *old == kind) {
        let message = format!("is of an old API version of Karpenter; v1 has {successor} in its place");
        return Err(document.error("kind", message));
    }
    let siblings = KNOWN.iter().filter(|known| known.group == group).map(|known| known.name.as_str());
    match resembling(kind, siblings.chain(group.is_empty().then_some("List"))).filter(|meant| *meant != kind) {
        Some(meant) => Err(document.error("kind", format!("unknown kind; did you mean {meant}?"))),
        None if is_own => Err(document.error("kind", format!("Tenon does not know this kind of {api_version}"))),
        None => Ok(None),
    }
}
