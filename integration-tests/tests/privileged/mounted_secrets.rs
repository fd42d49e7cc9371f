//! A key and a token that belong to root, for a node that runs as another user.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::process::Command;

use crate::ROTA;

const USER: u32 = 24_999;

#[test]
#[ignore = "needs root"]
fn a_secret_of_root_may_be_readable_by_the_nodes_group_and_by_nobody_else() {
    let cluster = ROTA.cluster(1);
    let (home, dir) = (&cluster[0].home, cluster[0].home.parent().unwrap());
    let settings = "committees = ['../committee.toml']\nhttp.token_file = 'token'";
    fs::write(home.join("node.toml"), settings).unwrap();
    fs::write(home.join("token"), "correct-horse-battery-staple").unwrap();
    fs::set_permissions(home.join("token"), Permissions::from_mode(0o600)).unwrap();
    // The build directory may be closed to that user.
    assert!(Command::new("cp").arg(ROTA.0).arg(dir.join("rota")).status().unwrap().success());
    let mut hand_over = Command::new("chown");
    assert!(hand_over.args(["-R", &format!("{USER}:{USER}")]).arg(dir).status().unwrap().success());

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
            let mut check = Command::new(dir.join("rota"));
            let output =
                check.args(["check", "--home"]).arg(home).uid(USER).gid(USER).output().unwrap();
            let is_refused =
                String::from_utf8_lossy(&output.stderr).contains("open to other users");
            assert_eq!((output.status.success(), is_refused), (is_taken, !is_taken), "{output:?}");
        }
    }
}
