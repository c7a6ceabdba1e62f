//! The JSON Schema of projects and jobs, made from the declarations of their kinds.

use serde_json::{Map, Value, json};

use crate::{
    components::{KINDS, Kind, steps::STEP_KINDS},
    model::{Project, Property, Setting, Shape},
};

fn named(name: &str) -> Value {
    json!({ "$ref": format!("#/definitions/{name}") })
}

fn table_of(values: Value) -> Value {
    json!({ "type": "object", "additionalProperties": values })
}

fn one_or_list(item: Value) -> Value {
    json!({ "anyOf": [item, { "type": "array", "items": item }] })
}

fn closed(properties: Value, required: &[&str]) -> Value {
    json!({ "type": "object", "properties": properties, "required": required, "additionalProperties": false })
}

fn shape(shape: Shape) -> Value {
    let text = json!({ "type": "string" });
    match shape {
        Shape::Text | Shape::Path | Shape::Connection | Shape::Table | Shape::Sql => named("text"),
        Shape::Note | Shape::Project | Shape::Lua | Shape::Column => text,
        Shape::Value => named("value"),
        Shape::Input => named("link"),
        Shape::Inputs => one_or_list(named("link")),
        Shape::Arguments => json!({ "type": "array", "minItems": 1, "items": named("value") }),
        Shape::Flag => json!({ "type": "boolean" }),
        Shape::Count(least) => json!({ "type": "integer", "minimum": least }),
        Shape::Choice(choices) => json!({ "enum": choices }),
        Shape::Columns => table_of(named("column")),
        Shape::ColumnsOf(_) | Shape::Properties | Shape::Sinks | Shape::Names | Shape::After | Shape::Projects => {
            one_or_list(text)
        }
        Shape::ColumnPairs | Shape::Ports | Shape::Queries | Shape::Clauses | Shape::Replacements => table_of(text),
        Shape::Records => table_of(object(Property::RECORD_TYPE.iter(), Map::new())),
        Shape::Values | Shape::ColumnValues(_) => table_of(named("value")),
        Shape::Connections => table_of(
            json!({ "anyOf": [named("text"), closed(json!({ "url": named("text"), "password": named("text") }), &["url"])] }),
        ),
    }
}

fn object<'a>(all: impl Iterator<Item = &'a Property> + Clone, mut properties: Map<String, Value>) -> Value {
    for property in all.clone() {
        let default = if property.required { String::new() } else { format!(" Default: {}.", property.default) };
        properties.insert(
            property.name.into(),
            json!({ "description": format!("{}{default}", property.help), "allOf": [shape(property.shape)] }),
        );
    }
    closed(properties.into(), &all.filter(|own| own.required).map(|own| own.name).collect::<Vec<_>>())
}

fn parts(kinds: &[&'static Kind]) -> Value {
    let each = kinds.iter().map(|kind| {
        let own = Map::from_iter([("kind".to_owned(), json!({ "const": kind.name, "description": kind.summary }))]);
        json!({ "if": { "properties": own, "required": ["kind"] }, "then": object(kind.properties(), own.clone()) })
    });
    let names: Vec<&str> = kinds.iter().map(|kind| kind.name).collect();
    table_of(
        json!({ "type": "object", "required": ["kind"], "properties": { "kind": { "enum": names } }, "allOf": each.collect::<Vec<_>>() }),
    )
}

pub fn schema() -> Value {
    let (text, position) = (json!({ "type": "string" }), shape(Shape::Count(1)));
    let rows = table_of(json!({ "anyOf": [text, table_of(text.clone())] }));
    let test = closed(
        json!({ "given": rows, "expect": rows, "params": shape(Shape::Values), "now": text, "fails": text }),
        &[],
    );
    let top = |root: &Setting, own: Value| {
        let mut own = own.as_object().cloned().unwrap_or_default();
        own.insert("format".into(), json!({ "const": Project::FORMAT }));
        object(Project::properties(root), own)
    };
    let column = json!({ "type": text, "format": text, "path": text, "start": position, "end": position, "implied": shape(Shape::Flag) });
    let mapped = json!({ "anyOf": [text, closed(json!({ "type": text }), &["type"])] });
    json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "A Rowstep project or job",
        "if": { "required": ["steps"] },
        "then": top(&Setting::table([("steps", Setting::default())]), json!({ "steps": parts(STEP_KINDS) })),
        "else": top(&Setting::default(), json!({ "components": parts(KINDS), "tests": table_of(test) })),
        "definitions": {
            "secret": { "anyOf": [closed(json!({ "env": text }), &["env"]), closed(json!({ "secret": text }), &["secret"])] },
            "text": { "anyOf": [text, named("secret")] },
            "value": { "anyOf": [{ "type": ["string", "number", "boolean"] }, named("secret")] },
            "link": { "anyOf": [text, closed(json!({ "from": text, "map": table_of(mapped) }), &["from"])] },
            "column": { "anyOf": [text, closed(column, &["type"])] },
        },
    })
}
