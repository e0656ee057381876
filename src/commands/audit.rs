//! `tenon audit`: lists disruption decisions.

use std::io::{self, Write};
use std::path::PathBuf;
use std::time::SystemTime;

use clap::builder::PossibleValuesParser;
use serde::Serialize;
use tenon_actors::AuditEntry;
use tenon_actors::message::{CommandOutcome, Position, Reason};
use tenon_model::{Duration, Money, Timestamp};

use super::{Answer, print_json, progress, table};
use crate::journal_source;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  tenon audit ./journal --reason empty --since 24h -o csv")]
pub struct Args {
    #[arg(help = journal_source::HELP)]
    journal: PathBuf,
    /// Only decisions that disrupted or spared this node or NodeClaim
    #[arg(long)]
    node: Option<String>,
    /// Only decisions that disrupted or spared a node of this pool
    #[arg(long)]
    pool: Option<String>,
    /// Only decisions taken for this reason
    #[arg(long, ignore_case = true, value_parser = PossibleValuesParser::new(Reason::ALL.map(Reason::as_str)))]
    reason: Option<String>,
    /// Only decisions from this time on, such as 2026-01-01T00:10:00Z, or of the last 24h
    #[arg(long, value_name = "TIME|DURATION", value_parser = parse_since)]
    since: Option<Timestamp>,
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Format {
    #[default]
    Table,
    Json,
    Csv,
}

fn parse_since(text: &str) -> Result<Timestamp, &'static str> {
    let now = SystemTime::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_millis() as i64);
    (text.parse().or_else(|_| text.parse::<Duration>().map(|ago| Timestamp(now) - ago)))
        .map_err(|_| "give a time such as 2026-01-01T00:10:00Z, or a duration such as 24h")
}

impl Args {
    fn selects(&self, entry: &AuditEntry) -> bool {
        let (nodes, spared) = (entry.command.nodes.iter(), entry.command.spared.iter());
        let mut names = nodes.clone().flat_map(|it| [&it.name, &it.claim]).chain(spared.clone().map(|it| &it.name));
        let mut pools = nodes.map(|it| &it.pool).chain(spared.map(|it| &it.pool));
        self.node.as_ref().is_none_or(|node| names.any(|name| **name == **node))
            && self.pool.as_ref().is_none_or(|pool| pools.any(|name| **name == **pool))
            && self.reason.as_ref().is_none_or(|reason| reason.eq_ignore_ascii_case(entry.command.reason.as_str()))
            && self.since.is_none_or(|since| entry.time >= since)
    }
}

#[derive(Serialize)]
struct Row<'a> {
    command_id: &'a str,
    position: Position,
    time: String,
    reason: &'static str,
    decision: &'static str,
    outcome: &'static str,
    pod_count: u64,
    hourly_savings: f64,
    disrupted_nodes: Vec<Node<'a>>,
    replacement_nodes: Vec<Node<'a>>,
    spared_nodes: Vec<Spared<'a>>,
    late_pods: Vec<LatePod<'a>>,
}

#[derive(Serialize)]
struct Node<'a> {
    name: &'a str,
    node_claim: &'a str,
    node_pool: &'a str,
    instance_type: Option<&'a str>,
    capacity_type: Option<String>,
}

#[derive(Serialize)]
struct Spared<'a> {
    name: &'a str,
    reason: &'a str,
}

#[derive(Serialize)]
struct LatePod<'a> {
    pod: String,
    node: &'a str,
}

impl<'a> Row<'a> {
    fn new(entry: &'a AuditEntry) -> Self {
        let command = &entry.command;
        let nodes = command.nodes.iter();
        let savings = match command.outcome {
            CommandOutcome::Succeeded | CommandOutcome::InProgress => nodes.clone().map(|node| node.price).sum(),
            CommandOutcome::RolledBack | CommandOutcome::Abandoned => Money(0),
        };
        Self {
            command_id: &command.id,
            position: entry.position,
            time: entry.time.to_string(),
            reason: command.reason.as_str(),
            // No command has replacements: the pods of an interrupted or deleted node go through provisioning.
            decision: "delete",
            replacement_nodes: Vec::new(),
            outcome: command.outcome.as_str(),
            pod_count: nodes.clone().map(|node| u64::from(node.pods)).sum(),
            hourly_savings: savings.dollars(),
            disrupted_nodes: nodes
                .map(|node| Node {
                    name: &node.name,
                    node_claim: &node.claim,
                    node_pool: &node.pool,
                    instance_type: node.offering.as_ref().map(|offering| &*offering.instance_type),
                    capacity_type: node.offering.as_ref().map(|offering| offering.capacity_type.to_string()),
                })
                .collect(),
            spared_nodes: command.spared.iter().map(|it| Spared { name: &it.name, reason: &it.reason }).collect(),
            late_pods: entry.late_pods.iter().map(|(node, pod)| LatePod { pod: pod.to_string(), node }).collect(),
        }
    }
}

pub fn run(args: Args) -> anyhow::Result<Answer> {
    let reader = journal_source::open(&args.journal)?;
    let spinner = progress("reading the journal", None);
    let entries = tenon_actors::audit(&reader)?;
    drop(spinner);
    let rows: Vec<_> = entries.iter().filter(|entry| args.selects(entry)).map(Row::new).collect();
    match args.output {
        Format::Json => print_json(&rows)?,
        Format::Csv => io::stdout().write_all(&csv(&rows)?)?,
        Format::Table if entries.is_empty() => {
            eprintln!("The journal holds no disruption decision.")
        }
        Format::Table if rows.is_empty() => {
            eprintln!("No disruption decision matches, of {}.", entries.len())
        }
        Format::Table => print_table(&rows)?,
    }
    Ok(Answer::Yes)
}

/// A line for each node, since one command can take hundreds.
fn print_table(rows: &[Row]) -> io::Result<()> {
    let header = ["TIME", "POSITION", "REASON", "DECISION", "OUTCOME", "PODS", "SAVES/H", "NODES"];
    let lines = rows.iter().flat_map(|row| {
        let mut command =
            [&row.time, &row.position.to_string(), row.reason, row.decision, row.outcome].map(String::from).to_vec();
        command.extend([row.pod_count.to_string(), format!("${:.4}", row.hourly_savings)]);
        let disrupted =
            row.disrupted_nodes.iter().map(|node| match node.instance_type.zip(node.capacity_type.as_ref()) {
                Some((instance_type, capacity_type)) => {
                    format!("{} ({capacity_type} {instance_type})", node.name)
                }
                None => node.name.into(),
            });
        let spared = row.spared_nodes.iter().map(|node| format!("spared {}: {}", node.name, node.reason));
        let late = row.late_pods.iter().map(|late| format!("pod {} bound late to {}", late.pod, late.node));
        let mut nodes: Vec<String> = disrupted.chain(spared).chain(late).collect();
        nodes.resize(nodes.len().max(1), String::new());
        nodes.into_iter().map(move |node| command.iter_mut().map(std::mem::take).chain([node]).collect())
    });
    writeln!(io::stdout(), "{}", table(&header, lines))
}

fn csv(rows: &[Row]) -> anyhow::Result<Vec<u8>> {
    fn joined<T>(items: &[T], text: impl Fn(&T) -> String) -> String {
        inert(&items.iter().map(text).collect::<Vec<_>>().join(" | "))
    }
    let mut out = csv::Writer::from_writer(Vec::new());
    let header = "command_id position time reason decision outcome pod_count hourly_savings disrupted_nodes \
                  replacement_nodes spared_nodes late_pods";
    out.write_record(header.split(' '))?;
    for row in rows {
        out.write_record([
            &inert(row.command_id),
            &row.position.to_string(),
            &row.time,
            row.reason,
            row.decision,
            row.outcome,
            &row.pod_count.to_string(),
            &row.hourly_savings.to_string(),
            &joined(&row.disrupted_nodes, |node| node.name.into()),
            &joined(&row.replacement_nodes, |node| node.name.into()),
            &joined(&row.spared_nodes, |node| format!("{}: {}", node.name, node.reason)),
            &joined(&row.late_pods, |late| format!("{} on {}", late.pod, late.node)),
        ])?;
    }
    Ok(out.into_inner()?)
}

/// A spreadsheet would run a cell that starts like a formula.
fn inert(text: &str) -> String {
    let text = super::printable(text);
    if text.trim_start().starts_with(['=', '+', '-', '@']) { format!("'{text}") } else { text }
}
