//! The input that a seed draws: a few pools and workloads, and an hour or so of changes to them.

mod disruptions;
mod pools;
mod quirks;
mod workloads;

use rand::distr::uniform::SampleRange;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};
use tenon_model::{Catalog, Duration, FeatureGates, keys};

use pools::{Policy, Pool};
use quirks::Quirks;
use workloads::Workload;

/// After the last step and fault: long enough to demand that launches and evictions have ceased.
const CALM_SECONDS: u32 = 200 * 60;
const ZONES: [&str; 3] = ["us-east-1a", "us-east-1b", "us-east-1c"];
const NOTICES: [&str; 6] = ["Spot", "Rebalance", "Stopping", "Terminating", "ScheduledChange", "StatusCheckFailed"];

pub struct Drawn {
    /// One JSON document a line, with `---` between them.
    pub manifests: String,
    pub gates: FeatureGates,
    /// How long the steps and the faults go on.
    pub lasts: Duration,
}

struct Dice(ChaCha8Rng);

impl Dice {
    fn one_in(&mut self, chances: u32) -> bool {
        self.0.random_ratio(1, chances)
    }

    fn number(&mut self, range: impl SampleRange<u32>) -> u32 {
        self.0.random_range(range)
    }

    fn pick<T: Copy, const N: usize>(&mut self, choice: [T; N]) -> T {
        choice[self.0.random_range(0..N)]
    }

    fn pick_mut<'a, T>(&mut self, choice: &'a mut [T]) -> &'a mut T {
        &mut choice[self.0.random_range(0..choice.len())]
    }
}

fn object(api_version: &str, kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec})
}

/// A few small types. They keep a run short, and let it run out of choices.
pub fn catalog(seed: u64, whole: &Catalog) -> Catalog {
    let mut dice = Dice(ChaCha8Rng::seed_from_u64(!seed));
    let is_plain = |name: &str| matches!(name.as_bytes(), [b'c' | b'm' | b'r', b'5'..=b'7', ..]);
    let small: Vec<_> = whole.types.iter().filter(|it| is_plain(&it.name) && it.capacity.cpu <= 16_000).collect();
    let count = dice.number(8..=30) as usize;
    let mut types: Vec<_> = small.choose_multiple(&mut dice.0, count).map(|it| (*it).clone()).collect();
    types.sort_by(|a, b| a.name.cmp(&b.name));
    types.iter_mut().for_each(|it| it.offerings.retain(|offering| ZONES.contains(&&*offering.zone)));
    types.retain(|it| !it.offerings.is_empty());
    let mut zones = whole.zones.clone();
    zones.retain(|zone, _| ZONES.contains(&&**zone));
    let Catalog { region, source, synthetic_spot, .. } = whole;
    Catalog {
        region: region.clone(),
        source: source.clone(),
        synthetic_spot: *synthetic_spot,
        zones,
        types,
        cloud: None,
    }
}

pub fn draw(seed: u64) -> Drawn {
    let dice = &mut Dice(ChaCha8Rng::seed_from_u64(seed));
    let mut pools: Vec<_> = (0..dice.pick([1, 1, 2, 3])).map(|index| Pool::draw(dice, index)).collect();
    let mut policy = Policy::draw(dice, &pools);
    let mut apps: Vec<_> = (0..dice.number(1..=6)).map(|index| Workload::draw(dice, index, &pools)).collect();
    let mut documents = workloads::surroundings(dice);
    documents.extend(pools.iter().map(Pool::manifest).chain([pools::node_class(), policy.manifest()]));
    documents.extend(apps.iter().flat_map(Workload::manifests));

    let lasts = dice.number(15..=75) * 60;
    let mut times: Vec<_> = (0..dice.number(3..=24)).map(|_| dice.number(1..lasts - 60)).collect();
    times.sort_unstable();
    let mut steps = Vec::new();
    for at in times {
        steps.extend(
            draw_steps(dice, &mut pools, &mut policy, &mut apps).into_iter().map(|(after, it)| (at + after, it)),
        );
    }
    let quirks = Quirks::draw(&mut Dice(ChaCha8Rng::seed_from_u64(seed.rotate_left(32) ^ 1)), lasts);
    documents.extend(quirks.documents);
    steps.extend(quirks.steps);
    // What goes by the clock would never let the cluster come to rest.
    pools.iter_mut().for_each(Pool::lift_timed_rules);
    policy.lift_timed_rules();
    let timeless: Vec<_> = pools.iter().map(Pool::manifest).chain([policy.manifest()]).collect();
    steps.push((lasts, json!({"apply": timeless})));
    steps.sort_by_key(|(at, _)| *at);
    steps.iter_mut().for_each(|(at, step)| step["at"] = format!("{at}s").into());

    let spec = json!({
        "duration": format!("{}s", lasts + CALM_SECONDS),
        "bootTime": dice.pick(["5s", "20s", "40s", "90s"]),
        "steps": steps.into_iter().map(|(_, step)| step).collect::<Vec<_>>(),
    });
    documents.push(object("tenon.sh/v1alpha1", "Scenario", "drawn", spec));
    let (node_repair, spot_to_spot) = (dice.one_in(2), dice.one_in(2));
    Drawn {
        manifests: documents.iter().map(|document| format!("---\n{document}\n")).collect(),
        gates: FeatureGates {
            static_capacity: true,
            node_overlay: quirks.has_overlay,
            node_repair,
            spot_to_spot,
            ..FeatureGates::default()
        },
        lasts: Duration::seconds(lasts.into()),
    }
}

/// One change, as steps that each come some seconds after its start.
fn draw_steps(dice: &mut Dice, pools: &mut [Pool], policy: &mut Policy, apps: &mut [Workload]) -> Vec<(u32, Value)> {
    let (app, pool) = (dice.pick_mut(apps), dice.pick_mut(pools));
    if dice.one_in(7) {
        return disruptions::draw_steps(dice, pool, app);
    }
    let step = match dice.number(0..20) {
        0..7 => app.scale(dice.pick([0, 1, 1, 2, 3, 5, 8, 14])),
        // Pods come back just as their nodes are validated, tainted or read for the last time.
        7..11 => return vec![(0, app.scale(0)), (dice.number(5..=55), app.scale(dice.number(1..=6)))],
        11 => json!({"apply": app.roll_out(dice)}),
        12 | 13 => json!({"apply": pool.drift()}),
        14 => json!({"apply": pool.change_rules(dice)}),
        15 => json!({"apply": policy.change_bounds(dice)}),
        16 => json!({"deleteNodes": {"count": dice.number(1..=2)}}),
        17 => json!({"interrupt": {"kind": dice.pick(NOTICES)}}),
        18 => {
            let condition = dice.pick([keys::condition::READY, "KernelReady"]);
            json!({"unhealthy": {"condition": condition, "for": dice.pick(["1m", "7m", "35m"])}})
        }
        _ => json!({"podTimes": {&app.name: {"start": dice.pick(["1s", "45s"]), "stop": dice.pick(["1s", "90s"])}}}),
    };
    vec![(0, step)]
}
