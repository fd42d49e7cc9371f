//! Where a node's keys are.

use rota::Signer;
use rota::config::{committee_text, read_committee};

use crate::{Home, committee, key};

fn signer(table: &str, seed: u8, rest: &str) -> String {
    format!("[{table}]\naddress = ' signer:7100'\nkey = '{}'\n{rest}", key(seed))
}

#[test]
fn with_a_signer_the_node_has_the_validators_place_and_only_a_client_key() {
    let home = Home::new();
    home.node(&signer("signer", 2, "")).assert_refused("cannot read client.key");
    let config = home.write("client.key", "03".repeat(32)).load();
    let present = &config.present_key;
    assert_eq!((present.public_key, present.secret.public_key()), (key(2), key(3)));
    assert_eq!((present.signer.as_deref(), config.listen.port()), (Some("signer:7100"), 7001));

    let pasted = format!("client_key_file = '{}'", "03".repeat(32));
    for (text, expected) in [
        (
            format!("key_file = 'node.key'\n{}", signer("signer", 2, "")),
            "2: key_file: the key is at",
        ),
        (signer("signer", 2, "").replace(":7100", ""), "3: signer: its address must be"),
        (signer("signer", 3, ""), "4: signer: its key is that of client.key"),
        (signer("signer", 4, ""), "4: this node is not in the committee"),
        (signer("signer", 2, &pasted), "5: signer.client_key_file: cannot read the file that"),
        (signer("signer", 2, "port = 1"), "5: signer.port: unknown field"),
    ] {
        home.node(&text).assert_refused(&format!("node.toml:{expected}"));
    }
}

#[test]
fn the_next_key_counts_once_a_store_or_a_committee_file_has_it() {
    let home = Home::new();
    assert!(home.load().next_key.is_none());
    home.node("next_key_file = 'new.key'").assert_refused("cannot read new.key");
    let config = home.node("").write("next.key", "05".repeat(32)).load();
    let chosen = [key(0xab), key(5), key(6)].map(|owner| config.key_for([owner]).public_key);
    assert_eq!(chosen, [key(0xab), key(5), key(0xab)]);

    let rotated = format!("{}\"\nprevious_key = \"{}", key(5), key(0xab));
    let config = home
        .write("committee.toml", committee("").replace(&key(0xab).to_string(), &rotated))
        .load();
    assert_eq!((config.key_for([key(0xab)]).public_key, config.listen.port()), (key(5), 7000));
    assert!(home.node("key_file = 'next.key'").load().next_key.is_none());

    let read = &config.shard(None).unwrap().committee;
    assert_eq!(read.spec().previous_keys, [(key(5), key(0xab))].into());
    home.write("again.toml", committee_text(read));
    assert_eq!(read_committee(home.path("again.toml")).unwrap(), *read);
}
