//! The members of Lua's libraries that rules can use, and the types of their results.
//!
//! The files in `vm/lua/` implement the members, and a test holds the two lists equal.

use rowstep_core::suggestion;

use super::types::InferredType;

/// The type of a function's first result.
#[derive(Clone, Copy)]
pub(crate) enum Returns {
    Always(InferredType),
    /// An integer, or nil for "there is none". Testing it with `if` is ordinary Lua.
    IntegerOrNil,
    /// The first capture of the pattern, or else the whole match.
    Capture,
    /// One of the arguments.
    Argument,
    /// A number of the same type as the first argument.
    Magnitude,
}

const TEXT: Returns = Returns::Always(InferredType::TEXT);
const INTEGER: Returns = Returns::Always(InferredType::INTEGER);
const FLOAT: Returns = Returns::Always(InferredType::FLOAT);
const BOOLEAN: Returns = Returns::Always(InferredType::BOOLEAN);
/// Also stands for the members that are not functions.
const UNKNOWN: Returns = Returns::Always(InferredType::Unknown);

type Members = &'static [(&'static str, Returns)];

pub(crate) const LIBRARIES: [(&str, Members); 4] = [
    ("string", STRING),
    ("table", TABLE),
    ("math", MATH),
    ("utf8", UTF8),
];

const STRING: Members = &[
    ("byte", Returns::IntegerOrNil),
    ("char", TEXT),
    ("find", Returns::IntegerOrNil),
    ("format", TEXT),
    ("gmatch", UNKNOWN),
    ("gsub", TEXT),
    ("len", INTEGER),
    ("lower", TEXT),
    ("match", Returns::Capture),
    ("pack", UNKNOWN),
    ("packsize", INTEGER),
    ("rep", TEXT),
    ("reverse", TEXT),
    ("sub", TEXT),
    ("unpack", UNKNOWN),
    ("upper", TEXT),
];

const TABLE: Members = &[
    ("clear", UNKNOWN),
    ("concat", TEXT),
    ("copy", UNKNOWN),
    ("count", INTEGER),
    ("insert", UNKNOWN),
    ("move", UNKNOWN),
    ("pack", UNKNOWN),
    ("remove", UNKNOWN),
    ("sort", UNKNOWN),
    ("unpack", UNKNOWN),
];

const MATH: Members = &[
    ("abs", Returns::Magnitude),
    ("acos", FLOAT),
    ("asin", FLOAT),
    ("atan", FLOAT),
    ("ceil", INTEGER),
    ("cos", FLOAT),
    ("deg", FLOAT),
    ("exp", FLOAT),
    ("floor", INTEGER),
    ("fmod", UNKNOWN),
    ("huge", UNKNOWN),
    ("log", FLOAT),
    ("max", Returns::Argument),
    ("maxinteger", UNKNOWN),
    ("min", Returns::Argument),
    ("mininteger", UNKNOWN),
    ("modf", INTEGER),
    ("pi", UNKNOWN),
    ("rad", FLOAT),
    ("sin", FLOAT),
    ("sqrt", FLOAT),
    ("tan", FLOAT),
    ("tointeger", Returns::IntegerOrNil),
    ("type", TEXT),
    ("ult", BOOLEAN),
];

const UTF8: Members = &[
    ("char", TEXT),
    ("charpattern", UNKNOWN),
    ("codepoint", INTEGER),
    ("codes", UNKNOWN),
    ("len", Returns::IntegerOrNil),
    ("offset", Returns::IntegerOrNil),
];

/// Members that other versions and extensions of Lua have, and what to use instead.
const REPLACEMENTS: [(&str, &str, &str); 8] = [
    ("math", "log10", "math.log(x, 10)"),
    ("math", "pow", "x ^ y"),
    ("math", "random", "uRandom()"),
    ("math", "round", "uRound(x)"),
    ("string", "replace", "uReplace(s, old, new)"),
    ("string", "split", "uSplit(s, delimiter)"),
    ("string", "trim", "uTrim(s)"),
    ("table", "getn", "#t"),
];

fn members(library: &str) -> Option<Members> {
    let (_, members) = LIBRARIES.iter().find(|(name, _)| *name == library)?;
    Some(members)
}

pub(super) fn find(library: &str, name: &str) -> Option<Returns> {
    let (_, returns) = members(library)?.iter().find(|(known, _)| *known == name)?;
    Some(*returns)
}

/// The message for a name that a library does not have. `None` if the library has it.
pub(super) fn missing_member(library: &str, name: &str) -> Option<String> {
    let members = members(library)?;
    if find(library, name).is_some() {
        return None;
    }

    let replacement = REPLACEMENTS
        .iter()
        .find(|known| (known.0, known.1) == (library, name));
    let hint = match replacement {
        Some((_, _, replacement)) => format!("; use {replacement}"),
        None => suggestion(name, members.iter().map(|(name, _)| *name)),
    };
    Some(format!("rules have no {library}.{name}{hint}"))
}

/// The type of each capture of a pattern: text, or an integer for `()`. A pattern without captures
/// gives the whole match.
pub(crate) fn capture_types(pattern: &str) -> Vec<InferredType> {
    let mut types = Vec::new();
    let mut is_in_set = false;

    let mut characters = pattern.chars().peekable();
    while let Some(character) = characters.next() {
        match character {
            // The two characters after %b stand for themselves.
            '%' if !is_in_set && characters.peek() == Some(&'b') => _ = characters.nth(2),
            '%' => _ = characters.next(),
            '[' => is_in_set = true,
            ']' => is_in_set = false,
            '(' if is_in_set => {}
            '(' if characters.peek() == Some(&')') => types.push(InferredType::INTEGER),
            '(' => types.push(InferredType::TEXT),
            _ => {}
        }
    }

    if types.is_empty() {
        types.push(InferredType::TEXT);
    }
    types
}
