//! The root chains of one depot, and which of them counts for each channel.

use std::collections::BTreeSet;

use super::{Chain, Ledger, TrustError};
use crate::format::{Channel, ChannelPattern, Digest, Release, ReleaseName};

/// Exactly one chain counts for a channel: that of the team whose pattern matches it, or else the one that `init` stored.
#[derive(Clone)]
pub struct Chains {
    pub own: Chain,
    /// No two have patterns that overlap.
    pub teams: Vec<Team>,
}

#[derive(Clone)]
pub struct Team {
    pub chain: Chain,
    pub channels: BTreeSet<ChannelPattern>,
}

impl Team {
    pub fn patterns(&self) -> String {
        Vec::from_iter(self.channels.iter().map(ToString::to_string)).join(", ")
    }
}

impl Chains {
    pub fn team_of(&self, channel: &Channel) -> Option<&Team> {
        self.teams.iter().find(|team| team.channels.iter().any(|pattern| pattern.matches(channel)))
    }

    pub fn of_channel(&self, channel: &Channel) -> &Chain {
        self.team_of(channel).map_or(&self.own, |team| &team.chain)
    }

    /// For a site that is not trusted it gives the depot's own chain, which then refuses that site's roots.
    pub fn of_site(&self, site: Digest) -> &Chain {
        self.teams.iter().map(|team| &team.chain).find(|chain| chain.site() == site).unwrap_or(&self.own)
    }

    /// Whether each of the other's chains is here, and as long.
    pub fn has_roots_of(&self, other: &Self) -> bool {
        let mut theirs = other.teams.iter().map(|team| &team.chain).chain([&other.own]);
        theirs.all(|chain| self.of_site(chain.site()).newest_digest() == chain.newest_digest())
    }

    /// With a newer chain in the place of its site's.
    pub fn with(&self, newer: &Chain) -> Self {
        let mut all = self.clone();
        let chains = all.teams.iter_mut().map(|team| &mut team.chain).chain([&mut all.own]);
        chains.filter(|chain| chain.site() == newer.site()).for_each(|chain| chain.clone_from(newer));
        all
    }

    /// Fails for a release of a trusted site in a channel that is another's.
    pub fn ensure_own_channel(&self, release: &Release) -> Result<(), TrustError> {
        let owner = self.of_channel(&release.channel).site();
        if release.site == owner {
            return Ok(());
        }
        Err(TrustError::OtherTeam { channel: release.channel.clone(), found: release.site, owner })
    }

    /// Drops the releases that the channel's chain does not accept, and gives their names.
    pub fn revalidate(&self, ledger: &mut Ledger) -> Result<Vec<ReleaseName>, TrustError> {
        let team = self.team_of(ledger.channel()).map(|team| team.chain.site());
        let mut dropped = ledger.give_to(team);
        dropped.extend(ledger.revalidate(self.of_channel(ledger.channel()))?);
        Ok(dropped)
    }
}
