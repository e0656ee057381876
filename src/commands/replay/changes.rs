//! What a what-if changes: `--with` and `--set`.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::Arc;

use anyhow::{bail, ensure};
use tenon_kube::manifest::{Loader, source_name};
use tenon_model::{
    Budget, BudgetSize, ConsolidationPolicy, Duration, Kind, Meta, Name, Object, ObjectName, Operator, Placement,
    Policy, Pool, Requirement, keys,
};
use tenon_sim::{Recording, Simulation};

use crate::input::warn;

pub const HELP: &str = "What-if: change one thing in every pool, or in one; may repeat. The keys are arch, capacityType, \
    any label key (values with commas between), consolidateAfter, consolidationPolicy, budget, placement and paybackTime";
const KINDS: [Kind; 5] =
    [Kind::NodePool, Kind::NodePolicy, Kind::EC2NodeClass, Kind::NodeOverlay, Kind::CapacityBuffer];

#[derive(Clone)]
pub struct Setting {
    text: String,
    pool: Option<Name>,
    edit: Edit,
}

#[derive(Clone)]
enum Edit {
    Require(Requirement),
    ConsolidateAfter(Option<Duration>),
    ConsolidationPolicy(ConsolidationPolicy),
    Budget(BudgetSize),
    Placement(Placement),
    Payback(Duration),
}

impl FromStr for Setting {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (key, value) = text.split_once('=').ok_or("give KEY=VALUE, such as consolidateAfter=10m")?;
        let (pool, key) = key.split_once(':').map_or((None, key), |(pool, key)| (Some(pool.into()), key));
        let duration = || value.parse::<Duration>().map_err(|error| error.to_string());
        let require = |key, known: &[&str]| match value.split(',').find(|it| !known.is_empty() && !known.contains(it)) {
            Some(other) => Err(format!("{other:?} is none of {}", known.join(", "))),
            None => Ok(Edit::Require(Requirement::new(key, Operator::In, value.split(',')))),
        };
        let edit = match (keys::canonical(key), value) {
            (_, "") => return Err(format!("{key} needs a value")),
            ("placement" | "paybackTime", _) if pool.is_some() => {
                return Err(format!("{key} is set for every pool; for one, give a NodePolicy with --with"));
            }
            ("arch" | keys::ARCH, _) => require(keys::ARCH, &["amd64", "arm64"])?,
            ("capacityType" | keys::CAPACITY_TYPE, _) => {
                require(keys::CAPACITY_TYPE, &["reserved", "spot", "on-demand"])?
            }
            ("consolidateAfter", "Never") => Edit::ConsolidateAfter(None),
            ("consolidateAfter", _) => Edit::ConsolidateAfter(Some(duration()?)),
            ("consolidationPolicy", _) => {
                use ConsolidationPolicy::*;
                let named =
                    [WhenEmpty, WhenEmptyOrUnderutilized, Balanced].into_iter().find(|it| format!("{it:?}") == value);
                Edit::ConsolidationPolicy(named.ok_or("give WhenEmpty, WhenEmptyOrUnderutilized or Balanced")?)
            }
            ("budget", _) => {
                let size = match value.strip_suffix('%') {
                    Some(percent) => percent.parse().ok().filter(|percent| *percent <= 100).map(BudgetSize::Percent),
                    None => value.parse().ok().map(BudgetSize::Nodes),
                };
                Edit::Budget(size.ok_or("give a number of nodes, or a percentage up to 100%")?)
            }
            ("placement", "bind") => Edit::Placement(Placement::Bind),
            ("placement", "scheduler") => Edit::Placement(Placement::Scheduler),
            ("placement", _) => return Err("give scheduler or bind".into()),
            ("paybackTime", _) => Edit::Payback(duration()?),
            (label, _) if label.contains('/') => require(label, &[])?,
            _ => {
                return Err(format!(
                    "{key} is not a key that can be set; --help lists those, and --with takes any pool"
                ));
            }
        };
        Ok(Self { text: format!("{key}={value}"), pool, edit })
    }
}

impl Setting {
    fn apply(&self, object: &mut Object) {
        match (object, &self.edit) {
            (Object::Policy(policy), Edit::Placement(placement)) => Arc::make_mut(policy).placement = Some(*placement),
            (Object::Policy(policy), Edit::Payback(time)) => Arc::make_mut(policy).disruption.payback = Some(*time),
            (Object::Pool(pool), _) if self.pool.as_ref().is_none_or(|name| *name == pool.meta.name) => {
                self.apply_to_pool(Arc::make_mut(pool));
            }
            _ => {}
        }
    }

    fn apply_to_pool(&self, pool: &mut Pool) {
        match &self.edit {
            Edit::Require(requirement) => {
                pool.template.requirements.retain(|own| keys::canonical(&own.key) != &*requirement.key);
                pool.template.requirements.push(requirement.clone());
            }
            Edit::ConsolidateAfter(time) => pool.consolidate_after = *time,
            Edit::ConsolidationPolicy(policy) => pool.consolidation_policy = *policy,
            Edit::Budget(size) => pool.budgets = vec![Budget { size: *size, ..Budget::default() }],
            Edit::Placement(_) | Edit::Payback(_) => {}
        }
    }
}

/// The objects of these files that a what-if can put in place of recorded ones.
pub fn read(files: &[PathBuf]) -> anyhow::Result<Vec<Object>> {
    let mut loader = Loader::beside_a_cluster();
    files.iter().try_for_each(|path| loader.read_path(path))?;
    let loaded = loader.finish();
    let (given, others): (Vec<_>, Vec<_>) = loaded.objects.into_iter().partition(|it| KINDS.contains(&it.key().0));
    if given.is_empty() && !files.is_empty() {
        let names: Vec<_> = files.iter().map(|path| source_name(path)).collect();
        bail!("{}: no NodePool, NodePolicy, EC2NodeClass, NodeOverlay or CapacityBuffer found", names.join(", "));
    }
    loaded.warnings.iter().for_each(|warning| warn(warning));
    if !others.is_empty() || !loaded.workloads.is_empty() || loaded.scenario.is_some() {
        warn("workloads, nodes and the like come from the journal, so those in the files are passed over");
    }
    Ok(given)
}

/// The simulation, and each change in words.
pub fn apply(
    recording: &Recording,
    mut given: Vec<Object>,
    settings: &[Setting],
    add: bool,
) -> anyhow::Result<(Simulation, Vec<String>)> {
    let recorded: BTreeSet<_> = recording.objects().map(Object::key).filter(|(kind, _)| KINDS.contains(kind)).collect();
    let mut left_out: BTreeSet<_> = given.iter().map(Object::key).collect();
    let describe = |key @ (kind, name): &(Kind, ObjectName)| match recorded.contains(key) {
        true => format!("{kind} {name} is replaced"),
        false => format!("{kind} {name} is added"),
    };
    let mut changes: Vec<_> = left_out.iter().map(describe).collect();
    // Where no name says which object is meant, the given ones stand for all of their kind.
    for kind in [Kind::NodePool, Kind::NodePolicy].into_iter().filter(|_| !add) {
        let mut own = left_out.iter().filter(|key| key.0 == kind).peekable();
        if own.peek().is_some() && own.all(|key| !recorded.contains(key)) {
            for key @ (_, name) in recorded.iter().filter(|key| key.0 == kind) {
                changes.push(format!("{kind} {name} is removed (--add keeps it)"));
                left_out.insert(key.clone());
            }
        }
    }

    let mut present: BTreeSet<_> = recorded.difference(&left_out).cloned().collect();
    present.extend(given.iter().map(Object::key));
    let exists = |kind, name: &Name| present.contains(&(kind, ObjectName::cluster(name.clone())));
    for object in &mut given {
        match object {
            Object::Pool(pool) => {
                let (pool, class) = (&pool.meta.name, &pool.template.node_class.name);
                let known = exists(Kind::EC2NodeClass, class);
                ensure!(known, "NodePool {pool} names EC2NodeClass {class}, which is neither given nor in the journal");
            }
            // A file has no status, which says what its selectors have found.
            Object::NodeClass(class) if class.zones.is_empty() => {
                let own = |it: &&Object| matches!(it, Object::NodeClass(it) if it.meta.name == class.meta.name);
                if let Some(Object::NodeClass(last)) = recording.objects().filter(own).last() {
                    let class = Arc::make_mut(class);
                    (class.zones, class.status) = (last.zones.clone(), last.status.clone());
                }
            }
            _ => {}
        }
    }
    for Setting { text, pool, .. } in settings {
        if let Some(pool) = pool.as_ref().filter(|pool| !exists(Kind::NodePool, pool)) {
            let pools = present.iter().filter(|key| key.0 == Kind::NodePool).map(|(_, name)| name.to_string());
            bail!("--set: there is no NodePool {pool}; there are: {}", pools.collect::<Vec<_>>().join(", "));
        }
        changes.push(pool.as_ref().map_or(format!("{text} in every pool"), |pool| format!("{text} in pool {pool}")));
    }
    if settings.iter().any(|setting| matches!(setting.edit, Edit::Placement(_) | Edit::Payback(_))) {
        given.push(Object::Policy(Arc::new(Policy { meta: Meta::named("what-if.set"), ..Policy::default() })));
    }
    let edit = |object: &mut Object| settings.iter().for_each(|setting| setting.apply(object));
    Ok((recording.simulation(&given, |key| left_out.contains(key), edit), changes))
}
