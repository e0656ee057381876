//! The flags and variables that change decisions. `plan`, `simulate` and `run` share them.

use clap::{Args, ValueEnum};
use tenon_model::{
    DisruptionMode, Duration, FeatureGates, MinValuesPolicy, Placement, PreferencePolicy, Settings, Spread,
};

#[derive(Args, Clone)]
#[command(next_help_heading = "Decisions")]
pub struct Options {
    /// Who puts pods on a new node, for pools whose NodePolicy does not say
    #[arg(long, value_enum, env = "PLACEMENT")]
    pub placement: Option<PlacementArg>,

    /// How long to wait for one more pending pod before planning
    #[arg(long, env = "BATCH_IDLE_DURATION", default_value = "1s", value_name = "DURATION")]
    batch_idle_duration: Duration,

    /// The longest wait for more pending pods
    #[arg(long, env = "BATCH_MAX_DURATION", default_value = "10s", value_name = "DURATION")]
    batch_max_duration: Duration,

    /// Whether preferred affinities and ScheduleAnyway spreads count
    #[arg(long, env = "PREFERENCE_POLICY", value_enum, ignore_case = true, default_value = "Respect")]
    preference_policy: Preferences,

    /// What to do when minValues cannot be met
    #[arg(long, env = "MIN_VALUES_POLICY", value_enum, ignore_case = true, default_value = "Strict")]
    min_values_policy: MinValues,

    /// Such as NodeRepair=true,ReservedCapacity=false. The others are SpotToSpotConsolidation, NodeOverlay,
    /// StaticCapacity and CapacityBuffer
    #[arg(long, env = "FEATURE_GATES", value_parser = feature_gates, value_name = "GATES")]
    feature_gates: Option<FeatureGates>,

    /// kube-scheduler's podTopologySpread.defaultConstraints, as YAML or JSON text
    #[arg(long, env = "SCHEDULER_CONFIG", value_parser = scheduler_config, value_name = "YAML")]
    scheduler_config: Option<DefaultSpreads>,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum PlacementArg {
    /// kube-scheduler places them, and the plan allows for its choices
    Scheduler,
    /// Tenon binds them as planned
    Bind,
}

impl From<PlacementArg> for Placement {
    fn from(placement: PlacementArg) -> Self {
        match placement {
            PlacementArg::Scheduler => Self::Scheduler,
            PlacementArg::Bind => Self::Bind,
        }
    }
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Disruption {
    Off,
    Empty,
    All,
}

impl From<Disruption> for DisruptionMode {
    fn from(disruption: Disruption) -> Self {
        match disruption {
            Disruption::Off => Self::Off,
            Disruption::Empty => Self::Empty,
            Disruption::All => Self::All,
        }
    }
}

#[derive(Clone, Copy, ValueEnum)]
#[value(rename_all = "verbatim")]
enum Preferences {
    Respect,
    Ignore,
}

#[derive(Clone, Copy, ValueEnum)]
#[value(rename_all = "verbatim")]
enum MinValues {
    Strict,
    BestEffort,
}

#[derive(Clone)]
struct DefaultSpreads(Vec<Spread>);

impl Options {
    /// The settings that have no flag here keep their defaults.
    pub fn settings(&self) -> Settings {
        Settings {
            batch_idle: self.batch_idle_duration,
            batch_max: self.batch_max_duration,
            preference_policy: match self.preference_policy {
                Preferences::Respect => PreferencePolicy::Respect,
                Preferences::Ignore => PreferencePolicy::Ignore,
            },
            min_values_policy: match self.min_values_policy {
                MinValues::Strict => MinValuesPolicy::Strict,
                MinValues::BestEffort => MinValuesPolicy::BestEffort,
            },
            gates: self.feature_gates.unwrap_or_default(),
            default_spreads: self.scheduler_config.clone().map(|spreads| spreads.0).unwrap_or_default(),
            placement: self.placement.map(Placement::from).unwrap_or_default(),
            ..Settings::default()
        }
    }
}

/// Unknown gates are ignored, as in Karpenter, so that its settings carry over.
fn feature_gates(text: &str) -> Result<FeatureGates, String> {
    let mut gates = FeatureGates::default();
    for entry in text.split(',').map(str::trim).filter(|entry| !entry.is_empty()) {
        let (name, value) = entry.split_once('=').unwrap_or((entry, ""));
        let on = match value.trim().to_ascii_lowercase().as_str() {
            "true" | "t" | "1" => true,
            "false" | "f" | "0" => false,
            _ => return Err(format!("write {name}=true or {name}=false")),
        };
        match name.trim() {
            "ReservedCapacity" => gates.reserved_capacity = on,
            "NodeOverlay" => gates.node_overlay = on,
            "StaticCapacity" => gates.static_capacity = on,
            "CapacityBuffer" => gates.capacity_buffer = on,
            "NodeRepair" => gates.node_repair = on,
            "SpotToSpotConsolidation" => gates.spot_to_spot = on,
            _ => {}
        }
    }
    Ok(gates)
}

fn scheduler_config(text: &str) -> Result<DefaultSpreads, tenon_kube::manifest::ManifestError> {
    tenon_kube::manifest::default_spreads(text).map(DefaultSpreads)
}

pub fn journal_size(text: &str) -> Result<u64, &'static str> {
    let bytes = tenon_model::parse_units(text).ok().and_then(|bytes| u64::try_from(bytes).ok());
    bytes.filter(|bytes| *bytes >= 16 << 20).ok_or("must be a size of at least 16Mi, such as 500Mi or 2Gi")
}
