//! `ledger demo`: seven processes under load, through a kill, a stake, a split and a merge.

mod load;
mod validators;

use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use rota::{BoxError, Shard};
use serde_json::{Map, Value};

use load::{Load, OPENING_BALANCE, RANGES};
use validators::Validators;

const LIMIT: Duration = Duration::from_secs(44);
const FIRST: [[usize; 4]; 2] = [[0, 1, 2, 3], [2, 3, 4, 5]];
/// Validator 6 is in no shard until then.
const CHILD: [usize; 4] = [3, 1, 5, 6];
const STAKE: u64 = 200;
const VICTIM: usize = 3;
/// Whom each group of clients asks. Each serves its group's accounts wherever they move.
const HOSTS: [usize; 3] = [0, 1, 5];

pub fn run() -> Result<(), BoxError> {
    let (start, load) = (Instant::now(), Load::new());
    let say = |text: &str| println!("{:5.1} s  {text}", start.elapsed().as_secs_f64());
    let validators = Validators::new(7, load.balances(), start + LIMIT)?;
    for (shard, members) in (0..).zip(FIRST) {
        validators.write_committee(format!("committee-{shard}.toml"), Shard(shard), members)?;
    }
    validators.write_committee("child.toml", Shard(0), CHILD)?;
    (0..7).try_for_each(|number| validators.start(number))?;
    say("Shard 0 runs on v0 to v3 and shard 1 on v2 to v5. v6 has no shard.");

    let child = thread::scope(|scope| {
        let (load, validators) = (&load, &validators);
        let clients =
            [0, 1, 2].map(|group| scope.spawn(move || load.run(group, validators, HOSTS[group])));
        let child = story(validators, load, &say);
        load.is_over.store(true, Relaxed);
        clients
            .into_iter()
            .try_for_each(|client| client.join().map_err(|_| "a client panicked")?)
            .and(child)
    })?;

    let shards = [("0".to_owned(), FIRST[0]), (child, CHILD)];
    let (expected, mut found, mut held) = (load.accounts(), Map::new(), 0);
    let (tally, opening) = (load.tally().clone(), OPENING_BALANCE * expected.len() as u64);
    let total = |accounts: &Map<_, Value>, asset: usize| -> u64 {
        accounts.values().filter_map(|it| it["balances"][asset].as_u64()).sum()
    };
    for place in 0..4 {
        validators.wait_until(
            "every validator had the balances that the receipts promise",
            || {
                (found, held) = Default::default();
                let mut is_empty = true;
                for (shard, members) in &shards {
                    let shown = &validators.ask(members[place], "show")?[shard];
                    found.extend(shown["accounts"].as_object().cloned().unwrap_or_default());
                    held += shown["held"].as_u64().unwrap_or_default();
                    is_empty &= shown["backlog"] == 0;
                }
                // The other accounts are the validators', with their fees.
                let is_paid = total(&found, 0) + held >= opening;
                Ok(is_empty
                    && is_paid
                    && expected.iter().all(|(key, it)| found.get(key) == Some(it)))
            },
        )?;
    }
    say(&format!(
        "{} transfers and {} swaps were made, and {} swaps were paid back. Every validator has the balances that their receipts promise, and empty outboxes.",
        tally.transfers, tally.swaps, tally.refunds
    ));
    let totals = [total(&found, 0) + held, total(&found, 1)];
    if totals != [opening; 2] {
        return Err(format!("the money does not add up: there is {totals:?}").into());
    }
    say(&format!(
        "The money adds up: {} gold and {} silver, as at the start. {STAKE} gold is staked, and {} went in fees.",
        totals[0], totals[1], tally.fees
    ));
    Ok(())
}

/// Gives the number of the shard that it has split off.
fn story(validators: &Validators, load: &Load, say: &dyn Fn(&str)) -> Result<String, BoxError> {
    let carry_on = |rounds: u64| {
        let before = load.tally().rounds;
        let is_on =
            || Ok(load.tally().rounds.iter().zip(before).all(|(now, then)| *now >= then + rounds));
        validators.wait_until("all clients had gone on", is_on)
    };
    let is_open = |number, shard: &str| Ok(validators.ask(number, "show")?[shard] != Value::Null);
    carry_on(5)?;
    say("Clients pay and swap within and across the shards.");

    validators.kill(VICTIM);
    say("v3 is killed. It is in both shards.");
    carry_on(15)?;

    let reply = load.stake(STAKE, validators.entries[0].key, validators)?;
    (reply == "done").then_some(()).ok_or(format!("no stake: {reply}"))?;
    let weight = || validators.ask(0, "show").map(|shown| shown["0"]["weights"][0].clone());
    validators.wait_until("the stake had counted", || Ok(weight()? == 1000 + STAKE))?;
    say(&format!("A stake on v0 has raised its weight in shard 0 from 1000 to {}.", weight()?));
    carry_on(2)?;

    load.tally().pauses = Default::default();
    let (first, last) = RANGES[1].clone().into_inner();
    let reply = validators.ask(2, &format!("split governor.key 0 {first} {last} child.toml"))?;
    let child = reply
        .as_str()
        .and_then(|it| it.strip_prefix("shard "))
        .ok_or(format!("no split: {reply}"))?;
    validators.wait_until("the new shard had opened", || is_open(6, child))?;
    carry_on(5)?;
    let [stayed, moved, _] = load.tally().pauses;
    say(&format!(
        "Shard 0 has split off shard {child}, on v1, v3, v5 and v6. The longest wait for a receipt was {stayed:.2?} for accounts that stayed, and {moved:.2?} for those that moved."
    ));

    let reply = validators.ask(4, &format!("merge governor.key 1 {child}"))?;
    (reply == "done").then_some(()).ok_or(format!("no merge: {reply}"))?;
    validators.wait_until("shard 1 had closed", || is_open(4, "1").map(|is_open| !is_open))?;
    carry_on(5)?;
    say(&format!("Shard 1 has merged into shard {child}."));

    validators.start(VICTIM)?;
    validators.wait_until("v3 had found the new shard", || is_open(VICTIM, child))?;
    say("v3 is back from its disk, and has found and joined the new shard by itself.");
    carry_on(2).map(|()| child.to_owned())
}
