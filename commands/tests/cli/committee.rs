//! `rota committee` and `rota proof`, against one node.

use std::fs;

use serde_json::json;

use crate::support::{Dir, free_port, http, wait_for};

fn export(dir: &Dir, name: &str) {
    fs::write(dir.path(name), dir.succeeds("committee export --home node0")).unwrap();
}

fn wait_for_epoch(dir: &Dir, epoch: u64) {
    wait_for(|| (dir.json("status --home node0 --json")["epoch"] == epoch).then_some(()));
}

#[test]
fn a_file_is_for_the_epoch_after_the_one_that_it_was_exported_in() {
    let (dir, _) = Dir::solo();
    dir.fails("committee export --home node0", "only a running node");
    let _node = dir.run();
    export(&dir, "next.toml");
    export(&dir, "stale.toml");
    assert_eq!(dir.read("next.toml"), dir.read("committee.toml"));
    dir.fails("committee export --home node0 --out next.toml", "exists");
    assert!(
        dir.succeeds("committee approve next.toml --home node0").contains("nothing to approve")
    );

    dir.edit("next.toml", "suspend_after = 2", "suspend_after = 0");
    dir.fails("committee approve next.toml --home node0", "suspend_after must be at least 1");
    dir.edit("next.toml", "suspend_after = 0", "suspend_after = 3");
    let diff = dir.succeeds("committee diff next.toml --home node0");
    assert!(diff.contains("suspend_after: 2 -> 3") && diff.contains("1 more is missing"), "{diff}");
    assert!(dir.succeeds("committee approve next.toml --home node0").contains("epoch 1 begins"));
    wait_for_epoch(&dir, 1);
    assert_eq!(dir.json("committee approve next.toml --home node0 --json")["stage"], "in_effect");
    dir.fails("committee approve stale.toml --home node0", "the chain is in epoch 1");

    dir.succeeds("committee export --home node0 --shard 0 --out raised.toml");
    dir.edit("raised.toml", "suspend_after = 3", "suspend_after = 4");
    dir.edit("raised.toml", "epoch = 1", "epoch = 3");
    dir.fails("committee diff raised.toml --home node0", "has epoch = 3");
    dir.edit("raised.toml", "epoch = 3", "epoch = 2");
    assert_eq!(dir.json("committee approve raised.toml --home node0 --json")["stage"], "decided");
    wait_for_epoch(&dir, 2);
    assert_eq!(dir.json("committee export --home node0 --json")["file"], dir.read("raised.toml"));
}

#[test]
fn a_change_whose_quorum_is_not_running_waits_and_can_be_called_off() {
    let (dir, port) = Dir::solo();
    let _node = dir.run();
    export(&dir, "same.toml");
    let absent = dir
        .succeeds(&format!("init --home absent --name absent --address 127.0.0.1:{}", free_port()));
    fs::write(dir.path("next.toml"), dir.read("same.toml") + &absent).unwrap();
    dir.succeeds("committee approve next.toml --home node0");
    let status = || dir.json("status --home node0 --json");
    wait_for(|| (status()["change"]["unready"] == json!(["node0", "absent"])).then_some(()));
    assert!(dir.succeeds("status --home node0").contains("epoch 1 waits until weight 2 more"));

    // Until the change counts as waiting, no block carries a later result.
    let named = status()["height"].as_u64().unwrap();
    let proof = format!("/v1/proofs/{named}/result");
    let url = format!("http://127.0.0.1:{port}{proof}");
    let agent: ureq::Agent = ureq::Agent::config_builder().proxy(None).build().into();
    wait_for(|| agent.get(&url).call().ok());
    assert_eq!(http(port, "PUT", "/v1/kv/key", "", "value").0, 200);
    assert_eq!(dir.json("committee approve same.toml --home node0 --json")["stage"], "decided");
    wait_for_epoch(&dir, 1);
    let status = status();
    assert_eq!(
        (status["validators"].as_array().unwrap().len(), &status["change"]),
        (1, &json!(null))
    );
}

#[test]
fn a_diff_matches_validators_by_key_and_counts_failures() {
    let (dir, _) = Dir::solo();
    let _node = dir.run();
    let mut next = dir.read("committee.toml").replace("name = \"node0\"", "name = \"first\"");
    for name in ["a", "b", "c"] {
        next += &dir.succeeds(&format!("init --home {name} --address 127.0.0.1:{}", free_port()));
    }
    fs::write(dir.path("next.toml"), next).unwrap();
    let diff = dir.json("committee diff next.toml --home node0 --json");
    let renamed = json!({"kind": "changed", "validator": "node0", "field": "name",
        "from": "node0", "to": "first"});
    assert_eq!((&diff["changes"][0], &diff["changes"][3]["kind"]), (&renamed, &json!("added")));
    let borne = ["from", "to"].map(|side| diff["tolerates"][side]["validators"].clone());
    assert_eq!((borne, &diff["waiting"]), ([json!(0), json!(1)], &json!(["node0"])));
}

#[test]
fn a_proof_verifies_only_whole_and_against_its_own_chain() {
    let ((dir, port), (other, _)) = (Dir::solo(), Dir::solo());
    let _node = dir.run();
    let agent: ureq::Agent = ureq::Agent::config_builder().proxy(None).build().into();
    let save = |path: &str| {
        let url = format!("http://127.0.0.1:{port}/v1/proofs/{path}");
        let bytes = wait_for(|| agent.get(&url).call().ok()).body_mut().read_to_vec().unwrap();
        fs::write(dir.path("proof"), &bytes).unwrap();
        bytes
    };
    let verify = "proof verify proof --committee committee.toml";
    save("1/result");
    assert!(dir.succeeds(verify).contains("the state's root is"));
    let mut bytes = save("1");
    let id = dir.json(&format!("{verify} --json"))["id"].to_string();
    assert!(id.len() == 66 && http(port, "GET", "/v1/blocks/1", "", "").1.contains(&id));
    dir.fails(&format!("{verify} --shard 1"), "not for shard 1");
    fs::write(other.path("proof"), &bytes).unwrap();
    other.fails(verify, "trusted committee");
    *bytes.last_mut().unwrap() ^= 1;
    fs::write(dir.path("proof"), &bytes).unwrap();
    dir.fails(verify, "false");
    fs::write(dir.path("proof"), http(port, "GET", "/v1/proofs/99999999", "", "").1).unwrap();
    dir.fails(verify, "not committed yet");
}
