//! Times `audit`, `explain` and `ui` on a journal of over a million records.
//!
//! The journal is simulated on the first run and kept. It needs GNU time, and for the page `npm ci` in `web/`.
//! `TENON` names another binary to measure, and `WORK` another folder to keep the journal in.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use serde_json::{Value, json};

const SERVICES: usize = 150;
const DAYS: u32 = 4;
const RUNS: usize = 5;

/// From 0 to 1, and the same on every run.
fn noise(service: usize, step: usize) -> f64 {
    ((((service + 1) * 73_856_093) ^ ((step + 1) * 19_349_663)) % 1009) as f64 / 1009.0
}

/// Services that follow the day, each with its own size and peak, and are rescaled every 20 minutes.
fn manifests() -> String {
    let object = |api: &str, kind: &str, name: &str, spec: Value| {
        format!("---\n{}\n", json!({"apiVersion": api, "kind": kind, "metadata": {"name": name}, "spec": spec}))
    };
    let class = json!({"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"});
    let requirements = json!([
        {"key": "karpenter.sh/capacity-type", "operator": "In", "values": ["on-demand"]},
        {"key": "karpenter.k8s.aws/instance-family", "operator": "In", "values": ["c6a", "m6a", "r6a"]},
    ]);
    let pool = json!({"template": {"spec": {"nodeClassRef": class, "requirements": requirements}}});
    let terms = json!([{"tags": {"cluster": "bench"}}]);
    let class = json!({
        "role": "node", "amiSelectorTerms": [{"alias": "al2023@latest"}],
        "subnetSelectorTerms": terms, "securityGroupSelectorTerms": terms,
    });
    let mut text = object("karpenter.sh/v1", "NodePool", "general", pool);
    text += &object("karpenter.k8s.aws/v1", "EC2NodeClass", "default", class);

    let mut scales = vec![serde_json::Map::new(); DAYS as usize * 72];
    for service in 0..SERVICES {
        let name = format!("service-{service}");
        let (cpu, memory) = (100 << (service % 4), 256 << (service / 4 % 4));
        let requests = json!({"cpu": format!("{cpu}m"), "memory": format!("{memory}Mi")});
        let containers = json!([{"name": "app", "image": "app", "resources": {"requests": requests}}]);
        let template = json!({"metadata": {"labels": {"app": name}}, "spec": {"containers": containers}});
        let selector = json!({"matchLabels": {"app": name}});
        text +=
            &object("apps/v1", "Deployment", &name, json!({"replicas": 1, "selector": selector, "template": template}));
        if service % 2 == 0 {
            text += &object(
                "policy/v1",
                "PodDisruptionBudget",
                &name,
                json!({"maxUnavailable": "25%", "selector": selector}),
            );
        }
        let (size, peak) = ((2 + service % 23) as f64, (service % 5) as f64 / 2.0);
        for (step, scale) in scales.iter_mut().enumerate() {
            let daylight = 1.0 + 0.6 * (step as f64 / 72.0 * std::f64::consts::TAU - peak).sin();
            scale.insert(name.clone(), json!((size * daylight * (0.6 + 0.8 * noise(service, step))).ceil() as u32));
        }
    }
    let steps =
        scales.into_iter().enumerate().map(|(step, scale)| json!({"at": format!("{}m", step * 20), "scale": scale}));
    let scenario = json!({"duration": format!("{}h", DAYS * 24), "steps": steps.collect::<Vec<_>>()});
    text + &object("tenon.sh/v1alpha1", "Scenario", "bench", scenario)
}

struct Bench {
    tenon: PathBuf,
    work: PathBuf,
}

impl Bench {
    fn json(&self, args: &str) -> Option<Value> {
        let output =
            Command::new(&self.tenon).args(args.split(' ')).args(["-o", "json"]).current_dir(&self.work).output();
        serde_json::from_slice(&output.expect("tenon does not start").stdout).ok()
    }

    fn prepare(&self) -> u64 {
        let records = || self.json("explain export service-0").and_then(|it| it["as_of"]["position"].as_u64());
        fs::create_dir_all(&self.work).unwrap();
        records().unwrap_or_else(|| {
            eprintln!("Simulating {DAYS} days in {}, which takes some minutes.", self.work.display());
            fs::write(self.work.join("input.yaml"), manifests()).unwrap();
            _ = fs::remove_dir_all(self.work.join("directory"));
            self.json("simulate -f input.yaml --journal directory").expect("the simulation failed");
            self.json("journal export directory --to export").expect("the export failed");
            records().expect("the export cannot be read")
        })
    }

    /// Seconds, and megabytes at the peak.
    fn time(&self, args: &str) -> (f64, f64) {
        let mut time = Command::new("time");
        time.args(["-f", "%e %M"]).arg(&self.tenon).args(args.split(' ')).current_dir(&self.work);
        let output = time.output().expect("GNU time does not start");
        let report = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success(), "tenon {args}: {report}");
        let (seconds, kibibytes) = report.lines().last().and_then(|line| line.split_once(' ')).unwrap();
        (seconds.parse().unwrap(), kibibytes.parse::<f64>().unwrap() * 1024e-6)
    }

    fn time_page(&self, journal: &str) -> Option<f64> {
        let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("web/test/time-to-draw.js");
        let output = Command::new("node").arg(script).arg(self.work.join(journal)).env("TENON", &self.tenon).output();
        String::from_utf8(output.ok()?.stdout).ok()?.trim().parse().ok()
    }

    fn measure(&self, title: &str, journal: &str, questions: &[String]) {
        println!("\n{title}");
        for question in questions.iter().map(|question| question.replace("JOURNAL", journal)) {
            let (seconds, megabytes): (Vec<_>, Vec<_>) = (0..RUNS).map(|_| self.time(&question)).unzip();
            println!("  {:.2} s  {:3.0} MB  {question}", median(seconds), megabytes.into_iter().fold(0.0, f64::max));
        }
        match (0..RUNS).map(|_| self.time_page(journal)).collect() {
            Some(seconds) => {
                println!("  {:.2} s          ui {journal}, from its start to the drawn page", median(seconds))
            }
            None => println!("  The page was not measured: it needs Chromium, and `npm ci` in web/."),
        }
    }
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

fn main() {
    let path = |variable, default: &str| env::var_os(variable).map_or(default.into(), PathBuf::from);
    let work = path("WORK", concat!(env!("CARGO_TARGET_TMPDIR"), "/history"));
    let bench = Bench { tenon: path("TENON", env!("CARGO_BIN_EXE_tenon")), work };
    let records = bench.prepare();
    assert!(records >= 1_000_000, "{records} records are too few: raise DAYS, and remove {}", bench.work.display());

    let audit = bench.json("audit export").unwrap();
    let decisions = audit.as_array().unwrap();
    let last = decisions.iter().rfind(|it| it["evicted_pods"][0].is_string()).expect("no pod was evicted");
    let questions = [
        "audit JOURNAL".to_owned(),
        "audit JOURNAL -o json".to_owned(),
        format!("explain JOURNAL node/{}", last["disrupted_nodes"][0]["name"].as_str().unwrap()),
        format!("explain JOURNAL pod/{}", last["evicted_pods"][0].as_str().unwrap()),
        "explain JOURNAL service-0".to_owned(),
    ];
    let megabytes = bench.work.join("export").metadata().unwrap().len() / 1_000_000;
    println!("{records} records, {} disruption decisions, {megabytes} MB as an export", decisions.len());
    bench.measure("An export", "export", &questions);
    bench.measure("A directory", "directory", &questions);

    let entries = fs::read_dir(bench.work.join("directory")).unwrap().map(|entry| entry.unwrap().path());
    let mut indexes: Vec<_> =
        entries.filter(|it| it.file_name().unwrap().to_string_lossy().starts_with("index-")).collect();
    indexes.sort();
    // A crash leaves the last span without one. The span before it is a full one, which is the worst case.
    let (index, aside) = (&indexes[indexes.len() - 2], bench.work.join("index"));
    fs::rename(index, &aside).unwrap();
    bench.measure("A directory with a full span that has no index", "directory", &questions[1..3]);
    fs::rename(aside, index).unwrap();
}
