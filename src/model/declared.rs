//! One entry of a `columns` property, as the project has it and as a person types it.

use std::fmt;

use super::{Column, Entry, Problem, Problems, Setting, Type, Value, spelling};

#[derive(Clone, Debug, PartialEq)]
pub struct Declared {
    pub column: Column,
    /// The strftime pattern that a date or time is spelt in.
    pub format: Option<String>,
    pub slot: Option<Slot>,
    /// The field of a JSON or XML record that it is read from, where its name is not that.
    pub path: Option<String>,
}

/// Where a column stands in a line of fixed width.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slot {
    /// Both count from 1, and are part of the field.
    pub start: usize,
    pub end: usize,
    /// Whether a decimal is written without its point.
    pub is_implied: bool,
}

impl fmt::Display for Slot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "at {}-{}{}", self.start, self.end, if self.is_implied { " implied" } else { "" })
    }
}

impl Slot {
    /// From what follows `at`.
    fn typed(text: &str) -> Option<Slot> {
        let unmarked = text.trim().strip_suffix("implied");
        let range = unmarked.unwrap_or(text);
        let (start, end) = range.split_once('-').unwrap_or((range, range));
        Some(Slot { start: start.trim().parse().ok()?, end: end.trim().parse().ok()?, is_implied: unmarked.is_some() })
    }
}

impl From<Column> for Declared {
    fn from(column: Column) -> Declared {
        Declared { column, format: None, slot: None, path: None }
    }
}

impl Declared {
    /// The type, its positions or path, and its format, as in `date at 1-10 %d/%m/%Y` or `text from address.city`.
    pub fn spelt(&self) -> String {
        let path = self.path.iter().map(|path| format!("from {path}"));
        let more = self.slot.iter().map(Slot::to_string).chain(path).chain(self.format.clone());
        more.fold(self.column.ty.to_string(), |spelt, part| format!("{spelt} {part}"))
    }

    /// Reads what `spelt` writes.
    pub fn typed(name: &str, text: &str) -> Result<Declared, String> {
        let (rest, format) = text.split_at(text.find('%').unwrap_or(text.len()));
        let (rest, path) = rest.split_once(" from ").map_or((rest, None), |(rest, path)| (rest, Some(path.trim())));
        let (ty, slot) = rest.split_once(" at ").map_or((rest, None), |(ty, slot)| (ty, Some(slot)));
        Ok(Declared {
            column: Column::new(name, ty.parse()?),
            format: Some(format.to_owned()).filter(|format| !format.is_empty()),
            slot: slot.map(|slot| Slot::typed(slot).ok_or("positions are written as in text at 5-12")).transpose()?,
            path: path.map(str::to_owned),
        })
    }
}

impl From<&Declared> for Setting {
    fn from(declared: &Declared) -> Setting {
        let ty = Setting::of_text(&declared.column.ty.to_string());
        let position = |at: usize| Setting::of(Value::Integer(at as i64));
        let mut more = Vec::from_iter(declared.format.as_ref().map(|format| ("format", Setting::of_text(format))));
        more.extend(declared.path.as_ref().map(|path| ("path", Setting::of_text(path))));
        if let Some(slot) = declared.slot {
            more.extend([("start", position(slot.start)), ("end", position(slot.end))]);
            more.extend(slot.is_implied.then(|| ("implied", Setting::of(Value::Boolean(true)))));
        }
        if more.is_empty() { ty } else { Setting::table([("type", ty)].into_iter().chain(more)) }
    }
}

impl Setting {
    /// Reads a `columns` table: `price = "decimal(10,2)"` or `day = { type = "date", format = "%d/%m/%Y" }`.
    pub fn columns(&self) -> Result<Vec<Declared>, Problems> {
        let mut problems = Problems::default();
        let mut columns: Vec<Declared> = Vec::new();
        for Entry { key, value } in self.require_table()? {
            if columns.iter().any(|other| other.column.name.to_lowercase() == key.to_lowercase()) {
                problems.push(Problem::of(key, "is listed twice, in different letter case"));
            }
            columns.extend(problems.keep(value.column(key).map_err(|problems| problems.under(key))));
        }
        problems.or(columns)
    }

    fn column(&self, name: &str) -> Result<Declared, Problems> {
        self.unknown_keys(&["type", "format", "start", "end", "implied", "path"])?;
        let ty =
            self.get("type").unwrap_or(self).text().ok_or_else(|| Problem::new("needs a type, such as \"text\""))?;
        let ty: Type = ty.parse().map_err(Problem::new)?;
        let format = self.get("format").map(Setting::require_text).transpose()?;
        if let Some(format) = format {
            if !ty.is_temporal() {
                return Err(Problem::of("format", format!("is for dates and times, and this column is {ty}")).into());
            }
            spelling::check_format(format).map_err(|reason| Problem::of("format", reason))?;
        }
        let path = self.get("path").map(Setting::require_text).transpose()?.map(str::to_owned);
        Ok(Declared { column: Column::new(name, ty), format: format.map(str::to_owned), slot: self.slot(ty)?, path })
    }

    fn slot(&self, ty: Type) -> Result<Option<Slot>, Problem> {
        let position = |key, least: usize| match self.get(key).and_then(Setting::scalar) {
            Some(Value::Integer(at)) if *at >= least as i64 => Ok(*at as usize),
            _ => Err(Problem::of(key, format!("must be a whole number, {least} or more"))),
        };
        if ["start", "end", "implied"].iter().all(|key| self.get(key).is_none()) {
            return Ok(None);
        }
        let is_implied = match self.get("implied").map(Setting::scalar) {
            None | Some(Some(Value::Boolean(false))) => false,
            Some(Some(Value::Boolean(true))) if matches!(ty, Type::Decimal { .. }) => true,
            _ => return Err(Problem::of("implied", "must be true or false, on a type such as decimal(10,2)")),
        };
        let start = position("start", 1)?;
        Ok(Some(Slot { start, end: position("end", start)?, is_implied }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_typed_is_stored_and_spelt_again() {
        for text in
            ["text", "date from a.b[0] %Y", "date %d at %m/%Y", "date at 1-8 %Y%m%d", "decimal(10,2) at 30-39 implied"]
        {
            let declared = Declared::typed("a", text).unwrap();
            assert_eq!(Setting::table([("a", Setting::from(&declared))]).columns().unwrap()[0].spelt(), text);
        }
        assert!(Declared::typed("a", "text at five").is_err());
    }
}
