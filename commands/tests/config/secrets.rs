use std::fs;
use std::os::unix::fs::PermissionsExt;

use rota::Signer;
use rota::config::{create_key, read_key};

use crate::{Home, SECRET, key};

const TOKEN: &str = "correct-horse-battery-staple";
const WITH_TOKEN: &str = "[http]\nlisten = \"0.0.0.0:80\"\ntoken_file = \"token\"";

#[test]
fn a_new_key_is_private_and_never_overwritten() {
    let home = Home::new();
    let path = home.path("new.key");
    let key = create_key(&path).unwrap().public_key();
    assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
    assert!(create_key(&path).is_err());
    assert_eq!(read_key(&path).unwrap().public_key(), key);
    assert_ne!(create_key(home.path("other.key")).unwrap().public_key(), key);
}

#[test]
fn the_way_a_secret_was_saved_makes_no_difference() {
    let home = Home::new();
    home.node(&format!("key_file = \"moved.key\"\n{WITH_TOKEN}"));
    fs::remove_file(home.path("node.key")).unwrap();
    home.write("moved.key", format!("\u{feff} {}\r\n\r\n", SECRET.to_uppercase()));
    let config = home.write("token", format!("\u{feff}{TOKEN}\r\n")).chmod("token", 0o400).load();
    assert_eq!(config.key.public_key(), key(0xab));
    assert_eq!(config.http.token.unwrap().reveal(), TOKEN);
}

#[test]
fn a_secret_that_others_can_reach_is_refused_with_the_fix() {
    for (file, mode) in [("node.key", 0o640), ("node.key", 0o602), ("token", 0o604)] {
        let refusal =
            Home::new().node(WITH_TOKEN).write("token", TOKEN).chmod(file, mode).refusal();
        assert!(
            refusal.ends_with(&format!("(mode 0{mode:o}): run chmod 600 \"{file}\"")),
            "{refusal}"
        );
    }
}

#[test]
fn no_message_holds_a_secret() {
    let home = || {
        let home = Home::new();
        home.node(WITH_TOKEN).write("token", TOKEN);
        home
    };
    for (message, expected) in [
        (format!("{:?}", home().load()), "NodeConfig"),
        (home().write("node.key", &SECRET[1..]).refusal(), "node.key:1: a key file holds 64 hex"),
        (home().write("token", &TOKEN[..15]).refusal(), "token:1: a token file holds 16 to"),
        (home().write("token", format!("{TOKEN}\nx")).refusal(), "token:1: a token file holds"),
        (home().write("committee.toml", SECRET).refusal(), "committee.toml:1: not valid TOML"),
        (
            home().write("committee.toml", "correct_horse==").refusal(),
            "committee.toml:1: not valid",
        ),
        (home().node(&format!("key = \"{SECRET}\"")).refusal(), "node.toml:2: key: unknown field"),
        (
            home().node(&format!("key_file = {SECRET}")).refusal(),
            "node.toml:2: key_file: not valid",
        ),
        (
            home().node(&format!("key_file = \"{SECRET}\"")).refusal(),
            "node.toml:2: key_file: cannot",
        ),
        (
            home().node(&format!("[http]\ntoken_file = \"{TOKEN}\"")).refusal(),
            "node.toml:3: http.token_file: cannot read",
        ),
    ] {
        assert!(message.starts_with(expected), "{message}");
        assert!(!message.contains("abababab") && !message.contains("horse"), "{message}");
    }
}
