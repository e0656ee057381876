//! `tenon shadow`: what the running fleet costs, beside Tenon's plan for the same pods.

mod compare;

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Context;

use super::{Answer, Format, print_json, printable, progress, table};
use crate::journal_source;
use compare::{Fleet, Report};

#[derive(clap::Args)]
#[command(after_help = "Example:
  tenon run --cloud aws --cluster-name shop --dry-run --journal ./my-journal --admin-port 8082 &
  tenon shadow http://127.0.0.1:8082")]
pub struct Args {
    #[arg(help = journal_source::HELP)]
    journal: PathBuf,
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
}

pub fn run(args: &Args) -> anyhow::Result<Answer> {
    let reader = journal_source::open(&args.journal)?;
    let spinner = progress("Planning", None);
    let (cluster, damage) = tenon_actors::recorded_view(&reader)?.with_context(|| {
        format!("{} holds no list of the cluster: a standby makes none, so read the leader's", args.journal.display())
    })?;
    let report = compare::report(cluster.time, &cluster.view);
    drop(spinner);
    match args.output {
        Format::Json => print_json(&report)?,
        Format::Table => write_table(&report, &mut io::stdout().lock())?,
    }
    damage.map_or(Ok(Answer::Yes), |damage| Err(damage.into()))
}

fn write_table(report: &Report, out: &mut impl Write) -> io::Result<()> {
    let Report { running, planned, .. } = report;
    if running.nodes == 0 && planned.nodes == 0 {
        writeln!(out, "At {} no NodeClaim had a running node with a known price.", report.time)?;
    } else {
        let row = |name: &str, running: &Fleet, planned: &Fleet| {
            let cells = |fleet: &Fleet| {
                [fleet.nodes.to_string(), fleet.spot_nodes.to_string(), format!("{:.4}", fleet.hourly_cost)]
            };
            [name.to_owned()].into_iter().chain(cells(running)).chain(cells(planned)).collect()
        };
        let pools = report.pools.iter().map(|pool| row(&pool.name, &pool.running, &pool.planned));
        let header = ["POOL", "RUNNING", "SPOT", "$/HOUR", "PLANNED", "SPOT", "$/HOUR"];
        writeln!(out, "{}\n", table(&header, pools.chain([row("(all)", running, planned)])))?;
        let (amount, word) = (report.hourly_savings.abs(), if report.hourly_savings < 0. { "more" } else { "less" });
        let share = report.cost_ratio.map(|ratio| format!(" ({:.0}%)", (1. - ratio).abs() * 100.)).unwrap_or_default();
        let (time, pods) = (&report.time, report.pods);
        writeln!(out, "At {time}, Tenon's plan for the same {pods} pods costs ${amount:.4} an hour {word}{share}.")?;
        writeln!(
            out,
            "It packs them from scratch. Consolidation moves towards that only where a move pays for itself."
        )?;
    }
    writeln!(out, "Prices: {}.", printable(&report.price_source))?;
    if report.synthetic_spot {
        writeln!(out, "The spot prices are synthetic.")?;
    }
    if report.pods_on_other_nodes > 0 {
        writeln!(out, "{} pods go to free room on nodes that stay as they are.", report.pods_on_other_nodes)?;
    }
    if report.pending_pods > 0 {
        writeln!(out, "{} pods had no node, and count on neither side.", report.pending_pods)?;
    }
    for (title, nodes) in
        [("On both sides as they are", &report.kept_nodes), ("On neither side", &report.left_out_nodes)]
    {
        if !nodes.is_empty() {
            let rows = nodes.iter().map(|node| vec![node.name.to_string(), node.reason.clone()]);
            writeln!(out, "\n{title}:\n{}", table(&["NODE", "WHY"], rows))?;
        }
    }
    Ok(())
}
