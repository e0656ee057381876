//! Refuses requests that do not name this machine.

use std::net::IpAddr;

use axum::extract::Request;
use axum::http::uri::Authority;
use axum::http::{StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

/// Another site can point a name of its own at a loopback address, and its pages could then read the journal.
pub async fn guard(request: Request, next: Next) -> Response {
    let hosts: Vec<_> = request.headers().get_all(header::HOST).iter().collect();
    match hosts[..] {
        [host] if host.to_str().is_ok_and(is_local) => next.run(request).await,
        _ => (StatusCode::FORBIDDEN, "tenon answers only to localhost and loopback addresses\n").into_response(),
    }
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
