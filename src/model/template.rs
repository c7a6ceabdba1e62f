//! A property's text after its brackets are evaluated, with the results still apart from what the author wrote.

use super::Value;

#[derive(Clone, Debug, PartialEq)]
pub enum Piece {
    Written(String),
    /// The result of a bracket. In SQL it is bound, so it can never become SQL.
    Value(Value<'static>),
    /// The result of `[uIdentifier(...)]`. In SQL it is quoted as a name.
    Identifier(String),
    /// The expression of a bracket that reads `LoadIndex` or `LOOKUP`, which only the run knows.
    Late(String),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Template(pub Vec<Piece>);

impl Template {
    pub fn written(text: &str) -> Template {
        Template(vec![Piece::Written(text.to_owned())])
    }

    pub fn is_late(&self) -> bool {
        self.0.iter().any(|piece| matches!(piece, Piece::Late(_)))
    }

    pub fn joined(&self) -> String {
        let mut text = String::new();
        for piece in &self.0 {
            match piece {
                Piece::Written(part) | Piece::Identifier(part) => text.push_str(part),
                Piece::Value(value) => value.write_to(&mut text),
                Piece::Late(expression) => text.push_str(&format!("[{expression}]")),
            }
        }
        text
    }
}
