use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};

use tenon_actors::FORMAT_VERSION;
use tenon_actors::index::{Chapter, Indexer};
use tenon_actors::message::Record;
use tenon_journal::Reader;

use crate::replicas::{Replica, machine};
use crate::*;

struct Server {
    process: Child,
    address: String,
}

impl Server {
    fn start(run: &Run) -> Self {
        let mut command = Command::new(env!("CARGO_BIN_EXE_tenon"));
        command.args(["ui", "journal", "--listen", "127.0.0.1:0"]).current_dir(&run.directory);
        let mut server = Self { process: command.stdout(Stdio::piped()).spawn().unwrap(), address: String::new() };
        let url = BufReader::new(server.process.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap();
        server.address = url.trim_start_matches("http://").trim_end_matches('/').to_owned();
        server
    }

    fn request(&self, line: &str, host: &str) -> String {
        let (mut stream, mut answer) = (TcpStream::connect(&self.address).unwrap(), String::new());
        write!(stream, "{line} HTTP/1.1\r\nhost: {host}\r\nconnection: close\r\n\r\n").unwrap();
        stream.read_to_string(&mut answer).unwrap();
        answer
    }

    fn get(&self, path: &str) -> Value {
        let answer = self.request(&format!("GET /api/{path}"), &self.address);
        serde_json::from_str(answer.split_once("\r\n\r\n").unwrap().1).unwrap_or_else(|_| panic!("{answer}"))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}

#[test]
fn the_server_is_local_and_read_only() {
    let run = night();
    assert_has(&text(&run.call("ui journal --listen 192.0.2.1:0", 2).stderr), &["not a loopback address"]);
    let server = Server::start(&run);
    assert_has(&server.request("GET /", "localhost:1"), &["200 OK", "default-src 'self'", "<title>"]);
    for path in ["/", "/api/overview", "/absent"] {
        assert_has(&server.request(&format!("GET {path}"), "rebound.test"), &["403 Forbidden"]);
    }
    assert_has(&server.request("POST /api/overview", "localhost"), &["405"]);
    assert_has(&server.request("GET /api/fleet?at=soon", "localhost"), &["400"]);
    assert!(server.get(&format!("range?from={}&to={}", i64::MIN, i64::MAX))["series"].is_object());
}

#[test]
fn the_charts_and_the_fleet_agree_with_the_simulator() {
    let run = night();
    let (server, outcome) = (Server::start(&run), run.outcome());
    let overview = server.get("overview");
    let series = &server.get(&format!("range?from={}&to={}", overview["start"], overview["end"]))["series"];
    let [billed, expected] = [series, &outcome].map(|it| it["billed_usd"].as_f64().unwrap());
    assert!((billed / expected - 1.0).abs() < 0.01, "{billed} and {expected}");
    assert_eq!(list(series, "hourly_cost").last(), Some(&outcome["hourly_cost"]));
    assert_eq!(list(series, "pending_pods").iter().filter_map(Value::as_u64).max(), Some(12));

    let fleet = server.get(&format!("fleet?at={}", overview["end"]));
    assert_eq!(
        (list(&fleet, "nodes").len(), &fleet["pending"]),
        (list(&outcome, "nodes").len(), &json!({"default/giant": 1}))
    );
    for expected in list(&outcome, "nodes") {
        let node = list(&fleet, "nodes").iter().find(|it| it["name"] == expected["name"]).unwrap();
        assert_eq!(
            (&node["pods"], &node["hourly_price"]),
            (&json!(list(expected, "pods").len()), &expected["hourly_price"])
        );
    }
}

/// Writes what `web/test` needs, and runs it.
#[test]
#[ignore = "needs Chromium, Node.js and `npm ci` in web/"]
fn the_page_works_in_chromium() {
    let run = night();
    let path = |name: &str| run.directory.path().join(name);
    let mut replica = Replica::start(&path("markup"), 1);
    replica.see(1, machine("<img src=x onerror=alert(1)>", true));
    drop(replica);

    // What a running controller would serve after ten minutes, and at the end of its span.
    let span = Reader::open(&path("journal"), FORMAT_VERSION).unwrap().spans().next().unwrap().unwrap();
    let records: Vec<Record> = span.records().map(Result::unwrap).collect();
    for (name, minutes) in [("index-early", 10), ("index-late", 30)] {
        let mut indexer = Indexer::new(1, None, std::iter::empty());
        let end = records[0].time + tenon_model::Duration::minutes(minutes);
        records.iter().take_while(|record| record.time < end).for_each(|record| indexer.read(record));
        fs::write(path(name), Chapter::encode_all(&[indexer.chapter()])).unwrap();
    }

    let mut node = Command::new("node");
    node.args(["--test", "test/page.test.js"]).current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/web"));
    let output = node.env("TENON", env!("CARGO_BIN_EXE_tenon")).env("FIXTURES", run.directory.path()).output().unwrap();
    assert!(output.status.success(), "{}{}", text(&output.stdout), text(&output.stderr));
}
