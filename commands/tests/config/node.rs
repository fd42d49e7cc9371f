use std::time::Duration;

use rota::config::NodeEditor;
use rota::{Shard, ShardError, ValidatorIndex};

use crate::{Home, committee, key};

#[test]
fn only_the_committee_is_required() {
    let home = Home::new();
    let config = home.load();
    let shard = config.shard(None).unwrap();
    assert_eq!((shard.index, &shard.data), (Some(ValidatorIndex(0)), &home.path("data/shard-0")));
    assert_eq!(config.http.max_body_bytes, 4 << 20);
    assert!(config.http.token.is_none() && config.warnings().is_empty());
}

#[test]
fn listening_follows_the_address_in_the_committee() {
    let home = Home::new();
    for (address, peers, http) in [
        ("127.0.0.1:7000", "127.0.0.1:7000", "127.0.0.1:7000"),
        ("127.0.0.9:8000", "127.0.0.9:8000", "127.0.0.9:8000"),
        ("[::1]:8000", "[::1]:8000", "[::1]:8000"),
        ("LocalHost:8000", "127.0.0.1:8000", "127.0.0.1:8000"),
        ("192.0.2.1:8000", "0.0.0.0:8000", "127.0.0.1:8000"),
    ] {
        let config =
            home.write("committee.toml", committee("").replace("127.0.0.1:7000", address)).load();
        assert_eq!([config.listen.to_string(), config.http.listen.to_string()], [peers, http]);
    }
    let has_ipv6 = std::net::UdpSocket::bind("[::1]:0").is_ok();
    for address in ["example.org:8000", "[2001:db8::1]:8000"] {
        home.write("committee.toml", committee("").replace("127.0.0.1:7000", address));
        let listen = home.load().listen.to_string();
        assert_eq!(listen, if has_ipv6 { "[::]:8000" } else { "0.0.0.0:8000" });
    }
}

#[test]
fn overrides_apply_and_leave_the_committee_id_alone() {
    let home = Home::new();
    home.write("committee.toml", committee("[timing]\nidle_interval = \"3s\""));
    let plain = home.load().shard(None).unwrap().committee.clone();
    let config = home
        .node(
            "listen = \"127.0.0.2:1\"\n\
             [http]\nlisten = \"[::1]:2\"\nmax_body_bytes = \"3 kB\"\n\
             [timing]\nview_timeout = \"4s\"\n\
             [addresses]\nb = \"localhost:5\"\n",
        )
        .load();
    assert_eq!(config.listen.to_string(), "127.0.0.2:1");
    assert_eq!(config.http.listen.to_string(), "[::1]:2");
    assert_eq!(config.http.max_body_bytes, 3000);
    let mut expected = plain.spec().clone();
    expected.timing.view_timeout = Duration::from_secs(4);
    expected.validators[1].address = "localhost:5".into();
    let committee = &config.shard(None).unwrap().in_effect;
    assert_eq!(config.shard(None).unwrap().committee.spec(), plain.spec());
    assert_eq!(config.options.timing(&plain.spec().timing), expected.timing);
    assert_eq!(config.options.addresses["b"], "localhost:5");
    assert_eq!((committee.spec(), committee.id()), (&expected, plain.id()));
}

#[test]
fn a_bad_setting_is_refused_by_line_and_name() {
    let home = Home::new();
    for (rest, expected) in [
        ("lisen = \"127.0.0.1:1\"", "2: lisen: unknown field"),
        ("listen = \"localhost\"", "2: listen: must be an IP address and a port"),
        ("listen = \"127.0.0.1:0\"", "2: listen: must be an IP address and a port"),
        ("[http]\nlisten = 8080", "3: http.listen: must be an IP address and a port"),
        ("[http]\nlisten = \"0.0.0.0:80\"", "3: http.listen is 0.0.0.0:80, where other hosts"),
        ("[http]\nlisten = \"[::]:80\"", "3: http.listen is [::]:80, where other hosts"),
        ("[http]\nmax_body_bytes = 0", "3: http.max_body_bytes must be from 1 B to 256 MiB"),
        ("[timing]\nview_timeout = \"1h\"", "3: timing.view_timeout must be at most"),
        ("[timing]\nmax_view_timeout = \"1ms\"", "3: timing.view_timeout must be at most"),
        ("[suspension]\nenabled = false", "2: suspension: unknown field"),
        ("[timing]\nsnapshot_interval = '1s'", "3: timing.snapshot_interval belongs in the"),
        ("memory = 512", "2: memory must be from \"100 MiB\" to \"1 TiB\""),
        ("memory = 'plenty'", "2: memory: must be a size"),
        ("retain = '0s'", "2: retain must be at least 1s"),
        ("retain = 7", "2: retain: must be a duration"),
        ("snapshot_distance = 0", "2: snapshot_distance must be at least 1"),
        ("[addresses]\nc = 'x'", "3: validator \"c\": its address must be"),
        ("[addresses]\nb = \"x\"", "3: validator \"b\": its address must be"),
        ("[addresses]\na = \"127.0.0.1:7001\"", "3: validator \"b\": its address is also"),
        ("version = 2", "2: version is 2"),
    ] {
        home.node(rest).assert_refused(&format!("node.toml:{expected}"));
    }
    for (list, expected) in [
        ("[]", "committees must list 1 to 1024 files, not 0"),
        (
            "['committee.toml', './committee.toml']",
            "committees: committee.toml and ./committee.toml are both for shard 0",
        ),
        ("[\"gone.toml\"]", "committees: cannot read gone.toml: No such file"),
    ] {
        home.write("node.toml", format!("\ncommittees = {list}"));
        home.assert_refused(&format!("node.toml:2: {expected}"));
    }
}

#[test]
fn shards_share_one_port_and_each_takes_the_overrides_that_name_its_validators() {
    let home = Home::new();
    let second = format!("shard = 5\n{}", committee("").replace("\"b\"", "\"c\""));
    let node = |rest| format!("committees = ['second.toml', 'committee.toml']\n{rest}");
    let config =
        home.write("second.toml", &second).write("node.toml", node("addresses.c = 'c:1'")).load();
    let addresses = config.shards.values().map(|one| &*one.in_effect.spec().validators[1].address);
    assert_eq!(addresses.collect::<Vec<_>>(), ["127.0.0.1:7001", "c:1"]);
    assert_eq!(config.shard(Shard(5)).unwrap().data, home.path("data/shard-5"));
    assert_eq!(config.shard(None).unwrap_err(), ShardError::NotNamed(vec![Shard(0), Shard(5)]));

    home.write("second.toml", second.replace(":7000", ":9000"));
    home.assert_refused("node.toml:1: committees: this node has one port, but its address is");
    assert_eq!(home.write("node.toml", node("listen = '[::]:1'")).load().listen.port(), 1);
}

#[test]
fn a_committee_is_added_to_the_list_however_that_is_laid_out() {
    let home = Home::new();
    for (before, after) in [
        ("committees = []", "committees = [\"n\"]"),
        ("# é\r\ncommittees = ['a'] # ]\r\n", "# é\r\ncommittees = ['a', \"n\"] # ]\r\n"),
        ("committees = [\n  'a', # one\n]", "committees = [\n  'a', \"n\", # one\n]"),
    ] {
        home.write("node.toml", before);
        NodeEditor::open(home.path("")).unwrap().add_committee("n").unwrap();
        assert_eq!(std::fs::read_to_string(home.path("node.toml")).unwrap(), after);
    }
}

#[test]
fn a_key_outside_the_committee_follows_if_it_has_somewhere_to_listen() {
    let home = Home::new();
    let refusal = home.write("node.key", "07".repeat(32)).refusal();
    assert!(refusal.contains("not in the committee"), "{refusal}");
    assert!(refusal.ends_with(&key(7).to_string()), "{refusal}");
    let config = home.node("listen = '127.0.0.1:9'").load();
    assert_eq!((config.shard(None).unwrap().index, config.http.listen.port()), (None, 9));
}

#[test]
fn peers_and_pruning_become_options() {
    let home = Home::new();
    let peer =
        |name, seed, rest| format!("[[peer]]\nname = '{name}'\nkey = '{}'\n{rest}\n", key(seed));
    let peers = peer("x", 3, "") + &peer("y", 4, "address = ' y:1'");
    let config = home
        .node(&format!(
            "memory = '1 GiB'\nretain = '2d'\nsnapshot_distance = 5\naddresses.z = 'z:1'\n{peers}"
        ))
        .load();
    assert_eq!(config.memory, 1 << 30);
    let options = &config.options;
    assert_eq!(
        (options.retain, options.snapshot_distance),
        (Some(Duration::from_secs(172_800)), 5)
    );
    let found: Vec<_> =
        options.peers.iter().map(|one| (&*one.name, one.key, one.address.as_deref())).collect();
    assert_eq!(found, [("x", key(3), None), ("y", key(4), Some("y:1"))]);
    assert!(config.warnings()[0].contains("no committee file has a validator named \"z\""));

    for (second, expected) in [
        (peer("y", 3, ""), "8: peer \"y\": its key is also that of the earlier peer \"x\""),
        (peer("x", 4, ""), "7: peer \"x\": its name is also"),
        (peer("", 4, ""), "7: peer \"\": its name must be"),
        (peer("y", 4, "address = 'y'"), "9: peer \"y\": its address must be"),
    ] {
        home.node(&(peer("x", 3, "") + &second)).assert_refused(&format!("node.toml:{expected}"));
    }
}

#[test]
fn listening_on_loopback_among_remote_peers_draws_a_warning() {
    let home = Home::new();
    home.write("committee.toml", committee("").replace("127.0.0.1:7001", "192.0.2.1:7001"));
    assert!(home.load().warnings()[0].contains("validator \"b\" is at 192.0.2.1:7001"));
    assert!(home.node("listen = \"0.0.0.0:7000\"").load().warnings().is_empty());
}

#[test]
fn the_turn_increment_is_a_setting_of_the_node_alone() {
    let home = Home::new();
    let config = home.node("[timing]\nturn_increment = '250ms'").load();
    assert_eq!(config.options.turn_increment, Some(Duration::from_millis(250)));
    home.node("[timing]\nturn_increment = '0s'")
        .assert_refused("node.toml:3: timing.turn_increment must be from 1ms");
    home.node("").write("committee.toml", committee("[timing]\nturn_increment = '1s'"));
    home.assert_refused("committee.toml:11: timing.turn_increment belongs in node.toml");
}
