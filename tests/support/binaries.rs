//! Finds or installs etcd and the Kubernetes binaries.

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::{env, io};

const KUBERNETES_VERSION: &str = "1.34.3";
const ETCD_VERSION: &str = "3.6.5";
const KUBERNETES: [&str; 4] = ["kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl"];

/// The directories to look in, in order.
static DIRECTORIES: LazyLock<Result<Vec<PathBuf>, String>> = LazyLock::new(locate);

pub fn command(name: &str) -> Command {
    let directories = DIRECTORIES.as_ref().unwrap_or_else(|reason| {
        panic!(
            "{reason}\nThese tests need etcd and, from Kubernetes {KUBERNETES_VERSION}, {}. Put them on PATH, name \
             their directory in K8S_BIN, or install micromamba and let the tests fetch them.",
            KUBERNETES.join(", ")
        )
    });
    Command::new(find(directories, name).unwrap_or_else(|| panic!("{name} is not in {directories:?}")))
}

pub(super) fn find(directories: &[PathBuf], name: &str) -> Option<PathBuf> {
    let file = directories.iter().map(|directory| directory.join(name)).find(|file| file.is_file())?;
    // The programs start in another directory.
    std::path::absolute(file).ok()
}

fn complete(directories: Vec<PathBuf>) -> Result<Vec<PathBuf>, String> {
    match KUBERNETES.into_iter().chain(["etcd"]).find(|name| find(&directories, name).is_none()) {
        Some(name) => Err(format!("{name} is not in {directories:?}")),
        None => Ok(directories),
    }
}

fn variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

pub(super) fn path() -> Vec<PathBuf> {
    env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect()
}

pub(super) fn cache() -> Result<PathBuf, &'static str> {
    let cache = variable("XDG_CACHE_HOME").or_else(|| Some(variable("HOME")?.join(".cache")));
    Ok(cache.ok_or("neither XDG_CACHE_HOME nor HOME is set")?.join("tenon"))
}

pub fn architecture() -> io::Result<&'static str> {
    match (env::consts::OS, env::consts::ARCH) {
        ("linux", "x86_64") => Ok("amd64"),
        ("linux", "aarch64") => Ok("arm64"),
        (os, arch) => Err(io::Error::other(format!("these tests have no binaries for {os} on {arch}"))),
    }
}

fn locate() -> Result<Vec<PathBuf>, String> {
    if let Some(directory) = variable("K8S_BIN") {
        return complete(vec![directory]);
    }
    let path = path();
    if let Ok(found) = complete(path.clone()) {
        return Ok(found);
    }
    let cache = cache()?;
    install(&cache, find(&path, "micromamba")).map_err(|error| format!("cannot install into {cache:?}: {error}"))?;
    complete(vec![cache.join("k8s/bin")])
}

fn install(cache: &Path, micromamba: Option<PathBuf>) -> io::Result<()> {
    fs::create_dir_all(cache)?;
    // Several test processes may start at once.
    let lock = File::create(cache.join("k8s.lock"))?;
    lock.lock()?;
    let prefix = cache.join("k8s");
    if complete(vec![prefix.join("bin")]).is_ok() {
        return Ok(());
    }
    if prefix.exists() {
        fs::remove_dir_all(&prefix)?;
    }
    let Some(micromamba) = micromamba else { return download(cache, &prefix) };
    let packages = ["server", "client"].map(|part| format!("kubernetes-{part}={KUBERNETES_VERSION}"));
    let create = ["create", "-y", "-c", "conda-forge", "etcd"];
    run(Command::new(micromamba).args(create).args(packages).arg("-p").arg(prefix)).map(drop)
}

fn download(cache: &Path, prefix: &Path) -> io::Result<()> {
    let arch = architecture()?;
    let staging = tempfile::tempdir_in(cache)?;
    let bin = staging.path().join("bin");
    fs::create_dir(&bin)?;
    for name in KUBERNETES {
        let url = format!("https://dl.k8s.io/release/v{KUBERNETES_VERSION}/bin/linux/{arch}/{name}");
        fetch(&url, &run(curl().arg(format!("{url}.sha256")))?, &bin.join(name))?;
        fs::set_permissions(bin.join(name), fs::Permissions::from_mode(0o755))?;
    }

    let release = format!("https://github.com/etcd-io/etcd/releases/download/v{ETCD_VERSION}");
    let folder = format!("etcd-v{ETCD_VERSION}-linux-{arch}");
    let name = format!("{folder}.tar.gz");
    let sums = run(curl().arg(format!("{release}/SHA256SUMS")))?;
    let archive = staging.path().join(&name);
    fetch(&format!("{release}/{name}"), sums.lines().find(|line| line.ends_with(&name)).unwrap_or(""), &archive)?;
    let member = format!("{folder}/etcd");
    run(Command::new("tar").arg("-xzf").arg(&archive).arg("-C").arg(&bin).args(["--strip-components=1", &member]))?;

    fs::create_dir(prefix)?;
    fs::rename(bin, prefix.join("bin"))
}

/// `checksum` starts with the file's SHA-256.
pub(super) fn fetch(url: &str, checksum: &str, to: &Path) -> io::Result<()> {
    run(curl().arg(url).arg("-o").arg(to))?;
    let actual = run(Command::new("sha256sum").arg(to))?;
    match (checksum.split_whitespace().next(), actual.split_whitespace().next()) {
        (Some(expected), Some(actual)) if expected == actual => Ok(()),
        _ => Err(io::Error::other(format!("{url} does not match its published checksum"))),
    }
}

pub(super) fn curl() -> Command {
    let mut curl = Command::new("curl");
    curl.args(["--fail", "--silent", "--show-error", "--location", "--retry", "3"]);
    curl
}

pub(super) fn run(command: &mut Command) -> io::Result<String> {
    let output = command.output().map_err(|error| io::Error::other(format!("{command:?}: {error}")))?;
    if !output.status.success() {
        return Err(io::Error::other(format!("{command:?} failed: {}", String::from_utf8_lossy(&output.stderr))));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
