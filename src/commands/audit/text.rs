//! The audit for people.

use std::fmt::Write;

use tenon_history::{Row, Totals, count, dollars};

use crate::commands::explain::position;
use crate::commands::{printable, table};

/// A line for each node, since one decision can take hundreds.
pub fn decisions(rows: &[Row], with_evidence: bool) -> String {
    let header = ["TIME", "POSITION", "ID", "REASON", "DECISION", "OUTCOME", "PODS", "SAVES/H"].map(String::from);
    let cells = |row: &Row| {
        let (position, pods, savings) = (position(&row.place), row.pod_count.to_string(), dollars(row.hourly_savings));
        [&row.place.time, &position, row.short_id(), row.reason, row.decision, row.outcome, &pods, &savings]
            .map(printable)
    };
    let mut lines = vec![(header, vec!["NODES".to_owned()])];
    lines.extend(rows.iter().map(|row| (cells(row), remarks(row, with_evidence))));
    // The shared table measures every cell of every line, which takes seconds for a long audit.
    let widths: [usize; 8] = std::array::from_fn(|at| lines.iter().map(|line| line.0[at].len() + 2).max().unwrap_or(0));
    let indent = " ".repeat(widths.iter().sum());
    let mut out = String::new();
    for (cells, remarks) in lines {
        cells.iter().zip(widths).for_each(|(cell, width)| _ = write!(out, "{cell:width$}"));
        out += &remarks.join(&format!("\n{indent}"));
        out.truncate(out.trim_end().len());
        out.push('\n');
    }
    out
}

fn remarks(row: &Row, with_evidence: bool) -> Vec<String> {
    let mut remarks: Vec<_> = row.disrupted_nodes.iter().map(|node| node.describe()).collect();
    remarks.extend(row.replacement_nodes.iter().map(|node| format!("-> {}", node.describe())));
    remarks.extend(row.spared_nodes.iter().map(|node| format!("spared {}: {}", node.name, node.reason)));
    remarks.extend(row.late_pods.iter().map(|late| format!("pod {} bound late to {}", late.pod, late.node)));
    if with_evidence {
        remarks.extend(row.evidence.sentences().into_iter().map(|(label, text)| format!("{label}: {text}")));
    }
    remarks.iter().map(|remark| printable(remark)).collect()
}

pub fn totals(totals: &Totals) -> String {
    let outcomes: Vec<_> = totals.by_outcome.iter().map(|(outcome, number)| format!("{number} {outcome}")).collect();
    let mut out = format!(
        "{} ({}) removed {}, launched {} and evicted {}. Consolidations saved {}/h in sum.\n\n",
        count(totals.all.decisions, "decision"),
        outcomes.join(", "),
        count(totals.all.nodes_removed, "node"),
        totals.all.nodes_launched,
        count(totals.all.evictions as usize, "pod"),
        dollars(totals.all.hourly_savings),
    );
    let reasons = totals.by_reason.iter().map(|it| {
        let counts = [it.sum.decisions, it.sum.nodes_removed, it.sum.nodes_launched].map(|number| number.to_string());
        [&[it.reason.to_owned()], &counts[..], &[it.sum.evictions.to_string(), dollars(it.sum.hourly_savings)]].concat()
    });
    out += &table(&["REASON", "DECISIONS", "REMOVED", "LAUNCHED", "EVICTIONS", "SAVES/H"], reasons);
    if !totals.most_disrupted_workloads.is_empty() {
        let workloads = totals.most_disrupted_workloads.iter();
        let workloads =
            workloads.map(|it| vec![it.workload.clone(), it.evictions.to_string(), it.decisions.to_string()]);
        out = out + "\n\n" + &table(&["MOST DISRUPTED", "EVICTIONS", "DECISIONS"], workloads);
    }
    out + "\n"
}
