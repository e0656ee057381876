//! Drawn changes that get in the way of disruption.

use serde_json::{Value, json};

use super::Dice;
use super::pools::Pool;
use super::workloads::Workload;

/// One change, as steps that each come some seconds after its start.
pub(super) fn draw_steps(dice: &mut Dice, pool: &mut Pool, app: &mut Workload) -> Vec<(u32, Value)> {
    match dice.number(0..8) {
        // A node dies for good, and then others are emptied.
        0 => vec![(0, json!({"unhealthy": {}})), (dice.number(5..=55), app.scale(0))],
        // A new replica waits for a node while the replacements boot, and lands on one of them.
        1..5 => vec![(0, json!({"apply": pool.drift()})), (dice.number(18..=55), app.grow())],
        // Small nodes use up a limit.
        _ => (0..4).map(|turn| (turn * 18, app.grow())).collect(),
    }
}
