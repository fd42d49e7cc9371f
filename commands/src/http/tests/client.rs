//! A client that sends exactly the bytes that it is given.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use serde::de::DeserializeOwned;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::{PATIENCE, json};

pub struct Client(BufReader<TcpStream>);

impl Client {
    pub async fn connect(address: SocketAddr) -> Self {
        Self(BufReader::new(TcpStream::connect(address).await.unwrap()))
    }

    pub async fn send(&mut self, bytes: impl AsRef<[u8]>) {
        self.0.write_all(bytes.as_ref()).await.unwrap();
    }

    pub async fn half_close(&mut self) {
        self.0.shutdown().await.unwrap();
    }

    pub async fn ask(&mut self, line: &str, headers: &[&str], body: &[u8]) -> Answer {
        let mut head = format!("{line} HTTP/1.1\r\nContent-Length: {}\r\n", body.len());
        if !headers.iter().any(|header| header.starts_with("Host:")) {
            head += "Host: 127.0.0.1:7000\r\n";
        }
        head.extend(headers.iter().flat_map(|header| [header, "\r\n"]));
        self.send([head.as_bytes(), b"\r\n", body].concat()).await;
        self.answer().await
    }

    pub async fn answer(&mut self) -> Answer {
        let status = self.line().await.split(' ').nth(1).expect("no answer").parse().unwrap();
        let mut headers = BTreeMap::new();
        while let Some((name, value)) = self.line().await.trim_end().split_once(": ") {
            headers.insert(name.to_owned(), value.to_owned());
        }
        let mut body = vec![0; headers.get("content-length").map_or(0, |n| n.parse().unwrap())];
        timeout(PATIENCE, self.0.read_exact(&mut body)).await.unwrap().unwrap();
        Answer { status, headers, body }
    }

    /// All that comes until the server closes the connection.
    pub async fn rest(&mut self) -> String {
        let mut text = String::new();
        timeout(PATIENCE, self.0.read_to_string(&mut text)).await.unwrap().unwrap();
        text
    }

    pub async fn is_closed(&mut self) -> bool {
        self.line().await.is_empty()
    }

    async fn line(&mut self) -> String {
        let mut line = String::new();
        timeout(PATIENCE, self.0.read_line(&mut line)).await.unwrap().unwrap();
        line
    }
}

#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    pub headers: BTreeMap<String, String>,
    pub body: Vec<u8>,
}

impl Answer {
    #[track_caller]
    pub fn ok(&self) -> &[u8] {
        assert_eq!(self.status, 200, "{}", String::from_utf8_lossy(&self.body));
        &self.body
    }

    #[track_caller]
    pub fn json<T: DeserializeOwned>(&self) -> T {
        serde_json::from_slice(self.ok()).unwrap()
    }

    #[track_caller]
    pub fn height(&self) -> u64 {
        self.json::<json::Committed>().height
    }

    /// Checks that this is a JSON error with `status`, whose text has `cause` in it.
    #[track_caller]
    pub fn fails(&self, status: u16, cause: &str) {
        assert_eq!(self.status, status, "{}", String::from_utf8_lossy(&self.body));
        assert_eq!(self.headers["content-type"], "application/json");
        let failure: json::Failure = serde_json::from_slice(&self.body).unwrap();
        assert!(failure.error.contains(cause), "{failure:?}");
    }
}
