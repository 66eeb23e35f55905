//! Which interface the operator says is what.

use std::collections::BTreeMap;

use super::facts::Interface;
use crate::console::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Sandbox,
    Diode,
    Other,
}

#[derive(Debug)]
pub struct Roles(BTreeMap<u32, Role>);

impl Roles {
    pub fn assign(interfaces: &[Interface], sandbox: &[String], diode: Option<&str>) -> Result<Self> {
        let mut roles = BTreeMap::new();
        for name in sandbox {
            roles.insert(find(interfaces, name)?.index, Role::Sandbox);
        }
        if let Some(name) = diode {
            let interface = find(interfaces, name)?;
            if interface.loopback || roles.insert(interface.index, Role::Diode).is_some() {
                return Err(Error::bad_input(format!(
                    "{name} cannot be the diode: it is loopback or a sandbox interface"
                ))
                .hint("the one-way link needs an interface of its own; leave out --diode if data comes on media"));
            }
        }
        // A bond's members are one link. A bridge's ports are not, and each must be named.
        for bond in interfaces.iter().filter(|interface| matches!(interface.kind.as_str(), "bond" | "team")) {
            let Some(&role) = roles.get(&bond.index) else { continue };
            for member in interfaces.iter().filter(|member| member.master == Some(bond.index)) {
                roles.entry(member.index).or_insert(role);
            }
        }
        Ok(Self(roles))
    }

    pub fn of(&self, interface: &Interface) -> Role {
        self.0.get(&interface.index).copied().unwrap_or(Role::Other)
    }
}

fn find<'a>(interfaces: &'a [Interface], name: &str) -> Result<&'a Interface> {
    let named =
        |interface: &&Interface| interface.name == name || interface.other_names.iter().any(|other| other == name);
    interfaces.iter().find(named).ok_or_else(|| {
        let names: Vec<_> = interfaces.iter().map(|interface| interface.name.as_str()).collect();
        Error::bad_input(format!("this host has no interface named {name:?}"))
            .hint(format!("choose from these, with spaces between names: {}", names.join(" ")))
    })
}
