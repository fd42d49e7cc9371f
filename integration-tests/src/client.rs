//! A client of one node's HTTP API.

use std::fmt;
use std::net::SocketAddr;
use std::time::Duration;

use rota::config::HttpConfig;
use rota::http::json::{Block, Committed, Status};
use serde::de::DeserializeOwned;
use ureq::Agent;
use ureq::http::Request;

use crate::{PATIENCE, wait_for, wait_until};

/// Its methods that return no `Result` expect the node to be running.
#[derive(Clone)]
pub struct Client {
    agent: Agent,
    address: SocketAddr,
    token: Option<String>,
}

/// What a node answered.
pub struct Answer {
    /// The HTTP status.
    pub status: u16,
    /// The body.
    pub body: Vec<u8>,
}

impl Client {
    pub(crate) fn new(config: &HttpConfig) -> Self {
        let token = config.token.as_ref().map(|token| token.reveal().into());
        Self { agent: agent(PATIENCE), address: config.listen, token }
    }

    /// A client of the same node that gives up on a request after `timeout`.
    pub fn impatient(&self, timeout: Duration) -> Self {
        Self { agent: agent(timeout), ..self.clone() }
    }

    /// Sends one request for `/v1/{path}`.
    pub fn send(
        &self,
        method: &str,
        path: &str,
        headers: &[(&str, &str)],
        body: &[u8],
    ) -> Result<Answer, ureq::Error> {
        let uri = format!("http://{}/v1/{path}", self.address);
        let mut request = Request::builder().method(method).uri(uri);
        for (name, value) in headers {
            request = request.header(*name, *value);
        }
        if let Some(token) = &self.token {
            request = request.header("authorization", format!("Bearer {token}"));
        }
        let mut response = self.agent.run(request.body(body)?)?;
        Ok(Answer { status: response.status().as_u16(), body: response.body_mut().read_to_vec()? })
    }

    /// Sends a request that is safe to repeat, for as long as the answer is 504.
    #[track_caller]
    pub fn insist(
        &self,
        method: &str,
        path: &str,
        headers: &[(&str, &str)],
        body: &[u8],
    ) -> Answer {
        wait_for(&format!("{method} {path} at {}", self.address), || {
            Some(self.send(method, path, headers, body).unwrap()).filter(|it| it.status != 504)
        })
    }

    /// Writes a value, and gives the height of its block.
    #[track_caller]
    pub fn put(&self, key: &str, value: &[u8]) -> u64 {
        self.insist("PUT", &format!("kv/{key}"), &[], value).json::<Committed>().height
    }

    /// Reads a value.
    #[track_caller]
    pub fn get(&self, key: &str) -> Option<Vec<u8>> {
        let answer = self.insist("GET", &format!("kv/{key}"), &[], &[]);
        assert!(matches!(answer.status, 200 | 404), "GET {key}: {answer:?}");
        (answer.status == 200).then_some(answer.body)
    }

    /// Orders a megabyte that the key-value store does not keep, and gives the height of its block.
    #[track_caller]
    pub fn order_megabyte(&self) -> u64 {
        let mut body = [1u32, 1_000_000].map(u32::to_le_bytes).concat();
        body.append(&mut vec![7; 1_000_000]);
        self.insist("POST", "transactions", &[], &body).json::<Committed>().height
    }

    /// The node's view of its committee.
    #[track_caller]
    pub fn status(&self) -> Status {
        self.insist("GET", "status", &[], &[]).json()
    }

    /// A committed block.
    #[track_caller]
    pub fn block(&self, height: u64) -> Block {
        self.insist("GET", &format!("blocks/{height}"), &[], &[]).json()
    }

    /// The blocks that it has committed above `height`.
    pub fn blocks_above(&self, height: u64) -> Vec<Block> {
        (height + 1..=self.status().height).map(|height| self.block(height)).collect()
    }

    /// Waits until it has applied the block at `height`.
    #[track_caller]
    pub fn wait_for_height(&self, height: u64) {
        let what = format!("height {height} at {}", self.address);
        wait_until(&what, || self.status().applied >= height);
    }

    /// Waits until it has applied `count` blocks more than it has committed now.
    #[track_caller]
    pub fn wait_for_blocks(&self, count: u64) {
        self.wait_for_height(self.status().height + count);
    }

    /// The validators that it holds to be suspended.
    pub fn suspended(&self) -> Vec<usize> {
        let validators = self.status().validators;
        (0..validators.len()).filter(|index| validators[*index].suspended).collect()
    }
}

fn agent(timeout: Duration) -> Agent {
    let config = Agent::config_builder().proxy(None).http_status_as_error(false);
    config.timeout_global(Some(timeout)).build().into()
}

impl Answer {
    /// The body of an answer that must be a 200.
    #[track_caller]
    pub fn json<T: DeserializeOwned>(&self) -> T {
        assert_eq!(self.status, 200, "{self:?}");
        serde_json::from_slice(&self.body).unwrap()
    }
}

impl fmt::Debug for Answer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {:.300}", self.status, String::from_utf8_lossy(&self.body))
    }
}
