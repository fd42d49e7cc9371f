use super::*;

const PUT: &str = "PUT /v1/kv/k";
const DELETE: &str = "DELETE /v1/kv/k";

#[tokio::test]
async fn it_stores_reads_and_deletes() {
    let server = Server::start().await;
    server.get("/v1/kv/k").await.fails(404, "no value");
    let mut last = 0;
    for value in [&b"\0\xff text\n"[..], b"", &[3; 1_000_000]] {
        let height = server.ask(PUT, &[], value).await.height();
        assert!(height > last);
        last = height;
        assert_eq!(server.get("/v1/kv/k").await.ok(), value);
    }
    assert!(server.ask(DELETE, &[], b"").await.height() > last);
    server.get("/v1/kv/k").await.fails(404, "no value");
    server.ask(DELETE, &[], b"").await.ok();
}

#[tokio::test]
async fn a_key_is_any_bytes_however_they_are_spelled() {
    let server = Server::start().await;
    let (long, long_escaped) = ("a".repeat(1024), "%61".repeat(1024));
    let keys = [
        ("a/b", "a%2Fb"),
        ("a/b/", "a/b%2f"),
        ("/a//b", "%2Fa//b"),
        ("%00%FF%25", "%00%ff%25"),
        ("a+b", "a%2Bb"),
        ("é", "%C3%A9"),
        (&long, &long_escaped),
    ];
    for (key, _) in keys {
        server.ask(&format!("PUT /v1/kv/{key}"), &[], key.as_bytes()).await.ok();
    }
    for (key, other_spelling) in keys {
        assert_eq!(server.get(&format!("/v1/kv/{other_spelling}")).await.ok(), key.as_bytes());
    }
}

#[tokio::test]
async fn conditions_decide_a_write() {
    let server = Server::start().await;
    server.ask(PUT, &["If-Match: *"], b"0").await.fails(412, "condition");
    let created = server.ask(PUT, &["If-None-Match: *"], b"1").await;
    server.ask(PUT, &["If-None-Match: *"], b"0").await.fails(412, "condition");
    assert_eq!(server.get("/v1/kv/k").await.headers["etag"], created.headers["etag"]);

    let is_one = format!("If-Match: {}", created.headers["etag"]);
    let swapped = server.ask(PUT, &[&is_one], b"2").await;
    server.ask(PUT, &[&is_one], b"0").await.fails(412, "condition");
    server.ask(DELETE, &[&is_one], b"").await.fails(412, "condition");
    server.ask(PUT, &["If-Match: \"other\""], b"0").await.fails(412, "no ETag");
    assert_eq!(server.get("/v1/kv/k").await.ok(), b"2");

    let unquoted = format!("If-Match: {}", swapped.headers["etag"].trim_matches('"'));
    server.ask(DELETE, &[&unquoted], b"").await.ok();
    server.get("/v1/kv/k").await.fails(404, "no value");
}

#[tokio::test]
async fn racing_increments_lose_nothing() {
    let server = Server::start().await;
    server.ask(PUT, &[], &[0]).await.ok();
    let clients = (0..6).map(|_| {
        let address = server.address;
        tokio::spawn(async move {
            let mut client = Client::connect(address).await;
            let mut done = 0;
            while done < 5 {
                let seen = client.ask("GET /v1/kv/k", &[], b"").await;
                let unchanged = format!("If-Match: {}", seen.headers["etag"]);
                match client.ask(PUT, &[&unchanged], &[seen.ok()[0] + 1]).await {
                    Answer { status: 200, .. } => done += 1,
                    lost => lost.fails(412, "condition"),
                }
            }
        })
    });
    for client in clients.collect::<Vec<_>>() {
        client.await.unwrap();
    }
    assert_eq!(server.get("/v1/kv/k").await.ok(), [30]);
}

#[tokio::test]
async fn a_retry_gets_the_first_answer_even_after_a_restart() {
    let server = Server::start().await;
    let first = server.ask(PUT, &["Idempotency-Key: a"], b"1").await;
    let create = ["Idempotency-Key: b", "If-None-Match: *"];
    let failed = server.ask(PUT, &create, b"2").await;
    failed.fails(412, "condition");
    server.ask(DELETE, &[], b"").await.ok();

    let server = Setup::default().start_in(server.stop().await).await;
    let again = server.ask(PUT, &["Idempotency-Key: \"a\""], b"1").await;
    assert_eq!((again.height(), &again.headers["etag"]), (first.height(), &first.headers["etag"]));
    assert_eq!(server.ask(PUT, &create, b"2").await.body, failed.body);
    for (line, body) in [(PUT, &b"3"[..]), ("PUT /v1/kv/other", b"1"), (DELETE, b"")] {
        server.ask(line, &["Idempotency-Key: a"], body).await.fails(422, "different request");
    }
    server.get("/v1/kv/k").await.fails(404, "no value");
}

#[tokio::test]
async fn a_lost_store_is_rebuilt_from_the_journal() {
    let server = Server::start().await;
    server.ask(PUT, &[], b"kept").await.ok();
    let home = server.stop().await;
    std::fs::remove_dir_all(home.path().join("kv")).unwrap();
    assert_eq!(Setup::default().start_in(home).await.get("/v1/kv/k").await.ok(), b"kept");
}

#[tokio::test]
async fn bad_writes_name_their_cause_and_order_nothing() {
    let server = Server::start().await;
    let long_key = format!("PUT /v1/kv/{}", "a".repeat(1025));
    let long_id = format!("Idempotency-Key: {}", "a".repeat(129));
    let long_list = format!("If-Match: {}", "\"a\",".repeat(65));
    for (line, headers, cause) in [
        ("PUT /v1/kv/", &[][..], "a key has 1 to 1024 bytes"),
        (&long_key, &[], "this one has 1025"),
        ("PUT /v1/kv/100%", &[], "%25"),
        ("PUT /v1/kv/what?", &[], "%3F"),
        (PUT, &[&*long_id], "this one has 129"),
        (PUT, &["Idempotency-Key:"], "this one has 0"),
        (PUT, &["Idempotency-Key: a", "Idempotency-Key: b"], "more than once"),
        (PUT, &["If-Match:"], "1 to 64 ETags"),
        (PUT, &["If-None-Match: *, \"a\""], "1 to 64 ETags"),
        (PUT, &[&*long_list], "1 to 64 ETags"),
        (PUT, &["Content-Range: bytes 0-0/9"], "no Content-Range"),
    ] {
        server.ask(line, headers, b"v").await.fails(400, cause);
    }
    server.ask(PUT, &[], &vec![0; 1 << 20]).await.fails(413, "1048576");
    assert_eq!(server.ordered().await, 0);
}

#[tokio::test]
async fn a_value_that_is_too_long_is_told_the_longest_that_fits() {
    let server = Server::start().await;
    let most = (1 << 20) - 9;
    server.ask(PUT, &[], &vec![0; most + 1]).await.fails(413, &format!("at most {most} bytes"));
    server.ask(PUT, &[], &vec![0; most]).await.ok();
}

#[tokio::test]
async fn preconditions_take_lists_and_weak_tags_on_reads_and_writes() {
    let server = Server::start().await;
    let other = server.ask(PUT, &[], b"other").await.headers["etag"].clone();
    let own = server.ask(PUT, &[], b"v").await.headers["etag"].clone();
    for (headers, on_read, on_write) in [
        (vec![format!("If-Match: \"a,b\", {other},,{own}")], 200, 200),
        (vec![format!("If-Match: {other}"), format!("If-Match: {own}")], 200, 200),
        (vec![format!("If-Match: {other}, \"{}\"", "0".repeat(64))], 412, 412),
        (vec![format!("If-Match: {other}, W/{own}")], 412, 412),
        (vec![format!("If-Match: \"a,{},b\"", own.trim_matches('"'))], 412, 412),
        (vec![format!("If-None-Match: {other}, \"a\"")], 200, 200),
        (vec![format!("If-None-Match: {other}, W/{own}")], 304, 412),
        (vec!["If-Match: *".into(), format!("If-None-Match: {other}")], 200, 200),
        (vec![format!("If-Match: {own}"), format!("If-None-Match: {own}")], 304, 412),
        (vec!["If-Match: *".into(), "If-None-Match: *".into()], 304, 412),
    ] {
        let headers: Vec<_> = headers.iter().map(String::as_str).collect();
        assert_eq!(server.ask("GET /v1/kv/k", &headers, b"").await.status, on_read, "{headers:?}");
        assert_eq!(server.ask(PUT, &headers, b"v").await.status, on_write, "{headers:?}");
    }

    let either = format!("If-Match: {other}, {own}");
    let first = server.ask(DELETE, &[&either, "Idempotency-Key: a"], b"").await.height();
    assert_eq!(server.ask(DELETE, &[&either, "Idempotency-Key: a"], b"").await.height(), first);
    server.ask(DELETE, &["If-Match: *", "Idempotency-Key: a"], b"").await.fails(422, "different");
    for headers in [&[&*either][..], &["If-Match: *", "If-None-Match: *"]] {
        server.ask(PUT, headers, b"v").await.fails(412, "condition");
    }
    server.ask(PUT, &[&format!("If-None-Match: {own}")], b"v").await.ok();
}

#[tokio::test]
async fn a_client_that_shuts_its_side_still_gets_its_answer() {
    let server = Server::start().await;
    let mut client = server.connect().await;
    client.send("PUT /v1/kv/k HTTP/1.1\r\nContent-Length: 1\r\n\r\nv").await;
    client.half_close().await;
    client.answer().await.ok();
}

#[tokio::test]
async fn keys_are_listed_by_prefix_in_pages_and_can_be_read_as_listed() {
    let server = Server::start().await;
    let keys = ["a/", "a/%00", "a/%20%26%2B", "a%2F%2E%2E%2Fb", "a/b", "a/%FF"];
    for key in keys.iter().rev().chain(&["a", "a0", "a/gone"]) {
        server.ask(&format!("PUT /v1/kv/{key}"), &[], key.as_bytes()).await.ok();
    }
    let height = server.ask("DELETE /v1/kv/a/gone", &[], b"").await.height();
    let page =
        async |query: &str| server.get(&format!("/v1/keys?{query}")).await.json::<json::Keys>();

    let (mut pages, mut next) = (Vec::new(), Some(String::new()));
    while let Some(after) = next {
        let page = page(&format!("prefix=a/&limit=3&after={after}&shard=0")).await;
        assert!(page.height >= height);
        next = page.next;
        pages.push(page.keys);
    }
    assert_eq!(pages, [&keys[..3], &keys[3..]]);
    for key in keys {
        assert_eq!(server.get(&format!("/v1/kv/{key}")).await.ok(), key.as_bytes());
    }
    assert_eq!(page("").await.keys.len(), 8);
    assert_eq!(page("prefix=a/+").await.keys, [keys[2]]);
    assert!(page("prefix=a/&after=a0").await.keys.is_empty());
    for query in
        ["limit=0", "limit=1001", "limit=x", "prefix=%", "from=a", "after=a&after=b", "shard=1"]
    {
        assert_eq!(server.get(&format!("/v1/keys?{query}")).await.status, 400, "{query}");
    }
}

/// The server shares the test's thread, so it finds all of these requests waiting at once.
async fn together(
    server: &Server,
    requests: impl Iterator<Item = (String, Vec<u8>)>,
) -> Vec<Answer> {
    let mut clients = Vec::new();
    for request in requests {
        let mut client = server.connect().await;
        client.ask("GET /v1/shards", &[], b"").await.ok();
        clients.push((client, request));
    }
    let asks = clients.iter_mut().map(|(client, (line, body))| client.ask(line, &[], body));
    futures_util::future::join_all(asks).await
}

#[tokio::test]
async fn requests_that_arrive_together_get_their_own_answers_and_gets_are_not_ordered() {
    let server = Server::start().await;
    // Some share a submission and some do not, and the gets take several turns.
    let value = |key: usize| vec![key as u8; if key % 10 == 3 { 600_000 } else { key }];
    let puts =
        together(&server, (0..40).map(|key| (format!("PUT /v1/kv/{key}"), value(key)))).await;
    let gets = together(&server, (0..41).map(|key| (format!("GET /v1/kv/{key}"), vec![]))).await;
    for (key, (put, get)) in puts.iter().zip(&gets).enumerate() {
        assert!(get.ok() == value(key) && get.headers["etag"] == put.headers["etag"], "key {key}");
    }
    gets[40].fails(404, "no value");
    assert_eq!(server.ordered().await, 40);
}

#[tokio::test]
async fn a_server_that_was_given_no_reader_orders_its_gets() {
    let server = Server::start().await;
    server.ask(PUT, &[], b"v").await.ok();
    let bare = Setup::default().serve(server.node.clone(), tempfile::tempdir().unwrap()).await;
    assert_eq!(bare.get("/v1/kv/k").await.ok(), b"v");
    assert_eq!(server.ordered().await, 2);
}

#[tokio::test]
async fn a_backup_needs_no_quorum_but_a_turn_and_a_sound_store() {
    let setup = Setup { validators: 4, ..Setup::default() };
    let server = setup.clone().start().await;
    server.get("/v1/backup").await.ok();
    setup.options.readers.get(rota_engine::Shard(0)).unwrap().set_rebuilding(true);
    server.get("/v1/backup").await.fails(503, "rebuilding");

    let busy = Setup { limits: Limits { backups: 0, ..setup.limits }, ..Setup::default() };
    busy.start().await.get("/v1/backup").await.fails(429, "too many backups");
}

#[tokio::test]
async fn a_head_gets_the_length_alone_and_another_method_is_told_which_there_are() {
    let server = Server::start().await;
    server.ask(PUT, &[], b"value").await.ok();
    let mut client = server.connect().await;
    client.send("HEAD /v1/kv/k HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n").await;
    let text = client.rest().await;
    assert!(text.contains("content-length: 5\r\n") && text.ends_with("\r\n\r\n"), "{text}");
    let refusal = server.ask("POST /v1/kv/k", &[], b"").await;
    refusal.fails(405, "method");
    assert_eq!(refusal.headers["allow"], "GET,HEAD,PUT,DELETE");
}
