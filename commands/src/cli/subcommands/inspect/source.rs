//! A chain, read from its store or, while a node holds that, from the node.

use serde::Serialize;
use ureq::http::Method;

use super::error::InspectError;
use crate::cli::support::client::Client;
use crate::cli::support::failure::Result;
use crate::cli::support::home;
use crate::config::{NodeConfig, ShardConfig};
use crate::http::json::{Block, Status};
use crate::http::monitor::{HISTORY_PAGE, History};
use crate::inspect::StoredChain;
use crate::{DataDir, DiskStore, Height, StorageError};

#[derive(Serialize)]
pub struct Row {
    pub suspended: bool,
    /// Those that count towards a suspension.
    pub misses: u32,
    pub votes_owed: u32,
    pub debt: u32,
}

impl Row {
    /// While it is suspended, `missed` counts down the votes that it owes (L3).
    pub fn new(suspended: bool, missed: u32, debt: u32) -> Self {
        let (misses, votes_owed) = if suspended { (0, missed) } else { (missed, 0) };
        Self { suspended, misses, votes_owed, debt }
    }
}

pub enum Source {
    Running(Box<(Client, Status)>),
    Stopped(Box<StoredChain<DiskStore>>),
}

impl Source {
    pub fn open(config: &NodeConfig, shard: &ShardConfig) -> Result<Self> {
        let store = match DiskStore::open_read_only(&DataDir::store_path(&shard.data)) {
            Err(StorageError::Locked { .. }) => {
                return Ok(Self::Running(Box::new(home::connect(config, shard)?)));
            }
            store => store.map_err(InspectError::from)?,
        };
        let chain = StoredChain::open(store, &shard.committee).map_err(InspectError::from)?;
        Ok(Self::Stopped(Box::new(chain)))
    }

    pub fn height(&self) -> u64 {
        match self {
            Self::Running(node) => node.1.height,
            Self::Stopped(chain) => chain.height().0,
        }
    }

    pub fn oldest(&self) -> u64 {
        match self {
            Self::Running(node) => node.1.oldest,
            Self::Stopped(chain) => chain.oldest().0,
        }
    }

    pub fn block(&self, height: u64) -> Result<Block> {
        match self {
            Self::Running(node) => Ok(node.0.block(height)?),
            Self::Stopped(chain) => {
                let block = chain.block(Height(height)).map_err(InspectError::from)?;
                let block =
                    block.and_then(|one| Some(Block::new(&one, chain.committee_of(one.epoch)?)));
                Ok(block.ok_or(InspectError::NoBlock(height))?)
            }
        }
    }

    pub fn history(&self, from: u64) -> Result<History> {
        match self {
            Self::Running(node) => Ok(node.0.ask(Method::GET, &format!("history/{from}"), &[])?),
            Self::Stopped(chain) => {
                let history = chain.history(Height(from), HISTORY_PAGE).and_then(|page| {
                    History::new(&page, |epoch| chain.committee_of(epoch).cloned())
                });
                Ok(history.map_err(InspectError::from)?)
            }
        }
    }

    /// Each member's name and row, in committee order.
    pub fn standings(&self) -> Vec<(String, Row)> {
        match self {
            Self::Running(node) => (node.1.validators.iter())
                .map(|one| (one.name.clone(), Row::new(one.suspended, one.missed, one.debt)))
                .collect(),
            Self::Stopped(chain) => (chain.committee().spec().validators.iter())
                .zip(chain.standings())
                .map(|(one, row)| (one.name.clone(), Row::new(row.suspended, row.missed, row.debt)))
                .collect(),
        }
    }
}
