use std::time::Duration;

use rota::config::{ConfigError, read_committee, write_committee};
use rota::{Committee, Epoch, Limits, Shard, Suspension, Timing, Weight};

use crate::{Home, committee, key};

const EVERY_SETTING: &str = r#"weight = 18446744073709551614
[timing]
view_timeout = "1.5s"
max_view_timeout = "1m 30s"
idle_interval = "250 ms"
max_clock_drift = "2h"
[suspension]
enabled = false
suspend_after = 3
resume_votes = 5
max_resume_votes = 1_000
forgive_after = 7
[limits]
max_transaction_bytes = 1025
max_block_bytes = "1.5MiB"
max_execution_lag = 9
"#;

fn read(text: impl AsRef<[u8]>) -> Committee {
    Home::new().write("committee.toml", text).load().shard(None).unwrap().committee.clone()
}

#[test]
fn what_is_left_out_has_its_default() {
    let committee = read(committee(""));
    let spec = committee.spec();
    assert_eq!(*spec, rota::CommitteeSpec::new("test", spec.validators.clone()));
    let b = &spec.validators[1];
    assert_eq!(
        (&*b.name, b.key, &*b.address, b.weight),
        ("b", key(2), "127.0.0.1:7001", Weight(1))
    );
}

#[test]
fn every_setting_is_read() {
    let committee =
        read(format!("version = 1\nshard = 4\nepoch = 6\n{}", committee(EVERY_SETTING)));
    let spec = committee.spec();
    assert_eq!((spec.shard, spec.epoch), (Shard(4), Epoch(6)));
    assert_eq!(committee.total_weight(), Weight(u64::MAX));
    let timing = Timing {
        view_timeout: Duration::from_millis(1500),
        max_view_timeout: Duration::from_secs(90),
        idle_interval: Duration::from_millis(250),
        max_clock_drift: Duration::from_secs(7200),
        ..Timing::default()
    };
    let suspension = Suspension {
        enabled: false,
        suspend_after: 3,
        resume_votes: 5,
        max_resume_votes: 1000,
        forgive_after: 7,
    };
    let limits =
        Limits { max_transaction_bytes: 1025, max_block_bytes: 1536 << 10, max_execution_lag: 9 };
    assert_eq!((spec.timing, spec.suspension, spec.limits), (timing, suspension, limits));
}

#[test]
fn a_written_file_reads_back_the_same_and_is_not_overwritten() {
    let mut spec = read(committee(EVERY_SETTING)).spec().clone();
    (spec.shard, spec.epoch) = (Shard(u32::MAX), Epoch(u64::MAX));
    spec.network = r#"a "quoted" \ 'net' # x"#.into();
    spec.validators[0].name = "東京 узел مرحبا".into();
    let (home, committee) = (Home::new(), Committee::new(spec).unwrap());
    write_committee(home.path("new.toml"), &committee).unwrap();
    assert_eq!(read_committee(home.path("new.toml")).unwrap().spec(), committee.spec());
    let again = write_committee(home.path("new.toml"), &committee);
    assert!(matches!(again, Err(ConfigError::Create { .. })));
}

#[test]
fn the_way_a_file_was_saved_makes_no_difference() {
    let clean = committee(EVERY_SETTING);
    let hex = key(2).to_string();
    for text in [
        clean.replace('\n', "\r\n"),
        format!("\u{feff}{clean}"),
        clean.replace(&hex, &hex.to_uppercase()),
        clean.replace(&hex, &format!(" {hex} ")).replace(":7001", ":7001 "),
        clean.replace("250 ms", "250\u{a0}ms").replace("1.5MiB", "1.5\u{a0}MiB"),
        clean.replace('"', "'").trim_end().into(),
    ] {
        assert_eq!(read(&text).spec(), read(&clean).spec(), "{text}");
    }
}

#[test]
fn a_bad_setting_is_refused_by_line_and_name() {
    let home = Home::new();
    for (table, line, expected) in [
        ("timing", "view_timout = \"1s\"", "timing.view_timout: unknown field `view_timout`"),
        ("timing", "view_timeout = 5", "timing.view_timeout: must be a duration with a unit"),
        ("timing", "view_timeout = \"5\"", "timing.view_timeout: must be a duration with a unit"),
        ("timing", "view_timeout = 5s", "view_timeout: not valid TOML"),
        ("timing", "idle_interval = \"0s\"", "timing.idle_interval must be from 1ms to 24h"),
        (
            "timing",
            "max_clock_drift = \"999999999999y\"",
            "timing.max_clock_drift: number is too large",
        ),
        (
            "timing",
            "max_clock_drift = \"18446744073709551615s 1000ms\"",
            "timing.max_clock_drift: has too many digits",
        ),
        (
            "timing",
            "view_timeout = \"11s\"",
            "timing.view_timeout must be at most max_view_timeout",
        ),
        ("timing", "max_view_timeout = \"9ms\"", "timing.view_timeout must be at most max_view"),
        ("suspension", "enabled = \"no\"", "suspension.enabled: invalid type"),
        ("suspension", "suspend_after = 0", "suspension.suspend_after must be at least 1"),
        ("suspension", "suspend_after = -1", "suspension.suspend_after: must be a whole number"),
        ("suspension", "forgive_after = 4294967296", "suspension.forgive_after: must be a whole"),
        (
            "suspension",
            "max_resume_votes = 7",
            "suspension.resume_votes must be at most max_resume",
        ),
        ("limits", "max_block_bytes = \"1 KiB\"", "limits.max_block_bytes must be from max_trans"),
        ("limits", "max_transaction_bytes = \"9 MiB\"", "limits.max_block_bytes must be from"),
        ("limits", "max_block_bytes = \"99999 EiB\"", "limits.max_block_bytes must be from"),
        ("limits", "max_block_bytes = \"8,5 MiB\"", "limits.max_block_bytes: must be a size"),
        ("limits", "max_execution_lag = 1", "limits.max_execution_lag must be at least"),
        ("limits", "\"a\\nb\" = 1", "limits.a\u{fffd}b: unknown field"),
    ] {
        home.write("committee.toml", committee(&format!("[{table}]\n{line}\n")));
        home.assert_refused(&format!("committee.toml:11: {expected}"));
    }
}

#[test]
fn a_bad_validator_is_refused_by_line_and_name() {
    let home = Home::new();
    let (a, b) = (key(0xab).to_string(), key(2).to_string());
    let weight = |weight: &str| committee(&format!("weight = {weight}"));
    let with = |from: &str, to: &str| committee("").replace(from, to);
    for (text, expected) in [
        (with("\"b\"", "\"a\""), "7: validator \"a\": its name is also that of"),
        (with(&b, &a.to_uppercase()), "8: validator \"b\": its key is also that of"),
        (with("7001", "7000"), "9: validator \"b\": its address is also that of"),
        (with(&b, &"0".repeat(64)), "8: validator \"b\": its key is weak"),
        (with(&b, &b[1..]), "8: validator \"b\": key: must be 64 hex digits"),
        (with(":7001", ""), "9: validator \"b\": its address must be a host and a port"),
        (with("name = \"b\"", ""), "6: validator number 2: missing field `name`"),
        (with("address = \"127.0.0.1:7000\"", ""), "2: validator \"a\": missing field `address`"),
        (committee("wieght = 2"), "10: validator \"b\": wieght: unknown field"),
        (committee("name = \"c\""), "10: name: not valid TOML: duplicate key"),
        (weight("0"), "10: validator \"b\": its weight must be at least 1"),
        (weight("1.5"), "10: validator \"b\": weight: must be a whole number"),
        (weight("18446744073709551615"), "10: validator \"b\": its weight takes the total past"),
        (weight("18446744073709551616"), "10: validator \"b\": weight: must be a whole number"),
    ] {
        home.write("committee.toml", text).assert_refused(&format!("committee.toml:{expected}"));
    }
}

#[test]
fn a_bad_file_is_refused_as_a_whole() {
    let home = Home::new();
    let utf16 = format!("\u{feff}{}", committee(""));
    let utf16 = utf16.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (bytes, expected) in [
        (Vec::new(), "1: missing field `network`"),
        (committee("").replace("network = \"test\"\n", "").into(), "1: missing field `network`"),
        (b"network = \"x\"".into(), "1: a committee has 1 to 256 validators, not 0"),
        (committee("[timeouts]").into(), "10: timeouts: unknown field"),
        (format!("new = 1\nversion = 2\n{}", committee("")).into(), "2: version is 2, but"),
        (utf16, "1: this is not UTF-8 text"),
        (b"\n\n# caf\xe9".into(), "3: this is not UTF-8 text"),
    ] {
        home.write("committee.toml", bytes).assert_refused(&format!("committee.toml:{expected}"));
    }
    let endless = read_committee("/dev/zero").unwrap_err().to_string();
    assert_eq!(endless, "cannot read /dev/zero: it is larger than 1 MiB");
}

#[test]
fn a_character_that_only_looks_like_toml_is_named() {
    for (line, code) in [("weight =\u{a0}2", "U+00A0"), ("weight = “2”", "U+201C")] {
        let refusal = Home::new().write("committee.toml", committee(line)).refusal();
        assert!(refusal.starts_with("committee.toml:10:") && refusal.contains(code), "{refusal}");
    }
}
