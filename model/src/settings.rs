//! The flags that decisions depend on. They are journaled, so a replay runs under the same ones.

use serde::{Deserialize, Serialize};

use crate::{Duration, Placement, Spread};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum PreferencePolicy {
    #[default]
    Respect,
    Ignore,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum MinValuesPolicy {
    #[default]
    Strict,
    BestEffort,
}

/// Which voluntary disruptions are allowed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum DisruptionMode {
    Off,
    Empty,
    #[default]
    All,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FeatureGates {
    pub reserved_capacity: bool,
    pub node_overlay: bool,
    pub static_capacity: bool,
    pub capacity_buffer: bool,
    pub node_repair: bool,
    pub spot_to_spot: bool,
}

impl Default for FeatureGates {
    fn default() -> Self {
        Self {
            reserved_capacity: true,
            node_overlay: false,
            static_capacity: false,
            capacity_buffer: false,
            node_repair: false,
            spot_to_spot: false,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Settings {
    pub batch_idle: Duration,
    pub batch_max: Duration,
    pub preference_policy: PreferencePolicy,
    pub min_values_policy: MinValuesPolicy,
    pub gates: FeatureGates,
    /// kube-scheduler's default constraints, for pods with none of their own. They have no selectors.
    pub default_spreads: Vec<Spread>,
    /// For pools whose policies name no placement.
    pub placement: Placement,
    pub disruption: DisruptionMode,
    /// How long a node must stay undisturbed before a command takes it.
    pub validation_period: Duration,
    /// How long the disruption taint is left to reach kube-scheduler before the last look.
    pub taint_settle: Duration,
    /// Decide and journal, but change nothing.
    pub dry_run: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            batch_idle: Duration::seconds(1),
            batch_max: Duration::seconds(10),
            preference_policy: PreferencePolicy::default(),
            min_values_policy: MinValuesPolicy::default(),
            gates: FeatureGates::default(),
            default_spreads: Vec::new(),
            placement: Placement::default(),
            disruption: DisruptionMode::default(),
            validation_period: Duration::seconds(15),
            taint_settle: Duration::seconds(5),
            dry_run: false,
        }
    }
}
