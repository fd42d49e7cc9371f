//! Agreeing on the next committee.

use std::time::Duration;

use rota_engine::{Epoch, NamingError, Shard, Snapshots};

use super::*;

fn edited(committee: &Committee, edit: impl FnOnce(&mut CommitteeSpec)) -> CommitteeSpec {
    let mut spec = committee.spec().clone();
    edit(&mut spec);
    spec
}

fn next(current: &Committee, edit: impl FnOnce(&mut CommitteeSpec)) -> CommitteeSpec {
    CommitteeSpec { epoch: Epoch(current.epoch().0 + 1), ..edited(current, edit) }
}

/// Signs whatever it is given.
fn signed(current: &Committee, next: &CommitteeSpec, member: u8, sequence: u64) -> Approval {
    let key = key(member);
    let (committee, member, signature) = (current.id(), key.public_key(), key.sign(b"").unwrap());
    let unsigned = Approval { committee, member, sequence, next: next.clone(), signature };
    Approval { signature: key.sign(&unsigned.message()).unwrap(), ..unsigned }
}

/// The verdict, and whether the block named a committee.
fn submit(store: &mut KvStore, current: &Committee, approval: &Approval) -> (Verdict, bool) {
    let context = &mut Context::detached(current);
    let applied = try_apply(store, true, 0, &[(2, approval.to_bytes())], context).unwrap();
    let again = context.name_next_committee(next(current, |_| ()));
    (borsh::from_slice(&applied.replies[&0]).unwrap(), again == Err(NamingError::AlreadyNamed))
}

#[test]
fn it_takes_a_quorum_by_weight_for_the_very_same_committee() {
    let (current, mut store) = (committee(&[3, 1, 1, 1]), store());
    let wanted = next(&current, |_| ());
    let moved = next(&current, |it| it.validators[0].address = "127.0.0.1:9".into());
    let slower = next(&current, |it| it.timing.view_timeout = Duration::from_secs(2));
    let mut approve = |next, member, sequence| {
        submit(&mut store, &current, &signed(&current, next, member, sequence))
    };
    for (next, member, sequence) in [
        (&wanted, 0, 0),
        (&wanted, 0, 0),
        (&wanted, 0, 1),
        (&wanted, 1, 0),
        (&moved, 2, 0),
        (&slower, 3, 0),
    ] {
        let (verdict, named) = approve(next, member, sequence);
        assert_eq!((verdict.unwrap().decided, named), (None, false));
    }
    let (verdict, named) = approve(&wanted, 2, 1);
    let approvals = verdict.unwrap();
    assert_eq!(
        (approvals.decided, approvals.choices.len(), named),
        (Some(wanted.digest()), 4, true)
    );
    assert!(matches!(approve(&wanted, 3, 1), (Ok(_), false)));
}

#[test]
fn a_decision_can_be_replaced_only_while_it_waits() {
    let mut store = store();
    let [first, second] = [3, 4].map(|after| next(&SOLO, |it| it.suspension.suspend_after = after));
    assert!(submit(&mut store, &SOLO, &signed(&SOLO, &first, 0, 0)).1);
    let (approval, mut named) = (signed(&SOLO, &second, 0, 1), Context::detached(&SOLO));
    named.name_next_committee(first).unwrap();
    let applied = try_apply(&mut store, true, 0, &[(2, approval.to_bytes())], &mut named).unwrap();
    assert_eq!(borsh::from_slice::<Verdict>(&applied.replies[&0]).unwrap(), Err(Refusal::Decided));
    let (verdict, is_named) = submit(&mut store, &SOLO, &approval);
    assert_eq!((verdict.unwrap().decided, is_named), (Some(second.digest()), true));
}

#[test]
fn an_approval_that_was_replaced_cannot_be_brought_back() {
    let (current, mut store) = (committee(&[1; 4]), store());
    let first = signed(&current, &next(&current, |_| ()), 0, 0);
    let second = next(&current, |it| it.suspension.suspend_after = 5);
    submit(&mut store, &current, &first).0.unwrap();
    submit(&mut store, &current, &signed(&current, &second, 0, 1)).0.unwrap();
    assert_eq!(submit(&mut store, &current, &first).0, Err(Refusal::Superseded));
    let raised = Approval { sequence: 2, ..first };
    assert_eq!(submit(&mut store, &current, &raised).0, Err(Refusal::FalseSignature));
}

#[test]
fn an_approval_counts_in_no_other_epoch_shard_or_network() {
    let approval = signed(&SOLO, &next(&SOLO, |_| ()), 0, 0);
    let edits: [fn(&mut CommitteeSpec); 3] =
        [|it| it.epoch = Epoch(1), |it| it.shard = Shard(1), |it| it.network = "other".into()];
    for edit in edits {
        let other = Committee::new(edited(&SOLO, edit)).unwrap();
        let refused = (Err(Refusal::OtherCommittee(other.epoch())), false);
        assert_eq!(submit(&mut store(), &other, &approval), refused);
        let moved =
            Approval { committee: other.id(), next: next(&other, |_| ()), ..approval.clone() };
        assert_eq!(submit(&mut store(), &other, &moved), (Err(Refusal::FalseSignature), false));
    }
}

#[test]
fn strangers_and_invalid_committees_are_refused_before_signing_and_on_the_chain() {
    let cases = [
        (1, next(&SOLO, |_| ()), "not a member"),
        (0, next(&SOLO, |it| it.validators.clear()), "1 to 256"),
        (0, next(&SOLO, |it| it.shard = Shard(1)), "shard must be 0"),
        (0, SOLO.spec().clone(), "epoch must be"),
        (0, next(&SOLO, |it| it.limits.max_transaction_bytes = 200), "never change again"),
    ];
    for (member, next, cause) in cases {
        let early = Approval::sign(&SOLO, next.clone(), 0, &key(member)).unwrap_err().to_string();
        let (late, named) = submit(&mut store(), &SOLO, &signed(&SOLO, &next, member, 0));
        assert!(early.contains(cause) && !named, "{early}");
        assert_eq!(late.unwrap_err().to_string(), early);
    }
}

#[test]
fn approvals_are_in_the_root_and_in_snapshots_and_end_with_their_epoch() {
    let current = committee(&[1; 4]);
    let own_file = edited(&current, |it| {
        (it.validators[0].name, it.validators[1].address) = ("mine".into(), "here:1".into());
        it.timing.view_timeout = Duration::from_secs(3);
    });
    let (own_file, wanted) = (Committee::new(own_file).unwrap(), next(&current, |_| ()));
    let (mut one, mut other, mut without, mut joined) = (store(), store(), store(), store());
    for member in 0..2 {
        submit(&mut one, &current, &signed(&current, &wanted, member, 0)).0.unwrap();
        submit(&mut other, &own_file, &signed(&current, &wanted, member, 0)).0.unwrap();
        submit(&mut without, &current, &signed(&current, &wanted, 9, 0)).0.unwrap_err();
    }
    assert!(root(&one) == root(&other) && root(&one) != root(&without));

    joined.import(Height(2), &mut &snapshots::export(&mut one)[..]).unwrap();
    assert!(submit(&mut joined, &current, &signed(&current, &wanted, 2, 0)).1);

    let later = Committee::new(wanted).unwrap();
    let first = signed(&later, &next(&later, |_| ()), 3, 0);
    let approvals = submit(&mut joined, &later, &first).0.unwrap();
    assert_eq!((approvals.choices.len(), approvals.decided), (1, None));
}
