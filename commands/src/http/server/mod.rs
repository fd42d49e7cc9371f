//! Accepting, serving and closing connections.

mod write_deadline;

use std::convert::Infallible;
use std::path::PathBuf;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Semaphore, watch};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use self::write_deadline::WriteDeadline;
use super::options::HttpOptions;
use super::routes::{Refusal, Routes};
use super::support::api::Api;
use super::support::body::Bodies;
use super::support::disk_space::FullDisks;
use super::support::error::ApiError;
use super::support::guard::Guard;
use super::support::limits::Limits;
use super::support::operations::Operations;
use super::support::requests::Requests;
use super::support::stalls::{Budget, Shortage};
use crate::Nodes;

/// What `rota run` knows of its server beyond [`HttpOptions`].
pub(crate) struct Setting {
    pub guard: Guard,
    pub limits: Limits,
    pub full_disks: FullDisks,
    /// Without it, the metrics show nothing of disks.
    pub home: Option<PathBuf>,
}

impl Setting {
    pub fn new(guard: Guard) -> Self {
        Self { guard, limits: Limits::default(), full_disks: FullDisks::default(), home: None }
    }
}

/// Serves the API of `nodes`, each of whose applications is a [`KvStore`](crate::kv::KvStore).
///
/// Once `shutdown` resolves, requests under way get two seconds to finish. All connections are
/// closed when this returns.
pub async fn serve(
    listener: TcpListener,
    nodes: Nodes,
    options: HttpOptions,
    shutdown: impl Future<Output = ()>,
) {
    let guard = Guard::new(options.token.as_deref());
    serve_within(Setting::new(guard), listener, nodes, options, shutdown).await;
}

/// As [`serve`], with `setting` in place of the token in `options`.
pub(crate) async fn serve_within(
    Setting { guard, limits, full_disks, home }: Setting,
    listener: TcpListener,
    nodes: Nodes,
    options: HttpOptions,
    shutdown: impl Future<Output = ()>,
) {
    let shortage = Shortage::default();
    let bodies = Bodies::new(options.max_body_bytes, &limits, shortage.clone());
    let api = Api {
        nodes,
        readers: options.readers,
        process: options.process,
        full_disks,
        home,
        requests: Requests::new(),
        bodies,
        operations: Operations::new(limits.answer_time),
        backups: Semaphore::new(limits.backups).into(),
        answer_time: limits.answer_time,
    };
    let routes = Arc::new(Routes::new(api, guard.clone(), limits.connections));
    let places = Budget::new(limits.connections, shortage.clone());
    let (stop, stopping) = watch::channel(());
    let mut connections = JoinSet::new();
    let mut shutdown = pin!(shutdown);
    loop {
        let has_room = connections.len() < limits.connections + limits.refusals;
        let accepted = tokio::select! {
            () = &mut shutdown => break,
            Some(_) = connections.join_next() => continue,
            accepted = listener.accept(), if has_room => accepted,
        };
        let (stream, peer) = match accepted {
            Ok(accepted) => accepted,
            Err(error) => {
                // Most likely out of descriptors, which trying again at once would not mend.
                tracing::warn!(event = "http_accept_failed", %error, "cannot accept a connection");
                sleep(Duration::from_millis(250)).await;
                continue;
            }
        };
        let (is_admitted, routes, places) =
            (guard.admits(peer.ip()), routes.clone(), places.clone());
        let (shortage, stopping) = (shortage.clone(), stopping.clone());
        connections.spawn(async move {
            let place = if is_admitted { places.take(1).await } else { None };
            // One that is only to be refused must not keep the next from being accepted.
            let brief = Limits { transfer_time: limits.stall_time, ..limits };
            let (refusal, limits): (Option<Refusal>, _) = match place {
                Some(_) => (None, limits),
                None if is_admitted => (Some(|| ApiError::TooManyConnections), brief),
                None => (Some(|| ApiError::NotLoopback), brief),
            };
            let conversation = converse(stream, &routes, refusal, limits, stopping);
            shortage.watch(limits.stall_time, conversation).await;
            drop(place);
        });
    }
    drop((listener, stop));
    let finished = async { while connections.join_next().await.is_some() {} };
    if timeout(limits.closing_time, finished).await.is_err() {
        connections.shutdown().await;
    }
}

/// Serves one connection. Its errors are the client's to see, and not worth a line in the log.
async fn converse(
    mut stream: TcpStream,
    routes: &Routes,
    refusal: Option<Refusal>,
    limits: Limits,
    mut stopping: watch::Receiver<()>,
) {
    if stream.set_nodelay(true).is_err() {
        return;
    }
    {
        let service = service_fn(|request: hyper::Request<_>| async move {
            Ok::<_, Infallible>(routes.answer(request.map(Body::new), refusal).await)
        });
        let io = TokioIo::new(WriteDeadline::new(&mut stream, limits.transfer_time));
        let mut connection = pin!(
            http1::Builder::new()
                .timer(TokioTimer::new())
                .header_read_timeout(limits.transfer_time)
                // A client may shut its side once it has sent its request.
                .half_close(true)
                .max_buf_size(limits.buffer_bytes)
                .serve_connection(io, service)
        );
        tokio::select! {
            _ = &mut connection => {}
            _ = stopping.changed() => {
                connection.as_mut().graceful_shutdown();
                let _ = connection.await;
                return;
            }
        }
    }
    // Closing with a refused body unread would reset the connection, and a client that is still
    // sending would never see why.
    let drain = async {
        stream.shutdown().await?;
        tokio::io::copy(&mut stream, &mut tokio::io::sink()).await
    };
    let _ = timeout(limits.closing_time, drain).await;
}
