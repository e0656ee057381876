//! Why some nodes cannot move, and how that is told.

use tenon_model::{KeepCause, Money, Name, ObjectName, Payback};

use super::accounts;

#[derive(Clone)]
pub enum Hitch {
    /// No node has room for the pod, and no pool could launch one.
    Homeless {
        pod: ObjectName,
        why: String,
    },
    /// The pods fit on paper, but not in every order that kube-scheduler may take them in.
    Stranded(ObjectName),
    /// kube-scheduler could put this pod in room that is kept for others.
    Trespass(ObjectName),
    /// Moving this pod would leave a preference over this key worse off.
    Preference {
        pod: ObjectName,
        key: String,
    },
    /// It saves too little.
    Poor(Payback),
    /// The saving would pay, but for the room that it takes to strand no pod.
    Tight(ObjectName, Payback),
    Unbalanced {
        pool: Name,
        savings: Money,
        percent: i64,
    },
    SpotGate,
    /// Too few types are cheap enough.
    Inflexible(String),
    Minimum {
        pool: Name,
        why: String,
    },
    Limit(String),
    Buffer(ObjectName),
    Budget(Name),
    /// Another move of this search sends pods to it.
    Receiving,
    /// Its move became possible after its turn.
    Deferred,
    Setting(String),
}

/// Prices differ by tenths of a cent.
fn dollars(amount: Money) -> String {
    format!("${}.{:03}", amount.0 / 1_000_000, amount.0 % 1_000_000 / 1000)
}

fn shortfall(payback: &Payback) -> String {
    if payback.hourly_savings.0 <= 0 {
        return "nothing cheaper holds its pods".to_owned();
    }
    format!(
        "moving its pods would save at most {} an hour, and take {} to pay for {} of evictions and {} of overlap; \
         the pay-back time is {}",
        dollars(payback.hourly_savings),
        accounts::time_to_pay(payback),
        dollars(payback.eviction_cost),
        dollars(payback.overlap_cost),
        payback.within
    )
}

impl Hitch {
    pub fn cause(&self) -> KeepCause {
        match self {
            Self::Homeless { .. } | Self::Stranded(_) | Self::Preference { .. } => KeepCause::Unplaceable,
            Self::Poor(_) | Self::Tight(..) | Self::Unbalanced { .. } | Self::Inflexible(_) | Self::Receiving => {
                KeepCause::Saving
            }
            Self::Trespass(_) | Self::Deferred => KeepCause::Saving,
            Self::SpotGate | Self::Setting(_) => KeepCause::Setting,
            Self::Minimum { .. } => KeepCause::Minimum,
            Self::Limit(_) => KeepCause::Limit,
            Self::Buffer(_) => KeepCause::Buffer,
            Self::Budget(_) => KeepCause::Budget,
        }
    }

    pub fn reason(&self) -> String {
        match self {
            Self::Homeless { pod, why } => format!("pod {pod} fits on no other node: {why}"),
            Self::Stranded(pod) => format!("kube-scheduler could leave pod {pod} without a node"),
            Self::Preference { pod, key } => {
                format!("moving pod {pod} would make a preferred spread or anti-affinity over {key} worse")
            }
            Self::Trespass(pod) => {
                format!("kube-scheduler could give pod {pod} room that is kept for pods on their way")
            }
            Self::Deferred => "a move for it may pay, and is left to the next search".to_owned(),
            Self::Poor(payback) => shortfall(payback),
            Self::Tight(pod, payback) => {
                format!("with room enough for kube-scheduler not to strand pod {pod}, {}", shortfall(payback))
            }
            Self::Unbalanced { pool, savings, percent } => format!(
                "NodePool {pool} is Balanced, and saving {} an hour scores 0.{percent:02} where 0.50 is needed",
                dollars(*savings)
            ),
            Self::SpotGate => {
                "a cheaper spot node would hold its pods, but the feature gate SpotToSpotConsolidation is off".into()
            }
            Self::Inflexible(why) => format!("too few instance types would be cheaper: {why}"),
            Self::Minimum { pool, why } => format!("NodePool {pool} is at its minimum of nodes, and {why}"),
            Self::Limit(why) => format!("there is no room to launch a replacement while it runs: {why}"),
            Self::Buffer(buffer) => format!("without it, CapacityBuffer {buffer} would lose room"),
            Self::Budget(pool) => format!("other moves use up the budget of NodePool {pool}"),
            Self::Receiving => "it is to take the pods of another node".to_owned(),
            Self::Setting(why) => why.clone(),
        }
    }
}
