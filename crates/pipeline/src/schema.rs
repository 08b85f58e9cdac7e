//! The JSON Schemas of the files that users write.

use schemars::{JsonSchema, Schema, generate::SchemaSettings, transform::RecursiveTransform};

/// For editors. Draft 7 is the one that all of them read.
pub fn of<File: JsonSchema>() -> Schema {
    // YAML's reader takes `8080` and `true` for text where text is wanted.
    let loosen = |schema: &mut Schema| {
        let Some(kind) = schema.get_mut("type") else {
            return;
        };
        let mut kinds = kind.as_array().cloned().unwrap_or(vec![kind.clone()]);
        if kinds.contains(&"string".into()) {
            kinds.extend(["number".into(), "boolean".into()]);
            *kind = kinds.into();
        }
    };
    SchemaSettings::draft07()
        .with_transform(RecursiveTransform(loosen))
        .into_generator()
        .into_root_schema_for::<File>()
}
