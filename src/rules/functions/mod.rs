//! The u-functions. One record each drives Lua, typing, help, the reference page and, through its examples, the tests.

mod general;
mod numbers;
mod strings;

use super::{kind::Kind, operators::Answer};
use crate::model::{Type, Value};

pub const FAMILIES: [(&str, &[Function]); 3] = [
    ("Text", strings::FUNCTIONS),
    ("Numbers", numbers::FUNCTIONS),
    ("NULL, choices and conversion", general::FUNCTIONS),
];

#[derive(Debug)]
pub struct Function {
    /// The first is its name, and the others are aliases.
    pub names: &'static [&'static str],
    /// Such as `text, length, [fill]` or `value, ...`. It also says how many arguments there may be.
    pub parameters: &'static str,
    pub help: &'static str,
    /// Calls, each with what `rowstep eval` prints for it.
    pub examples: &'static [(&'static str, &'static str)],
    gives: Gives,
    work: Work,
}

#[derive(Debug)]
enum Gives {
    Type(Type),
    Depends(fn(&[Argument]) -> Kind),
}

type Call = for<'a> fn(&mut [Value<'a>]) -> Answer<'a>;

#[derive(Debug)]
enum Work {
    /// Any NULL argument gives NULL.
    Strict(Call),
    SeesNull(Call),
}

/// What typing knows of an argument.
pub(super) struct Argument {
    pub kind: Kind,
    pub constant: Option<i64>,
}

pub fn all() -> impl Iterator<Item = &'static Function> {
    FAMILIES.iter().flat_map(|(_, functions)| functions.iter())
}

pub fn names() -> impl Iterator<Item = &'static str> {
    all().flat_map(|function| function.names.iter().copied())
}

/// The names of u-functions ignore letter case.
pub fn find(name: &str) -> Option<&'static Function> {
    let is_called = |known: &&str| *known == name || name.starts_with('u') && known.eq_ignore_ascii_case(name);
    all().find(|function| function.names.iter().any(is_called))
}

impl Function {
    pub fn name(&self) -> &'static str {
        self.names[0]
    }

    pub(super) fn is_lookup(&self) -> bool {
        self.name() == "uLookup"
    }

    pub fn signature(&self) -> String {
        format!("{}({})", self.name(), self.parameters)
    }

    pub(super) fn check_count(&self, count: usize) -> Result<(), String> {
        let parameters = self.parameters.split(", ");
        let least = parameters.clone().filter(|name| !name.starts_with(['[', '.'])).count();
        match count >= least && (self.parameters.ends_with("...") || count <= parameters.count()) {
            true => Ok(()),
            false => Err(format!("{} is given {}", self.signature(), crate::model::plural(count as u64, "argument"))),
        }
    }

    pub(super) fn result(&self, arguments: &[Argument]) -> Kind {
        match self.gives {
            Gives::Type(ty) => Kind::Is(ty),
            Gives::Depends(_) if self.check_count(arguments.len()).is_err() => Kind::Unknown,
            Gives::Depends(kind) => kind(arguments),
        }
    }

    /// The count of `arguments` has passed `check_count`.
    #[inline]
    pub(super) fn call<'a>(&self, arguments: &mut [Value<'a>]) -> Answer<'a> {
        match self.work {
            Work::Strict(_) if arguments.iter().any(Value::is_null) => Ok(Value::Null),
            Work::Strict(call) | Work::SeesNull(call) => {
                call(arguments).map_err(|reason| format!("{}: {reason}", self.name()))
            }
        }
    }
}

/// The kind of a result that is one of the arguments.
fn any_of(arguments: &[Argument]) -> Kind {
    arguments.iter().fold(Kind::Nil, |all, argument| all.join(argument.kind))
}
