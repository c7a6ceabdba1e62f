//! Functions on values of any type.

use std::mem::take;

use super::{Function, Gives, Work::*, any_of};
use crate::{
    model::{Type, Value},
    rules::{
        kind::Kind,
        operators::{number, whole},
    },
};

pub const FUNCTIONS: &[Function] = &[
    Function {
        names: &["uIsNull"],
        parameters: "value",
        help: "Whether it is NULL.",
        examples: &[("uIsNull(nil)", "true"), (r#"uIsNull("")"#, "false")],
        gives: Gives::Type(Type::Boolean),
        work: SeesNull(|args| Ok(Value::Boolean(args[0].is_null()))),
    },
    Function {
        names: &["uLookup"],
        parameters: "table, key, [column], [default]",
        help: "A column (the second, unless named) of the row with this key in its first column, from a table in the calculator's `lookups`. A miss gives the default, or NULL.",
        examples: &[],
        gives: Gives::Depends(|_| Kind::Unknown),
        work: SeesNull(|_| Err("it can only be called by its name, as in uLookup(\"rates\", IN.code)".into())),
    },
    Function {
        names: &["uIsEmpty"],
        parameters: "value",
        help: "Whether it is NULL or the empty string.",
        examples: &[(r#"uIsEmpty("")"#, "true"), (r#"uIsEmpty(" ")"#, "false")],
        gives: Gives::Type(Type::Boolean),
        work: SeesNull(|args| Ok(Value::Boolean(args[0].is_null() || args[0] == Value::text("")))),
    },
    Function {
        names: &["uIsNumber"],
        parameters: "value",
        help: "Whether it is a number, or text that spells one.",
        examples: &[(r#"uIsNumber("-1.50")"#, "true"), (r#"uIsNumber("ten")"#, "false")],
        gives: Gives::Type(Type::Boolean),
        work: SeesNull(|args| Ok(Value::Boolean(number(take(&mut args[0])).is_ok()))),
    },
    Function {
        names: &["uFirstNotNull"],
        parameters: "value, ...",
        help: "The first value that is not NULL.",
        examples: &[(r#"uFirstNotNull(nil, "none")"#, "none")],
        gives: Gives::Depends(any_of),
        work: SeesNull(|args| Ok(args.iter_mut().map(take).find(|value| !value.is_null()).unwrap_or_default())),
    },
    Function {
        names: &["uIdentifier"],
        parameters: "name",
        help: "In brackets in SQL, makes its result a quoted table or column name instead of a value.",
        examples: &[(r#"uIdentifier("orders_" .. 2026)"#, "orders_2026")],
        gives: Gives::Type(Type::Text),
        work: SeesNull(|args| match take(&mut args[0]) {
            Value::Null => Err("a name cannot be NULL".into()),
            name => Ok(Value::Text(name.into_text())),
        }),
    },
    Function {
        names: &["tostring"],
        parameters: "value",
        help: "The value as a text sink writes it. NULL stays NULL.",
        examples: &[("tostring(1.50)", "1.50"), ("tostring(nil)", "NULL")],
        gives: Gives::Type(Type::Text),
        work: Strict(|args| Ok(Value::Text(take(&mut args[0]).into_text()))),
    },
    Function {
        names: &["tonumber"],
        parameters: "value, [base]",
        help: "The exact number that text spells or, as in Lua, NULL when it spells none.",
        examples: &[
            (r#"tonumber("007.50") + 1"#, "8.50"),
            (r#"tonumber("ff", 16)"#, "255"),
            (r#"tonumber("x")"#, "NULL"),
        ],
        gives: Gives::Depends(|args| match args[0].kind.ty() {
            _ if args.len() > 1 => Kind::Is(Type::Integer),
            Some(ty) if ty.is_number() => args[0].kind,
            _ => Kind::Is(Type::Numeric),
        }),
        work: Strict(|args| match args.get(1).map(whole).transpose()? {
            Some(base @ 2..=36) => Ok(i64::from_str_radix(take(&mut args[0]).into_text().trim(), base as u32)
                .map_or(Value::Null, Value::Integer)),
            Some(_) => Err("a base is from 2 to 36".into()),
            None => Ok(number(take(&mut args[0])).unwrap_or_default()),
        }),
    },
];
