//! The versions that a rule denies, in an ecosystem that orders them: `1.2`, `1.2.*` or `>=1.2,<2,!=1.5`.

use super::order::Order;

#[derive(Clone, Debug)]
pub struct Range {
    order: Order,
    /// All must hold.
    conditions: Vec<Condition>,
}

#[derive(Clone, Debug)]
enum Condition {
    Is(Named),
    IsNot(Named),
    Below(Bound),
    Above(Bound),
}

#[derive(Clone, Debug)]
struct Bound {
    version: String,
    is_included: bool,
}

#[derive(Clone, Debug)]
enum Named {
    Version(String),
    /// `1.2.*`.
    Series(Numbers),
}

/// The numbers that a version starts with, in any ecosystem.
#[derive(Clone, Debug)]
struct Numbers {
    epoch: Option<u64>,
    release: Vec<u64>,
}

impl Numbers {
    /// Also gives the text that follows them.
    fn split(text: &str) -> (Self, &str) {
        let text = text.strip_prefix(['v', 'V']).unwrap_or(text);
        let with_epoch = text.split_once([':', '!']).and_then(|(epoch, rest)| Some((Some(epoch.parse().ok()?), rest)));
        let (epoch, mut next) = with_epoch.unwrap_or((None, text));
        let (mut release, mut rest) = (Vec::new(), next);
        loop {
            let (digits, after) = next.split_at(next.find(|c: char| !c.is_ascii_digit()).unwrap_or(next.len()));
            let Ok(number) = digits.parse() else { break };
            release.push(number);
            rest = after;
            next = after.strip_prefix(['.', '_']).unwrap_or_default();
        }
        (Self { epoch, release }, rest)
    }

    fn begin(&self, version: &str) -> bool {
        let (own, _) = Self::split(version);
        let padded = own.release.into_iter().chain(std::iter::repeat(0));
        self.epoch.is_none_or(|epoch| epoch == own.epoch.unwrap_or(0))
            && padded.zip(&self.release).all(|(own, wanted)| own == *wanted)
    }
}

fn version(text: &str, order: Order) -> Result<String, String> {
    // Some orders read any word, but these stand for other versions.
    let is_vague = text.eq_ignore_ascii_case("latest") || text.ends_with(".x");
    if is_vague || !order.is_version(text) {
        return Err(format!("`{text}` is not a version of that ecosystem"));
    }
    Ok(text.into())
}

impl Named {
    fn parse(text: &str, order: Order) -> Result<Self, String> {
        match Numbers::split(text) {
            (numbers, ".*" | ".*.*" | ".x" | ".x.x" | ".X") if !numbers.release.is_empty() => Ok(Self::Series(numbers)),
            _ if text.contains('*') => Err(format!("in `{text}`, a `*` can only follow whole numbers, as in `2.31.*`")),
            _ => version(text, order).map(Self::Version),
        }
    }

    fn covers(&self, version: &str, order: Order) -> Option<bool> {
        match self {
            Self::Version(written) => Some(order.relate(version, written)?.is_named),
            Self::Series(numbers) => Some(numbers.begin(version)),
        }
    }
}

impl Condition {
    fn parse(operator: &str, text: &str, order: Order) -> Result<Self, String> {
        let bound = || version(text, order).map(|version| Bound { version, is_included: operator.ends_with('=') });
        match operator {
            "" | "=" | "==" => Named::parse(text, order).map(Self::Is),
            "!=" => Named::parse(text, order).map(Self::IsNot),
            "<" | "<=" => bound().map(Self::Below),
            ">" | ">=" => bound().map(Self::Above),
            _ => Err(format!("`{operator}` is not one of <, <=, >, >=, == and !=")),
        }
    }

    fn holds(&self, version: &str, order: Order) -> Option<bool> {
        Some(match self {
            Self::Is(named) => named.covers(version, order)?,
            Self::IsNot(named) => !named.covers(version, order)?,
            Self::Below(bound) => {
                let relation = order.relate(version, &bound.version)?;
                relation.ordering.is_lt() || (bound.is_included && relation.is_named)
            }
            Self::Above(bound) => {
                let relation = order.relate(version, &bound.version)?;
                if bound.is_included {
                    relation.ordering.is_gt() || relation.is_named
                } else {
                    relation.ordering.is_gt() && (order.is_strict || !relation.is_named)
                }
            }
        })
    }
}

impl Range {
    pub fn parse(text: &str, order: Order) -> Result<Self, String> {
        let is_separator = |c: char| c == ',' || c.is_whitespace();
        let mut conditions = Vec::new();
        let mut rest = text.trim();
        while !rest.is_empty() {
            let operator_end = rest.find(|c| !"<>=!~^|".contains(c)).unwrap_or(rest.len());
            let (operator, after) = rest.split_at(operator_end);
            let after = after.trim_start();
            let (operand, after) = after.split_at(after.find(is_separator).unwrap_or(after.len()));
            conditions.push(Condition::parse(operator, operand, order)?);
            rest = after.trim_start_matches(is_separator);
        }
        let range = Self { order, conditions };
        range.check().map(|()| range)
    }

    /// Refuses a list that was meant as "this or that", since no version meets all of it.
    fn check(&self) -> Result<(), String> {
        if self.conditions.is_empty() {
            return Err("no version follows its `@`".into());
        }
        if self.conditions.len() > 1 && self.conditions.iter().any(|one| matches!(one, Condition::Is(_))) {
            return Err("a version without an operator must stand alone; write a rule for each".into());
        }
        for pair in self.conditions.iter().flat_map(|one| self.conditions.iter().map(move |other| (one, other))) {
            let (Condition::Above(low), Condition::Below(high)) = pair else { continue };
            let has_room = self.order.relate(&low.version, &high.version).is_some_and(|relation| {
                relation.ordering.is_lt() || (high.is_included && low.is_included && relation.is_named)
            });
            if !has_room {
                return Err("no version meets all of its conditions; write a rule for each range".into());
            }
        }
        Ok(())
    }

    /// `None` if the ecosystem's order cannot read the version.
    pub fn contains(&self, version: &str) -> Option<bool> {
        if !self.order.is_version(version) {
            return None;
        }
        self.conditions.iter().try_fold(true, |so_far, condition| Some(so_far && condition.holds(version, self.order)?))
    }
}
