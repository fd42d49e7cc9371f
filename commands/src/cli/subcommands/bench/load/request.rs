//! One `POST /v1/transactions` on a socket that never blocks.

use std::io::{self, ErrorKind, IoSlice, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::ops::Range;

use rustix::event::{PollFd, PollFlags};
use rustix::io::Errno;
use rustix::net::{AddressFamily, SocketType};

use super::payload::Payload;
use crate::cli::subcommands::bench::committee::Target;
use crate::cli::subcommands::bench::response::Response;

/// Far more than any answer of the API.
const ANSWER_BYTES: usize = 4096;

pub struct Request<'a> {
    pub node: usize,
    pub numbers: Range<u64>,
    pub stream: TcpStream,
    /// What is still to be written.
    head: Vec<u8>,
    body: &'a [u8],
    answer: Vec<u8>,
}

/// Returns before the handshake ends.
pub fn connect(address: SocketAddr) -> io::Result<TcpStream> {
    let family = if address.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
    let stream = TcpStream::from(rustix::net::socket(family, SocketType::STREAM, None)?);
    // A restarted validator would otherwise inherit it.
    rustix::io::fcntl_setfd(&stream, rustix::io::FdFlags::CLOEXEC)?;
    stream.set_nonblocking(true)?;
    stream.set_nodelay(true)?;
    match rustix::net::connect(&stream, &address) {
        Ok(()) | Err(Errno::INPROGRESS) => Ok(stream),
        Err(error) => Err(error.into()),
    }
}

impl<'a> Request<'a> {
    pub fn new(
        node: usize,
        target: &Target,
        stream: TcpStream,
        numbers: Range<u64>,
        payload: &'a Payload,
    ) -> Self {
        let count = numbers.end - numbers.start;
        let body = payload.slice(numbers.start, count);
        let head = format!("POST /v1/transactions{}{}\r\n\r\n", target.head(), body.len() + 4);
        let head = [head.as_bytes(), &(count as u32).to_le_bytes()].concat();
        Self { node, numbers, stream, head, body, answer: Vec::new() }
    }

    pub fn interest(&self) -> PollFd<'_> {
        PollFd::new(&self.stream, if self.body.is_empty() { PollFlags::IN } else { PollFlags::OUT })
    }

    /// Writes or reads once, and gives the response if that completed it. A node that refuses a
    /// request early still drains its body, so nothing is read until all is written.
    pub fn advance(&mut self) -> io::Result<Option<Response>> {
        match if self.body.is_empty() { self.read() } else { self.write().map(|()| None) } {
            Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(None),
            outcome => outcome,
        }
    }

    fn write(&mut self) -> io::Result<()> {
        let written = self.stream.write_vectored(&[&self.head, self.body].map(IoSlice::new))?;
        let of_head = self.head.drain(..written.min(self.head.len())).len();
        self.body = &self.body[written - of_head..];
        Ok(())
    }

    fn read(&mut self) -> io::Result<Option<Response>> {
        let mut buffer = [0; ANSWER_BYTES];
        match self.stream.read(&mut buffer[..ANSWER_BYTES - self.answer.len()])? {
            0 => return Err(ErrorKind::UnexpectedEof.into()),
            length => self.answer.extend_from_slice(&buffer[..length]),
        }
        Response::parse(&self.answer)
    }
}
