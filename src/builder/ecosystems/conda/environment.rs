//! environment.yml: loose specs, with channels of their own and a part for pip.

use serde::Deserialize;
use serde_json::Value;
use serde_saphyr::Spanned;

use super::wants::Spec;
use crate::builder::model::Place;
use crate::builder::project::InputFile;
use crate::builder::toolkit::yaml;
use crate::console::Result;

#[derive(Deserialize)]
struct Wire {
    channels: Option<Vec<String>>,
    dependencies: Option<Vec<Spanned<Value>>>,
}

#[derive(Default)]
pub struct Environment {
    pub channels: Vec<String>,
    pub specs: Vec<Spec>,
    pub pip: Vec<(String, Place)>,
}

pub fn is_name(name: &str) -> bool {
    let stem = name.strip_suffix(".yml").or(name.strip_suffix(".yaml"));
    stem.is_some_and(|stem| !stem.contains("lock") && stem.split(['.', '-', '_']).any(|word| word == "environment"))
}

/// Whether a text has a list of dependencies, and no key that such a file would not have.
pub fn is_one(text: &str) -> bool {
    let keys = text.lines().filter(|line| line.starts_with(|c: char| c.is_ascii_alphabetic()));
    let keys: Vec<_> = keys.map(|line| line.split(':').next().unwrap_or_default().trim()).collect();
    let known = ["name", "channels", "dependencies", "prefix", "variables", "platforms", "category"];
    keys.contains(&"dependencies") && keys.iter().all(|key| known.contains(key)) && !text.contains("- name:")
}

pub fn read(file: &InputFile) -> Result<Environment> {
    let Wire { channels, dependencies } = yaml::document(file, &file.read()?)?;
    let mut environment = Environment { channels: channels.unwrap_or_default(), ..Environment::default() };
    let dependencies = dependencies.ok_or_else(|| file.error(None, "it has no `dependencies`"))?;
    for item in dependencies {
        let place = file.place(item.referenced.line().try_into().ok());
        let malformed = || file.error(place.line, "this dependency is neither a spec nor a `pip:` list of lines");
        let pairs = match &item.value {
            Value::Null => continue,
            Value::String(text) => {
                environment.specs.push(Spec::new(text, place)?);
                continue;
            }
            other => other.as_object().ok_or_else(malformed)?,
        };
        for (key, value) in pairs {
            match (key.strip_prefix("sel(").and_then(|rest| rest.strip_suffix(')')), value) {
                (Some(system), Value::String(text)) => {
                    environment.specs.push(Spec { system: Some(system.into()), ..Spec::new(text, place.clone())? });
                }
                (None, Value::Null) if key == "pip" => {}
                (None, Value::Array(lines)) if key == "pip" => {
                    for line in lines {
                        environment.pip.push((line.as_str().ok_or_else(malformed)?.into(), place.clone()));
                    }
                }
                _ => return Err(malformed()),
            }
        }
    }
    // The clients add it, and it brings a Python.
    if !environment.pip.is_empty() && environment.specs.iter().all(|spec| spec.name() != "pip") {
        environment.specs.push(Spec::new("pip", file.place(None))?);
    }
    Ok(environment)
}
