//! Writes that fail, by a limit on the size of files. `privileged` has a disk that is really full.

use rota_integration_tests::{Load, wait_until};

use crate::ROTA;

/// A write past 8 MiB fails, as one to a full disk does.
const LIMITED: [&str; 4] = ["sh", "-c", r#"ulimit -f 16384; exec "$@""#, "sh"];

#[test]
fn a_journal_that_cannot_grow_stops_its_node_alone_which_later_rejoins() {
    let mut cluster = ROTA.cluster(4);
    cluster[3].launcher = LIMITED.map(String::from).into();
    cluster.start(0..4);
    let (witness, load) = (cluster[0].client(), Load::start(cluster.clients([3, 3])));
    load.wait_for_writes(5);

    (0..9).for_each(|_| _ = witness.order_megabyte());
    let cause = cluster[3].wait_for_failure();
    assert!(cause.contains(".journal") && cause.contains("File too large"), "{cause}");
    wait_until("node3 to be suspended", || witness.suspended() == [3]);

    cluster[3].launcher.clear();
    cluster[3].start();
    wait_until("node3 to be resumed", || witness.suspended().is_empty());
    load.finish().assert_kept_by(&cluster[3].client());
    cluster.assert_agreement();
}

#[test]
fn a_key_value_store_that_cannot_grow_stops_the_node_and_loses_nothing() {
    let mut cluster = ROTA.cluster(1);
    cluster[0].start();
    // This is where the store writes its first checkpoint.
    let draft = cluster[0].shard().data.join("kv/state/0-0.new");
    std::os::unix::fs::symlink("/dev/full", draft).unwrap();
    let client = cluster[0].client();
    let value = |key: u8| vec![key; 530_000];
    let is_acknowledged = |key: &u8| {
        let answer = client.send("PUT", &format!("kv/{key}"), &[], &value(*key));
        answer.is_ok_and(|answer| answer.status == 200)
    };
    let acknowledged: Vec<_> = (0..20).take_while(is_acknowledged).collect();
    let cause = cluster[0].wait_for_failure();
    assert!(cause.contains("kv/state") && cause.contains("No space left"), "{cause}");

    cluster[0].start();
    assert!(!acknowledged.is_empty());
    for key in acknowledged {
        assert!(client.get(&key.to_string()) == Some(value(key)), "{key} is lost");
    }
    client.put("after", &value(0));
}
