//! `tenon ui`: serves the web view.

mod api;
mod pages;

use std::io::{self, Write};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use tenon_history::{History, Timeline};
use tokio::net::TcpListener;
use tokio::sync::watch;

use super::Answer;
use crate::history_source::{self, Indexes};

const POLL: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  tenon ui ./my-journal\n  tenon ui http://127.0.0.1:8082 --listen 127.0.0.1:9000")]
pub struct Args {
    #[arg(required = true, value_name = "JOURNAL", help = history_source::HELP)]
    journals: Vec<PathBuf>,
    /// A loopback address. Port 0 means any free port
    #[arg(long, default_value = "127.0.0.1:8090", value_name = "ADDRESS:PORT", value_parser = parse_address)]
    listen: SocketAddr,
}

fn parse_address(text: &str) -> Result<SocketAddr, &'static str> {
    let port = text.strip_prefix("localhost:").or(text.strip_prefix(':')).unwrap_or(text);
    let on_loopback = port.parse().map(|port| SocketAddr::from(([127, 0, 0, 1], port)));
    on_loopback.or_else(|_| text.parse()).map_err(|_| "give an address and a port, such as 127.0.0.1:8090")
}

/// What requests are answered from.
#[derive(Clone)]
struct Shown {
    journals: Vec<String>,
    live: bool,
    /// Goes up when the history changes.
    revision: u64,
    warnings: Vec<String>,
    history: Arc<(History, Timeline)>,
}

fn fold(indexes: &Indexes) -> Arc<(History, Timeline)> {
    let history = indexes.history(None);
    let timeline = history.timeline();
    Arc::new((history, timeline))
}

fn damage(indexes: &Indexes) -> impl Iterator<Item = String> {
    indexes.damage.iter().map(|damage| format!("Only what comes before the damage is shown: {damage}."))
}

pub fn run(args: &Args) -> anyhow::Result<Answer> {
    ensure!(
        args.listen.ip().is_loopback(),
        "--listen: {} is not a loopback address. The view has no login, so reach it from elsewhere through a tunnel",
        args.listen.ip()
    );
    let indexes = Indexes::load(&args.journals)?;
    damage(&indexes).for_each(|warning| eprintln!("warning: {warning}"));
    let (publisher, shown) = watch::channel(Shown {
        journals: args.journals.iter().map(|journal| journal.display().to_string()).collect(),
        live: indexes.is_live(),
        revision: 1,
        warnings: damage(&indexes).collect(),
        history: fold(&indexes),
    });
    if indexes.is_live() {
        std::thread::spawn(move || follow(indexes, &publisher));
    }
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let listener = TcpListener::bind(args.listen).await;
        let listener = listener.with_context(|| format!("--listen: cannot listen on {}", args.listen))?;
        writeln!(io::stdout(), "http://{}/", listener.local_addr()?)?;
        eprintln!("Open that address in a browser. Ctrl-C stops the server.");
        axum::serve(listener, pages::router(api::router(shown))).await?;
        Ok(Answer::Yes)
    })
}

fn follow(mut indexes: Indexes, publisher: &watch::Sender<Shown>) {
    let mut pause = POLL;
    while !publisher.is_closed() {
        std::thread::sleep(pause);
        let started = Instant::now();
        let (news, failures) = indexes.refresh();
        let history = news.then(|| fold(&indexes));
        let failures = failures.iter().map(|error| format!("The view is not up to date: {error:#}."));
        publisher.send_modify(|shown| {
            shown.warnings = damage(&indexes).chain(failures).collect();
            if let Some(history) = history {
                (shown.history, shown.revision) = (history, shown.revision + 1);
            }
        });
        // A long journal is folded less often, so that following it takes a small share of a core.
        pause = (started.elapsed() * 10).clamp(POLL, POLL * 5);
    }
}
