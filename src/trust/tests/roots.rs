//! Which roots form a chain, and which chains a depot moves on to.

use super::*;
use crate::format::encode_line;
use crate::trust::TrustError::{
    BelowThreshold, BrokenChain, ForkedRoot, Format, OtherSite, RevokedKeyListed, WrongNamespace,
};

fn documents(chain: &Chain) -> Vec<Signed> {
    chain.documents().map(|(_, signed)| signed.clone()).collect()
}

fn two_of_three() -> Root {
    Root { root: role(2, &[ROOT_A, ROOT_B, ROOT_C]), ..first_root(role(1, &[RELEASE_A])) }
}

/// A root that moves from `ROOT_A` to `ROOT_B`, with these signatures.
fn rotate(keys: &[Key]) -> Result<Chain, crate::trust::TrustError> {
    chain().extended(signed_root(&Root { root: role(1, &[ROOT_B]), ..next_root(&chain()) }, keys))
}

#[test]
fn the_first_root_needs_its_own_threshold() {
    let verify = |keys| Chain::verify([signed_root(&two_of_three(), keys)]);
    assert_refused!(verify(&[ROOT_A, STRANGER]), BelowThreshold { counted: 1, threshold: 2, .. });
    assert_eq!(verify(&[ROOT_A, ROOT_C]).unwrap().version(), 1);
}

#[test]
fn a_root_key_that_signs_twice_counts_once() {
    let root = signed_root(&two_of_three(), &[ROOT_A, ROOT_A]);
    assert_refused!(Chain::verify([root]), BelowThreshold { counted: 1, .. });
}

#[test]
fn a_release_key_cannot_sign_a_root() {
    let root = signed_root(&next_root(&chain()), &[RELEASE_A]);
    assert_refused!(chain().extended(root), BelowThreshold { counted: 0, .. });
}

#[test]
fn a_signature_in_the_release_namespace_does_not_count_for_a_root() {
    let root = signed(Namespace::Release, next_root(&chain()).encode().unwrap(), &[ROOT_A]);
    assert_refused!(chain().extended(root), WrongNamespace { .. });
}

#[test]
fn a_rotation_signed_by_the_old_and_the_new_keys_is_accepted() {
    let rotated = rotate(&[ROOT_A, ROOT_B]).unwrap();
    assert_eq!((rotated.version(), rotated.site()), (2, chain().site()));
}

#[test]
fn a_rotation_needs_the_old_keys() {
    assert_refused!(rotate(&[ROOT_B]), BelowThreshold { root: 1, .. });
}

#[test]
fn a_rotation_needs_the_new_keys() {
    assert_refused!(rotate(&[ROOT_A]), BelowThreshold { root: 2, .. });
}

#[test]
fn a_root_key_that_was_rotated_out_cannot_sign_the_next_root() {
    let rotated = rotate(&[ROOT_A, ROOT_B]).unwrap();
    let back = Root { root: role(1, &[ROOT_A]), ..next_root(&rotated) };
    assert_refused!(rotated.extended(signed_root(&back, &[ROOT_A])), BelowThreshold { root: 2, .. });
}

#[test]
fn a_chain_starts_at_root_one() {
    assert_refused!(Chain::verify([]), BrokenChain { expected: 1, found: 0 });
    let second = signed_root(&next_root(&chain()), &[ROOT_A]);
    assert_refused!(Chain::verify([second]), BrokenChain { expected: 1, found: 2 });
}

#[test]
fn a_chain_has_no_gap() {
    let third = signed_root(&Root { version: 3, ..next_root(&chain()) }, &[ROOT_A]);
    assert_refused!(chain().extended(third), BrokenChain { expected: 2, found: 3 });
}

#[test]
fn a_root_names_the_digest_of_the_one_before() {
    let of_another_site = signed_root(&next_root(&chain_with(role(1, &[RELEASE_C]))), &[ROOT_A]);
    assert_refused!(chain().extended(of_another_site), BrokenChain { expected: 2, found: 2 });
}

#[test]
fn a_revoked_key_cannot_be_listed_again() {
    let revoked = revoking(&chain(), RELEASE_A);
    // A root in between does not repeat the revocation.
    let later = extended(&revoked, &next_root(&revoked));
    let again = signed_root(&Root { release: role(1, &[RELEASE_A]), ..next_root(&later) }, &[ROOT_A]);
    assert_refused!(later.extended(again), RevokedKeyListed { version: 4, .. });
}

#[test]
fn a_threshold_of_zero_is_refused() {
    let fields = encode_line(&Root { release: role(0, &[RELEASE_A]), ..next_root(&chain()) });
    let bytes = [br#"{"type":"root","format":1,"#, &fields[1..]].concat();
    let error = chain().extended(signed(Namespace::Root, bytes, &[ROOT_A])).unwrap_err();
    assert!(matches!(error, Format(_)) && error.to_string().contains("threshold is 0"), "{error}");
}

#[test]
fn a_longer_chain_replaces_the_trusted_one() {
    let longer = removing(&chain(), RELEASE_A);
    assert_eq!(chain().updated(documents(&longer)).unwrap().newest_digest(), longer.newest_digest());
}

#[test]
fn a_shorter_chain_does_not_roll_the_trusted_one_back() {
    let trusted = revoking(&chain(), RELEASE_A);
    assert_eq!(trusted.updated(documents(&chain())).unwrap().newest_digest(), trusted.newest_digest());
}

#[test]
fn a_chain_that_forks_from_the_trusted_one_is_refused_even_if_it_is_longer() {
    let fork = removing(&chain(), RELEASE_B);
    let fork = extended(&fork, &next_root(&fork));
    assert_refused!(revoking(&chain(), RELEASE_A).updated(documents(&fork)), ForkedRoot { version: 2 });
}

#[test]
fn another_sites_chain_is_refused() {
    assert_refused!(chain().updated(documents(&chain_with(role(1, &[STRANGER])))), OtherSite { .. });
}
