//! Exhaustive checking of the shipped voting and commit rules, S1 to S4, with stateright.
//!
//! Of four validators one is Byzantine: it signs anything and leads every view, so a certificate
//! takes two honest signers. It may offer any view on any certified parent, with any TC that exists
//! or with none, which covers every way to skip. It may also offer an early proposal on any parent,
//! certified or not, and show any QC with it. Steps come in any order, not view by view.
//!
//! What keeps the search small:
//! - The honest are interchangeable, so their records are kept sorted.
//! - A certified block is named by its view. That no view has two is checked too.
//! - The two honest signatures of a certificate are made in one step. That loses no run: a
//!   validator votes in rising views, and a NEWVIEW that counts towards TC(t) follows its votes up
//!   to t (S3), so the certificates of any run can be made one by one in the order of their views.
//! - Of several TCs for a view, only the one that names the lowest QC is kept.
//! - A stray signature, which joins no certificate of any use, can only bind its signer further.
//!   The shallowest search does not take that on trust, and has them.

mod state;
mod steps;

use stateright::{Checker, HasDiscoveries, Model};

use self::steps::Rules;

fn holds(rules: Rules) {
    let (views, strays) = (rules.views, rules.strays);
    let checker = rules.checker().finish_when(HasDiscoveries::AnyFailures).spawn_dfs().join();
    println!("{views} views, strays {strays}: {} states", checker.unique_state_count());
    checker.assert_properties();
}

#[test]
fn no_fork_in_4_views_with_stray_signatures() {
    holds(Rules::new(4, true));
}

#[test]
fn no_fork_in_6_views() {
    holds(Rules::new(6, false));
}

#[test]
#[ignore = "takes a minute or two"]
fn no_fork_in_7_views() {
    holds(Rules::new(7, false));
}
