//! What a committee's id covers, sent to a peer whose id differs so that it can name the cause.

use borsh::{BorshDeserialize, BorshSerialize};
use rota_engine::{Committee, Limits, PublicKey, Suspension, Weight};

#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub(crate) struct Terms {
    network: String,
    members: Vec<(PublicKey, Weight)>,
    suspension: Suspension,
    limits: Limits,
}

impl Terms {
    pub fn of(committee: &Committee) -> Self {
        let spec = committee.spec();
        Self {
            network: spec.network.clone(),
            members: spec.validators.iter().map(|one| (one.key, one.weight)).collect(),
            suspension: spec.suspension,
            limits: spec.limits,
        }
    }

    /// The first way in which a peer's terms differ from `ours`.
    pub fn difference(&self, ours: &Committee) -> String {
        let mut settings = Self::of(ours).settings().into_iter().zip(self.settings());
        settings
            .find(|(here, there)| here != there)
            .map(|((name, here), (_, there))| format!("{name} is {here} here and {there} there"))
            .or_else(|| self.member_difference(ours))
            .unwrap_or_else(|| "the ids differ although the settings and members agree".into())
    }

    fn settings(&self) -> [(&'static str, String); 9] {
        // Without `..`, so that a new setting cannot be forgotten here.
        let Suspension { enabled, suspend_after, resume_votes, max_resume_votes, forgive_after } =
            self.suspension;
        let Limits { max_transaction_bytes, max_block_bytes, max_execution_lag } = self.limits;
        [
            ("network", format!("{:?}", self.network.chars().take(255).collect::<String>())),
            ("suspension.enabled", enabled.to_string()),
            ("suspension.suspend_after", suspend_after.to_string()),
            ("suspension.resume_votes", resume_votes.to_string()),
            ("suspension.max_resume_votes", max_resume_votes.to_string()),
            ("suspension.forgive_after", forgive_after.to_string()),
            ("limits.max_transaction_bytes", max_transaction_bytes.to_string()),
            ("limits.max_block_bytes", max_block_bytes.to_string()),
            ("limits.max_execution_lag", max_execution_lag.to_string()),
        ]
    }

    fn member_difference(&self, ours: &Committee) -> Option<String> {
        let validators = &ours.spec().validators;
        let place_there = |key| self.members.iter().position(|(other, _)| *other == key);
        if let Some(one) = validators.iter().find(|one| place_there(one.key).is_none()) {
            return Some(format!("validator {} (key {}) is listed only here", one.name, one.key));
        }
        if let Some((key, _)) = self.members.iter().find(|(key, _)| ours.index_of(key).is_none()) {
            return Some(format!("the validator with key {key} is listed only there"));
        }
        validators.iter().enumerate().find_map(|(here, one)| {
            let there = place_there(one.key)?;
            let (what, here, there) = match self.members[there].1 {
                weight if weight != one.weight => ("weight", one.weight.0, weight.0),
                _ if here != there => ("place", here as u64 + 1, there as u64 + 1),
                _ => return None,
            };
            Some(format!("validator {} has {what} {here} here and {there} there", one.name))
        })
    }
}
