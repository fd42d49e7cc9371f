//! `If-Match` and `If-None-Match`, as in section 13.1 of RFC 9110.

use axum::http::HeaderMap;
use hex::FromHex;
use rota_engine::Digest;

use super::error::ApiError;
use super::request::{bad, unquote};
use crate::kv::{Condition, EtagLists, MAX_ETAGS};

pub struct Preconditions {
    if_match: Option<Tags>,
    if_none_match: Option<Tags>,
}

/// What one of the headers names. Tags that this store cannot have given are left out.
enum Tags {
    Any,
    Listed(Vec<Digest>),
}

impl Preconditions {
    pub fn read(headers: &HeaderMap) -> Result<Self, ApiError> {
        Ok(Self {
            if_match: Tags::read(headers, "If-Match", false)?,
            if_none_match: Tags::read(headers, "If-None-Match", true)?,
        })
    }

    /// Whether `If-Match` lets a read of the value with this hash go on.
    pub fn allow(&self, current: Digest) -> bool {
        self.if_match.as_ref().is_none_or(|tags| tags.include(current))
    }

    /// Whether `If-None-Match` says that the client has the value with this hash.
    pub fn is_known(&self, current: Digest) -> bool {
        self.if_none_match.as_ref().is_some_and(|tags| tags.include(current))
    }

    /// What a write must carry. The lists are empty wherever a [`Condition`] says it all.
    pub fn for_write(self) -> Result<(Condition, EtagLists), ApiError> {
        let (condition, any_of) = match self.if_match {
            None => (Condition::Always, None),
            Some(Tags::Any) => (Condition::Present, None),
            Some(Tags::Listed(tags)) => match tags[..] {
                [] => return Err(ApiError::ForeignTag),
                [only] => (Condition::Matches(only), None),
                _ => (Condition::Present, Some(tags)),
            },
        };
        Ok(match (self.if_none_match, condition) {
            (None, _) => (condition, EtagLists { any_of, none_of: Vec::new() }),
            (Some(Tags::Listed(none_of)), _) => (condition, EtagLists { any_of, none_of }),
            (Some(Tags::Any), Condition::Always) => (Condition::Absent, EtagLists::default()),
            // The key would have to have a value, and none.
            (Some(Tags::Any), _) => {
                (Condition::Absent, EtagLists { any_of: Some(Vec::new()), none_of: Vec::new() })
            }
        })
    }
}

impl Tags {
    fn read(headers: &HeaderMap, name: &str, takes_weak: bool) -> Result<Option<Self>, ApiError> {
        if !headers.contains_key(name) {
            return Ok(None);
        }
        let members = headers.get_all(name).iter().flat_map(|line| members(line.as_bytes()));
        let members: Vec<_> = members.take(MAX_ETAGS + 1).collect();
        if members == [b"*"] {
            return Ok(Some(Self::Any));
        }
        // An empty one is most likely a shell variable that was never set.
        if !(1..=MAX_ETAGS).contains(&members.len()) || members.contains(&&b"*"[..]) {
            return Err(bad(format!("{name} takes 1 to {MAX_ETAGS} ETags, or `*`")));
        }
        let hashes = members.into_iter().filter_map(|tag| {
            let tag = tag.strip_prefix(b"W/").filter(|_| takes_weak).unwrap_or(tag);
            FromHex::from_hex(unquote(tag)).ok().map(Digest)
        });
        Ok(Some(Self::Listed(hashes.collect())))
    }

    fn include(&self, digest: Digest) -> bool {
        match self {
            Self::Any => true,
            Self::Listed(tags) => tags.contains(&digest),
        }
    }
}

/// The members of a list. A comma within quotes belongs to its tag.
fn members(line: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut is_quoted = false;
    let parts = line.split(move |byte| {
        is_quoted ^= *byte == b'"';
        *byte == b',' && !is_quoted
    });
    parts.map(<[u8]>::trim_ascii).filter(|member| !member.is_empty())
}
