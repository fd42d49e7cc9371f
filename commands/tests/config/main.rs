//! The config files, as people write them and get them wrong.

mod backup;
mod committee;
mod keys;
mod node;
mod secrets;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use rota::config::NodeConfig;
use rota::{PublicKey, SecretKey, Signer};
use tempfile::TempDir;

/// The key file of the validator `a`.
const SECRET: &str = "abababababababababababababababababababababababababababababababab";

fn key(seed: u8) -> PublicKey {
    SecretKey::from_seed([seed; 32]).public_key()
}

/// A committee of `a` and `b` on lines 2 to 9, followed by `rest` from line 10.
fn committee(rest: &str) -> String {
    let (a, b) = (key(0xab), key(2));
    format!(
        "network = \"test\"\n\
         [[validator]]\nname = \"a\"\nkey = \"{a}\"\naddress = \"127.0.0.1:7000\"\n\
         [[validator]]\nname = \"b\"\nkey = \"{b}\"\naddress = \"127.0.0.1:7001\"\n{rest}"
    )
}

/// The home of `a`, with only what is required.
struct Home(TempDir);

impl Home {
    fn new() -> Self {
        let home = Self(TempDir::new().unwrap());
        home.write("committee.toml", committee("")).node("").write("node.key", SECRET);
        home
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) -> &Self {
        fs::write(self.path(name), bytes).unwrap();
        self.chmod(name, 0o600)
    }

    fn chmod(&self, name: &str, mode: u32) -> &Self {
        fs::set_permissions(self.path(name), fs::Permissions::from_mode(mode)).unwrap();
        self
    }

    /// Writes `node.toml` with `rest` from line 2.
    fn node(&self, rest: &str) -> &Self {
        self.write("node.toml", format!("committees = [\"committee.toml\"]\n{rest}"))
    }

    #[track_caller]
    fn load(&self) -> NodeConfig {
        NodeConfig::load(self.0.path()).unwrap()
    }

    /// The refusal, with paths relative to the home.
    #[track_caller]
    fn refusal(&self) -> String {
        let error = NodeConfig::load(self.0.path()).unwrap_err();
        error.to_string().replace(self.path("").to_str().unwrap(), "")
    }

    #[track_caller]
    fn assert_refused(&self, start: &str) {
        let refusal = self.refusal();
        assert!(refusal.starts_with(start), "\n   found: {refusal}\nexpected: {start}");
    }
}
