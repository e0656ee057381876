//! `tenon crds`.

use std::io::{self, Write};

use serde_json::{Value, json};

use super::{Answer, print_json};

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
    #[arg(short, long, value_enum, default_value_t)]
    output: Syntax,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Syntax {
    #[default]
    Yaml,
    Json,
}

pub fn run(args: &Args) -> anyhow::Result<Answer> {
    let mut definitions = SHARED_WITH_KARPENTER.into_iter().filter(|_| !args.own_only).chain(OWN);
    match args.output {
        Syntax::Yaml => definitions.try_for_each(|definition| write!(io::stdout(), "---\n{definition}"))?,
        Syntax::Json => {
            let items: Vec<Value> = definitions.map(serde_saphyr::from_str).collect::<Result<_, _>>()?;
            print_json(&json!({"apiVersion": "v1", "kind": "List", "items": items}))?;
        }
    }
    Ok(Answer::Yes)
}
