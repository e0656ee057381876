//! `tenon crds`.

use std::io::{self, Write};

use super::Answer;

const OWN: [&str; 1] = [include_str!("../../deploy/chart/crds/nodepolicies.yaml")];
const SHARED_WITH_KARPENTER: [&str; 5] = [
    include_str!("../../deploy/chart/crds/nodepools.yaml"),
    include_str!("../../deploy/chart/crds/nodeclaims.yaml"),
    include_str!("../../deploy/chart/crds/ec2nodeclasses.yaml"),
    include_str!("../../deploy/chart/crds/nodeoverlays.yaml"),
    include_str!("../../deploy/chart/crds/capacitybuffers.yaml"),
];

#[derive(clap::Args)]
#[command(after_help = "Example:\n  tenon crds | kubectl apply -f -")]
pub struct Args {
    /// Print only Tenon's own, for a cluster that has Karpenter's already
    #[arg(long)]
    own_only: bool,
}

pub fn run(args: &Args) -> anyhow::Result<Answer> {
    let shared = SHARED_WITH_KARPENTER.iter().filter(|_| !args.own_only);
    let mut out = io::stdout().lock();
    shared.chain(&OWN).try_for_each(|definition| write!(out, "---\n{definition}"))?;
    Ok(Answer::Yes)
}
