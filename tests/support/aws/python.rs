//! A cached virtual environment with moto, and with the parsers that user data is checked by.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

const PACKAGES: [&str; 3] = ["moto[server]==5.2.7", "tree-sitter==0.25.2", "tree-sitter-powershell==0.26.4"];

static INTERPRETER: LazyLock<PathBuf> = LazyLock::new(install);

pub fn python() -> Command {
    Command::new(&*INTERPRETER)
}

fn install() -> PathBuf {
    let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let cache = variable("XDG_CACHE_HOME").or_else(|| Some(variable("HOME")?.join(".cache")));
    let cache = cache.expect("neither XDG_CACHE_HOME nor HOME is set").join("tenon");
    fs::create_dir_all(&cache).unwrap();
    // Several test processes may start at once.
    let lock = File::create(cache.join("moto.lock")).unwrap();
    lock.lock().unwrap();
    let environment = cache.join("moto");
    let (interpreter, receipt) = (environment.join("bin/python"), environment.join("installed"));
    if !interpreter.exists() || fs::read_to_string(&receipt).ok() != Some(PACKAGES.join("\n")) {
        run(Command::new("python3").args(["-m", "venv"]).arg(&environment));
        run(Command::new(&interpreter).args(["-m", "pip", "install", "--quiet", "--no-compile"]).args(PACKAGES));
        fs::write(receipt, PACKAGES.join("\n")).unwrap();
    }
    interpreter
}

fn run(command: &mut Command) {
    let needs = "These tests need Python 3.11 or later, with venv and pip.";
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}\n{needs}"));
    assert!(output.status.success(), "{command:?}: {}\n{needs}", String::from_utf8_lossy(&output.stderr));
}
