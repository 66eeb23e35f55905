//! `sealift trust show`.

use serde_json::json;

use super::draft::Draft;
use crate::builder::release::keys::Keys;
use crate::console::{self, Result, Status, Table};
use crate::format::Role;

pub fn run(keys: &Keys, json: bool) -> Result<Status> {
    let draft = Draft::open(keys)?;
    let (chain, root) = (&draft.chain, draft.chain.newest());
    let changes = draft.saved.as_ref().map(|_| draft.changes());
    let revoked: Vec<_> = chain.revoked().iter().map(|key| key.fingerprint()).collect();
    if json {
        let role = |role: &Role| json!({ "threshold": role.threshold, "keys": role.keys.iter().map(|key| key.fingerprint()).collect::<Vec<_>>() });
        return console::print_json(&json!({
            "fingerprint": chain.newest_digest(), "site": chain.site(),
            "version": root.version, "root": role(&root.root), "release": role(&root.release),
            "revoked": revoked, "draft": changes,
        }))
        .map(|()| Status::Done);
    }
    console::print(format_args!("fingerprint {}, root {}", chain.newest_digest(), root.version))?;
    console::print(format_args!("site {}", chain.site()))?;
    let signers = keys.signers();
    let mut table = Table::new(["ROLE", "NEEDS", "KEY", "FILE"]);
    for (name, role) in [("root", &root.root), ("release", &root.release)] {
        for key in &role.keys {
            let file =
                signers.iter().find(|signer| signer.key() == *key).map(|signer| signer.path().display().to_string());
            table.row([
                name.into(),
                format!("{} of {}", role.threshold, role.keys.len()),
                key.fingerprint(),
                file.unwrap_or_default(),
            ]);
        }
    }
    for key in revoked {
        table.row(["revoked".into(), String::new(), key, String::new()]);
    }
    table.print()?;
    changes
        .into_iter()
        .flatten()
        .try_for_each(|change| console::print(format_args!("draft of root {}: {change}", draft.root.version)))?;
    Ok(Status::Done)
}
