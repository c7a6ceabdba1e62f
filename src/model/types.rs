//! Column types, and lists of named columns.

use std::{fmt, ops::Deref, str::FromStr, sync::Arc};

use super::{Decimal, suggestion};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Type {
    Boolean,
    Integer,
    Decimal {
        precision: u8,
        scale: u8,
    },
    /// An exact number without a fixed scale. It travels as text and computes as a decimal.
    Numeric,
    Float,
    Text,
    Binary,
    Date,
    Time,
    Timestamp,
    Timestamptz,
}

const NAMED: [(&str, Type); 10] = [
    ("text", Type::Text),
    ("integer", Type::Integer),
    ("float", Type::Float),
    ("numeric", Type::Numeric),
    ("boolean", Type::Boolean),
    ("date", Type::Date),
    ("time", Type::Time),
    ("timestamp", Type::Timestamp),
    ("timestamptz", Type::Timestamptz),
    ("binary", Type::Binary),
];

impl Type {
    /// What a user may type, for completion and messages.
    pub fn spellings() -> Vec<&'static str> {
        let mut names: Vec<_> = NAMED.iter().map(|(name, _)| *name).collect();
        names.insert(2, "decimal(10,2)");
        names
    }

    /// The decimal with this many digits before and after the point, as far as the limit on digits allows.
    pub fn decimal(whole: u32, scale: u32) -> Type {
        let most = u32::from(Decimal::MAX_DIGITS);
        Type::Decimal { precision: (whole + scale).clamp(1, most) as u8, scale: scale.min(most) as u8 }
    }

    /// Digits before and after the point, for exact numbers of a fixed scale.
    pub fn digits(self) -> Option<(u32, u32)> {
        match self {
            Type::Integer => Some((19, 0)),
            Type::Decimal { precision, scale } => Some((u32::from(precision - scale), u32::from(scale))),
            _ => None,
        }
    }

    pub fn is_number(self) -> bool {
        matches!(self, Type::Integer | Type::Decimal { .. } | Type::Numeric | Type::Float)
    }

    pub fn is_temporal(self) -> bool {
        matches!(self, Type::Date | Type::Time | Type::Timestamp | Type::Timestamptz)
    }

    /// The type that holds the values of both without loss, if there is one.
    pub fn join(self, other: Type) -> Option<Type> {
        if self == other {
            return Some(self);
        }
        if let (Some(a), Some(b)) = (self.digits(), other.digits()) {
            let (whole, scale) = (a.0.max(b.0), a.1.max(b.1));
            let fits = whole + scale <= u32::from(Decimal::MAX_DIGITS);
            return Some(if fits { Type::decimal(whole, scale) } else { Type::Numeric });
        }
        match (self, other) {
            (Type::Numeric, exact) | (exact, Type::Numeric) if exact.digits().is_some() => Some(Type::Numeric),
            (Type::Date, Type::Timestamp) | (Type::Timestamp, Type::Date) => Some(Type::Timestamp),
            _ => None,
        }
    }

    /// Whether some value of this type converts to `other`.
    pub fn may_become(self, other: Type) -> bool {
        let countable = |ty: Type| ty.is_number() || ty == Type::Boolean;
        self == Type::Text || other == Type::Text || self.join(other).is_some() || countable(self) && countable(other)
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Type::Decimal { precision, scale } => write!(f, "decimal({precision},{scale})"),
            _ => f.write_str(NAMED.iter().find(|(_, ty)| ty == self).map_or("", |(name, _)| name)),
        }
    }
}

impl FromStr for Type {
    type Err = String;

    fn from_str(text: &str) -> Result<Type, String> {
        let name = text.to_lowercase().replace(' ', "");
        if let Some((_, ty)) = NAMED.iter().find(|(known, _)| *known == name) {
            return Ok(*ty);
        }
        let Some(sizes) = name.strip_prefix("decimal") else {
            return Err(format!("`{text}` is not a type{}", suggestion(&name, Type::spellings())));
        };
        let sizes = sizes.strip_prefix('(').and_then(|rest| rest.strip_suffix(')')).unwrap_or_default();
        let (precision, scale) = sizes.split_once(',').unwrap_or((sizes, "0"));
        match (precision.parse(), scale.parse()) {
            (Ok(precision @ 1..=Decimal::MAX_DIGITS), Ok(scale)) if scale <= precision => {
                Ok(Type::Decimal { precision, scale })
            }
            _ => Err(format!(
                "`{text}` needs its digits (1 to {}) and how many of them follow the point, as in decimal(10,2)",
                Decimal::MAX_DIGITS
            )),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Column {
    pub name: String,
    pub ty: Type,
    /// For a PostgreSQL type that travels as text, such as `uuid`: its name, so that a created table has it too.
    pub native: Option<Arc<str>>,
}

impl Column {
    pub fn new(name: impl Into<String>, ty: Type) -> Column {
        Column { name: name.into(), ty, native: None }
    }
}

/// The structure of a port.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Columns(Arc<[Column]>);

impl Columns {
    pub fn position(&self, name: &str) -> Option<usize> {
        self.iter().position(|column| column.name == name)
    }

    pub fn position_in_any_case(&self, name: &str) -> Option<usize> {
        let lower = name.to_lowercase();
        self.position(name).or_else(|| self.iter().position(|column| column.name.to_lowercase() == lower))
    }

    /// The position of a column that `owner` must have.
    pub fn require(&self, name: &str, owner: &str) -> Result<usize, String> {
        self.position(name).ok_or_else(|| self.lacks(name, owner))
    }

    pub fn require_in_any_case(&self, name: &str, owner: &str) -> Result<usize, String> {
        self.position_in_any_case(name).ok_or_else(|| self.lacks(name, owner))
    }

    pub fn require_all(&self, names: &[String], owner: &str) -> Result<Vec<usize>, String> {
        names.iter().map(|name| self.require(name, owner)).collect()
    }

    pub fn lacks(&self, name: &str, owner: &str) -> String {
        format!("{owner} has no column `{name}`{}", suggestion(name, self.names()))
    }

    pub fn names(&self) -> impl Iterator<Item = &str> + Clone {
        self.iter().map(|column| column.name.as_str())
    }

    /// A name that stands twice, letter case aside: no database or spreadsheet could tell the two apart.
    pub fn repeated_name(&self) -> Option<&str> {
        let mut seen = std::collections::HashSet::new();
        self.names().find(|name| !seen.insert(name.to_lowercase()))
    }
}

impl Deref for Columns {
    type Target = [Column];

    fn deref(&self) -> &[Column] {
        &self.0
    }
}

impl FromIterator<Column> for Columns {
    fn from_iter<I: IntoIterator<Item = Column>>(columns: I) -> Columns {
        Columns(columns.into_iter().collect())
    }
}
