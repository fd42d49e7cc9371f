//! The kinds of value in a config file, each with a message that shows how to write it.

use std::fmt;
use std::net::SocketAddr;
use std::time::Duration;

use rota_engine::PublicKey;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// A setting's value. It displays as TOML; it serializes with sizes as numbers of bytes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Value {
    /// Any text.
    Text(String),
    /// A count.
    Number(u64),
    /// On or off.
    Switch(bool),
    /// A length of time.
    Duration(Duration),
    /// A number of bytes.
    Size(u64),
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Text(text) => toml::Value::from(text.as_str()).fmt(f),
            Self::Number(number) => number.fmt(f),
            Self::Switch(on) => on.fmt(f),
            Self::Duration(time) => write!(f, "\"{}\"", humantime::format_duration(*time)),
            // Exact, since a rounded limit would give another committee id when read back.
            Self::Size(bytes) if bytes % (1 << 20) == 0 => write!(f, "\"{} MiB\"", bytes >> 20),
            Self::Size(bytes) if bytes % (1 << 10) == 0 => write!(f, "\"{} KiB\"", bytes >> 10),
            Self::Size(bytes) => write!(f, "\"{bytes} B\""),
        }
    }
}

impl Serialize for Value {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Text(text) => text.serialize(serializer),
            Self::Number(number) | Self::Size(number) => number.serialize(serializer),
            Self::Switch(on) => on.serialize(serializer),
            Self::Duration(time) => serializer.collect_str(&humantime::format_duration(*time)),
        }
    }
}

/// An unsigned integer.
pub(super) struct Whole<T>(pub T);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Whole<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let max = u64::MAX >> (64 - 8 * size_of::<T>());
        T::deserialize(deserializer).map(Self).map_err(|_| {
            D::Error::custom(format!(
                "must be a whole number without quotes, not negative and at most {max}"
            ))
        })
    }
}

#[derive(Clone, Copy)]
pub(super) struct Time(pub Duration);

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        const DEMAND: &str = r#"must be a duration with a unit, such as "1s" or "500ms""#;
        let text = String::deserialize(deserializer).map_err(|_| D::Error::custom(DEMAND))?;
        // Enough for any nanosecond of a day. humantime panics on a sum that just overflows.
        if text.bytes().filter(u8::is_ascii_digit).count() > 15 {
            return Err(D::Error::custom("has too many digits"));
        }
        humantime::parse_duration(&text).map(Self).map_err(|error| match error {
            humantime::DurationError::NumberOverflow => D::Error::custom(error),
            _ => D::Error::custom(DEMAND),
        })
    }
}

/// A number of bytes. One too large to count reads as `u64::MAX`, which every limit refuses.
pub(super) struct Size(pub u64);

impl<'de> Deserialize<'de> for Size {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bytes = match toml::Value::deserialize(deserializer) {
            Ok(toml::Value::Integer(bytes)) => bytes.try_into().ok(),
            Ok(toml::Value::String(text)) => {
                text.replace(char::is_whitespace, " ").parse().ok().map(|bytesize::ByteSize(n)| n)
            }
            _ => None,
        };
        let demand = r#"must be a size, such as "1 MiB" or "512 KiB", or a number of bytes"#;
        bytes.map(Self).ok_or_else(|| D::Error::custom(demand))
    }
}

pub(super) struct Key(pub PublicKey);

impl<'de> Deserialize<'de> for Key {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let key = String::deserialize(deserializer).ok().and_then(|text| text.trim().parse().ok());
        key.map(Self).ok_or_else(|| D::Error::custom("must be 64 hex digits, in quotes"))
    }
}

/// An address to listen on.
pub(super) struct Listen(pub SocketAddr);

impl<'de> Deserialize<'de> for Listen {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer).unwrap_or_default();
        let address = text.trim().parse::<SocketAddr>().ok().filter(|address| address.port() != 0);
        let demand = "must be an IP address and a port from 1 to 65535, such as \
                      \"127.0.0.1:7000\" or \"[::]:7000\"";
        address.map(Self).ok_or_else(|| D::Error::custom(demand))
    }
}
