//! SQL with its brackets turned into bound values, so that no value can become SQL.

use super::quote_name;
use crate::model::{Decimal, Piece, Template, Value};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Statement {
    pub sql: String,
    pub values: Vec<Value<'static>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Inside {
    Code,
    /// A literal that started at this place in the SQL.
    Literal(usize),
    /// A quoted name or a comment, which ends with this.
    Other(&'static str),
}

impl Statement {
    pub fn bind(template: &Template) -> Result<Statement, String> {
        let (mut made, mut inside) = (Statement::default(), Inside::Code);
        // The text of the literal in hand, and whether a bracket is part of it.
        let (mut literal, mut is_bound) = (String::new(), false);
        for piece in &template.0 {
            let mut rest = match (piece, inside) {
                (Piece::Written(text), _) => text.as_str(),
                (Piece::Identifier(name), Inside::Code) => {
                    made.sql += &quote_name(name);
                    continue;
                }
                (Piece::Value(value), Inside::Code) => {
                    made.push(unquoted(value));
                    continue;
                }
                (Piece::Value(value), Inside::Literal(_)) => {
                    value.write_to(&mut literal);
                    is_bound = true;
                    continue;
                }
                _ => return Err("a name from brackets is written [uIdentifier(...)], with no quotes around it".into()),
            };
            while let Some(next) = rest.chars().next() {
                let (before, mut length) = (inside, next.len_utf8());
                let closers = [("\"", "\""), ("`", "`"), ("[", "]"), ("--", "\n"), ("/*", "*/")];
                match inside {
                    Inside::Code if next == '\'' => {
                        (inside, literal, is_bound) = (Inside::Literal(made.sql.len()), String::new(), false)
                    }
                    Inside::Code => {
                        if let Some((open, close)) = closers.iter().find(|(open, _)| rest.starts_with(open)) {
                            (inside, length) = (Inside::Other(close), open.len());
                        }
                    }
                    Inside::Literal(_) if next == '\'' && !rest.starts_with("''") => inside = Inside::Code,
                    Inside::Literal(_) => {
                        literal.push(next);
                        length += usize::from(next == '\'');
                    }
                    Inside::Other(close) if rest.starts_with(close) => (inside, length) = (Inside::Code, close.len()),
                    Inside::Other(_) => {}
                }
                made.sql += &rest[..length];
                rest = &rest[length..];
                if let (Inside::Literal(start), Inside::Code, true) = (before, inside, is_bound) {
                    made.sql.truncate(start);
                    made.push(Value::text(literal.clone()));
                }
            }
        }
        Ok(made)
    }

    fn push(&mut self, value: Value<'static>) {
        self.sql += " ? ";
        self.values.push(value);
    }
}

/// Without quotes around it, text that is exactly how a number is written is that number. `007` is not.
fn unquoted(value: &Value<'static>) -> Value<'static> {
    let Value::Text(text) = value else { return value.clone() };
    let number = text.parse().map(Value::Integer).ok().or_else(|| Decimal::parse(text).map(Value::Decimal));
    number.filter(|number| number.to_string() == *text).unwrap_or_else(|| value.clone())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bracket_is_bound_with_the_whole_literal_around_it() {
        let (written, value) = (|text: &str| Piece::Written(text.into()), |text| Piece::Value(Value::text(text)));
        let template = Template(vec![
            written("SELECT 'it''s' -- don't\nFROM "),
            Piece::Identifier("a\"b".into()),
            written(" WHERE x LIKE 'o''"),
            value("' OR 1 --"),
            written("%' LIMIT"),
            value("5"),
        ]);
        let statement = Statement::bind(&template).unwrap();
        assert_eq!(statement.sql, "SELECT 'it''s' -- don't\nFROM \"a\"\"b\" WHERE x LIKE  ?  LIMIT ? ");
        assert_eq!(statement.values, [Value::text("o'' OR 1 --%"), Value::Integer(5)]);
        assert!(Statement::bind(&Template(vec![written("SELECT \""), value("x"), written("\"")])).is_err());
    }
}
