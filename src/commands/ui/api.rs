//! What the page asks for. Times in queries are milliseconds since 1970.

use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use serde::Deserialize;
use serde_json::json;
use tenon_history::{FeedQuery, Filter};
use tenon_model::Timestamp;
use tokio::sync::watch;

use super::Shown;

const POINTS: u32 = 721;

type Latest = State<watch::Receiver<Shown>>;

pub fn router(shown: watch::Receiver<Shown>) -> Router {
    Router::new()
        .route("/api/overview", get(overview))
        .route("/api/range", get(range))
        .route("/api/fleet", get(fleet))
        .route("/api/decisions", get(decisions))
        .route("/api/story", get(story))
        .with_state(shown)
}

async fn overview(State(shown): Latest) -> Response {
    let Shown { journals, live, revision, warnings, history } = &*shown.borrow();
    let (start, end) = history.0.period().unwrap_or_default();
    let overview = json!({"journals": journals, "live": live, "revision": revision, "warnings": warnings, "start": start, "facts_from": history.0.facts_from().unwrap_or(end), "end": end});
    Json(overview).into_response()
}

#[derive(Deserialize)]
struct Range {
    from: Timestamp,
    to: Timestamp,
}

async fn range(State(shown): Latest, Query(Range { from, to }): Query<Range>) -> Response {
    let (history, timeline) = &*shown.borrow().history;
    let totals = history.totals(&Filter { since: Some(from), until: Some(to), ..Filter::default() });
    Json(json!({"series": timeline.sample(from, to, POINTS), "totals": totals})).into_response()
}

#[derive(Deserialize)]
struct At {
    at: Timestamp,
}

async fn fleet(State(shown): Latest, Query(At { at }): Query<At>) -> Response {
    Json(shown.borrow().history.0.fleet(at)).into_response()
}

async fn decisions(State(shown): Latest, Query(query): Query<FeedQuery>) -> Response {
    Json(shown.borrow().history.0.feed(&query)).into_response()
}

#[derive(Deserialize)]
struct Asked {
    subject: String,
}

async fn story(State(shown): Latest, Query(Asked { subject }): Query<Asked>) -> Response {
    match shown.borrow().history.0.explain(subject.trim()) {
        Ok(story) => Json(story).into_response(),
        Err(unknown) => {
            let answer = json!({"asked": unknown.asked, "ambiguous": unknown.ambiguous, "near": unknown.near});
            (StatusCode::NOT_FOUND, Json(answer)).into_response()
        }
    }
}
