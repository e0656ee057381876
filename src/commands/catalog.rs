//! `tenon catalog export`.

use std::path::PathBuf;

use super::{Answer, Format};

const EXAMPLE: &str = "Example:
  tenon catalog export --region eu-west-1 --to eu-west-1.txt
  tenon plan -f manifests/ --catalog eu-west-1.txt";

#[derive(clap::Args)]
#[command(after_help = EXAMPLE)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Write a region's instance types and prices, from AWS
    Export(Export),
}

#[derive(clap::Args)]
#[command(after_help = EXAMPLE)]
#[cfg_attr(not(feature = "aws"), allow(dead_code))]
struct Export {
    /// The file to write, for the --catalog of other commands
    #[arg(long, value_name = "FILE")]
    to: PathBuf,
    /// [default: $AWS_REGION, or the profile's]
    #[arg(long)]
    region: Option<String>,
    /// How to print the summary
    #[arg(short, long, default_value = "table")]
    output: Format,
}

pub fn run(args: &Args) -> anyhow::Result<Answer> {
    let Command::Export(args) = &args.command;
    export(args)
}

#[cfg(not(feature = "aws"))]
fn export(_: &Export) -> anyhow::Result<Answer> {
    anyhow::bail!(super::run::aws::NO_PROVIDER)
}

#[cfg(feature = "aws")]
fn export(args: &Export) -> anyhow::Result<Answer> {
    use std::io::Write;
    use std::os::unix::fs::PermissionsExt;

    use anyhow::Context;
    use tenon_sim::catalog;

    // It takes the old file's place only once it is whole.
    let unwritable = || format!("{}: cannot be written", args.to.display());
    let mut draft = tempfile::Builder::new();
    let draft = draft.permissions(PermissionsExt::from_mode(0o666));
    let mut draft = draft.tempfile_in(args.to.parent().unwrap_or(&args.to)).with_context(unwritable)?;

    let reading = super::progress("Reading AWS", None);
    let export = tenon_aws::export(args.region.as_deref(), catalog::builtin());
    let export = tokio::runtime::Runtime::new()?.block_on(export)?;
    drop(reading);
    export.warnings.iter().for_each(|warning| crate::input::warn(warning));
    let text = catalog::write(&export.catalog);
    let written = catalog::parse(&text).context("AWS gave a catalogue that cannot be read back")?;
    draft.write_all(text.as_bytes()).with_context(unwritable)?;
    draft.persist(&args.to).with_context(unwritable)?;

    let (region, types, zones) = (&written.region, written.types.len(), written.zones.len());
    match args.output {
        Format::Json => super::print_json(&serde_json::json!({"region": region, "types": types, "zones": zones}))?,
        Format::Table => {
            writeln!(std::io::stdout(), "{}: {types} types in {zones} zones of {region}", args.to.display())?
        }
    }
    Ok(Answer::Yes)
}
