use super::*;

async fn start(max_body_bytes: usize, change: impl FnOnce(&mut Limits)) -> Server {
    let mut setup = Setup::default();
    setup.options.max_body_bytes = max_body_bytes;
    // A slow machine must not end a connection that a test means to hold.
    (setup.limits.transfer_time, setup.limits.stall_time) = (PATIENCE, PATIENCE);
    change(&mut setup.limits);
    setup.start().await
}

/// Starts a put, and returns once the server waits for its body.
async fn begin_put(server: &Server, length: usize) -> Client {
    begin_put_with(server, length, "").await
}

/// The same, with the `start` of the body sent already.
async fn begin_put_with(server: &Server, length: usize, start: &str) -> Client {
    let mut client = server.connect().await;
    let head = format!("Content-Length: {length}\r\nExpect: 100-continue");
    client.send(format!("PUT /v1/kv/k HTTP/1.1\r\n{head}\r\n\r\n{start}")).await;
    assert_eq!(client.answer().await.status, 100);
    client
}

#[tokio::test]
async fn a_body_may_reach_the_limit_and_not_pass_it() {
    let server = start(10, |limits| limits.closing_time = PATIENCE).await;
    server.ask("PUT /v1/kv/k", &[], &[1; 10]).await.ok();
    server.ask("PUT /v1/kv/k", &[], &[1; 11]).await.fails(413, "10 bytes");
    // This client writes more than the sockets hold before it reads.
    server.ask("PUT /v1/kv/k", &[], &vec![1; 32 << 20]).await.fails(413, "10 bytes");
    for (last_chunk, status) in [("5\r\n67890", 200), ("6\r\n678901", 413), ("junk", 400)] {
        let mut client = server.connect().await;
        client.send("PUT /v1/kv/k HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n").await;
        client.send(format!("2\r\n12\r\n3\r\n345\r\n{last_chunk}\r\n0\r\n\r\n")).await;
        assert_eq!(client.answer().await.status, status);
    }
    assert_eq!(server.get("/v1/kv/k").await.ok(), b"1234567890");
}

#[tokio::test]
async fn bodies_share_one_budget() {
    let server = start(10, |limits| limits.total_body_bytes = 15).await;
    server.ask("PUT /v1/kv/k", &[], b"123456").await.ok();
    let holder = begin_put_with(&server, 10, "123456789").await;
    server.ask("PUT /v1/kv/k", &[], b"abcdef").await.fails(429, "too many bodies");
    server.get("/v1/kv/k").await.fails(503, "too many values");
    server.ask("PUT /v1/kv/small", &[], b"12345").await.ok();
    drop(holder);
    assert_eq!(server.until(200, "GET /v1/kv/k", b"").await.body, b"123456");
}

#[tokio::test]
async fn a_body_that_is_only_announced_takes_no_room() {
    let server = start(10, |limits| limits.total_body_bytes = 10).await;
    let _silent = (begin_put(&server, 10).await, begin_put(&server, 10).await);
    server.ask("PUT /v1/kv/k", &[], &[1; 10]).await.ok();
}

#[tokio::test]
async fn a_stalled_client_gives_way_to_one_that_needs_its_memory_or_its_place() {
    for (connections, total_body_bytes) in [(9, 10), (1, 99)] {
        let (stall_time, transfer_time) = (Duration::from_millis(500), 2 * PATIENCE);
        let change = |limits: &mut Limits| {
            *limits =
                Limits { connections, total_body_bytes, stall_time, transfer_time, ..*limits };
        };
        let server = start(10, change).await;
        let mut stalled = begin_put_with(&server, 10, "123456789").await;
        let is_served = async {
            loop {
                server.until(200, "PUT /v1/kv/k", &[1; 10]).await;
            }
        };
        tokio::select! {
            is_closed = stalled.is_closed() => assert!(is_closed),
            () = is_served => {}
        }
        server.until(200, "PUT /v1/kv/k", &[1; 10]).await;
    }
}

#[tokio::test]
async fn a_client_that_waits_for_the_node_keeps_its_place() {
    let stall_time = Duration::from_millis(300);
    let (connections, answer_time) = (1, 4 * stall_time);
    let limits = Limits { connections, stall_time, answer_time, ..Limits::default() };
    let server = Setup { validators: 4, limits, ..Setup::default() }.start().await;
    let mut waiting = server.connect().await;
    waiting.send("GET /v1/kv/k HTTP/1.1\r\n\r\n").await;
    let crowd = async {
        loop {
            server.get("/v1/shards").await;
        }
    };
    tokio::select! {
        answer = waiting.answer() => answer.fails(504, "no answer"),
        () = crowd => {}
    }
}

#[tokio::test]
async fn connections_past_the_limit_are_told_so() {
    let server = start(10, |limits| limits.connections = 2).await;
    let holders = (begin_put(&server, 1).await, begin_put(&server, 1).await);
    let mut refused = server.connect().await;
    refused.ask("GET /v1/status", &[], b"").await.fails(429, "too many connections");
    assert!(refused.is_closed().await);
    drop(holders);
    server.until(200, "GET /v1/status", b"").await;
}

#[tokio::test]
async fn slow_senders_are_cut_off() {
    let server = start(10, |limits| limits.transfer_time = Duration::from_millis(500)).await;
    assert!(server.connect().await.is_closed().await);
    let mut client = server.connect().await;
    client.send("GET /v1/status HTTP/1.1\r\n").await;
    assert!(client.is_closed().await);
    begin_put(&server, 1).await.answer().await.fails(408, "did not arrive");
}

#[tokio::test]
async fn a_client_that_never_reads_loses_its_place() {
    let server = Server::start().await;
    server.ask("PUT /v1/kv/k", &[], &[0; 1_000_000]).await.ok();
    let mut setup = Setup::default();
    (setup.limits.connections, setup.limits.transfer_time) = (1, Duration::from_millis(500));
    let server = setup.start_in(server.stop().await).await;
    let mut deaf = server.connect().await;
    deaf.send("GET /v1/kv/k HTTP/1.1\r\n\r\n".repeat(100)).await;
    server.until(200, "GET /v1/status", b"").await;
}

#[tokio::test]
async fn stopping_lets_a_request_finish_and_closes_idle_connections() {
    let server = start(10, |limits| limits.closing_time = PATIENCE).await;
    let mut idle = server.connect().await;
    idle.ask("GET /v1/status", &[], b"").await.ok();
    let mut busy = begin_put(&server, 1).await;
    tokio::join!(server.stop(), async {
        assert!(idle.is_closed().await);
        busy.send("v").await;
        busy.answer().await.ok();
    });
}

#[tokio::test]
async fn stopping_does_not_wait_for_a_stuck_client() {
    let server = start(10, |limits| limits.transfer_time = 2 * PATIENCE).await;
    let mut stuck = begin_put(&server, 1).await;
    server.stop().await;
    assert!(stuck.is_closed().await);
}
