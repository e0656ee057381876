//! Random pods. Each uses few rules, so that any one of them often has the last word.

use serde_json::{Value, json};

use crate::dice::Dice;
use crate::fixtures::{CLAIMS, HOPELESS_CLAIMS, HOSTNAME, NAMESPACES, NODES, ZONE};

pub const GPU: &str = "example.com/gpu";
pub const CORDON: &str = "node.kubernetes.io/unschedulable";
pub const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";

/// Adds to a pod's spec.
type Feature = fn(&mut Dice, &mut Value);

/// What many of a cluster's pods have in common. Pods only compete for ports and attachments where many use them.
#[derive(Clone, Copy, PartialEq)]
pub enum Theme {
    Mixed,
    Ports,
    Volumes,
    Spread,
    Affinity,
}

pub fn resident(dice: &mut Dice, name: &str, theme: Theme) -> Value {
    let chance = |of: Theme| if theme == of { 70 } else { 12 };
    let features: [(u32, Feature); 5] = [
        (35, requests),
        (chance(Theme::Ports), host_ports),
        (chance(Theme::Volumes) * 2 / 3, volumes),
        (7, anti_affinity),
        (5, affinity),
    ];
    let mut pod = plain(dice, name, theme);
    for (chance, feature) in features {
        if dice.percent(chance) {
            feature(dice, &mut pod["spec"]);
        }
    }
    pod
}

pub fn probe(dice: &mut Dice, name: &str, theme: Theme) -> Value {
    let mut pod = plain(dice, name, theme);
    let spec = &mut pod["spec"];
    let features: [Feature; 7] = [requests, node_rules, host_ports, volumes, spread, affinity, anti_affinity];
    match if dice.percent(66) { theme } else { Theme::Mixed } {
        Theme::Ports => host_ports(dice, spec),
        Theme::Volumes => volumes(dice, spec),
        Theme::Affinity => dice.pick::<Feature>(&[affinity, affinity, anti_affinity])(dice, spec),
        Theme::Spread => {
            spread(dice, spec);
            // The inclusion policy for node affinity shows only beside one.
            if dice.percent(30) {
                node_rules(dice, spec);
            } else if dice.percent(50) {
                spec["nodeSelector"]["disk"] = dice.pick(&["ssd", "hdd"]).into();
            }
        }
        Theme::Mixed if dice.percent(35) => dice.pick::<Feature>(&[requests, node_rules])(dice, spec),
        Theme::Mixed => {
            let count = dice.pick(&[1, 1, 1, 2, 2, 4]);
            dice.distinct(&features, count..=count).into_iter().for_each(|feature| feature(dice, spec));
        }
    }
    if dice.percent(45) {
        spec["tolerations"] = dice.several(1..=3, toleration).into();
    }
    if dice.percent(10) {
        preferences(dice, spec);
    }
    pod
}

fn plain(dice: &mut Dice, name: &str, theme: Theme) -> Value {
    let mut labels = json!({"app": dice.pick(&["web", "web", "web", "db"])});
    if dice.percent(85) {
        labels["version"] = dice.pick(&["1", "2"]).into();
    }
    let namespace = if theme != Theme::Affinity && dice.percent(80) { NAMESPACES[0] } else { dice.pick(&NAMESPACES) };
    json!({"metadata": {"name": name, "namespace": namespace, "labels": labels}, "spec": {"containers": [container("main")]}})
}

fn container(name: &str) -> Value {
    json!({"name": name, "image": "pause"})
}

fn push(list: &mut Value, item: Value) {
    match list.as_array_mut() {
        Some(items) => items.push(item),
        None => *list = json!([item]),
    }
}

fn requests(dice: &mut Dice, spec: &mut Value) {
    let sized = |dice: &mut Dice, name: &str, cpu: &[&str]| {
        let mut container = container(name);
        // A limit stands in for a missing request.
        let field = dice.pick(&["requests", "requests", "requests", "limits"]);
        container["resources"][field] =
            json!({"cpu": dice.pick(cpu), "memory": dice.pick(&["0", "256Mi", "512Mi", "1G", "2.5Gi"])});
        container
    };
    spec["containers"][0]["resources"] = sized(dice, "main", &["0", "250m", "0.5", "1", "1500m"])["resources"].take();
    if dice.percent(25) {
        push(&mut spec["containers"], sized(dice, "second", &["250m", "500m"]));
    }
    if dice.percent(20) {
        spec["containers"][0]["resources"]["limits"][GPU] = dice.pick(&["1", "1", "2"]).into();
    }
    if dice.percent(15) {
        spec["containers"][0]["resources"]["requests"]["ephemeral-storage"] = dice.pick(&["1Gi", "3Gi"]).into();
    }
    if dice.percent(18) {
        // These must cover the containers' own.
        let field = dice.pick(&["requests", "requests", "limits"]);
        spec["resources"][field] = dice.pick(&[json!({"cpu": "2"}), json!({"cpu": "3"}), json!({"memory": "5Gi"})]);
    } else if dice.percent(50) {
        for index in 0..dice.within(1..=3) {
            let name = format!("init-{index}");
            let sidecar = dice.percent(45);
            let mut init = sized(dice, &name, if sidecar { &["250m", "500m", "1"] } else { &["1", "2", "2500m"] });
            init["restartPolicy"] = sidecar.then_some("Always").into();
            push(&mut spec["initContainers"], init);
        }
    }
    if dice.percent(22) {
        spec["runtimeClassName"] = "vm".into();
    }
}

fn node_expression(dice: &mut Dice) -> Value {
    let labels: [(&str, &[&str]); 4] = [
        (ZONE, &["a", "b", "c"]),
        ("disk", &["ssd", "hdd", "tape"]),
        ("rack", &["r1", "r2"]),
        (HOSTNAME, &["node-0", "node-1", "node-2", "node-3", "host-4"]),
    ];
    let (key, values) = dice.pick(&labels);
    match dice.pick(&["In", "In", "NotIn", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]) {
        operator @ ("Gt" | "Lt") => {
            json!({"key": "cores", "operator": operator, "values": [dice.pick(&["2", "4", "7"])]})
        }
        operator @ ("In" | "NotIn") => {
            json!({"key": key, "operator": operator, "values": dice.distinct(values, 1..=2)})
        }
        operator => json!({"key": key, "operator": operator}),
    }
}

fn node_term(dice: &mut Dice) -> Value {
    let field = |dice: &mut Dice| json!({"key": "metadata.name", "operator": dice.pick(&["In", "NotIn"]), "values": [dice.pick(&NODES)]});
    match dice.within(1..=20) {
        1 => json!({}),
        2..=4 => json!({"matchFields": dice.several(1..=2, field)}),
        5 => json!({"matchFields": [field(dice)], "matchExpressions": [node_expression(dice)]}),
        _ => json!({"matchExpressions": dice.several(1..=2, node_expression)}),
    }
}

fn node_rules(dice: &mut Dice, spec: &mut Value) {
    if dice.percent(25) {
        let (key, value) =
            dice.pick(&[(ZONE, "a"), ("disk", "ssd"), ("rack", "r1"), ("cores", "8"), (HOSTNAME, "node-1")]);
        spec["nodeSelector"][key] = value.into();
    } else {
        let count = dice.pick(&[1, 1, 2]);
        spec["affinity"]["nodeAffinity"][REQUIRED] =
            json!({"nodeSelectorTerms": dice.several(count..=count, node_term)});
    }
}

fn toleration(dice: &mut Dice) -> Value {
    let key = dice.pick(&["dedicated", "dedicated", "flaky", "flaky", CORDON, CORDON, ""]);
    let effect = dice.pick(&["", "", "NoSchedule", "NoExecute"]);
    if key.is_empty() || key == CORDON || dice.percent(50) {
        json!({"key": key, "operator": "Exists", "effect": effect})
    } else {
        json!({"key": key, "operator": dice.pick(&["Equal", ""]), "value": dice.pick(&["yes", "no", ""]), "effect": effect})
    }
}

fn host_ports(dice: &mut Dice, spec: &mut Value) {
    let (number, protocol) = (dice.pick(&[80, 80, 80, 443]), dice.pick(&["TCP", "TCP", "TCP", "UDP"]));
    let mut port = json!({"containerPort": number, "protocol": protocol});
    if dice.percent(15) {
        spec["hostNetwork"] = true.into();
    } else {
        port["hostPort"] = number.into();
        port["hostIP"] = dice.pick(&["", "0.0.0.0", "127.0.0.1", "127.0.0.1", "127.0.0.2", "127.0.0.2"]).into();
    }
    if dice.percent(20) {
        let mut init = container("listener");
        init["ports"] = json!([port]);
        init["restartPolicy"] = dice.percent(60).then_some("Always").into();
        push(&mut spec["initContainers"], init);
    } else {
        spec["containers"][0]["ports"] = json!([port]);
    }
}

fn volumes(dice: &mut Dice, spec: &mut Value) {
    let mut claims = dice.distinct(&CLAIMS, 1..=2);
    claims.extend(dice.percent(22).then(|| dice.pick(&HOPELESS_CLAIMS)));
    // The same claim twice is one attachment.
    claims.extend(dice.percent(10).then_some(claims[0]));
    for (index, claim) in claims.into_iter().enumerate() {
        push(&mut spec["volumes"], json!({"name": format!("v{index}"), "persistentVolumeClaim": {"claimName": claim}}));
    }
}

fn pod_selector(dice: &mut Dice) -> Value {
    match dice.within(1..=20) {
        1 => Value::Null,
        2 => json!({}),
        3 | 4 => {
            json!({"matchExpressions": [{"key": "app", "operator": "NotIn", "values": [dice.pick(&["web", "db"])]}]})
        }
        5 | 6 => json!({"matchExpressions": [{"key": "app", "operator": "Exists"}]}),
        7 => json!({"matchExpressions": [{"key": "app", "operator": "DoesNotExist"}]}),
        _ => json!({"matchLabels": {"app": dice.pick(&["web", "web", "web", "db"])}}),
    }
}

fn spread(dice: &mut Dice, spec: &mut Value) {
    let count = dice.pick(&[1, 1, 1, 2]);
    let mut keys = dice.distinct(&[ZONE, ZONE, HOSTNAME, "rack"], count..=count);
    // The API server refuses a key twice.
    keys.dedup();
    for key in keys {
        let mut constraint = json!({
            "topologyKey": key,
            "maxSkew": dice.pick(&[1, 1, 1, 2]),
            "whenUnsatisfiable": "DoNotSchedule",
            "labelSelector": pod_selector(dice),
            "minDomains": dice.pick(&[None, None, None, None, Some(2), Some(3), Some(5)]),
            "nodeAffinityPolicy": dice.pick(&[None, Some("Honor"), Some("Ignore"), Some("Ignore")]),
            "nodeTaintsPolicy": dice.pick(&[None, Some("Honor"), Some("Honor"), Some("Ignore")]),
        });
        if !constraint["labelSelector"].is_null() && dice.percent(25) {
            constraint["matchLabelKeys"] = json!(["version"]);
        }
        push(&mut spec["topologySpreadConstraints"], constraint);
    }
}

fn pod_term(dice: &mut Dice) -> Value {
    let mut term =
        json!({"topologyKey": dice.pick(&[ZONE, HOSTNAME, HOSTNAME, "rack"]), "labelSelector": pod_selector(dice)});
    if dice.percent(35) {
        term["namespaces"] = dice.distinct(&NAMESPACES, 1..=2).into();
    }
    if dice.percent(35) {
        let team = |team: &str| json!({"matchLabels": {"team": team}});
        let by_name = json!({"matchLabels": {"kubernetes.io/metadata.name": "green"}});
        term["namespaceSelector"] = dice.pick(&[json!({}), team("shop"), team("data"), by_name]);
    }
    if !term["labelSelector"].is_null() && dice.percent(35) {
        term[dice.pick(&["matchLabelKeys", "mismatchLabelKeys"])] = json!(["version"]);
    }
    term
}

fn pod_terms(dice: &mut Dice) -> Value {
    let count = dice.pick(&[1, 1, 1, 2]);
    dice.several(count..=count, pod_term).into()
}

fn affinity(dice: &mut Dice, spec: &mut Value) {
    spec["affinity"]["podAffinity"][REQUIRED] = pod_terms(dice);
}

fn anti_affinity(dice: &mut Dice, spec: &mut Value) {
    spec["affinity"]["podAntiAffinity"][REQUIRED] = pod_terms(dice);
}

/// None of these may ever keep a pod off a node.
fn preferences(dice: &mut Dice, spec: &mut Value) {
    let preference = json!({"matchExpressions": [node_expression(dice)]});
    spec["affinity"]["nodeAffinity"][PREFERRED] = json!([{"weight": 50, "preference": preference}]);
    let kind = dice.pick(&["podAffinity", "podAntiAffinity"]);
    spec["affinity"][kind][PREFERRED] = json!([{"weight": 50, "podAffinityTerm": pod_term(dice)}]);
    let selector = pod_selector(dice);
    let spread =
        json!({"topologyKey": "rack", "maxSkew": 1, "whenUnsatisfiable": "ScheduleAnyway", "labelSelector": selector});
    push(&mut spec["topologySpreadConstraints"], spread);
}
