//! Takes a snapshot across a pretended gap: signed with a throwaway key, packed, and imported by the real depot.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::Command;
use std::time::SystemTime;

use super::stage::DEPOT_ADDRESS;
use crate::builder::model::PublicUrl;
use crate::builder::release::keys::Keys;
use crate::builder::release::outbox;
use crate::builder::sandbox::{Scratch, host};
use crate::builder::toolkit::tool;
use crate::bundle::{Pack, Sent};
use crate::console::{IoContext, Result};
use crate::format::{BlobRef, Channel, Document, Release};
use crate::store::Store;
use crate::trust::{Namespace, Signed};

pub struct Crossing {
    pub(super) scratch: Scratch,
    pub(super) channel: Channel,
    pub(super) own_program: PathBuf,
    pub(super) depot_program: PathBuf,
    /// Where clients that ignore a proxy will look for the original hosts.
    pub(super) original_sockets: BTreeSet<SocketAddr>,
}

fn socket_of(url: &str) -> Option<SocketAddr> {
    let url: PublicUrl = url.parse().ok()?;
    let address = match url.as_url().host()? {
        url::Host::Ipv4(address) if address.is_loopback() => address,
        _ => DEPOT_ADDRESS,
    };
    Some((address, url.as_url().port_or_known_default()?).into())
}

impl Crossing {
    /// Uses no real key, and no number of the channel's.
    pub fn make(store: &Store, channel: &Channel, snapshot: BlobRef) -> Result<Self> {
        let (own_program, depot_program) = (host::own_program()?, host::sibling("sealift-depot", "rehearse")?);
        let scratch = Scratch::new()?;
        let (keys, bundles) = (Keys { dir: scratch.join("keys") }, scratch.join("bundles"));
        tool::run(Command::new(&own_program).args(["keygen", "--keys"]).arg(&keys.dir), "make a throwaway key")?;
        let (chain, sequence, created) = (keys.chain()?, 1.try_into()?, SystemTime::now().into());
        let release =
            Release { site: chain.site(), channel: channel.clone(), sequence, created, expires: None, snapshot };
        let mut signed = Signed { bytes: release.encode()?, signatures: Vec::new() };
        keys.sign(&[], Namespace::Release, &[&chain.newest().release], &mut signed)?;
        let verified = chain.verify_release(signed)?;
        let pack = Pack::of_release(store, &chain, &verified, &Sent::default(), None)?;
        outbox::stage(&bundles, store, &pack, None, &chain, Some(&release))?.publish()?;

        let origins = store.snapshot(snapshot)?.origins;
        let usual = [80, 443].map(|port| (DEPOT_ADDRESS, port).into());
        let original_sockets = origins.iter().filter_map(|origin| socket_of(&origin.url)).chain(usual).collect();
        let crossing = Self { scratch, channel: channel.clone(), own_program, depot_program, original_sockets };
        tool::run(crossing.depot("init").arg("--trust").arg(keys.trust_dir()), "make a store")?;
        tool::run(crossing.depot("import").arg(&bundles), "import the snapshot")?;
        std::fs::remove_dir_all(&bundles).cannot("remove", &bundles)?;
        Ok(crossing)
    }

    pub(super) fn store(&self) -> PathBuf {
        self.scratch.join("depot")
    }

    pub(super) fn depot(&self, subcommand: &str) -> Command {
        let mut command = Command::new(&self.depot_program);
        command.args([subcommand, "--store"]).arg(self.store());
        command
    }
}
