//! A `[tests.NAME]` table: rows that some components are given, and rows that are expected of others.

use super::{ComponentDef, Entry, Link, Problem, Problems, Setting, Type, Value, suggestion};

pub struct Test {
    pub name: String,
    pub given: Vec<Sample>,
    pub expected: Vec<Sample>,
    pub params: Vec<(String, String)>,
    /// In microseconds since 1970.
    pub now: Option<i64>,
    /// Words of the error that the run must end in.
    pub fails: Option<String>,
}

/// Rows as delimited text, and the port that they are at.
pub struct Sample {
    pub link: Link,
    pub text: String,
}

/// Both `given."a.port"` and `given.a.port` name a port.
fn samples(side: Option<&Setting>, components: &[ComponentDef]) -> Result<Vec<Sample>, Problem> {
    let (mut samples, names) = (Vec::new(), components.iter().map(|component| component.name.as_str()));
    for Entry { key, value } in side.map(Setting::require_table).transpose()?.unwrap_or_default() {
        let ports = value.entries().iter().map(|port| (format!("{key}.{}", port.key), &port.value));
        for (source, rows) in ports.chain(value.entries().is_empty().then(|| (key.clone(), value))) {
            let link = Link::named(&source);
            if !names.clone().any(|known| known == link.component) {
                return Err(Problem::of(
                    key,
                    format!("there is no such component{}", suggestion(&link.component, names)),
                ));
            }
            samples.push(Sample { link, text: rows.require_text().map_err(|problem| problem.under(key))?.to_owned() });
        }
    }
    Ok(samples)
}

impl Test {
    pub(super) fn all(root: &Setting, components: &[ComponentDef]) -> Result<Vec<Test>, Problems> {
        let (listed, mut problems) = (root.get("tests").map(Setting::require_table).transpose()?, Problems::default());
        let read =
            |entry: &Entry| problems.keep(Test::read(entry, components).map_err(|found| found.under(&entry.key)));
        let tests = listed.unwrap_or_default().iter().filter_map(read).collect();
        problems.or(tests)
    }

    fn read(Entry { key: name, value: test }: &Entry, components: &[ComponentDef]) -> Result<Test, Problems> {
        test.require_table()?;
        test.unknown_keys(&["given", "expect", "params", "now", "fails"])?;
        let side = |key| samples(test.get(key), components).map_err(|problem| problem.under(key));
        let param = |Entry { key, value }: &Entry| {
            Ok((
                key.clone(),
                value.scalar().ok_or_else(|| Problem::of(key, "must be one value").under("params"))?.to_string(),
            ))
        };
        let now = test.get("now").map(|now| match now.scalar().map(|now| now.clone().convert(Type::Timestamptz)) {
            Some(Ok(Value::Timestamptz(micros))) => Ok(micros),
            _ => Err(Problem::of("now", "must be an instant, such as 2026-01-31T09:00:00Z")),
        });
        let fails = test.get("fails").map(|words| words.require_text().map_err(|problem| problem.under("fails")));
        Ok(Test {
            name: name.clone(),
            given: side("given")?,
            expected: side("expect")?,
            params: test
                .get("params")
                .into_iter()
                .flat_map(Setting::entries)
                .map(param)
                .collect::<Result<_, Problem>>()?,
            now: now.transpose()?,
            fails: fails.transpose()?.map(str::to_owned),
        })
    }
}
