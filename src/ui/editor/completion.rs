//! Completing columns, tables and functions, and spelling a column's name in Lua.

use super::tokens::{Language, is_word, tokens};
use crate::{
    db::quote_name,
    model::Columns,
    rules::{LIBRARY, functions},
    ui::theme::Role,
};

/// The names that a text may use.
#[derive(Default)]
pub struct Vocabulary {
    pub input: Columns,
    pub output: Columns,
    pub refs: Vec<String>,
    pub tables: Vec<(String, Columns)>,
}

fn is_plain(name: &str, language: Language) -> bool {
    name.is_ascii()
        && name.chars().all(is_word)
        && name.starts_with(|c: char| !c.is_ascii_digit())
        && !language.is_keyword(name)
}

/// `.name`, or `["odd name"]`.
fn field(name: &str) -> String {
    if is_plain(name, Language::Lua) { format!(".{name}") } else { format!("[{name:?}]") }
}

/// Lua with a field of these records renamed. Strings and comments stay as they are.
pub fn rename_field(lua: &str, records: &[&str], old: &str, new: &str) -> String {
    let (spellings, mut result, mut skipped) =
        ([format!(".{old}"), format!("[{old:?}]"), format!("['{old}']")], String::new(), 0);
    let mut at = 0;
    for (token, role) in tokens(lua, Language::Lua) {
        at += token.len();
        if at <= skipped {
            continue;
        }
        result += token;
        let is_here = |spelling: &&String| {
            lua[at..].strip_prefix(*spelling).is_some_and(|rest| spelling.ends_with(']') || !rest.starts_with(is_word))
        };
        if let Some(spelling) =
            spellings.iter().find(is_here).filter(|_| role == Role::Strong && records.contains(&token))
        {
            result += &field(new);
            skipped = at + spelling.len();
        }
    }
    result
}

impl Vocabulary {
    /// The end of `before` that a completion replaces, and the completions, each with what it is.
    pub fn offers<'a>(&self, before: &'a str, language: Language) -> (&'a str, Vec<(String, String)>) {
        let word = &before[before.trim_end_matches(is_word).len()..];
        let owner = before[..before.len() - word.len()]
            .strip_suffix('.')
            .map(|rest| &rest[rest.trim_end_matches(is_word).len()..]);
        let typed = |columns: &Columns| {
            columns.iter().map(|column| (column.name.clone(), column.ty.to_string())).collect::<Vec<_>>()
        };
        let plain = |names: &mut dyn Iterator<Item = &str>, about: &str| {
            names.map(|name| (name.to_owned(), about.to_owned())).collect::<Vec<_>>()
        };
        let is_in_text =
            tokens(before, language).last().is_some_and(|(_, role)| matches!(role, Role::String | Role::Comment));
        let mut offers = match (language, owner) {
            _ if is_in_text || word.is_empty() && owner.is_none() || language == Language::Toml => Vec::new(),
            (_, Some("REF")) => plain(&mut self.refs.iter().map(String::as_str), "parameter"),
            (Language::Lua, Some("IN")) => typed(&self.input),
            (Language::Lua, Some("OUT")) => typed(if self.output.is_empty() { &self.input } else { &self.output }),
            (Language::Lua, Some(_)) => Vec::new(),
            (Language::Lua, None) => {
                let named = functions::all().map(|function| {
                    (format!("{}(", function.name()), format!("{}) {}", function.parameters, function.help))
                });
                let words = [
                    plain(&mut ["IN.", "OUT.", "TMP.", "REF."].into_iter(), "record"),
                    plain(&mut LIBRARY.into_iter(), "Lua"),
                ];
                named.chain(words.concat()).filter(|_| !language.is_keyword(word)).collect()
            }
            (_, owner) => {
                let is_owner = |table: &str| owner.is_some_and(|owner| owner.eq_ignore_ascii_case(table));
                let tables = self
                    .tables
                    .iter()
                    .filter(|(table, _)| is_owner(table) || self.tables.iter().all(|(other, _)| !is_owner(other)));
                let columns = tables.flat_map(|(table, columns)| {
                    columns.iter().map(move |column| (column.name.clone(), format!("{} in {table}", column.ty)))
                });
                let mut names = self.tables.iter().map(|(table, _)| table.as_str()).filter(|_| owner.is_none());
                let keywords = plain(&mut language.keywords().filter(|_| owner.is_none()), "");
                plain(&mut names, "table").into_iter().chain(columns).chain(keywords).collect()
            }
        };
        offers.retain(|(name, _)| name.to_lowercase().starts_with(&word.to_lowercase()) && name != word);
        if language == Language::Lua && owner.is_some() {
            offers.iter_mut().for_each(|(name, _)| *name = field(name));
            return (&before[before.len() - word.len() - 1..], offers);
        }
        let needs_quotes = |(name, about): &&mut (String, String)| {
            language == Language::Sql && !about.is_empty() && !is_plain(name, language)
        };
        offers.iter_mut().filter(needs_quotes).for_each(|(name, _)| *name = quote_name(name));
        (word, offers)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Column, Type};

    #[test]
    fn renaming_a_column_leaves_strings_comments_and_longer_names_alone() {
        let lua = "OUT.net = IN.net + IN['net'] + IN.net2 + TMP.net .. 'IN.net' -- IN.net";
        assert_eq!(
            rename_field(lua, &["IN", "OUT"], "net", "a b"),
            "OUT[\"a b\"] = IN[\"a b\"] + IN[\"a b\"] + IN.net2 + TMP.net .. 'IN.net' -- IN.net"
        );
    }

    #[test]
    fn a_name_is_completed_in_the_spelling_that_its_language_needs() {
        let columns: Columns =
            [Column::new("unit price", Type::Float), Column::new("qty", Type::Integer)].into_iter().collect();
        let vocabulary =
            Vocabulary { input: columns.clone(), tables: vec![("order".into(), columns)], ..Vocabulary::default() };
        let first = |before, language| {
            vocabulary.offers(before, language).1.first().map(|offer| offer.0.clone()).unwrap_or_default()
        };
        assert_eq!(
            [first("x = IN.u", Language::Lua), first("IN.Q", Language::Lua), first("uupp", Language::Lua)],
            ["[\"unit price\"]", ".qty", "uUpper("]
        );
        assert_eq!(
            [first("FROM ord", Language::Sql), first("o.q", Language::Sql), first("'q", Language::Sql)],
            ["\"order\"", "qty", ""]
        );
    }
}
