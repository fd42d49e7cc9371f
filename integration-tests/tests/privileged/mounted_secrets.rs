//! Keys, tokens, data and ports that belong to root, for a node that runs as another user.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Output};

use crate::ROTA;

const USER: u32 = 24_999;

/// Gives the user all that is beside `home`, and a copy of the program, since the build directory
/// may be closed to that user.
fn hand_over(home: &Path) {
    let dir = home.parent().unwrap();
    assert!(Command::new("cp").arg(ROTA.0).arg(dir.join("rota")).status().unwrap().success());
    let mut chown = Command::new("chown");
    assert!(chown.args(["-R", &format!("{USER}:{USER}")]).arg(dir).status().unwrap().success());
}

/// A node that does start stops again at once, since its input is closed.
fn as_user(args: &[&str], home: &Path) -> Output {
    let mut rota = Command::new(home.with_file_name("rota"));
    rota.args(args).arg("--home").arg(home).uid(USER).gid(USER).output().unwrap()
}

#[track_caller]
fn assert_both_refuse(home: &Path, cause: &str) {
    for args in [&["check"][..], &["run", "--until-stdin-closes"]] {
        let output = as_user(args, home);
        let stderr = String::from_utf8_lossy(&output.stderr);
        let is_named = stderr.contains(cause) && stderr.contains("Permission denied");
        assert!(!output.status.success() && is_named, "{args:?}: {output:?}");
    }
}

#[test]
#[ignore = "needs root"]
fn check_refuses_data_and_warns_of_ports_that_the_nodes_user_cannot_have() {
    let mut cluster = ROTA.cluster(1);
    cluster.start(0..1);
    cluster[0].client().put("key", &[7; 100_000]);
    cluster[0].stop();
    let home = &cluster[0].home;
    hand_over(home);
    for name in [
        "consensus/0000000001.journal",
        "consensus/0000000001.parity",
        "consensus/readers",
        "kv/state",
    ] {
        let output = as_user(&["check"], home);
        assert!(output.status.success(), "{output:?}");
        let path = home.join("data/shard-0").join(name);
        chown(&path, Some(0), Some(0)).unwrap();
        let mode = if path.is_dir() { 0o700 } else { 0o644 };
        fs::set_permissions(&path, Permissions::from_mode(mode)).unwrap();
        assert_both_refuse(home, name);
        chown(&path, Some(USER), Some(USER)).unwrap();
    }

    // A container may open the low ports to all.
    let first_open = fs::read_to_string("/proc/sys/net/ipv4/ip_unprivileged_port_start").unwrap();
    if first_open.trim().parse::<u16>().unwrap() > 80 {
        for setting in ["listen", "http.listen"] {
            let settings =
                format!("committees = ['../committee.toml']\n{setting} = '127.0.0.1:80'");
            fs::write(home.join("node.toml"), settings).unwrap();
            let said = String::from_utf8(as_user(&["check"], home).stderr).unwrap();
            assert!(said.contains("cannot listen at 127.0.0.1:80"), "{said}");
        }
    }
}

#[test]
#[ignore = "needs root"]
fn a_secret_of_root_may_be_readable_by_the_nodes_group_and_by_nobody_else() {
    let cluster = ROTA.cluster(1);
    let home = &cluster[0].home;
    let settings = "committees = ['../committee.toml']\nhttp.token_file = 'token'";
    fs::write(home.join("node.toml"), settings).unwrap();
    fs::write(home.join("token"), "correct-horse-battery-staple").unwrap();
    fs::set_permissions(home.join("token"), Permissions::from_mode(0o600)).unwrap();
    hand_over(home);

    for name in ["node.key", "token"] {
        for (owner, group, mode, is_taken) in [
            (0, USER, 0o444, false),
            (0, USER, 0o460, false),
            (USER, USER, 0o440, false),
            (USER, USER + 1, 0o440, false),
            (0, USER, 0o440, true),
        ] {
            chown(home.join(name), Some(owner), Some(group)).unwrap();
            fs::set_permissions(home.join(name), Permissions::from_mode(mode)).unwrap();
            let output = as_user(&["check"], home);
            let is_refused =
                String::from_utf8_lossy(&output.stderr).contains("open to other users");
            assert_eq!((output.status.success(), is_refused), (is_taken, !is_taken), "{output:?}");
        }
    }
}
