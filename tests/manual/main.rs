//! README.md and docs/, held to the binary, the chart and the repository.

#[path = "../support/binaries.rs"]
mod binaries;
#[allow(dead_code, reason = "the end-to-end tests use the rest")]
#[path = "../support/tools.rs"]
mod tools;

mod examples;
mod help;
mod links;
mod pages;
mod reference;

use std::path::Path;
use std::process::Command;

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn tenon(directory: &Path, arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_tenon"));
    command.args(arguments.split_whitespace()).current_dir(directory).env_clear().env("TMPDIR", directory);
    command
}

#[track_caller]
fn assert_none(faults: impl IntoIterator<Item = String>) {
    let faults: Vec<_> = faults.into_iter().collect();
    assert!(faults.is_empty(), "\n{}", faults.join("\n"));
}
