//! Looks up a peer's host names, and falls back on their last addresses.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::time::Duration;

use futures_util::future::{BoxFuture, join_all};
use tokio::net::lookup_host;
use tokio::time::timeout;

use crate::quic::socket::canonical;
use crate::wire::failure::Failure;

const LOOKUP_TIMEOUT: Duration = Duration::from_secs(2);
/// A slower answer is used by the next dial.
const LOOKUP_TIMEOUT_IF_KNOWN: Duration = Duration::from_millis(250);

type Lookup = BoxFuture<'static, io::Result<Vec<SocketAddr>>>;

pub(crate) struct Resolver {
    local: SocketAddr,
    look_up: Box<dyn Fn(String) -> Lookup + Send + Sync>,
    names: BTreeMap<String, Name>,
}

#[derive(Default)]
struct Name {
    found: Vec<SocketAddr>,
    /// The system's lookup cannot be cancelled and holds a thread, so no second one is started.
    lookup: Option<Lookup>,
}

impl Resolver {
    /// For a node that listens on `local`.
    pub fn new(local: SocketAddr) -> Self {
        let look_up = |name| Box::pin(async { Ok(lookup_host(name).await?.collect()) }) as Lookup;
        Self { local, look_up: Box::new(look_up), names: BTreeMap::new() }
    }

    /// All that `addresses` stand for, and why one of them could not be looked up. Cancel-safe.
    pub async fn resolve(
        &mut self,
        addresses: &BTreeSet<String>,
    ) -> (BTreeSet<SocketAddr>, Option<Failure>) {
        self.names.retain(|address, _| addresses.contains(address));
        for address in addresses {
            let name = self.names.entry(address.clone()).or_default();
            name.lookup.get_or_insert_with(|| (self.look_up)(address.clone()));
        }
        let lookups =
            self.names.iter_mut().map(|(address, name)| name.refresh(address, self.local));
        let failure = join_all(lookups).await.into_iter().find_map(Result::err);
        (self.names.values().flat_map(|name| &name.found).copied().collect(), failure)
    }
}

impl Name {
    async fn refresh(&mut self, address: &str, local: SocketAddr) -> Result<(), Failure> {
        let Some(lookup) = &mut self.lookup else { return Ok(()) };
        let unresolved = |error| Failure::Unresolved(address.into(), error);
        let limit = if self.found.is_empty() { LOOKUP_TIMEOUT } else { LOOKUP_TIMEOUT_IF_KNOWN };
        let found =
            timeout(limit, lookup).await.map_err(|_| unresolved(ErrorKind::TimedOut.into()))?;
        self.lookup = None;
        let both_versions = local.is_ipv6() && local.ip().is_unspecified();
        let usable: Vec<_> = (found.map_err(unresolved)?.into_iter().map(canonical))
            .filter(|target| both_versions || target.is_ipv4() == canonical(local).is_ipv4())
            .collect();
        if usable.is_empty() {
            return Err(Failure::WrongFamily(address.into(), local));
        }
        self.found = usable;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Mutex;

    use tokio::time::sleep;

    use super::*;

    /// Its lookups take these seconds and give these ports, in turn. One more would panic.
    fn resolver(answers: Vec<(u64, Option<u16>)>) -> Resolver {
        let answers = Mutex::new(answers.into_iter());
        let look_up = move |_| {
            let (seconds, port) = answers.lock().unwrap().next().expect("one lookup too many");
            Box::pin(async move {
                sleep(Duration::from_secs(seconds)).await;
                Ok(vec![SocketAddr::new([127, 0, 0, 1].into(), port.ok_or(ErrorKind::NotFound)?)])
            }) as Lookup
        };
        Resolver { look_up: Box::new(look_up), ..Resolver::new(([127, 0, 0, 1], 1).into()) }
    }

    async fn ports(resolver: &mut Resolver, address: &str) -> (Vec<u16>, bool) {
        let (found, failure) = resolver.resolve(&[address.to_string()].into()).await;
        (found.iter().map(SocketAddr::port).collect(), failure.is_some())
    }

    #[tokio::test(start_paused = true)]
    async fn the_last_addresses_outlast_a_failed_lookup_but_not_a_new_answer_or_name() {
        let resolver = &mut resolver(vec![(0, Some(7)), (0, None), (0, Some(8)), (0, None)]);
        assert_eq!(ports(resolver, "a").await, (vec![7], false));
        assert_eq!(ports(resolver, "a").await, (vec![7], true));
        assert_eq!(ports(resolver, "a").await, (vec![8], false));
        assert_eq!(ports(resolver, "b").await, (vec![], true));
    }

    #[tokio::test(start_paused = true)]
    async fn a_slow_lookup_holds_up_no_dial_and_is_not_started_twice() {
        let resolver = &mut resolver(vec![(3, Some(7)), (30, Some(8))]);
        assert_eq!(ports(resolver, "a").await, (vec![], true));
        assert_eq!(ports(resolver, "a").await, (vec![7], false));
        for _ in 0..10 {
            assert_eq!(ports(resolver, "a").await, (vec![7], true));
        }
        sleep(Duration::from_secs(30)).await;
        assert_eq!(ports(resolver, "a").await, (vec![8], false));
    }
}
