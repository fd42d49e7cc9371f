//! Carries payments between shards. Each validator keeps asking the other shards' validators for
//! what its own state lacks. So a lost message needs no timer or record: it is just asked for again.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use borsh::{BorshDeserialize, BorshSerialize};
use rota::{Epoch, Messenger, PublicKey, Shard};
use tokio::task::JoinSet;

use crate::service::Service;
use crate::transaction::{Delivery, Request};

const ASK_EVERY: Duration = Duration::from_millis(250);
/// The most messages that are handled at once. More are dropped.
const AT_ONCE: usize = 64;

#[derive(BorshSerialize, BorshDeserialize)]
enum Note {
    Want { from: Shard, to: Shard, received: u64, since: Epoch },
    Have(Delivery),
}

pub struct Relay {
    pub messenger: Messenger,
    pub services: BTreeMap<Shard, Service>,
    pub mischief: Mischief,
}

/// Loses and repeats deliveries on request, to show that neither does harm.
#[derive(Default)]
pub struct Mischief {
    /// How often each of the next deliveries arrives, round and round. If it is empty, once.
    pub copies: Mutex<Vec<u8>>,
    pub lost: AtomicU64,
    /// The deliveries that were ordered and then refused.
    pub in_vain: AtomicU64,
}

impl Mischief {
    fn next_copies(&self) -> u8 {
        let mut copies = self.copies.lock().expect("nothing panics under this lock");
        let Some(&next) = copies.first() else { return 1 };
        copies.rotate_left(1);
        self.lost.fetch_add((next == 0).into(), Relaxed);
        next
    }
}

impl Relay {
    pub async fn ask(self: Arc<Self>) {
        let mut contacts = BTreeMap::new();
        for turn in 0.. {
            for (&to, service) in &self.services {
                for (&from, source) in &service.ledger.latest().state.neighbours {
                    let (received, since) = (source.received, source.trusted.epoch());
                    if contacts.get(&from).is_none_or(|known| *known < since) {
                        contacts.insert(from, since);
                        self.messenger.add_contacts(&source.trusted);
                    }
                    // In turn, since any one of them may be down or faulty.
                    let validators = &source.trusted.spec().validators;
                    let asked = &validators[turn % validators.len()].key;
                    self.send(asked, &Note::Want { from, to, received, since });
                }
            }
            tokio::time::sleep(ASK_EVERY).await;
        }
    }

    pub async fn listen(self: Arc<Self>) {
        let mut tasks = JoinSet::new();
        while let Some(message) = self.messenger.receive().await {
            while tasks.try_join_next().is_some() {}
            match borsh::from_slice(&message.bytes) {
                Ok(Note::Want { from, to, received, since }) if tasks.len() < AT_ONCE => {
                    let Some(service) = self.services.get(&from).cloned() else { continue };
                    let relay = self.clone();
                    tasks.spawn(async move {
                        if let Some(delivery) = service.delivery(to, received, since).await {
                            relay.send(&message.from, &Note::Have(delivery));
                        }
                    });
                }
                Ok(Note::Have(delivery)) if tasks.len() < AT_ONCE => {
                    for _ in 0..self.mischief.next_copies() {
                        tasks.spawn(self.clone().submit(delivery.clone()));
                    }
                }
                _ => {}
            }
        }
    }

    /// The sender is not trusted. The gate keeps what is false or old off the chain.
    async fn submit(self: Arc<Self>, delivery: Delivery) {
        let Some(service) = self.services.get(&delivery.page.to) else { return };
        if let Ok(Some(_)) = service.submit(&Request::Credit(delivery)).await {
            self.mischief.in_vain.fetch_add(1, Relaxed);
        }
    }

    fn send(&self, to: &PublicKey, note: &Note) {
        // One that cannot be sent is as good as lost on the way.
        self.messenger.send(to, borsh::to_vec(note).expect("a Vec takes any bytes")).ok();
    }
}
