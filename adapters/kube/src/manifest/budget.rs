//! PodDisruptionBudgets as they are written, for whoever has to work out their status.

use serde_json::Value;
use tenon_model::{ObjectName, Pdb};

use crate::reduce::field::Field;
use crate::reduce::workload;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PodCount {
    Pods(u32),
    Percent(u32),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PdbSpec {
    pub pdb: Pdb,
    pub min_available: Option<PodCount>,
    pub max_unavailable: Option<PodCount>,
}

pub(super) fn pdb_spec(name: ObjectName, object: Field<'_>) -> PdbSpec {
    let (least, most) = (object.get("spec").get("minAvailable"), object.get("spec").get("maxUnavailable"));
    most.check(!(least.is_set() && most.is_set()), "excludes minAvailable");
    PdbSpec { pdb: workload::pdb(name, object), min_available: pod_count(least), max_unavailable: pod_count(most) }
}

fn pod_count(field: Field<'_>) -> Option<PodCount> {
    let Value::String(text) = field.value()? else { return field.count().map(PodCount::Pods) };
    let percent = text.strip_suffix('%').and_then(|percent| percent.parse().ok()).filter(|percent| *percent <= 100);
    field.accept(percent.map(PodCount::Percent).ok_or("must be a number without quotes, or a percentage up to 100%"))
}
