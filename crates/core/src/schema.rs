//! Column types and schemas.

use std::{collections::HashSet, fmt, ops::Deref, str::FromStr, sync::Arc};

use crate::{ColumnNames, Decimal, suggestion};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ColumnType {
    Boolean,
    Integer,
    /// An exact number of `precision` digits, of which `scale` follow the decimal point.
    Decimal {
        precision: u8,
        scale: u8,
    },
    /// An exact number without a fixed scale. It is stored as text and computed as a decimal.
    Numeric,
    Float,
    Text,
    Binary,
    Date,
    Time,
    Timestamp,
    Timestamptz,
}

/// The size of an exact number.
#[derive(Clone, Copy, Debug, Default)]
pub struct Digits {
    /// The digits before the decimal point.
    pub whole: u32,
    /// The digits after the decimal point.
    pub scale: u32,
}

/// Every type but `decimal`, with its name in a project.
const SIMPLE_TYPES: [(&str, ColumnType); 10] = [
    ("text", ColumnType::Text),
    ("integer", ColumnType::Integer),
    ("float", ColumnType::Float),
    ("numeric", ColumnType::Numeric),
    ("boolean", ColumnType::Boolean),
    ("date", ColumnType::Date),
    ("time", ColumnType::Time),
    ("timestamp", ColumnType::Timestamp),
    ("timestamptz", ColumnType::Timestamptz),
    ("binary", ColumnType::Binary),
];

impl ColumnType {
    /// The names of the types, for completion and messages.
    pub fn names() -> Vec<&'static str> {
        let mut names: Vec<_> = SIMPLE_TYPES.iter().map(|(name, _)| *name).collect();
        names.insert(2, "decimal(10,2)");
        names
    }

    /// The decimal type with this many digits before and after the point, limited to
    /// [`Decimal::MAX_DIGITS`] in all.
    pub fn decimal(integer_digits: u32, scale: u32) -> ColumnType {
        let max_digits = u32::from(Decimal::MAX_DIGITS);
        ColumnType::Decimal {
            precision: (integer_digits + scale).clamp(1, max_digits) as u8,
            scale: scale.min(max_digits) as u8,
        }
    }

    /// The size of the values, for `integer` and `decimal`.
    #[inline]
    pub fn digits(self) -> Option<Digits> {
        match self {
            ColumnType::Integer => Some(Digits {
                whole: 19,
                scale: 0,
            }),
            ColumnType::Decimal { precision, scale } => Some(Digits {
                whole: u32::from(precision - scale),
                scale: u32::from(scale),
            }),
            _ => None,
        }
    }

    #[inline]
    pub fn is_number(self) -> bool {
        matches!(
            self,
            Self::Integer | Self::Decimal { .. } | Self::Numeric | Self::Float
        )
    }

    #[inline]
    pub fn is_temporal(self) -> bool {
        matches!(
            self,
            Self::Date | Self::Time | Self::Timestamp | Self::Timestamptz
        )
    }

    /// The type that holds the values of both types without loss, if there is one.
    pub fn common_type(self, other: ColumnType) -> Option<ColumnType> {
        if self == other {
            return Some(self);
        }

        if let Some(left) = self.digits()
            && let Some(right) = other.digits()
        {
            let integer_digits = left.whole.max(right.whole);
            let scale = left.scale.max(right.scale);
            if integer_digits + scale > u32::from(Decimal::MAX_DIGITS) {
                return Some(Self::Numeric);
            }
            return Some(Self::decimal(integer_digits, scale));
        }

        match (self, other) {
            (Self::Numeric, exact) | (exact, Self::Numeric) if exact.digits().is_some() => {
                Some(Self::Numeric)
            }
            (Self::Date, Self::Timestamp) | (Self::Timestamp, Self::Date) => Some(Self::Timestamp),
            _ => None,
        }
    }

    /// Whether at least some values of this type convert to `other`.
    pub fn may_convert_to(self, other: ColumnType) -> bool {
        self == Self::Text
            || other == Self::Text
            || self.common_type(other).is_some()
            || self.is_number_or_boolean() && other.is_number_or_boolean()
    }

    fn is_number_or_boolean(self) -> bool {
        self.is_number() || self == Self::Boolean
    }
}

impl fmt::Display for ColumnType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let ColumnType::Decimal { precision, scale } = self {
            return write!(f, "decimal({precision},{scale})");
        }

        let entry = SIMPLE_TYPES.iter().find(|(_, ty)| ty == self);
        f.write_str(entry.map_or("", |(name, _)| name))
    }
}

impl FromStr for ColumnType {
    type Err = String;

    fn from_str(text: &str) -> Result<ColumnType, String> {
        let name = text.to_lowercase().replace(' ', "");
        if let Some((_, ty)) = SIMPLE_TYPES.iter().find(|(known, _)| *known == name) {
            return Ok(*ty);
        }

        let Some(arguments) = name.strip_prefix("decimal") else {
            return Err(format!(
                "`{text}` is not a type{}",
                suggestion(&name, Self::names())
            ));
        };
        parse_decimal_arguments(arguments).ok_or_else(|| {
            format!(
                "`{text}` needs its digits (1 to {}) and how many of them follow the point, as in \
                 decimal(10,2)",
                Decimal::MAX_DIGITS
            )
        })
    }
}

/// Parses `(10,2)` or `(10)`.
fn parse_decimal_arguments(arguments: &str) -> Option<ColumnType> {
    let arguments = arguments.strip_prefix('(')?.strip_suffix(')')?;
    let (precision, scale) = arguments.split_once(',').unwrap_or((arguments, "0"));
    let precision = precision.parse().ok()?;
    let scale = scale.parse().ok()?;

    let is_valid = (1..=Decimal::MAX_DIGITS).contains(&precision) && scale <= precision;
    is_valid.then_some(ColumnType::Decimal { precision, scale })
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Column {
    pub name: String,
    pub ty: ColumnType,
    /// The name of a PostgreSQL type that Rowstep carries as text, such as `uuid`. A table that is
    /// created from this column gets that type again. MySQL's `bit(4)`, which is carried as a
    /// number, has its name here too.
    pub native_type: Option<Arc<str>>,
}

impl Column {
    pub fn new(name: impl Into<String>, ty: ColumnType) -> Column {
        Column {
            name: name.into(),
            ty,
            native_type: None,
        }
    }
}

/// What a database table declares about a column, beyond the type that a flow gives its values.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ColumnDeclaration {
    /// In characters.
    pub max_length: Option<u64>,
    /// Whether the column is `NOT NULL`.
    pub is_required: bool,
}

/// The columns of a port or a block, in order. Cloning a schema is cheap.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Schema(Arc<[Column]>);

impl Schema {
    pub fn names(&self) -> impl Iterator<Item = &str> + Clone {
        self.iter().map(|column| column.name.as_str())
    }

    pub fn position(&self, name: &str) -> Option<usize> {
        self.names().position(|candidate| candidate == name)
    }

    /// The names of the columns with these indexes.
    pub fn names_at(&self, indexes: impl IntoIterator<Item = usize>) -> ColumnNames {
        indexes
            .into_iter()
            .map(|index| self[index].name.clone())
            .collect()
    }

    /// An exact match wins over a match in another letter case.
    pub fn position_ignoring_case(&self, name: &str) -> Option<usize> {
        if let Some(position) = self.position(name) {
            return Some(position);
        }

        let name = name.to_lowercase();
        self.names()
            .position(|candidate| candidate.to_lowercase() == name)
    }

    /// The position of a column that must exist. `owner` names the rows in the error message.
    pub fn require(&self, name: &str, owner: &str) -> Result<usize, String> {
        self.position(name)
            .ok_or_else(|| self.missing_column_message(name, owner))
    }

    pub fn require_ignoring_case(&self, name: &str, owner: &str) -> Result<usize, String> {
        self.position_ignoring_case(name)
            .ok_or_else(|| self.missing_column_message(name, owner))
    }

    pub fn require_all(&self, names: &[String], owner: &str) -> Result<Vec<usize>, String> {
        names.iter().map(|name| self.require(name, owner)).collect()
    }

    pub fn missing_column_message(&self, name: &str, owner: &str) -> String {
        format!(
            "{owner} has no column `{name}`{}",
            suggestion(name, self.names())
        )
    }

    /// A name that occurs twice. Letter case is ignored, as databases and spreadsheets ignore it.
    pub fn duplicate_name(&self) -> Option<&str> {
        let mut seen = HashSet::new();
        self.names().find(|name| !seen.insert(name.to_lowercase()))
    }
}

impl Deref for Schema {
    type Target = [Column];

    #[inline]
    fn deref(&self) -> &[Column] {
        &self.0
    }
}

impl FromIterator<Column> for Schema {
    fn from_iter<I: IntoIterator<Item = Column>>(columns: I) -> Schema {
        Schema(columns.into_iter().collect())
    }
}
