//! The commands, flags and variables, as `--help` gives them.

use std::sync::LazyLock;

use crate::pages::words;
use crate::tools::output_of;
use crate::{root, tenon};

pub static COMMANDS: LazyLock<Vec<Command>> = LazyLock::new(|| commands(""));

pub struct Command {
    /// Such as `journal export`.
    pub name: String,
    pub flags: Vec<Flag>,
}

pub struct Flag {
    /// The long name, then any others.
    pub names: Vec<String>,
    pub variable: Option<String>,
    pub default: Option<String>,
}

fn commands(name: &str) -> Vec<Command> {
    let help = output_of(&mut tenon(root(), &format!("{name} --help"))).unwrap();
    let Some((_, listed)) = help.split_once("\nCommands:\n") else {
        return vec![Command { name: name.trim().into(), flags: flags(&help) }];
    };
    let lines = listed.lines().take_while(|line| !line.is_empty()).filter(|line| !line.starts_with("   "));
    let names = lines.filter_map(|line| line.split_whitespace().next()).filter(|name| *name != "help");
    names.flat_map(|own| commands(&format!("{name} {own}"))).collect()
}

fn flags(help: &str) -> Vec<Flag> {
    let mut entries: Vec<String> = Vec::new();
    for line in help.lines() {
        if line.starts_with("  -") || line.starts_with("      --") {
            entries.push(line.trim().into());
        } else if let Some(entry) = entries.last_mut().filter(|_| line.starts_with("       ")) {
            *entry += &format!(" {}", line.trim());
        }
    }
    let read = |entry: &String| {
        let note = |start: &str| Some(entry.split_once(start)?.1.split(']').next()?.trim_end_matches('=').to_owned());
        let mut names: Vec<_> = words(entry).take_while(|word| word.starts_with('-')).map(str::to_owned).collect();
        names.reverse();
        names.extend(note("[alias: ").or(note("[aliases: ")));
        Flag { names, variable: note("[env: "), default: note("[default: ") }
    };
    entries.iter().map(read).collect()
}

impl Command {
    pub fn takes(&self, name: &str) -> bool {
        self.flags.iter().any(|flag| flag.names.iter().any(|own| own == name))
    }
}
