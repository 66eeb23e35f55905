//! A route's `about`: facts for review tools, which the depot does not interpret.

use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;
use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};

use super::limits;

pub type About = BTreeMap<String, Datum>;

/// JSON without fractions and `null`, which have no single spelling or meaning.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(untagged)]
pub enum Datum {
    Text(String),
    Flag(bool),
    Number(u64),
    List(Vec<Datum>),
    Object(About),
}

/// Whether it is within the limits that a reader applies.
#[cfg(any(feature = "builder", test))]
pub(super) fn fits(about: &About) -> bool {
    about.is_empty() || serde_json::to_value(about).is_ok_and(|json| read(json).is_ok())
}

/// The fields of a struct.
#[cfg(feature = "builder")]
pub fn about_of(value: &impl Serialize) -> Result<About, super::FormatError> {
    serde_json::to_value(value).and_then(read).map_err(|cause| super::FormatError::Invalid(cause.to_string()))
}

/// Applies the limits while it reads, so that a small compressed page cannot grow into a large tree.
pub(super) fn read<'de, D: Deserializer<'de>>(deserializer: D) -> Result<About, D::Error> {
    // The outer object counts as one value.
    let mut values = limits::ABOUT_VALUES + 1;
    let reader = Reader { levels: limits::ABOUT_DEPTH, values: &mut values };
    match reader.deserialize(deserializer)? {
        Datum::Object(about) => Ok(about),
        _ => Err(de::Error::custom("`about` is not an object")),
    }
}

/// Reads one value, given how many more levels of nesting and how many more values are allowed.
struct Reader<'a> {
    levels: usize,
    values: &'a mut usize,
}

impl Reader<'_> {
    fn below<E: de::Error>(&mut self) -> Result<Reader<'_>, E> {
        let levels = self.levels.checked_sub(1).ok_or_else(|| E::custom("`about` nests too deeply"))?;
        Ok(Reader { levels, values: self.values })
    }
}

impl<'de> DeserializeSeed<'de> for Reader<'_> {
    type Value = Datum;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Datum, D::Error> {
        let too_many =
            || de::Error::custom(format_args!("`about` is over the limit of {} values", limits::ABOUT_VALUES));
        *self.values = self.values.checked_sub(1).ok_or_else(too_many)?;
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Reader<'_> {
    type Value = Datum;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string, a boolean, a whole number, an array or an object")
    }

    fn visit_str<E>(self, text: &str) -> Result<Datum, E> {
        Ok(Datum::Text(text.into()))
    }

    fn visit_bool<E>(self, flag: bool) -> Result<Datum, E> {
        Ok(Datum::Flag(flag))
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<Datum, E> {
        if number <= limits::INTEGER {
            Ok(Datum::Number(number))
        } else {
            Err(E::custom("`about` has too large a number"))
        }
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<Datum, A::Error> {
        let mut list = Vec::new();
        while let Some(item) = items.next_element_seed(self.below()?)? {
            list.push(item);
        }
        list.shrink_to_fit();
        Ok(Datum::List(list))
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut fields: A) -> Result<Datum, A::Error> {
        let mut object = About::new();
        while let Some((name, value)) = fields.next_entry_seed(std::marker::PhantomData, self.below()?)? {
            object.insert(name, value);
        }
        Ok(Datum::Object(object))
    }
}
