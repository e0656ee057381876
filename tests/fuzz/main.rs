//! Seeded mutations of what the binary reads. It may refuse them, but never panic, run out of memory or hang.
//! `TENON_FUZZ` multiplies the rounds.

#[path = "../simulation/mod.rs"]
mod simulation;

mod export;
mod journal;
mod scenario;

use std::ops::Range;
use std::path::Path;
use std::process::Command;

use simulation::text;

fn seeds(rounds: u64) -> Range<u64> {
    0..rounds * std::env::var("TENON_FUZZ").map_or(1, |times| times.parse().unwrap())
}

/// The exit status and the messages, within 4 GiB of address space and a minute of the processor.
fn run_confined(directory: &Path, arguments: &str) -> (Option<i32>, String) {
    let script = format!("ulimit -v 4194304; ulimit -t 60; exec \"$0\" {arguments} >/dev/null");
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", &script, env!("CARGO_BIN_EXE_tenon")]).current_dir(directory).env_clear();
    // Each thread would reserve address space for an arena of its own.
    let output = shell.env("TMPDIR", directory).env("MALLOC_ARENA_MAX", "2").output().unwrap();
    (output.status.code(), text(&output.stderr))
}
