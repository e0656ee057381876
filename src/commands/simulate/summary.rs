//! A simulation's report, for people.

use std::collections::BTreeMap;
use std::fmt::{self, Display, Formatter};
use std::path::Path;

use tenon_model::Duration;
use tenon_sim::Report;

use super::shell::{program, quoted, shown};
use crate::commands::{printable, table};

/// Longer lists are cut short. `-o json` has them whole.
const MOST_LINES: usize = 25;

pub struct Summary<'a> {
    pub report: &'a Report,
    pub is_example: bool,
    pub synthetic_spot: bool,
    pub journal: Option<&'a Path>,
    pub reproduce: Option<String>,
}

impl Display for Summary<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let report = self.report;
        let duration = Duration::seconds(report.duration_seconds);
        writeln!(f, "Tenon ran for {duration} on a simulated cluster and a simulated EC2. Nothing real was launched.")?;
        if self.is_example {
            writeln!(f, "This is the built-in example, examples/evening.yaml: one evening at a small shop.")?;
        }
        let clock = |seconds: i64| format!("{}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
        let moments = report.timeline.iter().map(|moment| format!("{}  {}", clock(moment.at_seconds), moment.what));
        list(f, "What happened", moments.collect())?;
        self.totals(f)?;
        self.fleet(f)?;
        self.pending(f)?;
        list(f, "Invariants that were broken", report.violations.clone())?;
        if let Some(command) = &self.reproduce {
            writeln!(f, "\nTo see the same again:\n{}", shown(command))?;
        } else {
            writeln!(
                f,
                "\nNo invariant was broken: no node was removed unsafely, and no budget or limit was exceeded."
            )?;
        }
        if !report.convergence_checked {
            writeln!(f, "The run ended too soon after its last change to check that everything comes to rest.")?;
        }
        let Some(journal) = self.journal else {
            return writeln!(f, "\nRun it again with --journal DIR to replay and audit its decisions.");
        };
        let (program, journal) = (program(), quoted(&journal.display().to_string()));
        writeln!(f, "\nEvery decision is in the journal. To check that they all come out the same again:")?;
        writeln!(f, "{}", shown(&format!("{program} replay {journal}")))?;
        writeln!(f, "To see which nodes were removed or spared, and why:")?;
        writeln!(f, "{}", shown(&format!("{program} audit {journal}")))
    }
}

impl Summary<'_> {
    fn totals(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Report { billed_usd, launches, terminations, evictions, pending_seconds: waits, .. } = self.report;
        let caveat = if self.synthetic_spot && self.report.bills_spot { ", at synthetic spot prices" } else { "" };
        writeln!(f, "\nTotals")?;
        writeln!(f, "  Bill             ${billed_usd:.2}{caveat}")?;
        writeln!(f, "  Nodes            {launches} launched, {terminations} removed")?;
        writeln!(f, "  Pods evicted     {evictions}")?;
        if !self.report.faults.is_empty() {
            let kinds = self.report.faults.iter().filter(|(fault, _)| !fault.contains('/'));
            let kinds: Vec<_> = kinds.map(|(fault, times)| format!("{times} {fault}")).collect();
            writeln!(f, "  Faults           {}", kinds.join(", "))?;
        }
        let (median, most) = (waits.p50, waits.max);
        writeln!(f, "  Wait for a node  {median:.0} s at the median and {most:.0} s at most, of the pods that got one")
    }

    fn fleet(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let mut groups = BTreeMap::<_, (usize, usize, f64)>::new();
        for node in &self.report.nodes {
            let group = groups.entry([&*node.node_pool, &node.instance_type, node.capacity_type]).or_default();
            *group = (group.0 + 1, group.1 + node.pods.len(), group.2 + node.hourly_price);
        }
        if groups.is_empty() {
            return writeln!(f, "\nTenon has no node at the end.");
        }
        let rows = groups.iter().map(|(kind, (nodes, pods, price))| {
            let figures = [nodes.to_string(), pods.to_string(), format!("{price:.4}")];
            kind.map(str::to_owned).into_iter().chain(figures).collect()
        });
        let rows = table(&["POOL", "TYPE", "CAPACITY", "NODES", "PODS", "$/HOUR"], rows);
        let title = format!("At the end, for ${:.2} an hour", self.report.hourly_cost);
        list(f, &title, rows.lines().map(str::to_owned).collect())
    }

    fn pending(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let mut by_reason = BTreeMap::<_, (&str, usize)>::new();
        for pending in &self.report.pending {
            by_reason.entry(&pending.reason).and_modify(|(_, more)| *more += 1).or_insert((&pending.pod, 0));
        }
        let lines = by_reason.iter().map(|(reason, (pod, more))| match more {
            0 => format!("{pod}: {reason}"),
            _ => format!("{pod} and {more} more: {reason}"),
        });
        list(f, "Pods still without a node", lines.collect())
    }
}

fn list(f: &mut Formatter<'_>, title: &str, lines: Vec<String>) -> fmt::Result {
    if !lines.is_empty() {
        writeln!(f, "\n{title}")?;
    }
    lines.iter().take(MOST_LINES).try_for_each(|line| writeln!(f, "  {}", printable(line)))?;
    if lines.len() > MOST_LINES {
        writeln!(f, "  ... and {} more, which -o json lists", lines.len() - MOST_LINES)?;
    }
    Ok(())
}
