//! The `JOURNAL` argument: a directory, an exported file, or a running controller's admin port.

use std::fs::{File, Metadata};
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use axum::body::Bytes;
use axum::http::{StatusCode, Uri};
use http_body_util::{BodyExt, Empty};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use tenon_actors::FORMAT_VERSION;
use tenon_journal::{Reader, Scratch};
use tokio::time::timeout;

use crate::commands::progress;

pub const HELP: &str = "A journal directory, an exported file, or http://HOST:PORT of a controller's admin port";

const CONNECT_PATIENCE: Duration = Duration::from_secs(10);
/// A controller verifies and packs its whole journal before it sends the first byte.
const READ_PATIENCE: Duration = Duration::from_secs(600);

pub fn url(journal: &Path) -> Option<&str> {
    journal.to_str().filter(|text| text.contains("://"))
}

pub fn open(journal: &Path) -> anyhow::Result<Reader> {
    let Some(url) = url(journal) else {
        return Ok(Reader::open(journal, FORMAT_VERSION)?);
    };
    let uri = route(url, "/journal")?;
    // The reader keeps the file open, so it outlives its name.
    let scratch = Scratch::new().context("cannot create a temporary directory")?;
    let path = scratch.path().join("export");
    let mut copy = File::create(&path).context("cannot create a temporary file")?;
    let _spinner = progress("fetching the journal", None);
    fetch(uri, &mut copy).with_context(|| format!("cannot fetch the journal from {url}"))?;
    Ok(Reader::open_as(&path, journal, FORMAT_VERSION)?)
}

/// A journal is never changed, not even by being named as the output.
pub fn refuse_to_overwrite(journal: &Path, output: &Path) -> anyhow::Result<()> {
    let folder = output.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let target = output.canonicalize().or_else(|_| folder.canonicalize());
    let is_within = journal.canonicalize().is_ok_and(|journal| target.is_ok_and(|target| target.starts_with(journal)));
    let is_within = is_within || output.metadata().is_ok_and(|output| holds_file(journal, &output));
    let is_stdout = output.as_os_str() == "-";
    ensure!(is_stdout || !is_within, "cannot write {}: it is the journal, or inside it", output.display());
    Ok(())
}

/// Whether a file is at or under a path, by whatever name: a hard link has one of its own.
fn holds_file(path: &Path, file: &Metadata) -> bool {
    let entries = path.read_dir().into_iter().flatten().flatten();
    let mut within = entries.filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_symlink()));
    path.metadata().is_ok_and(|own| (own.dev(), own.ino()) == (file.dev(), file.ino()))
        || within.any(|entry| holds_file(&entry.path(), file))
}

/// Another route of the admin port. `None` if the controller answers with an error.
pub fn get(url: &str, path: &str) -> anyhow::Result<Option<Vec<u8>>> {
    let mut body = Vec::new();
    match fetch(route(url, path)?, &mut body) {
        Err(error) if error.is::<Refusal>() => Ok(None),
        other => other.map(|()| Some(body)).with_context(|| format!("cannot fetch the journal from {url}")),
    }
}

#[derive(Debug, thiserror::Error)]
#[error("it answered {0}{1}")]
struct Refusal(StatusCode, String);

fn route(url: &str, path: &str) -> anyhow::Result<Uri> {
    let base = url.trim_end_matches('/');
    let base = base.strip_suffix("/journal").filter(|rest| !rest.ends_with('/')).unwrap_or(base);
    let uri = format!("{base}{path}").parse::<Uri>().ok().filter(|uri| uri.scheme_str() == Some("http"));
    uri.with_context(|| format!("{url} is not the URL of an admin port, which has the form http://HOST:PORT"))
}

/// On a thread of its own, so that it does not matter whether the caller is within a runtime.
fn fetch(uri: Uri, to: &mut (dyn Write + Send)) -> anyhow::Result<()> {
    let work = || tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(download(uri, to));
    std::thread::scope(|scope| scope.spawn(work).join()).unwrap_or_else(|_| Err(anyhow!("the download panicked")))
}

async fn download(uri: Uri, to: &mut dyn Write) -> anyhow::Result<()> {
    const SILENT: &str = "the controller stopped answering";
    let mut connector = HttpConnector::new();
    connector.set_connect_timeout(Some(CONNECT_PATIENCE));
    let client = Client::builder(TokioExecutor::new()).build::<_, Empty<Bytes>>(connector);
    let response = timeout(READ_PATIENCE, client.get(uri)).await.context(SILENT)??;
    let status = response.status();
    ensure!(!status.is_client_error(), Refusal(status, "; is that the controller's admin port?".into()));
    let mut body = response.into_body();
    while let Some(frame) = timeout(READ_PATIENCE, body.frame()).await.context(SILENT)? {
        let data = frame?.into_data().unwrap_or_default();
        if !status.is_success() {
            let reason = String::from_utf8_lossy(&data[..data.len().min(1000)]);
            bail!(Refusal(status, format!(": {}", crate::commands::printable(reason.trim()))));
        }
        to.write_all(&data).context("cannot write a temporary file")?;
    }
    ensure!(status.is_success(), Refusal(status, String::new()));
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_path_of_the_export_is_optional() {
        for url in ["http://journal", "http://journal/", "http://journal/journal"] {
            assert_eq!(route(url, "/journal").unwrap(), "http://journal/journal");
        }
        assert!(route("https://journal", "/journal").is_err());
    }
}
