//! Limits, lifetimes, and what every release must agree on.

use super::super::commitment::bucket_of;
use super::super::execute::{FORGOTTEN_PER_BLOCK, MAX_READ_BYTES};
use super::*;

fn put_once(id: &str) -> Raw {
    raw(Operation::Put(write("k", Some(id)), b"v"))
}

#[test]
fn the_encoding_and_the_root_never_change() {
    let swap = Write { condition: Condition::Matches(Digest([9; 32])), ..write("k", Some("id")) };
    let swap = raw(Operation::Delete(swap));
    assert_eq!(swap.1[0], 3);
    let block = [put("k", b"v"), in_format_1(swap), get("k"), (0, vec![]), (2, vec![])];
    assert_eq!(block[0], (1, b"\x01\x01\x01\0\0\0k\0\0v".to_vec()));
    assert_eq!(
        block[1].1,
        [&b"\x01\x02\x01\0\0\0k\x03"[..], &[9; 32], b"\x01\x02\0\0\0id"].concat()
    );
    assert_eq!(block[2].1, b"\x01\x00\x01\0\0\0k");
    let mut store = store();
    apply_old(&mut store, 5, &block);
    assert_eq!(
        root(&store).to_string(),
        "38d69c26822a855b4df997445c1e14e23aa607394116107ad41459be74a33b3d"
    );
    apply(&mut store, 5, &[]);
    assert_eq!(
        root(&store).to_string(),
        "c38dbe40bd100be4d790bab3304491b64a3c94f2c402298fd3637a164742f613"
    );
}

#[test]
fn the_root_of_an_upgraded_state_does_not_depend_on_when_it_was_upgraded() {
    let puts: Vec<_> = (0..3000).map(|key| put(&(key % 2000).to_string(), &[key as u8])).collect();
    let (mut old, mut new) = (store(), store());
    apply_old(&mut old, 0, &puts);
    apply_old(&mut new, 0, &puts[..1]);
    apply(&mut new, 0, &puts[1..]);
    assert_ne!(root(&old), root(&new));
    for store in [&mut old, &mut new] {
        apply(store, 0, &[raw(Operation::Delete(write("7", None)))]);
    }
    assert_eq!(root(&old), root(&new));
    assert!(passes_a_scrub(&old));
}

#[test]
fn a_state_that_format_1_has_left_empty_is_like_a_new_one() {
    let (mut old, mut new) = (store(), store());
    apply_old(&mut old, 0, &[]);
    apply(&mut new, 0, &[]);
    for store in [&mut old, &mut new] {
        apply(store, 0, &[put("k", b"v")]);
        assert_eq!(
            root(store).to_string(),
            "fbea546d5d73c9d3e32d6336dbcef0f03d5387c5afac8dd9aa3a671182515a35"
        );
    }
}

#[test]
fn a_later_encoding_is_malformed_in_a_block_of_format_1() {
    let lists = EtagLists { any_of: None, none_of: vec![Digest([9; 32])] };
    let listed = lists.encode(Operation::Put(write("k", None), b"v")).unwrap();
    let listed = (1, listed.iter().next().unwrap().bytes.to_vec());
    let mut next = CommitteeSpec { epoch: rota_engine::Epoch(1), ..SOLO.spec().clone() };
    assert!(next.rotate_key(key(0).public_key(), key(1).public_key()));
    let rotation = Approval::sign(&SOLO, next, 0, &key(0)).unwrap().to_bytes();
    let (mut later, mut garbled) = (store(), store());
    apply_old(&mut later, 0, &[put_once("id"), listed, (2, rotation)]);
    apply_old(&mut garbled, 0, &vec![(1, vec![9]); 3]);
    assert_eq!(root(&later), root(&garbled));
}

#[test]
fn operations_outside_the_limits_are_only_counted() {
    let ordered = |key: usize, id: usize| {
        let write = Write { key: vec![0; key], request_id: Some(vec![0; id]), ..write("", None) };
        let block = [(1, borsh::to_vec(&(1u8, 1u8, write)).unwrap())];
        let mut store = store();
        (apply(&mut store, 0, &block).len(), store.counters().malformed)
    };
    assert_eq!(ordered(MAX_KEY_BYTES, MAX_REQUEST_ID_BYTES), (1, 0));
    for (key, id) in [(0, 1), (1, 0), (MAX_KEY_BYTES + 1, 1), (1, MAX_REQUEST_ID_BYTES + 1)] {
        assert_eq!(ordered(key, id), (0, 1), "key {key}, id {id}");
    }
}

#[test]
fn a_request_id_lasts_its_lifetime_and_a_retry_does_not_renew_it() {
    let mut store = store();
    let mut height_at = |now| {
        apply(&mut store, now, &[]);
        apply(&mut store, now, &[put_once("id")])[0].height
    };
    assert_eq!(height_at(10), Height(2));
    assert_eq!(height_at(10 + LIFETIME - 1), Height(2));
    assert_eq!(height_at(10 + LIFETIME), Height(6));
}

#[test]
fn expired_ids_go_a_few_to_a_block_and_leave_no_trace() {
    let count = 2 * FORGOTTEN_PER_BLOCK + 1;
    let (mut with_ids, mut without) = (store(), store());
    apply(&mut with_ids, 0, &(0..count).map(|i| put_once(&i.to_string())).collect::<Vec<_>>());
    apply(&mut without, 0, &vec![put("k", b"v"); count]);
    for _ in 0..3 {
        assert_ne!(root(&with_ids), root(&without));
        apply(&mut with_ids, LIFETIME, &[]);
    }
    assert_eq!(root(&with_ids), root(&without));
}

#[test]
fn the_gets_of_one_block_read_only_so_much() {
    let mut store = store();
    apply(&mut store, 0, &[put("k", &vec![1; 1 << 20])]);
    let fitting = (MAX_READ_BYTES >> 20) as usize;
    let replies = apply(&mut store, 0, &vec![get("k"); fitting + 1]);
    assert!(replies[..fitting].iter().all(|reply| reply.value.len() == 1 << 20));
    assert_eq!(replies[fitting].outcome, Outcome::Busy);
    assert_eq!(apply(&mut store, 0, &[get("k")])[0].value.len(), 1 << 20);
}

#[test]
fn keys_in_one_bucket_cannot_trade_values() {
    let mut keys = (100_000..).map(|key: u32| key.to_string());
    let first = keys.next().unwrap();
    let second = keys.find(|key| bucket_of(key.as_bytes()) == bucket_of(first.as_bytes())).unwrap();
    let (mut one, mut other) = (store(), store());
    apply_old(&mut one, 0, &[put(&first, b"x"), put(&second, b"y")]);
    apply_old(&mut other, 0, &[put(&first, b"y"), put(&second, b"x")]);
    assert_ne!(root(&one), root(&other));
}

#[test]
fn an_id_outlasts_an_hour_by_all_that_clocks_may_differ_unless_it_is_of_format_1() {
    let timing = rota_engine::Timing::default();
    let slack = 2 * (timing.max_clock_drift + timing.max_view_timeout).as_millis() as u64;
    let lists = EtagLists { any_of: None, none_of: vec![Digest([9; 32])] };
    let listed = lists.encode(Operation::Put(write("k", Some("id")), b"v")).unwrap();
    let listed = (1, listed.iter().next().unwrap().bytes.to_vec());
    for (first, retry, now, height) in [
        (put_once("id"), put_once("id"), 3_600_000 + slack, 1),
        (listed.clone(), listed, 3_600_000 + slack, 1),
        (in_format_1(put_once("id")), put_once("id"), 3_599_999, 1),
        (in_format_1(put_once("id")), put_once("id"), 3_600_000, 3),
    ] {
        let mut store = store();
        apply(&mut store, 0, &[first]);
        apply(&mut store, now, &[]);
        assert_eq!(apply(&mut store, now, &[retry])[0].height, Height(height));
    }
}
