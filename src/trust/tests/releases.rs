//! Which releases a chain accepts.

use super::*;
use crate::trust::TrustError::{BadSignature, BelowThreshold, OtherSite, WrongNamespace};
use crate::trust::{TrustError, VerifiedRelease};

fn two_of_three() -> Chain {
    chain_with(role(2, &[RELEASE_A, RELEASE_B, RELEASE_C]))
}

fn verify(chain: &Chain, keys: &[Key]) -> Result<VerifiedRelease, TrustError> {
    chain.verify_release(signed_release(&release(chain, 1), keys))
}

#[test]
fn a_release_needs_the_threshold() {
    assert_refused!(verify(&two_of_three(), &[]), BelowThreshold { counted: 0, threshold: 2, .. });
    assert_refused!(verify(&two_of_three(), &[RELEASE_A]), BelowThreshold { counted: 1, threshold: 2, .. });
    assert_eq!(verify(&two_of_three(), &[RELEASE_A, RELEASE_C]).unwrap().rejection_by_newest_root(), None);
}

#[test]
fn a_key_that_makes_two_different_signatures_counts_once() {
    let mut signed = signed_release(&release(&two_of_three(), 1), &[RELEASE_A]);
    signed.signatures.push(RELEASE_A.sign_as(RELEASE_A, Namespace::Release, HashAlg::Sha256, &signed.bytes));
    assert_ne!(signed.signatures[0], signed.signatures[1]);
    assert_refused!(two_of_three().verify_release(signed), BelowThreshold { counted: 1, .. });
}

#[test]
fn an_unlisted_key_does_not_count_and_its_signature_is_not_kept() {
    assert_refused!(verify(&two_of_three(), &[RELEASE_A, STRANGER]), BelowThreshold { counted: 1, .. });
    let verified = verify(&chain(), &[RELEASE_A, STRANGER]).unwrap();
    assert_eq!(verified.signer_fingerprints(), [RELEASE_A.public().fingerprint()]);
}

#[test]
fn a_root_key_cannot_sign_a_release() {
    assert_refused!(verify(&chain(), &[ROOT_A]), BelowThreshold { counted: 0, .. });
}

#[test]
fn a_signature_in_the_root_namespace_does_not_count_for_a_release() {
    let signed = signed(Namespace::Root, release(&chain(), 1).encode().unwrap(), &[RELEASE_A]);
    assert_refused!(chain().verify_release(signed), WrongNamespace { .. });
}

#[test]
fn a_changed_release_is_refused() {
    let mut signed = signed_release(&release(&chain(), 1), &[RELEASE_A]);
    signed.bytes = release(&chain(), 2).encode().unwrap();
    assert_refused!(chain().verify_release(signed), BadSignature { .. });
}

#[test]
fn a_signature_must_be_by_the_key_that_it_names() {
    let mut signed = signed_release(&release(&chain(), 1), &[]);
    signed.signatures.push(STRANGER.sign_as(RELEASE_A, Namespace::Release, HashAlg::Sha512, &signed.bytes));
    assert_refused!(chain().verify_release(signed), BadSignature { .. });
}

#[test]
fn one_bad_signature_refuses_a_release_that_has_enough_good_ones() {
    let mut signed = signed_release(&release(&chain(), 1), &[RELEASE_A]);
    signed.signatures.push(STRANGER.sign(Namespace::Release, b"other bytes"));
    assert_refused!(chain().verify_release(signed), BadSignature { .. });
}

#[test]
fn signatures_are_counted_before_the_release_is_parsed() {
    let signed = signed(Namespace::Release, b"not JSON".into(), &[STRANGER]);
    assert_refused!(chain().verify_release(signed), BelowThreshold { .. });
}

#[test]
fn another_sites_release_is_refused_even_if_the_sites_share_a_key() {
    let theirs = release(&chain_with(role(1, &[RELEASE_A])), 1);
    assert_refused!(chain().verify_release(signed_release(&theirs, &[RELEASE_A])), OtherSite { .. });
}

#[test]
fn a_removed_key_counts_only_under_the_older_root() {
    let verified = verify(&removing(&chain(), RELEASE_A), &[RELEASE_A]).unwrap();
    assert_eq!(verified.root(), 1);
    assert!(matches!(verified.rejection_by_newest_root(), Some(BelowThreshold { root: 2, counted: 0, .. })));
}

#[test]
fn a_revoked_key_counts_under_no_root() {
    let revoked = revoking(&chain(), RELEASE_A);
    assert_refused!(verify(&revoked, &[RELEASE_A]), BelowThreshold { counted: 0, .. });
    assert_refused!(verify(&extended(&revoked, &next_root(&revoked)), &[RELEASE_A]), BelowThreshold { .. });
}

#[test]
fn keys_of_different_roots_do_not_add_up() {
    let old = chain_with(role(2, &[RELEASE_A, RELEASE_B]));
    let new = extended(&old, &Root { release: role(2, &[RELEASE_B, RELEASE_C]), ..next_root(&old) });
    assert_refused!(verify(&new, &[RELEASE_A, RELEASE_C]), BelowThreshold { counted: 1, .. });
}
