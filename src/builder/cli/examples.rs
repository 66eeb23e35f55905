//! The examples in each command's `--help` and man page.

use crate::console::help::Examples;

#[rustfmt::skip]
pub const EXAMPLES: &Examples = &[
    ("Write sealift.toml for the lock files below this folder", "sealift init"),
    ("The same for another folder and channel", "sealift init projects --channel training"),
    ("Make the keys, once; only keys/trust crosses the gap", "sealift keygen --keys keys"),
    ("Print the fingerprint that an operator compares", "sealift trust show --keys keys"),
    ("Let a second person sign releases", "sealift trust add release second.pub --keys keys"),
    ("Make a new release key", "sealift trust add release --generate release-2 --keys keys"),
    ("Retire the key of someone who has left", "sealift trust remove second.pub --keys keys"),
    ("Disown a stolen release key", "sealift trust revoke keys/private/release.pub --keys keys"),
    ("Ask for two signatures on each release", "sealift trust threshold release 2 --keys keys"),
    ("Sign with a root key that is kept elsewhere", "sealift trust sign --keys keys --key /media/safe/root"),
    ("Forget the changes that are not signed yet", "sealift trust discard --keys keys"),
    ("Carry a revocation across without a release", "sealift trust pack --keys keys --out /media/usb"),
    ("List what two lock files pin", "sealift pins api/uv.lock web/package-lock.json"),
    ("Pin what is new, and keep the other pins", "sealift lock"),
    ("Take the newest versions that the loose specs allow", "sealift lock --upgrade"),
    ("See counts and sizes before anything is carried", "sealift plan"),
    ("Install from the snapshot with real clients and no network", "sealift rehearse"),
    ("Write the next release whole, with the trust folder for a new depot", "sealift build --keys keys --out /media/usb --with-trust"),
    ("Write only what release 6 lacked, from the committed lock", "sealift build --keys keys --out /media/usb --since 6 --locked"),
    ("See what the newest release changes", "sealift diff agents.6 agents"),
    ("Write that up for a change ticket", "sealift diff agents.6 agents.7 --markdown >changes.md"),
    ("List the newest release's packages for a scanner", "sealift sbom agents >agents.cdx.json"),
    ("Rebuild another builder's release, and sign it if it matches", "sealift sign agents.7 --release agents.7.release.json --keys keys"),
    ("Add the signature that a co-signer handed back", "sealift sign agents.7 --signature second.sig"),
    ("Write a delta for a depot that still has release 4", "sealift pack agents.7 --since 4 --out /media/usb"),
    ("Split the newest release for small media", "sealift pack agents --part-size 25GB --out parts"),
    ("Send a folder of bundles twice over a lossy link", "sealift send out --to 192.0.2.2:7600 --passes 2"),
    ("Bring back a lost store's files and count of releases", "sealift restore old-bundles --keys keys"),
    ("See what keeping ten releases would free", "sealift gc --keep 10 --dry-run"),
    ("Check the store after trouble with its disk", "sealift fsck"),
    ("Complete arguments in bash", "sealift completions bash >~/.local/share/bash-completion/completions/sealift"),
    ("Install the man pages for this user", "sealift man --out ~/.local/share/man/man1"),
];
