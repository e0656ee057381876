//! The files of the page, and the guard on every request.

use std::net::IpAddr;

use axum::Router;
use axum::extract::Request;
use axum::http::uri::Authority;
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::get;

const SCRIPT: &str = "text/javascript; charset=utf-8";
const STYLE: &str = "text/css; charset=utf-8";

macro_rules! files {
    ($($kind:expr => $($path:literal),+;)*) => {
        &[$($((concat!("/", $path), $kind, include_str!(concat!("../../../web/", $path))),)+)*]
    };
}

const FILES: &[(&str, &str, &str)] = files! {
    "text/html; charset=utf-8" => "index.html";
    "image/svg+xml" => "icon.svg";
    STYLE => "style.css", "vendor/uplot/uPlot.min.css";
    SCRIPT => "vendor/uplot/uPlot.iife.min.js", "src/api.js", "src/charts.js", "src/decisions.js", "src/dom.js",
        "src/fleet.js", "src/format.js", "src/main.js", "src/state.js", "src/story.js", "src/theme.js";
};

/// Nothing runs or loads but these files, whatever a name in the journal may hold.
const POLICY: &str = "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

pub fn router(api: Router) -> Router {
    let with_file = |router: Router, &(path, kind, contents): &(&'static str, &'static str, &'static str)| {
        router.route(path.strip_suffix("index.html").unwrap_or(path), get(([(header::CONTENT_TYPE, kind)], contents)))
    };
    FILES.iter().fold(api, with_file).layer(middleware::from_fn(guard))
}

/// Another site can point a name of its own at this address, and its pages could then read the journal.
async fn guard(request: Request, next: Next) -> Response {
    let hosts: Vec<_> = request.headers().get_all(header::HOST).iter().collect();
    let mut response = match hosts[..] {
        [host] if host.to_str().is_ok_and(is_local) => next.run(request).await,
        _ => (StatusCode::FORBIDDEN, "tenon ui answers only to localhost and loopback addresses\n").into_response(),
    };
    let headers = [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "no-referrer"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    response.headers_mut().extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

/// Any port will do, since a tunnel may change it.
fn is_local(host: &str) -> bool {
    host.parse::<Authority>().is_ok_and(|authority| {
        let name = authority.host();
        let is_loopback = name.trim_matches(['[', ']']).parse().is_ok_and(|address: IpAddr| address.is_loopback());
        !host.contains('@') && (is_loopback || name.eq_ignore_ascii_case("localhost"))
    })
}

#[cfg(test)]
mod tests {
    use super::is_local;

    #[test]
    fn only_loopback_hosts_are_local() {
        for host in ["localhost", "LocalHost:80", "127.0.0.1:8090", "[::1]:8090"] {
            assert!(is_local(host), "{host}");
        }
        for host in ["", "a.test", "localhost.a.test", "127.0.0.1.a.test:80", "a.test@localhost", "0.0.0.0:8090"] {
            assert!(!is_local(host), "{host}");
        }
    }
}
