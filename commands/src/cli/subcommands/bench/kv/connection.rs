//! One client of the key-value store, with one request under way at a time.

use std::io::{self, ErrorKind, Write};
use std::net::SocketAddr;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::cli::subcommands::bench::committee::Target;
use crate::cli::subcommands::bench::response::Response;
use crate::cli::support::failure::{Attempt, Result};

/// Far more than the longest value of a benchmark.
const ANSWER_BYTES: usize = 2 << 20;

pub struct Connection {
    pub address: SocketAddr,
    stream: Option<TcpStream>,
    /// All that comes between the key and the body's length.
    head: String,
    buffer: Vec<u8>,
}

impl Connection {
    pub fn new(target: &Target) -> Self {
        Self { address: target.address, stream: None, head: target.head(), buffer: Vec::new() }
    }

    /// Puts `value` or, given none, gets the key.
    pub async fn ask(&mut self, key: u64, value: Option<&[u8]>) -> Result<Response> {
        match self.exchange(key, value).await {
            Ok(response) => Ok(response),
            failure => failure.to(format!("ask {}", self.address)),
        }
    }

    async fn exchange(&mut self, key: u64, value: Option<&[u8]>) -> io::Result<Response> {
        let mut stream = match self.stream.take() {
            Some(stream) => stream,
            None => {
                let stream = TcpStream::connect(self.address).await?;
                stream.set_nodelay(true)?;
                stream
            }
        };
        let (method, body) = value.map_or(("GET", &[][..]), |value| ("PUT", value));
        let (buffer, head) = (&mut self.buffer, &self.head);
        buffer.clear();
        write!(buffer, "{method} /v1/kv/{key:016x}{head}{}\r\n\r\n", body.len())?;
        buffer.extend_from_slice(body);
        stream.write_all(buffer).await?;
        buffer.clear();
        loop {
            buffer.reserve(4096);
            if stream.read_buf(buffer).await? == 0 || buffer.len() > ANSWER_BYTES {
                return Err(ErrorKind::UnexpectedEof.into());
            }
            if let Some(response) = Response::parse(buffer)? {
                self.stream = response.is_reusable.then_some(stream);
                return Ok(response);
            }
        }
    }
}
