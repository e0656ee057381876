//! What makes a drawn cluster untidy: admission, agents on its nodes, volumes, and DaemonSets that come late.

use serde_json::{Value, json};

use super::{Dice, object};

/// About one run in this many has each quirk.
const RARITY: u32 = 7;
const LATE_LABEL: &str = "example.com/feature";

#[derive(Default)]
pub(super) struct Quirks {
    pub documents: Vec<Value>,
    /// Each with its second.
    pub steps: Vec<(u32, Value)>,
    pub has_overlay: bool,
}

fn workload(kind: &str, name: &str, requests: Value) -> Value {
    let container = json!({"name": "app", "image": "app", "resources": {"requests": requests}});
    let template = json!({"metadata": {"labels": {"app": name}}, "spec": {"containers": [container]}});
    object("apps/v1", kind, name, json!({"selector": {"matchLabels": {"app": name}}, "template": template}))
}

fn daemon_set(name: &str, cpu: &str) -> Value {
    workload("DaemonSet", name, json!({"cpu": cpu, "memory": "64Mi"}))
}

fn volume_claim() -> Value {
    json!({"accessModes": ["ReadWriteOnce"], "storageClassName": "ebs"})
}

impl Quirks {
    /// No step comes later than `lasts`, in seconds.
    pub fn draw(dice: &mut Dice, lasts: u32) -> Self {
        let mut quirks = Self::default();
        quirks.draw_daemons(dice, lasts);
        quirks.draw_volumes(dice, lasts);
        quirks.draw_nodes(dice, lasts);
        quirks
    }

    fn sometime(&mut self, dice: &mut Dice, lasts: u32, step: Value) {
        self.steps.push((dice.number(1..lasts - 60), step));
    }

    fn draw_daemons(&mut self, dice: &mut Dice, lasts: u32) {
        if dice.one_in(RARITY) {
            self.documents.push(daemon_set("limited", "10m"));
            let extra = json!({"extraRequests": {"limited": {"cpu": dice.pick(["300m", "700m", "1200m"])}}});
            self.steps.push((if dice.one_in(3) { dice.number(1..lasts - 60) } else { 0 }, extra));
        }
        if dice.one_in(RARITY) {
            let mut set = daemon_set("selective", dice.pick(["400m", "1"]));
            set["spec"]["template"]["spec"]["nodeSelector"] = json!({LATE_LABEL: "true"});
            if dice.one_in(2) {
                set["spec"]["template"]["spec"]["priorityClassName"] = "system-node-critical".into();
            }
            self.documents.push(set);
            let after = dice.pick(["1s", "20s", "2m"]);
            self.steps.push((0, json!({"newNodes": {"labels": {LATE_LABEL: "true"}, "after": after}})));
        }
        if dice.one_in(RARITY) {
            // It is added, or else enlarged.
            self.documents.extend(dice.one_in(2).then(|| daemon_set("late", "50m")));
            let step = json!({"apply": daemon_set("late", dice.pick(["400m", "900m"]))});
            self.sometime(dice, lasts, step);
        }
        if dice.one_in(2 * RARITY) {
            let requests = [json!({"cpu": "900"}), json!({"cpu": "10m", "example.com/fuse": 1})];
            self.documents.push(workload("DaemonSet", "unfit", requests[dice.number(0..2) as usize].clone()));
        }
    }

    fn draw_volumes(&mut self, dice: &mut Dice, lasts: u32) {
        let (few_attachments, late_driver) = (dice.one_in(RARITY), dice.one_in(RARITY));
        if few_attachments {
            self.steps.push((0, json!({"attachLimits": {"*.large": 1, "*.xlarge": dice.pick([1, 3])}})));
        }
        if late_driver {
            self.steps.push((0, json!({"lateVolumeDriver": dice.pick(["10s", "45s", "100s"])})));
        }
        if few_attachments || late_driver {
            let mut set = workload("StatefulSet", "store", json!({"cpu": dice.pick(["250m", "1500m"])}));
            let claim = |name| json!({"metadata": {"name": name}, "spec": volume_claim()});
            set["spec"]["volumeClaimTemplates"] = json!([claim("data"), claim("log")]);
            set["spec"]["replicas"] = dice.number(1..=3).into();
            self.documents.push(set);
            self.sometime(dice, lasts, json!({"deleteNodes": {"running": "store"}}));
        }
        if dice.one_in(RARITY) {
            let mut app = workload("Deployment", "scratch", json!({"cpu": "400m"}));
            let volume = json!({"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": volume_claim()}}});
            app["spec"]["template"]["spec"]["volumes"] = json!([volume]);
            app["spec"]["replicas"] = dice.number(1..=4).into();
            self.documents.push(app);
        }
    }

    fn draw_nodes(&mut self, dice: &mut Dice, lasts: u32) {
        if dice.one_in(2) {
            self.steps.push((0, json!({"topologyLabels": true})));
        }
        if dice.one_in(2 * RARITY) {
            let spec = json!({"requirements": [], "capacity": {"hugepages-2Mi": "2Gi"}});
            self.documents.push(object("karpenter.sh/v1alpha1", "NodeOverlay", "huge-pages", spec));
            self.has_overlay = true;
        }
        // With the first a node never initializes, and with the second it does and takes no pod.
        for (key, minutes) in [("node.cloudprovider.kubernetes.io/uninitialized", 5), ("example.com/faulty", 12)] {
            if dice.one_in(RARITY) {
                let seconds = dice.number(20..=minutes * 60);
                let rule = json!({"taints": [{"key": key, "effect": "NoSchedule"}], "for": format!("{seconds}s")});
                let at = if dice.one_in(2) { 0 } else { dice.number(0..lasts - seconds) };
                self.steps.push((at, json!({"newNodes": rule})));
            }
        }
        if dice.one_in(RARITY) {
            let taint = json!({"key": "karpenter.sh/unregistered", "effect": "NoExecute"});
            self.sometime(dice, lasts, json!({"taintNodes": {"taint": taint}}));
        }
        if dice.one_in(RARITY) {
            let step = json!({"refusePatches": {"for": dice.pick(["20s", "1m", "3m"])}});
            self.sometime(dice, lasts, step);
        }
    }
}
