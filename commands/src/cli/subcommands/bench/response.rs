//! A node's answer, from its bytes.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;

use crate::cli::support::client::ClientError;
use crate::http::json;

pub struct Response {
    pub status: u16,
    pub body: Vec<u8>,
    pub is_reusable: bool,
}

impl Response {
    /// Gives nothing until `bytes` hold all of it.
    pub fn parse(bytes: &[u8]) -> io::Result<Option<Self>> {
        let mut headers = [httparse::EMPTY_HEADER; 32];
        let mut response = httparse::Response::new(&mut headers);
        let parsed = response.parse(bytes).map_err(io::Error::other)?;
        let httparse::Status::Complete(head) = parsed else { return Ok(None) };
        let header = |name: &str| {
            let found = response.headers.iter().find(|one| one.name.eq_ignore_ascii_case(name))?;
            str::from_utf8(found.value).ok()
        };
        let length = header("content-length").and_then(|text| text.parse::<usize>().ok());
        let body = bytes[head..].get(..length.ok_or(ErrorKind::InvalidData)?);
        Ok(body.map(|body| Self {
            status: response.code.unwrap_or_default(),
            body: body.into(),
            is_reusable: header("connection") != Some("close"),
        }))
    }

    /// What the node at `address` has against the request.
    pub fn refusal(&self, address: SocketAddr) -> ClientError {
        match serde_json::from_slice::<json::Failure>(&self.body) {
            Ok(failure) => {
                ClientError::Refused { address, status: self.status, reason: failure.error }
            }
            Err(_) => ClientError::Malformed { address },
        }
    }
}
