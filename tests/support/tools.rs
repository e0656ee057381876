//! Finds or installs helm and promtool.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, io};

use super::binaries::{architecture, cache, curl, fetch, find, path, run};

const HELM_VERSION: &str = "4.2.0";
const PROMETHEUS_VERSION: &str = "2.42.0";

/// It sees neither the developer's cluster nor their settings.
pub fn helm(home: &Path) -> Command {
    let mut helm = Command::new(locate("helm", install_helm));
    helm.env_clear().env("HOME", home);
    helm
}

pub fn promtool() -> Command {
    Command::new(locate("promtool", install_promtool))
}

/// Gives stdout, or on failure everything that was printed.
pub fn output_of(command: &mut Command) -> Result<String, String> {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes).into_owned());
    if output.status.success() { Ok(stdout) } else { Err(stdout + &stderr) }
}

/// `install` is given an empty directory, and says where in it the program is.
fn locate(name: &str, install: fn(&Path) -> io::Result<PathBuf>) -> PathBuf {
    let cached = || {
        let tools = cache().map_err(io::Error::other)?.join("tools");
        fs::create_dir_all(&tools)?;
        let lock = File::create(tools.join(format!("{name}.lock")))?;
        lock.lock()?;
        if !tools.join(name).is_file() {
            let staging = tempfile::tempdir_in(&tools)?;
            fs::rename(install(staging.path())?, tools.join(name))?;
        }
        io::Result::Ok(tools.join(name))
    };
    let found = find(&path(), name).map_or_else(cached, Ok);
    found.unwrap_or_else(|error| panic!("cannot install {name}, so put it on PATH: {error}"))
}

fn install_helm(staging: &Path) -> io::Result<PathBuf> {
    if let Some(micromamba) = find(&path(), "micromamba") {
        let create = ["create", "-y", "-c", "conda-forge", "kubernetes-helm", "-p"];
        run(Command::new(micromamba).args(create).arg(staging.join("helm")))?;
        return Ok(staging.join("helm/bin/helm"));
    }
    let platform = format!("{}-{}", env::consts::OS, architecture()?);
    let url = format!("https://get.helm.sh/helm-v{HELM_VERSION}-{platform}.tar.gz");
    unpack(&url, &run(curl().arg(format!("{url}.sha256sum")))?, staging)?;
    Ok(staging.join(platform).join("helm"))
}

/// Debian's package is only unpacked, since installing it would start a server.
fn install_promtool(staging: &Path) -> io::Result<PathBuf> {
    let script = "apt-get download prometheus && dpkg-deb -x prometheus_*.deb .";
    let unpacked = run(Command::new("sh").args(["-c", script]).current_dir(staging));
    if unpacked.is_ok() && staging.join("usr/bin/promtool").is_file() {
        return Ok(staging.join("usr/bin/promtool"));
    }
    let release = format!("https://github.com/prometheus/prometheus/releases/download/v{PROMETHEUS_VERSION}");
    let folder = format!("prometheus-{PROMETHEUS_VERSION}.{}-{}", env::consts::OS, architecture()?);
    let (name, sums) = (format!("{folder}.tar.gz"), run(curl().arg(format!("{release}/sha256sums.txt")))?);
    unpack(&format!("{release}/{name}"), sums.lines().find(|line| line.ends_with(&name)).unwrap_or(""), staging)?;
    Ok(staging.join(folder).join("promtool"))
}

fn unpack(url: &str, checksum: &str, staging: &Path) -> io::Result<()> {
    let archive = staging.join("archive.tar.gz");
    fetch(url, checksum, &archive)?;
    run(Command::new("tar").arg("-xzf").arg(archive).arg("-C").arg(staging)).map(drop)
}
