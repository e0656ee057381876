//! A small random cluster. Few label values are in use, so that rules often meet.

use serde_json::{Value, json};

use crate::dice::Dice;
use crate::fixtures::{HOSTNAME, NODES, ZONE};
use crate::pods::{self, CORDON, GPU, Theme};

#[derive(Clone, Copy, PartialEq)]
pub enum State {
    Starting,
    /// Its first container still holds more than its spec now asks for.
    Shrinking,
    Terminating,
    Finished(&'static str),
}

pub struct Cluster {
    pub seed: u64,
    pub nodes: Vec<Value>,
    /// Bound without regard to any rule, so some nodes are overcommitted.
    pub residents: Vec<(Value, State)>,
    /// The pods to ask about. None of them is ever bound, so they do not affect each other.
    pub probes: Vec<Value>,
}

impl Cluster {
    pub fn new(seed: u64) -> Self {
        use Theme::*;
        let dice = &mut Dice::new(seed);
        let theme = dice.pick(&[Mixed, Mixed, Ports, Volumes, Spread, Spread, Affinity, Affinity]);
        let names = dice.distinct(&NODES, 3..=5);
        let zones = &["a", "b", "c"][..dice.within(2..=3)];
        let nodes: Vec<_> = names.iter().map(|name| node(dice, name, zones, theme)).collect();
        let residents = (0..dice.within(4..=9)).map(|index| {
            let mut pod = pods::resident(dice, &format!("resident-{seed}-{index}"), theme);
            pod["spec"]["nodeName"] = dice.pick(&names).into();
            let state = match dice.within(1..=100) {
                1..=15 => State::Terminating,
                16..=27 => State::Finished(dice.pick(&["Succeeded", "Failed"])),
                28..=32 => State::Shrinking,
                _ => State::Starting,
            };
            (pod, state)
        });
        let mut residents: Vec<_> = residents.collect();
        keep_port_sharers_unfinished(&mut residents);
        let mut probes: Vec<_> =
            (0..12).map(|index| pods::probe(dice, &format!("probe-{seed}-{index}"), theme)).collect();
        if nodes.iter().any(|node| node["metadata"]["labels"].get(ZONE).is_none()) {
            probes.iter_mut().for_each(avoid_zone_labels);
        }
        Self { seed, nodes, residents, probes }
    }
}

/// No kubelet runs two pods on one port, so kube-scheduler does not count a port's users: the first to finish frees it.
fn keep_port_sharers_unfinished(residents: &mut [(Value, State)]) {
    let node_with_port =
        |pod: &Value| pod.to_string().contains("containerPort").then(|| pod["spec"]["nodeName"].clone());
    let nodes: Vec<_> = residents.iter().filter_map(|(pod, _)| node_with_port(pod)).collect();
    for (pod, state) in residents.iter_mut().filter(|(_, state)| matches!(state, State::Finished(_))) {
        if node_with_port(pod).is_some_and(|own| nodes.iter().filter(|node| **node == own).count() > 1) {
            *state = State::Starting;
        }
    }
}

/// A known difference: kube-scheduler lets a volume with a zone label onto a node that has none, and Tenon does not.
fn avoid_zone_labels(pod: &mut Value) {
    for volume in pod["spec"]["volumes"].as_array_mut().into_iter().flatten() {
        let claim = &mut volume["persistentVolumeClaim"]["claimName"];
        if claim == "labelled" {
            *claim = "in-b".into();
        }
    }
}

fn node(dice: &mut Dice, name: &str, zones: &[&str], theme: Theme) -> Value {
    let hostname = if dice.percent(85) { name.into() } else { name.replace("node", "host") };
    let mut labels = json!({HOSTNAME: hostname});
    for (key, chance, values) in [
        (ZONE, 92, zones),
        ("rack", 75, &["r1", "r2"]),
        ("disk", 70, &["ssd", "hdd"]),
        ("cores", 80, &["2", "4", "08", "many"]),
    ] {
        if dice.percent(chance) {
            labels[key] = dice.pick(values).into();
        }
    }

    let mut taints = Vec::new();
    for key in ["dedicated", "flaky"] {
        if dice.percent(if theme == Theme::Spread { 20 } else { 12 }) {
            let effect = dice.pick(&["NoSchedule", "NoSchedule", "NoExecute", "PreferNoSchedule"]);
            taints.push(json!({"key": key, "value": dice.pick(&["yes", "no", ""]), "effect": effect}));
        }
    }
    let cordoned = dice.percent(8);
    if cordoned {
        // As the node controller would.
        taints.push(json!({"key": CORDON, "effect": "NoSchedule"}));
    }

    let mut allocatable = json!({
        "cpu": dice.pick(&["2", "2500m", "3", "4"]),
        "memory": dice.pick(&["3Gi", "4Gi", "6G"]),
        "ephemeral-storage": dice.pick(&["2Gi", "10Gi"]),
        "pods": dice.pick(&["3", "4", "110", "110", "110", "110", "110", "110"]),
    });
    if dice.percent(60) {
        allocatable[GPU] = dice.pick(&["0", "1", "2", "2"]).into();
    }
    let mut capacity = allocatable.clone();
    capacity["cpu"] = "8".into();
    json!({
        "metadata": {"name": name, "labels": labels},
        "spec": {"taints": taints, "unschedulable": cordoned},
        "status": {"capacity": capacity, "allocatable": allocatable, "conditions": [{"type": "Ready", "status": "True"}]},
    })
}
