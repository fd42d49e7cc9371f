//! The commands that a running validator takes.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};

use rota::shards::ShardHost;
use rota::{BoxError, PublicKey, Shard, Signer, Timestamp, Transactions, config};
use serde_json::{Value, json};

use crate::application::Shared;
use crate::transaction::*;

const USAGE: &str = "commands: show \
    | transfer KEY_FILE NONCE TO AMOUNT gold|silver \
    | swap KEY_FILE NONCE AMOUNT gold|silver TAKER_KEY_FILE AMOUNT gold|silver EXPIRES_MS \
    | split GOVERNOR_KEY_FILE SHARD FIRST_BYTE LAST_BYTE COMMITTEE_FILE \
    | merge GOVERNOR_KEY_FILE SHARD HEIR | call-off GOVERNOR_KEY_FILE SHARD \
    | handover GOVERNOR_KEY_FILE SHARD COMMITTEE_FILE | submit ACCOUNT HEX_REQUEST...";

/// The book of each shard that this process has started.
#[derive(Clone, Default)]
pub struct Books(Arc<Mutex<BTreeMap<Shard, Shared>>>);

impl Books {
    pub fn lock(&self) -> MutexGuard<'_, BTreeMap<Shard, Shared>> {
        self.0.lock().expect("nothing panics under this lock")
    }
}

pub struct Console {
    pub host: ShardHost,
    pub books: Books,
    pub network: String,
}

fn sum(amount: &str, asset: &str) -> Result<Sum, BoxError> {
    match asset {
        "gold" => Ok(Sum(amount.parse()?, Asset::Gold)),
        "silver" => Ok(Sum(amount.parse()?, Asset::Silver)),
        _ => Err("the assets are gold and silver".into()),
    }
}

impl Console {
    pub async fn obey(&self, line: &str) -> Result<Value, BoxError> {
        let spec = |file| config::read_committee(file).map(|committee| committee.spec().clone());
        let network = &self.network;
        let (shard, request) = match line.split_whitespace().collect::<Vec<_>>()[..] {
            ["show"] => return Ok(self.show()),
            ["transfer", key, nonce, to, amount, asset] => {
                let transfer =
                    Transfer { nonce: nonce.parse()?, to: to.parse()?, sum: sum(amount, asset)? };
                let signed = transfer.sign(network, &config::read_key(key)?)?;
                (self.shard_of(&signed.signer)?, Request::Transfer(signed))
            }
            ["swap", key, nonce, gives, given, taker, takes, taken, expires] => {
                let (key, taker) = (config::read_key(key)?, config::read_key(taker)?);
                let (gives, takes, expires) =
                    (sum(gives, given)?, sum(takes, taken)?, Timestamp(expires.parse()?));
                let swap =
                    Swap { maker: key.public_key(), nonce: nonce.parse()?, gives, takes, expires };
                let signed = swap.sign(network, &taker)?.sign(network, &key)?;
                (self.shard_of(&swap.maker)?, Request::Swap(signed))
            }
            ["split", key, shard, first, last, file] => {
                self.edict(key, shard, Action::Split([first.parse()?, last.parse()?], spec(file)?))?
            }
            ["merge", key, shard, heir] => {
                self.edict(key, shard, Action::MergeInto(Shard(heir.parse()?)))?
            }
            ["call-off", key, shard] => self.edict(key, shard, Action::CallOff)?,
            ["handover", key, shard, file] => {
                self.edict(key, shard, Action::Handover(spec(file)?))?
            }
            ["submit", account, ref requests @ ..] => {
                let requests = requests.iter().map(hex::decode).collect::<Result<_, _>>()?;
                return Ok(self.submit(self.shard_of(&account.parse()?)?, requests).await?.into());
            }
            _ => return Err(USAGE.into()),
        };
        Ok(self.submit(shard, vec![borsh::to_vec(&request)?]).await?.concat().into())
    }

    fn edict(&self, key: &str, shard: &str, action: Action) -> Result<(Shard, Request), BoxError> {
        let shard = Shard(shard.parse()?);
        let book = self.books.lock().get(&shard).cloned().ok_or("that shard is not served here")?;
        let edict = Edict { shard, nonce: book.lock().head.edicts, action };
        Ok((shard, Request::Edict(edict.sign(&self.network, &config::read_key(key)?)?)))
    }

    fn shard_of(&self, account: &PublicKey) -> Result<Shard, BoxError> {
        let books = self.books.lock();
        let own = books.iter().find(|(shard, book)| book.lock().head.owners.of(account) == **shard);
        Ok(*own.ok_or("the account is in no shard that is served here")?.0)
    }

    async fn submit(&self, shard: Shard, requests: Vec<Vec<u8>>) -> Result<Vec<String>, BoxError> {
        let transactions = Transactions::new(requests.iter().map(Vec::as_slice))?;
        let replies = self.host.nodes().get(shard)?.submit(transactions).await?.replies;
        Ok(replies.values().map(|reply| String::from_utf8_lossy(reply).into()).collect())
    }

    /// The open shards that it serves.
    fn show(&self) -> Value {
        let books = self.books.lock().clone();
        let shards = books.iter().filter_map(|(shard, book)| {
            let (committees, book) = (self.host.committees(*shard), book.lock());
            let accounts = book.accounts.iter().map(|(key, account)| {
                (key.to_string(), json!({ "balances": account.balances, "nonce": account.nonce }))
            });
            let shown = json!({
                "epoch": committees.get(shard)?.epoch().0,
                "shards": committees.keys().map(|shard| shard.0).collect::<Vec<_>>(),
                "backlog": self.host.backlog(*shard).values().sum::<u64>(),
                "accounts": accounts.collect::<BTreeMap<_, _>>(),
            });
            Some((shard.to_string(), shown))
        });
        Value::Object(shards.collect())
    }
}
