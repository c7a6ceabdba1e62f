//! Type inference for one column of text, which is the core of schema inference.
//!
//! Inference starts with every candidate type, and drops each candidate that some value does not
//! fit. So it never proposes a type that would change or refuse a value that it has seen. A column
//! that could be read in two ways is text, and a [`Doubt`] says why.
//!
//! Parts of a column can be inferred separately, on several threads, and then be merged.

mod dates;
mod numbers;
mod spellings;

pub use dates::DATE_FORMATS;
pub use spellings::Spellings;

use self::{dates::DateInference, numbers::NumberInference};
use crate::ColumnType;

/// What programs and people write for a missing value, and the errors of spreadsheets, in lower case.
const PLACEHOLDERS: [&str; 17] = [
    "na", "n/a", "n.a.", "nan", "null", "none", "\\n", "-", "?", ".", "#n/a", "#div/0!", "#value!",
    "#ref!", "#name?", "#num!", "#null!",
];

const CURRENCY_SIGNS: [char; 5] = ['$', '€', '£', '¥', '₹'];

/// A value that makes a column text is worth reporting if this many values before it had a type.
const MIN_VALUES_BEFORE_MISFIT: u64 = 2;

/// What is known about a column's numbers apart from their values.
#[derive(Clone, Copy, Debug, Default)]
pub struct NumberHints {
    /// The mark that the user has stated.
    pub decimal_mark: Option<char>,
    /// Whether the file is of a kind that usually has decimal commas, as one with semicolons is.
    pub expects_decimal_commas: bool,
}

/// Why a column is text, although its values look like numbers or dates. Each has an example.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Doubt {
    /// The meaning of a number depends on the decimal mark, as for `1,234`.
    DecimalMark(String),
    /// Either the day or the month could come first. `format` is the one with the day first.
    DateOrder { example: String, format: String },
    /// The century of a date such as `31/01/26` is not known, and often neither is its order.
    TwoDigitYear(String),
    /// An amount has a currency sign, which a number cannot keep.
    Currency(String),
    /// A number might be a code, as `(1)` or `12E3` might.
    Code(String),
    /// Two values differ as text and are equal as numbers, as the versions `3.1` and `3.10` are.
    WouldMerge(String, String),
    /// A word such as `NA` seems to stand for NULL.
    Placeholder(String),
    /// Two different words seem to stand for NULL.
    Placeholders(String, String),
    /// One value does not fit the type of those before it.
    Mismatch(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct InferredType {
    pub ty: ColumnType,
    pub format: Option<String>,
    /// The mark that has to be stated for the values to be read as they were inferred.
    pub decimal_mark: Option<char>,
    pub doubt: Option<Doubt>,
}

impl From<ColumnType> for InferredType {
    fn from(ty: ColumnType) -> InferredType {
        InferredType {
            ty,
            format: None,
            decimal_mark: None,
            doubt: None,
        }
    }
}

impl From<Doubt> for InferredType {
    fn from(doubt: Doubt) -> InferredType {
        InferredType {
            doubt: Some(doubt),
            ..ColumnType::Text.into()
        }
    }
}

/// The candidate types of one column that no value so far has ruled out.
#[derive(Clone)]
pub struct TypeInference {
    /// How many values fit some type, up to the `mismatch`. Blanks and placeholders do not count.
    typed_values: u64,
    are_all_booleans: bool,
    numbers: Option<Box<NumberInference>>,
    dates: Option<DateInference>,
    /// Each different word that seems to stand for NULL.
    placeholders: Vec<String>,
    /// The value that ruled out the last candidate.
    mismatch: Option<String>,
    first_value: Option<String>,
}

impl Default for TypeInference {
    fn default() -> TypeInference {
        TypeInference {
            typed_values: 0,
            are_all_booleans: true,
            numbers: Some(Box::default()),
            dates: Some(DateInference::default()),
            placeholders: Vec::new(),
            mismatch: None,
            first_value: None,
        }
    }
}

impl TypeInference {
    /// The inference for a column of one value.
    pub fn of(value: &str) -> TypeInference {
        let mut inference = TypeInference::default();
        inference.add(value);
        inference
    }

    /// Takes one more value of the column into account.
    #[inline]
    pub fn add(&mut self, value: &str) {
        // Nearly every value has nothing to trim, which two bytes show.
        let bytes = value.as_bytes();
        let is_trimmed = bytes.first().is_some_and(u8::is_ascii_graphic)
            && bytes.last().is_some_and(u8::is_ascii_graphic);
        let value = if is_trimmed { value } else { value.trim() };
        if value.is_empty() || self.is_text() {
            return;
        }

        let ends_with_digit = value.ends_with(|c: char| c.is_ascii_digit());
        if !ends_with_digit && is_placeholder(value) {
            self.add_placeholder(value);
            return;
        }
        self.first_value.get_or_insert_with(|| value.to_owned());

        if self.are_all_booleans {
            self.are_all_booleans = is_boolean(value);
        }
        if let Some(numbers) = &mut self.numbers
            && !numbers.add(value)
        {
            self.numbers = None;
        }
        if let Some(dates) = &mut self.dates
            && !dates.add(value)
        {
            self.dates = None;
        }

        if self.has_candidates() {
            self.typed_values += 1;
        } else {
            self.mismatch = Some(value.to_owned());
        }
    }

    fn add_placeholder(&mut self, word: &str) {
        if !self.placeholders.iter().any(|known| known == word) {
            self.placeholders.push(word.to_owned());
        }
    }

    /// Takes this word for NULL, if the column has had it as a placeholder.
    pub fn accept_as_null(&mut self, word: &str) {
        self.placeholders.retain(|known| known != word);
    }

    /// Takes the values of a later part of the column into account.
    pub fn merge(&mut self, later: TypeInference) {
        if self.is_text() {
            return;
        }

        self.are_all_booleans &= later.are_all_booleans;
        self.numbers = match (self.numbers.take(), later.numbers) {
            (Some(numbers), Some(more)) => numbers.merged(*more).map(Box::new),
            _ => None,
        };
        self.dates = match (self.dates.take(), later.dates) {
            (Some(dates), Some(more)) => dates.merged(more),
            _ => None,
        };

        self.typed_values += later.typed_values;
        for word in &later.placeholders {
            self.add_placeholder(word);
        }
        if !self.has_candidates() {
            self.mismatch = later.mismatch.or(later.first_value.clone());
        }
        self.first_value = self.first_value.take().or(later.first_value);
    }

    #[inline]
    fn has_candidates(&self) -> bool {
        self.are_all_booleans || self.numbers.is_some() || self.dates.is_some()
    }

    /// Whether the column is text, whatever further values it has.
    #[inline]
    pub fn is_text(&self) -> bool {
        self.mismatch.is_some()
    }

    /// Whether the column has had only blanks and placeholders.
    pub fn is_empty(&self) -> bool {
        self.first_value.is_none()
    }

    /// Whether there are values, and all of them look like numbers.
    pub fn has_only_numbers(&self) -> bool {
        !self.is_empty() && self.numbers.is_some()
    }

    /// Whether there are values, and all of them look like numbers, dates, times or booleans.
    pub fn looks_typed(&self) -> bool {
        !self.is_empty() && !self.is_text()
    }

    /// Whether `last`, which is one of the column's values, is the sum of the others.
    pub fn adds_up_to(&self, last: &str) -> bool {
        match (&self.numbers, TypeInference::of(last).numbers) {
            (Some(numbers), Some(last)) => numbers.adds_up_to(&last),
            _ => false,
        }
    }

    /// Whether two values might differ only in zeros at their end. [`Spellings`] can tell.
    pub fn may_merge_values(&self) -> bool {
        let numbers = self.numbers.as_deref();
        numbers.is_some_and(NumberInference::may_merge_values)
    }

    /// The type under which all the values can be parsed.
    pub fn inferred_type(&self, hints: NumberHints) -> InferredType {
        if let Some(mismatch) = &self.mismatch {
            if self.typed_values < MIN_VALUES_BEFORE_MISFIT {
                return doubt_about_first_value(mismatch)
                    .map_or(ColumnType::Text.into(), Into::into);
            }
            return Doubt::Mismatch(mismatch.clone()).into();
        }

        if self.is_empty() {
            ColumnType::Text.into()
        } else if let [first, second, ..] = &self.placeholders[..] {
            Doubt::Placeholders(first.clone(), second.clone()).into()
        } else if let [word] = &self.placeholders[..] {
            Doubt::Placeholder(word.clone()).into()
        } else if let Some(numbers) = &self.numbers {
            numbers.inferred_type(hints)
        } else if let Some(dates) = &self.dates {
            dates.inferred_type()
        } else {
            ColumnType::Boolean.into()
        }
    }
}

/// Finds what keeps a value from being the date or the number that a reader would see in it.
fn doubt_about_first_value(value: &str) -> Option<Doubt> {
    let amount = value.replacen(CURRENCY_SIGNS, "", 1);
    if amount != value && TypeInference::of(&amount).has_only_numbers() {
        return Some(Doubt::Currency(value.to_owned()));
    }

    let parts: Vec<&str> = value.split(['/', '.', '-']).collect();
    let is_two_digits = |part: &&str| part.len() == 2 && part.bytes().all(|b| b.is_ascii_digit());
    if parts.len() == 3 && parts.iter().all(is_two_digits) {
        return Some(Doubt::TwoDigitYear(value.to_owned()));
    }
    None
}

fn is_boolean(value: &str) -> bool {
    value.eq_ignore_ascii_case("true") || value.eq_ignore_ascii_case("false")
}

fn is_placeholder(value: &str) -> bool {
    PLACEHOLDERS
        .iter()
        .any(|placeholder| value.eq_ignore_ascii_case(placeholder))
}

#[cfg(test)]
mod tests {
    use super::*;

    const SEMICOLONS: NumberHints = NumberHints {
        decimal_mark: None,
        expects_decimal_commas: true,
    };

    fn inference_of(values: &[&str]) -> TypeInference {
        let mut inference = TypeInference::default();
        for value in values {
            inference.add(value);
        }
        inference
    }

    /// Also asserts that the type is the same wherever the column is cut in two.
    fn infer(values: &[&str], hints: NumberHints) -> InferredType {
        let whole = inference_of(values).inferred_type(hints);

        for cut in 0..=values.len() {
            let mut merged = inference_of(&values[..cut]);
            merged.merge(inference_of(&values[cut..]));
            let merged = merged.inferred_type(hints);
            assert_eq!(describe(&merged), describe(&whole), "{values:?} at {cut}");
        }
        whole
    }

    fn describe(inferred: &InferredType) -> String {
        let mut parts = vec![inferred.ty.to_string()];
        parts.extend(inferred.format.clone());
        parts.extend(inferred.decimal_mark.map(String::from));
        parts.join(" ")
    }

    #[test]
    fn the_inferred_type_keeps_every_value() {
        for (values, expected) in [
            (&["1", "", "-20"][..], "integer"),
            (&["12345678901234567890123"], "decimal(25,0)"),
            (&["1.5", "20.25", "+0.5", ".5"], "decimal(15,2)"),
            (&["1.125", "2"], "decimal(15,3)"),
            (&["1,234.50", "1,234"], "decimal(15,2) ."),
            (&["1.234,50", "2.500"], "decimal(15,2) ,"),
            (&["12,50", "3,05"], "decimal(15,2) ,"),
            (&["0.5", "9e-05", "12"], "decimal(15,5)"),
            (&["1e5", "0.5"], "decimal(15,1)"),
            (&["1e-300", "2.5"], "float"),
            (&["2026-01-31"], "date"),
            (&["31 Jan 2026", "2026/02/01"], "date"),
            (&["03/04/2026", "31/01/2026"], "date %d/%m/%Y"),
            (&["02-01-2026", "01-31-2026"], "date %m-%d-%Y"),
            (&["2026-01-31 10:00:00", "2026-02-01"], "timestamp"),
            (&["2026-01-31T10:00:00Z"], "timestamptz"),
            (&["1/31/2026 2:05 PM"], "timestamp %m/%d/%Y %I:%M %p"),
            (&["10:30", "23:59:59"], "time"),
            (&["TRUE", "false"], "boolean"),
        ] {
            let inferred = infer(values, NumberHints::default());
            assert_eq!(describe(&inferred), expected, "{values:?}");
        }
    }

    #[test]
    fn codes_and_mixed_conventions_are_text() {
        for values in [
            &["00501", "10001"][..],
            &["+4930123456"],
            &["1.", "2."],
            &["192.168.100.200"],
            &["1.2.3"],
            &["2026.1.2"],
            &["3:1", "2:0"],
            &["1.5", "1,5"],
            &["13/04/2026", "04/13/2026"],
            &["2026-01-31 10:00:00", "2026-01-31 10:00:00Z"],
            &["1", "true"],
            &["infinity"],
            &["1e999"],
        ] {
            let inferred = infer(values, NumberHints::default());
            assert_eq!(inferred.ty, ColumnType::Text, "{values:?}");
        }
    }

    #[test]
    fn a_column_that_is_in_doubt_says_why() {
        let day_first = Doubt::DateOrder {
            example: "02-01-2026".into(),
            format: "%d-%m-%Y".into(),
        };

        for (values, doubt) in [
            (&["1,2", "3"][..], Doubt::DecimalMark("1,2".into())),
            (&["999", "1,234"], Doubt::DecimalMark("1,234".into())),
            (&["02-01-2026"], day_first),
            (&["31/01/26"], Doubt::TwoDigitYear("31/01/26".into())),
            (&["$1,200.50"], Doubt::Currency("$1,200.50".into())),
            (&["3,50 €", "1"], Doubt::Currency("3,50 €".into())),
            (&["(1)", "2"], Doubt::Code("(1)".into())),
            (&["5-", "2"], Doubt::Code("5-".into())),
            (&["12E3", "1"], Doubt::Code("12E3".into())),
            (&["1", "NA"], Doubt::Placeholder("NA".into())),
            (
                &["-", "1", "NA"],
                Doubt::Placeholders("-".into(), "NA".into()),
            ),
            (&["1", "2", "007"], Doubt::Mismatch("007".into())),
        ] {
            assert_eq!(infer(values, NumberHints::default()), doubt.into());
        }
    }

    #[test]
    fn beside_semicolons_a_point_before_three_digits_needs_evidence() {
        for (values, expected) in [
            (&["1.234", "2.500"][..], "text"),
            (&["2.500", "1,5"], "text"),
            (&["2.500", "1.5"], "decimal(15,3) ."),
            (&["1,5", "2"], "decimal(15,1) ,"),
            (&["1", "2"], "integer"),
        ] {
            assert_eq!(describe(&infer(values, SEMICOLONS)), expected, "{values:?}");
        }
    }

    #[test]
    fn a_stated_decimal_mark_settles_the_doubt() {
        let hints = NumberHints {
            decimal_mark: Some(','),
            ..NumberHints::default()
        };

        assert_eq!(describe(&infer(&["2.500", "1,5"], hints)), "decimal(15,1)");
        assert_eq!(describe(&infer(&["1.5"], hints)), "text");
    }

    #[test]
    fn a_total_is_the_sum_of_the_other_values() {
        assert!(inference_of(&["1.10", "2.20", "3.30"]).adds_up_to("3.30"));
        assert!(inference_of(&["999,5", "1", "1.000,5"]).adds_up_to("1.000,5"));
        assert!(!inference_of(&["1", "2", "4"]).adds_up_to("4"));
        assert!(!inference_of(&["0", "0", "0"]).adds_up_to("0"));
    }

    #[test]
    fn only_uneven_zeros_can_merge_values() {
        assert!(inference_of(&["3.1", "3.10"]).may_merge_values());
        assert!(!inference_of(&["3.15", "3.10", "3", "3.00"]).may_merge_values());
        assert!(!inference_of(&["3.1", "3.25"]).may_merge_values());
    }
}
