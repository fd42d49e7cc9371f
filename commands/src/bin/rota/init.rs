//! `rota init`.

use std::path::{self, Path};

use rota::config::validator_entry;
use rota::{Committee, CommitteeSpec, SecretKey, Signer, Validator, Weight};

use crate::failure::{Attempt, Failure, Result};
use crate::testnet::COMMITTEE_FILE;
use crate::{args, home, output};

pub fn run(args: &args::Init) -> Result {
    let absolute = |path: &Path| path::absolute(path).to(format!("find {}", path.display()));
    let home = absolute(&args.home)?;
    let home_name = home.file_name().map_or("node".into(), |name| name.to_string_lossy().into());
    let mut validator = Validator {
        name: args.name.clone().unwrap_or(home_name),
        // A stand-in, so that the rest can be checked before anything is written.
        key: SecretKey::from_seed([0; 32]).public_key(),
        address: args.address.clone(),
        weight: Weight(args.weight),
    };
    Committee::new(CommitteeSpec::new("init", vec![validator.clone()]))?;
    let committee = args.committee.as_deref().map_or(Ok(COMMITTEE_FILE.into()), absolute)?;
    let committee = committee.to_str().ok_or_else(|| Failure::NotText(committee.clone()))?;

    validator.key = home::create(&args.home, committee, None)?;

    // Only the entry goes to standard output, so that entries can be appended to one file.
    output::print(validator_entry(&validator))?;
    output::note(format_args!(
        "Put a line such as network = \"mine\", then this entry and those of the other \
         validators, in {}. Give every validator the same file. Then: rota check --home {}",
        args.home.join(committee).display(),
        args.home.display()
    ));
    Ok(())
}
