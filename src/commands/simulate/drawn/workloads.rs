//! Drawn workloads, with their PodDisruptionBudgets.

use serde_json::{Value, json};
use tenon_model::keys;

use super::pools::{Pool, TAINT};
use super::{Dice, ZONES, object};

/// What workloads refer to, and up to two DaemonSets.
pub(super) fn surroundings(dice: &mut Dice) -> Vec<Value> {
    let mut documents = vec![
        json!({
            "apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": "ebs"},
            "provisioner": "ebs.csi.aws.com", "volumeBindingMode": "WaitForFirstConsumer",
        }),
        json!({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "high"}, "value": 1000}),
    ];
    for index in 0..dice.number(0..=2) {
        let name = format!("daemon-{index}");
        let mut spec = controller(&name, "100m", "128Mi");
        let toleration = if dice.one_in(2) { json!({"operator": "Exists"}) } else { toleration() };
        spec["template"]["spec"]["tolerations"] = json!([toleration]);
        if dice.one_in(2) {
            spec["template"]["spec"]["priorityClassName"] = "system-node-critical".into();
        }
        documents.push(object("apps/v1", "DaemonSet", &name, spec));
    }
    documents
}

fn toleration() -> Value {
    json!({"key": TAINT, "operator": "Exists"})
}

fn controller(name: &str, cpu: &str, memory: &str) -> Value {
    let container = json!({"name": "app", "image": "app", "resources": {"requests": {"cpu": cpu, "memory": memory}}});
    json!({
        "selector": {"matchLabels": {"app": name}},
        "template": {"metadata": {"labels": {"app": name}}, "spec": {"containers": [container]}},
    })
}

pub(super) struct Workload {
    pub name: String,
    kind: &'static str,
    spec: Value,
    budget: Option<Value>,
}

impl Workload {
    pub fn draw(dice: &mut Dice, index: u32, pools: &[Pool]) -> Self {
        let name = format!("app-{index}");
        let cpu = dice.pick(["100m", "250m", "500m", "900m", "1500m", "3"]);
        let mut spec = controller(&name, cpu, dice.pick(["128Mi", "512Mi", "2Gi", "5Gi"]));
        let selector = spec["selector"].clone();
        spec["replicas"] = dice.pick([0, 1, 1, 2, 4, 9]).into();
        if dice.one_in(7) {
            spec["template"]["metadata"]["annotations"] = json!({keys::DO_NOT_DISRUPT: dice.pick(["true", "10m"])});
        }
        draw_rules(dice, &mut spec["template"]["spec"], &selector, pools);
        let is_stateful = dice.one_in(5);
        if is_stateful {
            let claim = json!({"accessModes": ["ReadWriteOnce"], "storageClassName": "ebs"});
            spec["volumeClaimTemplates"] = json!([{"metadata": {"name": "data"}, "spec": claim}]);
            spec["podManagementPolicy"] = dice.pick(["OrderedReady", "Parallel"]).into();
        }
        let budget = dice.one_in(2).then(|| match dice.number(0..8) {
            0 => json!({"selector": selector, "maxUnavailable": 0}),
            1 => json!({"selector": selector, "minAvailable": 1}),
            2 => json!({"selector": selector, "minAvailable": "50%", "unhealthyPodEvictionPolicy": "AlwaysAllow"}),
            _ => json!({"selector": selector, "maxUnavailable": 1}),
        });
        Self { name, kind: if is_stateful { "StatefulSet" } else { "Deployment" }, spec, budget }
    }

    pub fn manifests(&self) -> Vec<Value> {
        let budget = self.budget.clone().map(|spec| object("policy/v1", "PodDisruptionBudget", &self.name, spec));
        [object("apps/v1", self.kind, &self.name, self.spec.clone())].into_iter().chain(budget).collect()
    }

    pub fn scale(&mut self, replicas: u32) -> Value {
        self.spec["replicas"] = replicas.into();
        json!({"scale": {&self.name: replicas}})
    }

    pub fn grow(&mut self) -> Value {
        self.scale(self.spec["replicas"].as_u64().map_or(1, |replicas| replicas as u32 + 1))
    }

    pub fn roll_out(&mut self, dice: &mut Dice) -> Vec<Value> {
        let requests = &mut self.spec["template"]["spec"]["containers"][0]["resources"]["requests"];
        requests["cpu"] = format!("{}m", dice.number(100..=2000)).into();
        self.manifests()
    }
}

fn draw_rules(dice: &mut Dice, pod: &mut Value, selector: &Value, pools: &[Pool]) {
    pod["terminationGracePeriodSeconds"] = dice.pick([0, 30, 30, 120]).into();
    if dice.one_in(3) {
        pod["tolerations"] = json!([if dice.one_in(3) { json!({"operator": "Exists"}) } else { toleration() }]);
    }
    if dice.one_in(8) {
        pod["priorityClassName"] = "high".into();
    }
    let pool = &pools[dice.number(0..pools.len() as u32) as usize].name;
    match dice.number(0..14) {
        0 | 1 => {
            let term = json!({"topologyKey": keys::HOSTNAME, "labelSelector": selector});
            pod["affinity"] = json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}});
        }
        2 | 3 => {
            let when = dice.pick(["DoNotSchedule", "ScheduleAnyway"]);
            let spread =
                json!({"topologyKey": keys::ZONE, "maxSkew": 1, "whenUnsatisfiable": when, "labelSelector": selector});
            pod["topologySpreadConstraints"] = json!([spread]);
        }
        4 => pod["nodeSelector"] = json!({keys::ZONE: dice.pick(ZONES)}),
        5 => pod["nodeSelector"] = json!({keys::NODE_POOL: pool}),
        6 => pod["containers"][0]["ports"] = json!([{"containerPort": 80, "hostPort": 80}]),
        7 | 8 => {
            let term = json!({"topologyKey": dice.pick([keys::HOSTNAME, keys::ZONE]), "labelSelector": selector});
            let preferred = json!([{"weight": 100, "podAffinityTerm": term}]);
            pod["affinity"] =
                json!({"podAntiAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": preferred}});
        }
        9 => {
            let key = dice.pick([keys::HOSTNAME, keys::ZONE]);
            pod["topologySpreadConstraints"] = json!([{"topologyKey": key, "maxSkew": 1, "whenUnsatisfiable": "ScheduleAnyway", "labelSelector": selector}]);
        }
        _ => {}
    }
}
