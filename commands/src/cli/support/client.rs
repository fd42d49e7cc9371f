//! A blocking client of one node's HTTP API.

use std::io::Read;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use serde::de::DeserializeOwned;
use ureq::http::{Method, Request};
use ureq::{Agent, Body};

use crate::config::Token;
use crate::http::json::{Block, Committed, CurrentCommittee, Failure, Status};
use crate::kv::Approval;

/// A node answers within 10 s, if only to say that the outcome is unknown.
const TIMEOUT: Duration = Duration::from_secs(15);

#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    #[error("no answer from the node at {address} ({error}): is it running?")]
    Unreachable { address: SocketAddr, error: ureq::Error },
    #[error("the node at {address} answered {status}: {reason}")]
    Refused { address: SocketAddr, status: u16, reason: String },
    #[error("what answers at {address} is not a Rota node of this version")]
    Malformed { address: SocketAddr },
}

/// Keeps its connection open between requests.
pub struct Client {
    agent: Agent,
    address: SocketAddr,
    token: Option<Token>,
    query: String,
}

impl Client {
    /// A client of the node that listens on `address`, which may be a wildcard.
    pub fn new(mut address: SocketAddr, token: Option<Token>) -> Self {
        match address.ip() {
            IpAddr::V4(Ipv4Addr::UNSPECIFIED) => address.set_ip(Ipv4Addr::LOCALHOST.into()),
            IpAddr::V6(Ipv6Addr::UNSPECIFIED) => address.set_ip(Ipv6Addr::LOCALHOST.into()),
            _ => {}
        }
        // Neither a proxy from the environment nor a redirect may take the token elsewhere.
        let config = Agent::config_builder().proxy(None).max_redirects(0);
        let config = config.http_status_as_error(false);
        Self { agent: config.build().into(), address, token, query: String::new() }
    }

    /// Names `shard` in every request, which a node with several needs.
    pub fn for_shard(self, shard: crate::Shard) -> Self {
        Self { query: format!("?shard={shard}"), ..self }
    }

    pub fn status(&self) -> Result<Status, ClientError> {
        self.decode(&self.send(Method::GET, "status", &[])?)
    }

    pub fn block(&self, height: u64) -> Result<Block, ClientError> {
        self.decode(&self.send(Method::GET, &format!("blocks/{height}"), &[])?)
    }

    pub fn committee(&self) -> Result<(crate::Committee, CurrentCommittee), ClientError> {
        let answer: CurrentCommittee = self.decode(&self.send(Method::GET, "committee", &[])?)?;
        Ok((answer.decode().ok_or(ClientError::Malformed { address: self.address })?, answer))
    }

    pub fn approve(&self, approval: &Approval) -> Result<CurrentCommittee, ClientError> {
        self.decode(&self.send(Method::POST, "committee/approvals", &approval.to_bytes())?)
    }

    /// `key` goes into the path as it is.
    pub fn put(&self, key: &str, value: &[u8]) -> Result<Committed, ClientError> {
        self.decode(&self.send(Method::PUT, &format!("kv/{key}"), value)?)
    }

    /// `key` goes into the path as it is.
    pub fn get(&self, key: &str) -> Result<Vec<u8>, ClientError> {
        self.send(Method::GET, &format!("kv/{key}"), &[])
    }

    /// The JSON answer to a request for `/v1/{path}`.
    pub fn ask<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        body: &[u8],
    ) -> Result<T, ClientError> {
        self.decode(&self.send(method, path, body)?)
    }

    /// The body of a 200 answer to a request for `/v1/{path}`.
    pub fn send(&self, method: Method, path: &str, body: &[u8]) -> Result<Vec<u8>, ClientError> {
        self.read(self.request(method, path, body, Some(TIMEOUT))?)
    }

    /// The same for a GET whose answer may be of any length, and take any time once it has begun.
    pub fn download(&self, path: &str) -> Result<impl Read + use<>, ClientError> {
        Ok(self.request(Method::GET, path, &[], None)?.into_reader())
    }

    fn request(
        &self,
        method: Method,
        path: &str,
        body: &[u8],
        time: Option<Duration>,
    ) -> Result<Body, ClientError> {
        let address = self.address;
        let mut request = Request::builder()
            .method(method)
            .uri(format!("http://{address}/v1/{path}{}", self.query));
        if let Some(token) = &self.token {
            request = request.header("authorization", format!("Bearer {}", token.reveal()));
        }
        let exchange = || -> Result<_, ureq::Error> {
            let request = self.agent.configure_request(request.body(body)?);
            self.agent.run(request.timeout_global(time).build())
        };
        let response = exchange().map_err(|error| ClientError::Unreachable { address, error })?;
        match response.status().as_u16() {
            200 => Ok(response.into_body()),
            status => {
                let reason = self.decode::<Failure>(&self.read(response.into_body())?)?.error;
                Err(ClientError::Refused { address, status, reason })
            }
        }
    }

    fn read(&self, mut body: Body) -> Result<Vec<u8>, ClientError> {
        body.read_to_vec()
            .map_err(|error| ClientError::Unreachable { address: self.address, error })
    }

    fn decode<T: DeserializeOwned>(&self, body: &[u8]) -> Result<T, ClientError> {
        serde_json::from_slice(body).map_err(|_| ClientError::Malformed { address: self.address })
    }
}
