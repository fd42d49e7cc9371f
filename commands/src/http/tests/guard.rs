use super::*;

#[tokio::test]
async fn web_pages_are_kept_out() {
    let server = Server::start().await;
    for (header, cause) in [
        ("Origin: https://example.com", "web pages"),
        ("Origin: http://127.0.0.1:8080", "web pages"),
        ("Origin: null", "web pages"),
        ("Sec-Fetch-Site: cross-site", "web pages"),
        ("Sec-Fetch-Site: same-site", "web pages"),
        ("Host: example.com:7000", "loopback"),
        ("Host: localhost.example.com", "loopback"),
        ("Host: 127.0.0.1.example.com", "loopback"),
    ] {
        for line in ["PUT /v1/kv/k", "GET /v1/kv/k", "GET /health", "OPTIONS /v1/kv/k", "GET /"] {
            server.ask(line, &[header], b"").await.fails(403, cause);
        }
    }
    for header in [
        "Host: localhost",
        "Host: LocalHost:7000",
        "Host: [::1]:7000",
        "Origin: http://127.0.0.1:7000",
        "Sec-Fetch-Site: none",
    ] {
        server.ask("GET /v1/status", &[header], b"").await.ok();
    }
    assert_eq!(server.ordered().await, 0);
}

#[tokio::test]
async fn a_browser_neither_renders_nor_caches_a_value() {
    let server = Server::start().await;
    server.ask("PUT /v1/kv/a.html", &["Content-Type: text/html"], b"<html>").await.ok();
    let headers = server.get("/v1/kv/a.html").await.headers;
    assert_eq!(headers["content-type"], "application/octet-stream");
    assert_eq!(headers["x-content-type-options"], "nosniff");
    assert_eq!(headers["content-disposition"], "attachment");
    assert_eq!(headers["cache-control"], "no-store");
}

#[tokio::test]
async fn a_token_is_required_and_allows_any_host() {
    let options = HttpOptions { token: Some("sesame".into()), ..HttpOptions::default() };
    assert!(!format!("{options:?}").contains("sesame"));
    let server = Setup { options, ..Setup::default() }.start().await;
    for header in [
        "Accept: */*",
        "Authorization: Bearer",
        "Authorization: Bearer sesam",
        "Authorization: Bearer sesame2",
        "Authorization: Digest sesame",
    ] {
        for line in ["PUT /v1/kv/k", "GET /v1/status", "GET /health/../v1/status"] {
            let answer = server.ask(line, &[header], b"").await;
            answer.fails(401, "http.token_file");
            assert_eq!(answer.headers["www-authenticate"], "Bearer");
        }
    }
    let remote = ["Authorization: bearer sesame", "Host: node0.example.com"];
    server.ask("GET /v1/kv/k", &remote, b"").await.fails(404, "no value");
    let page = [remote[0], "Origin: https://example.com"];
    server.ask("GET /v1/status", &page, b"").await.fails(403, "web pages");
    // Only a client with the token may keep one of the connections.
    assert_eq!(server.until(200, "GET /health", b"").await.headers["connection"], "close");
    assert_eq!(server.get("/v1/status").await.headers["connection"], "close");
    assert!(!server.ask("GET /health", &remote, b"").await.headers.contains_key("connection"));
}

#[tokio::test]
async fn the_default_token_guards_all_but_local_monitoring() {
    let guard = Guard::new(Some("sesame")).for_default_token("/home/http.token".as_ref());
    assert!(!guard.admits("192.0.2.1".parse().unwrap()));
    let server = Setup { guard: Some(guard), ..Setup::default() }.start().await;
    for line in [
        "GET /v1/kv/k",
        "PUT /v1/kv/k",
        "DELETE /v1/kv/k",
        "POST /v1/transactions",
        "GET /v1/keys",
        "GET /v1/blocks/1",
        "GET /v1/proofs/1",
        "GET /v1/committee",
        "GET /v1/history/1",
        "GET /v1/links",
        "PUT /v1/log-level",
        "GET /metrics/../v1/kv/k",
    ] {
        for headers in [&[][..], &["Authorization: Bearer other"]] {
            server.ask(line, headers, b"").await.fails(401, "It is in /home/http.token");
        }
    }
    for line in ["GET /health", "GET /metrics", "GET /v1/status"] {
        server.until(200, line, b"").await;
        let rebound = server.ask(line, &["Host: example.com"], b"").await;
        rebound.fails(401, "It is in http.token in the node's home");
    }
    let proxied = ["Authorization: Bearer sesame", "Host: example.com"];
    server.ask("PUT /v1/kv/k", &proxied, b"v").await.ok();
}

#[test]
fn only_a_token_admits_other_machines() {
    for (peer, is_local) in [("::1", true), ("::ffff:127.0.0.1", true), ("192.0.2.1", false)] {
        assert_eq!(Guard::new(None).admits(peer.parse().unwrap()), is_local);
        assert!(Guard::new(Some("sesame")).admits(peer.parse().unwrap()));
    }
}
