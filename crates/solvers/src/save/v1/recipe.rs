//! The note in which the program of release 0.1.0 said how it made a model's columns.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::save::Writer;

const KEY: &str = "recipe";

#[derive(Deserialize)]
pub(super) struct Recipe {
    columns: IndexMap<String, Source>,
    has_names: bool,
    pub missing: Option<String>,
    haar: Option<u32>,
    skipped: u64,
    pass: usize,
    files_begun: Vec<Value>,
}

#[derive(Deserialize)]
struct Source {
    role: Role,
    #[serde(default)]
    missing: u64,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Role {
    Number,
    Wavelets([f64; 2]),
    Text { levels: IndexMap<String, u64>, began_empty: bool },
    Target(usize),
    Weight,
    LeftOut(String),
}

impl Recipe {
    /// Takes the recipe out of a model's notes, and leaves there what is not about the design.
    /// Anyone could leave a note under that key, and one that is no recipe stays.
    pub fn take_from(metadata: &mut BTreeMap<String, String>) -> Option<Self> {
        let recipe: Self = serde_json::from_str(metadata.get(KEY)?).ok()?;
        metadata.remove(KEY);
        let files = json!({"pass": recipe.pass, "begun": recipe.files_begun});
        metadata.insert("files".into(), files.to_string());
        metadata.insert("notation".into(), json!({"stored_times": true}).to_string());
        Some(recipe)
    }

    pub fn write_table(&self, out: &mut Writer<'_>) {
        let role = |source: &Source| match &source.role {
            Role::Number => None,
            Role::Wavelets(range) => Some(json!({"wavelets": range})),
            Role::Text { began_empty, .. } => {
                Some(json!(if *began_empty { "late_text" } else { "text" }))
            }
            Role::Target(index) => Some(json!({"target": index})),
            Role::Weight => Some(json!("weight")),
            Role::LeftOut(reason) => Some(json!({"left_out": reason})),
        };
        out.value("variables", self.columns.keys().collect::<Vec<_>>());
        let roles = self.columns.iter().filter_map(|(name, source)| Some((name, role(source)?)));
        out.value("roles", roles.collect::<IndexMap<_, _>>());
        out.value("has_names", self.has_names);
        out.value("haar", self.haar);
        out.section("factors", |out| {
            for (name, source) in &self.columns {
                let Role::Text { levels, .. } = &source.role else { continue };
                out.section(name, |out| {
                    out.value("levels", levels.keys().collect::<Vec<_>>());
                    out.rows("rows", &[levels.len()], levels.values().map(|&rows| [rows]));
                });
            }
        });
        out.value("skipped", self.skipped);
        let missing = self.columns.iter().map(|(name, source)| (name, source.missing));
        out.value("missing", missing.filter(|&(_, count)| count > 0).collect::<IndexMap<_, _>>());
    }
}
