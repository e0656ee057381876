//! PodDisruptionBudgets as they are written, for whoever has to work out their status.

use tenon_model::{ObjectName, Pdb, PodCount};

use crate::reduce::field::Field;
use crate::reduce::workload::{self, pod_count};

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
