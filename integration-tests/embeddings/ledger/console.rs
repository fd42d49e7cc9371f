//! The commands that a running validator takes.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};

use rota::shards::ShardHost;
use rota::{
    BoxError, Digest, Policy, PublicKey, Shard, Signer, Timestamp, TransactionStatus, Transactions,
    config,
};
use serde_json::{Value, json};

use crate::application::Shared;
use crate::transaction::*;

const USAGE: &str = "commands: show \
    | transfer KEY_FILE NONCE FEE AMOUNT gold|silver TO \
    | swap KEY_FILE NONCE FEE AMOUNT gold|silver TAKER_KEY_FILE AMOUNT gold|silver EXPIRES_MS \
    | stake KEY_FILE NONCE FEE AMOUNT gold VALIDATOR SECONDS \
    | split GOVERNOR_KEY_FILE SHARD FIRST_BYTE LAST_BYTE COMMITTEE_FILE \
    | merge GOVERNOR_KEY_FILE SHARD HEIR | call-off GOVERNOR_KEY_FILE SHARD \
    | handover GOVERNOR_KEY_FILE SHARD COMMITTEE_FILE \
    | enqueue ACCOUNT HEX_REQUEST... | outcome SHARD ID...";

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
            [
                verb @ ("transfer" | "swap" | "stake"),
                key,
                nonce,
                fee,
                amount,
                asset,
                ref rest @ ..,
            ] => {
                let (key, nonce, gives) =
                    (config::read_key(key)?, nonce.parse()?, sum(amount, asset)?);
                let maker = key.public_key();
                let purpose = match (verb, rest) {
                    ("transfer", [to]) => Purpose::Transfer(to.parse()?),
                    ("stake", [on, seconds]) => Purpose::Stake(on.parse()?, seconds.parse()?),
                    ("swap", [taker, amount, asset, expires]) => {
                        let (takes, expires) = (sum(amount, asset)?, Timestamp(expires.parse()?));
                        let swap = Swap { maker, nonce, gives, takes, expires };
                        Purpose::Swap(swap.sign(network, &config::read_key(taker)?)?)
                    }
                    _ => return Err(USAGE.into()),
                };
                let payment = Payment { nonce, fee: fee.parse()?, sum: gives, purpose };
                (self.shard_of(&maker)?, Request::Payment(payment.sign(network, &key)?))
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
            ["enqueue", account, ref requests @ ..] => {
                return self.enqueue(self.shard_of(&account.parse()?)?, requests).await;
            }
            ["outcome", shard, ref ids @ ..] => {
                return self.outcomes(Shard(shard.parse()?), ids).await;
            }
            _ => return Err(USAGE.into()),
        };
        let transactions = Transactions::new([&borsh::to_vec(&request)?[..]])?;
        let replies = self.host.nodes().get(shard)?.submit(transactions).await?.replies;
        Ok(replies.values().map(|reply| String::from_utf8_lossy(reply)).collect::<String>().into())
    }

    fn book(&self, shard: Shard) -> Result<Shared, BoxError> {
        Ok(self.books.lock().get(&shard).cloned().ok_or("that shard is not served here")?)
    }

    fn edict(&self, key: &str, shard: &str, action: Action) -> Result<(Shard, Request), BoxError> {
        let shard = Shard(shard.parse()?);
        let edict = Edict { shard, nonce: self.book(shard)?.lock().head.edicts, action };
        Ok((shard, Request::Edict(edict.sign(&self.network, &config::read_key(key)?)?)))
    }

    fn shard_of(&self, account: &PublicKey) -> Result<Shard, BoxError> {
        let books = self.books.lock();
        let own = books.iter().find(|(shard, book)| book.lock().head.owners.of(account) == **shard);
        Ok(*own.ok_or("the account is in no shard that is served here")?.0)
    }

    /// Answers once the node has accepted the requests, with the ids to ask any node for.
    async fn enqueue(&self, shard: Shard, requests: &[&str]) -> Result<Value, BoxError> {
        let requests = requests.iter().map(hex::decode).collect::<Result<Vec<_>, _>>()?;
        let (transactions, book) =
            (Transactions::new(requests.iter().map(Vec::as_slice))?, self.book(shard)?);
        let ids: Vec<_> = transactions.iter().map(|one| hex::encode(book.id(one).0)).collect();
        self.host.nodes().get(shard)?.enqueue(transactions).await?;
        Ok(json!({ "shard": shard.0, "ids": ids }))
    }

    /// For each id its reply, or else `pending` or `unknown`.
    async fn outcomes(&self, shard: Shard, ids: &[&str]) -> Result<Value, BoxError> {
        let (node, mut outcomes) = (self.host.nodes().get(shard)?, Vec::<Value>::new());
        for id in ids {
            outcomes.push(
                match node.transaction_status(Digest(hex::FromHex::from_hex(id)?)).await? {
                    TransactionStatus::Applied { reply, .. } => {
                        String::from_utf8_lossy(&reply.unwrap_or_default()).into()
                    }
                    TransactionStatus::Pending => "pending".into(),
                    _ => "unknown".into(),
                },
            );
        }
        Ok(outcomes.into())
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
                "held": book.head.staking.gold(),
                "weights": committees.get(shard)?.spec().validators.iter().map(|it| it.weight.0).collect::<Vec<_>>(),
                "accounts": accounts.collect::<BTreeMap<_, _>>(),
            });
            Some((shard.to_string(), shown))
        });
        Value::Object(shards.collect())
    }
}
