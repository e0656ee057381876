//! `tenon plan`.

mod report;
mod table;

use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tenon_kube::manifest::Loader;
use tenon_model::{ClusterView, Plan, PlanRequest, PolicyScope, Settings};

use super::{Answer, Format, print_json, progress};
use crate::input::{Input, InputArgs, warn};
use crate::options::Options;
use report::Report;
pub use report::{milliseconds, placement_name};

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  tenon plan -f examples/min-values.yaml\n  \
    helm template shop ./chart | tenon plan -f pools.yaml -f - -o json\n\n\
    Exits with 1 if any pod fits nowhere.",
    group = clap::ArgGroup::new("source").args(["files", "kubeconfig"]).required(true).multiple(true)
)]
pub struct Args {
    #[command(flatten)]
    input: InputArgs,

    /// Also read this cluster, without changing it; files replace its objects of the same name
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,

    #[arg(short, long, value_enum, default_value_t)]
    output: Format,

    #[command(flatten)]
    options: Options,
}

pub fn run(args: &Args) -> anyhow::Result<Answer> {
    let mut loader = Loader::default();
    if let Some(kubeconfig) = &args.kubeconfig {
        let _reading = progress("Reading the cluster", None);
        tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?
            .block_on(loader.read_cluster(kubeconfig))?;
    }
    let mut view = view_of(args.input.load_onto(loader)?, args.options.settings())?;
    if args.kubeconfig.is_some() {
        view.advance(tenon_actors::now());
    }
    let planning = progress("Planning", None);
    let (plan, took) = timed_plan(&view, &request_for(&view));
    drop(planning);
    let report = Report::new(&view, &plan, took);
    match args.output {
        Format::Json => print_json(&report)?,
        Format::Table => io::stdout().write_all(table::render(&report).as_bytes())?,
    }
    let answer = Answer::yes_if(plan.unschedulable.is_empty());
    // Freeing a large cluster piece by piece takes longer than planning it.
    std::mem::forget(view);
    Ok(answer)
}

/// The cluster that the input describes, with all of its new pods pending.
pub fn view_of(input: Input, settings: Settings) -> anyhow::Result<ClusterView> {
    let mut view = ClusterView::new(Arc::new(settings), Arc::new(input.catalog));
    let mut warnings = input.manifests.expand_into(&mut view)?;
    // Files do not say when they were written, but it was not before their newest pod was created.
    view.advance(view.pods.values().map(|pod| pod.created).max().unwrap_or_default());
    warnings.extend(without_effect(&view));
    warnings.iter().for_each(|warning| warn(warning));
    Ok(view)
}

/// The pending pods, and those whose node is being deleted.
pub fn request_for(view: &ClusterView) -> PlanRequest {
    let on_leaving = view.hosts.values().filter(|host| host.is_deleting()).flat_map(|host| host.bound.pods.values());
    let displaced = on_leaving.filter(|pod| pod.is_reschedulable()).map(|pod| &pod.name);
    let mut pods: Vec<_> = view.provisionable.iter().chain(displaced).cloned().collect();
    pods.sort();
    PlanRequest { pods, ..PlanRequest::default() }
}

pub fn timed_plan(view: &ClusterView, request: &PlanRequest) -> (Plan, Duration) {
    let start = Instant::now();
    let plan = tenon_planner::plan(view, request);
    (plan, start.elapsed())
}

/// What is in the input and will not do what its author expects.
fn without_effect(view: &ClusterView) -> Vec<String> {
    let gates = view.settings.gates;
    let gated = [
        ("NodeOverlay", !view.overlays.is_empty() && !gates.node_overlay),
        ("CapacityBuffer", !view.buffers.is_empty() && !gates.capacity_buffer),
    ];
    let gated = gated.into_iter().filter(|(_, ignored)| *ignored);
    let mut warnings: Vec<_> =
        gated.map(|(kind, _)| format!("{kind} objects are ignored without --feature-gates {kind}=true")).collect();
    for (name, pool) in &view.pools {
        warnings.extend(view.launchable(pool).err().map(|why| format!("NodePool {name} launches nothing: {why}")));
    }
    for (name, policy) in &view.policies {
        warnings.extend(tenon_planner::policy_fault(view, policy).map(|fault| format!("NodePolicy {name}: {fault}")));
        if let PolicyScope::Named(pools) = &policy.scope {
            let absent = pools.iter().filter(|pool| !view.pools.contains_key(*pool));
            warnings.extend(absent.map(|pool| format!("NodePolicy {name}: NodePool {pool} is not in the input")));
        }
    }
    warnings.extend(tenon_planner::daemon_faults(view));
    if gates.node_overlay {
        let faults = tenon_planner::overlay_faults(view).into_iter();
        warnings.extend(faults.map(|(name, (_, fault))| format!("NodeOverlay {name} is ignored: {fault}")));
    }
    let is_stray = |node: &tenon_model::Name| !view.nodes.contains_key(node);
    let strays = view.pods.values().filter(|pod| pod.is_reschedulable() && pod.node.as_ref().is_some_and(is_stray));
    let strays: Vec<_> = strays.map(|pod| &pod.name).collect();
    if let Some(first) = strays.first() {
        let count = strays.len();
        warnings.push(format!("pods bound to a Node that is not in the input are left out: {count}, such as {first}"));
    }
    warnings
}
