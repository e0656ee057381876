//! `tenon sim-kubelet`: the simulated kubelets, in a process that outlives the controller.

use std::path::PathBuf;
use std::sync::Arc;

use tenon_kube::live::{self, Api};

use super::logs::{self, LogLevel};
use crate::commands::Answer;

#[derive(clap::Args)]
#[command(after_help = "Example:
  tenon sim-kubelet --kubeconfig ~/.kube/test-cluster &
  tenon run --cloud sim --sim-no-kubelet --journal ./my-journal --kubeconfig ~/.kube/test-cluster")]
pub struct Args {
    /// [default: $KUBECONFIG, ~/.kube/config or the pod's service account]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The controller's catalogue, for its zones [default: the built-in us-east-1 table]
    #[arg(long, value_name = "FILE")]
    catalog: Option<String>,
}

pub fn run(args: &Args) -> anyhow::Result<Answer> {
    let catalog = Arc::new(super::load_catalog(args.catalog.as_deref())?);
    logs::init(LogLevel::Info, "stderr")?;
    tokio::runtime::Runtime::new()?.block_on(async {
        let stop = super::stop_signal()?;
        let api = Api::connect(args.kubeconfig.as_deref()).await?;
        live::refuse_real_machines(&api).await?;
        tokio::select! {
            () = live::play_kubelets(&api, catalog) => Ok(Answer::No),
            () = stop => Ok(Answer::Yes),
        }
    })
}
