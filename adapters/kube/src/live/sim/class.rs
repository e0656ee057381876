//! Resolves every EC2NodeClass to one subnet in each zone of the catalogue.

use std::sync::Arc;

use serde_json::{Value, json};
use tenon_model::keys::condition::READY;
use tenon_model::{Catalog, Condition, ConditionStatus, Kind};

use super::supervise::{persist, supervise};
use crate::live::api::{Api, Part};
use crate::live::edit::field;
use crate::live::list_watch::Selection;
use crate::live::raw::{Resource, items};
use crate::live::{now, render};

pub(super) async fn resolve_all(api: &Api, catalog: Arc<Catalog>) {
    let classes = Resource::Of(Kind::EC2NodeClass);
    let subnet = |(zone, id)| json!({"id": format!("subnet-simulated-{zone}"), "zone": zone, "zoneID": id});
    let subnets: Value = catalog.zones.iter().map(subnet).collect();
    let unresolved = |class: &Value| (class["status"]["subnets"] != subnets || !is_ready(class)).then(|| class.clone());
    let api = api.lane(2);
    let work = |class: Value| {
        let (api, subnets) = (api.clone(), subnets.clone());
        async move {
            let resolve = |class: &mut Value| {
                *field(class, &["status", "subnets"]) = subnets.clone();
                let ready = Condition::new(ConditionStatus::True, READY, "", now());
                render::set_condition(class, READY, Some(&ready), &class["metadata"]["generation"].clone());
            };
            persist("resolving a node class", || api.edit(classes, class.clone(), Part::Status, resolve)).await;
        }
    };
    supervise(api.watch(classes, Selection::default()), unresolved, work).await;
}

fn is_ready(class: &Value) -> bool {
    let current = |it: &Value| it["observedGeneration"] == class["metadata"]["generation"];
    items(&class["status"]["conditions"]).iter().any(|it| it["type"] == READY && it["status"] == "True" && current(it))
}
