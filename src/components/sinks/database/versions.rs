//! The settings of `mode = "history"`, and their columns.

use crate::{
    components::Settings,
    db::{Table, TableColumn, write::History},
    model::{
        Column, Columns, Problem, Problems, Type, Value,
        spelling::{self, Habits},
    },
};

const CURRENT: &str = "is_current";

pub struct Versions {
    effective: Option<String>,
    pub track: Option<Vec<String>>,
    pub overwrite: Vec<String>,
    closes_missing: bool,
    valid_from: String,
    valid_to: String,
    current: Option<String>,
    open_end: Option<Value<'static>>,
}

impl Versions {
    pub fn read(settings: &Settings) -> Result<Versions, Problems> {
        let named = |key: &str| settings.text(key).map(|name| name.unwrap_or(key.to_owned()));
        Ok(Versions {
            effective: settings.raw("effective").map(str::to_owned),
            track: settings.names("track"),
            overwrite: settings.names("overwrite").unwrap_or_default(),
            closes_missing: settings.is_on("close_missing"),
            valid_from: named("valid_from")?,
            valid_to: named("valid_to")?,
            current: settings.text("current")?,
            open_end: settings.value("open_end")?,
        })
    }

    /// The input's column with the effective time. One that is named as `valid_from` is goes without saying.
    pub fn effective(&self, input: &Columns) -> Result<Option<usize>, Problem> {
        let named = self.effective.as_deref().map(|name| input.require(name, "the input")).transpose();
        Ok(named
            .map_err(|reason| Problem::of("effective", reason))?
            .or_else(|| input.position_in_any_case(&self.valid_from)))
    }

    /// The columns that a created table gets, for effective times of this type.
    pub fn columns(&self, effective: Option<Type>) -> [Column; 3] {
        let ty = effective.filter(|ty| matches!(ty, Type::Date | Type::Timestamptz)).unwrap_or(Type::Timestamp);
        [
            Column::new(&self.valid_from, ty),
            Column::new(&self.valid_to, ty),
            Column::new(self.current.as_deref().unwrap_or(CURRENT), Type::Boolean),
        ]
    }

    /// A history that tracks nothing yet.
    pub fn history(&self, table: &Table, habits: &Habits) -> Result<History, Problem> {
        let find =
            |key: &str, name: &str| table.column(name).cloned().ok_or_else(|| Problem::of(key, table.lacks(name)));
        let moment = |key: &str, name: &str| {
            // SQLite has no such types, so a column there may well be declared as text.
            let column = find(key, name)?;
            match column.ty {
                Some(Type::Date | Type::Timestamp | Type::Timestamptz) => Ok(column),
                Some(Type::Text) | None => Ok(TableColumn { ty: Some(Type::Timestamp), ..column }),
                Some(other) => Err(Problem::of(key, format!("`{name}` is {other}, and not a date or timestamp"))),
            }
        };
        let (valid_from, valid_to) = (moment("valid_from", &self.valid_from)?, moment("valid_to", &self.valid_to)?);
        if valid_from.ty != valid_to.ty {
            return Err(Problem::of(
                "valid_to",
                format!("`{}` and `{}` must have one type", valid_from.name, valid_to.name),
            ));
        }
        let habits = Habits { time_zone: habits.time_zone.or(Some(chrono_tz::UTC)), ..Habits::default() };
        let open_end = self
            .open_end
            .iter()
            .map(|end| {
                spelling::typed(&end.to_string(), valid_to.ty.unwrap_or(Type::Timestamp), &habits)
                    .map(Value::into_owned)
            })
            .next();
        let open_end = open_end.unwrap_or(Ok(Value::Null)).and_then(|end| valid_to.admit(&end).map(|()| end));
        Ok(History {
            open_end: open_end
                .map_err(|reason| Problem::of("open_end", format!("`{}` cannot hold it: {reason}", valid_to.name)))?,
            current: self
                .current
                .as_deref()
                .map(|name| find("current", name))
                .transpose()?
                .or_else(|| table.column(CURRENT).cloned()),
            valid_from,
            valid_to,
            effective: 0,
            tracked: Vec::new(),
            overwritten: Vec::new(),
            closes_missing: self.closes_missing,
            time_zone: habits.time_zone,
        })
    }
}
