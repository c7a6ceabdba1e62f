//! Puts rules into a calculator.
//!
//! A [`Rule`] reads the port's columns from `IN`. In the port's own calculator, the columns that
//! earlier rules have set are in `OUT` instead. A rule for a column that the calculator sets
//! already is nested into the earlier rule while the line stays short, as in
//! `OUT.qty = uToInteger(uTrim(IN.qty))`, and otherwise follows it.
//!
//! The extended rules are compiled, and are used only if they give the types that a second
//! calculator would give. They must also have no `return`, no functions, no loops and no
//! computed names, so that the text shows all that they read and write.

use rowstep_components::calculator::{COLUMNS, KIND, RULES};
use rowstep_core::{ColumnSpec, Diagnostic, Schema};
use rowstep_project::ConfigValue;
use rowstep_rules::{LookupInput, Program, rule_spans};

use super::{
    EditResult, Rule, check_new_column,
    placement::{NewComponent, Port, name_part},
    rule,
};
use crate::refactor::lua::{self, TokenKind};

const MAX_NESTED_LINE: usize = 100;

pub(super) fn new_component(port: &Port, rules: &[Rule]) -> EditResult<NewComponent> {
    rule::compile(rules, &port.schema, port.params())?;
    let first = rules
        .first()
        .ok_or_else(|| Diagnostic::new("There is nothing to compute."))?;
    let column = name_part(&first.column);

    let calculator = if port.schema.position(&first.column).is_some() {
        NewComponent::new(&KIND, "clean").or_named(format!("clean_{column}"))
    } else {
        check_new_column(&port.schema, &first.column)?;
        NewComponent::new(&KIND, format!("add_{column}"))
    };
    Ok(calculator.set(RULES, rules_value(&rule::to_lua(rules))))
}

/// The settings of the port's calculator with these rules too, or `None` if it cannot take them.
pub(super) fn extend(port: &Port, rules: &[Rule]) -> Option<ConfigValue> {
    let mut settings = port.settings_if(&KIND)?;
    let calculator = Calculator::new(port, &settings)?;
    let mut text = settings.get_text(RULES.name())?.to_owned();
    let mut schema = port.schema.clone();

    for (index, rule) in rules.iter().enumerate() {
        // The later rules must see this column as it was before the action.
        if rules[index + 1..]
            .iter()
            .any(|later| later.reads(&rule.column))
        {
            return None;
        }

        let alone = rule::compile(std::slice::from_ref(rule), &schema, port.params()).ok()?;
        schema = with_columns(&schema, alone.columns());
        text = calculator.add_rule(&text, rule, &schema)?;
    }

    settings.set_path(&[RULES.name()], Some(rules_value(&text)));
    Some(settings)
}

/// One rule stays on the line of its key. Several rules get a line each.
fn rules_value(text: &str) -> ConfigValue {
    let text = text.trim_end();
    if text.contains('\n') {
        ConfigValue::from_text(&format!("{text}\n"))
    } else {
        ConfigValue::from_text(text)
    }
}

/// The schema after a calculator has set some columns.
fn with_columns(schema: &Schema, assigned: &Schema) -> Schema {
    let mut columns = schema.to_vec();
    for column in assigned.iter() {
        match schema.position(&column.name) {
            Some(index) => columns[index] = column.clone(),
            None => columns.push(column.clone()),
        }
    }
    columns.into_iter().collect()
}

/// What is needed to compile other rules in the place of a calculator's own.
struct Calculator<'a> {
    port: &'a Port<'a>,
    input: Schema,
    declared: Vec<ColumnSpec>,
    lookups: Vec<LookupInput>,
}

impl<'a> Calculator<'a> {
    fn new(port: &'a Port<'a>, settings: &ConfigValue) -> Option<Calculator<'a>> {
        let mut lookups = Vec::new();
        for input in port.component.inputs.iter().skip(1) {
            lookups.push(LookupInput::new(
                input.link.table_name(),
                input.schema.as_ref()?,
            ));
        }

        let declared = match settings.get(COLUMNS.name()) {
            Some(columns) => columns.column_specs().ok()?,
            None => Vec::new(),
        };
        Some(Calculator {
            port,
            input: port.component.main_schema()?,
            declared,
            lookups,
        })
    }

    /// The columns that the rules set. `None` unless they compile, and have a plain data flow.
    fn assigned_columns(&self, text: &str) -> Option<Schema> {
        let params = self.port.params();
        let program =
            Program::rules(text, &self.input, &self.declared, params, &self.lookups).ok()?;

        if !program.has_plain_data_flow() {
            return None;
        }
        Some(program.columns().clone())
    }

    fn gives(&self, text: &str, expected: &Schema) -> bool {
        let Some(assigned) = self.assigned_columns(text) else {
            return false;
        };
        let output = with_columns(&self.input, &assigned);

        output.len() == expected.len()
            && output
                .iter()
                .zip(expected.iter())
                .all(|(got, wanted)| got.name == wanted.name && got.ty == wanted.ty)
    }

    /// The rules with one more, in the first form that gives the `expected` output.
    fn add_rule(&self, text: &str, rule: &Rule, expected: &Schema) -> Option<String> {
        let assigned = self.assigned_columns(text)?;
        let mut rule = rule.clone();
        for name in assigned.names() {
            for field in lua::field_uses(&rule.expression, "IN", name)
                .into_iter()
                .rev()
            {
                let record = field.start..field.start + "IN".len();
                rule.expression.replace_range(record, "OUT");
            }
        }

        let mut forms = vec![format!("{}\n{}", text.trim_end(), rule.to_lua())];
        if let Some(nested) = nest(text, &rule) {
            let index = if nested.line_length <= MAX_NESTED_LINE {
                0
            } else {
                1
            };
            forms.insert(index, nested.text);
        }
        forms.into_iter().find(|form| self.gives(form, expected))
    }
}

struct Nested {
    text: String,
    line_length: usize,
}

/// Wraps a rule around the last rule that mentions its column, if that is a plain assignment.
fn nest(text: &str, rule: &Rule) -> Option<Nested> {
    let [hole] = &lua::field_uses(&rule.expression, "OUT", &rule.column)[..] else {
        return None;
    };
    // Any other column of OUT may have another value where the earlier rule stands.
    if lua::tokens(&rule.expression)
        .filter(|token| token.text == "OUT")
        .count()
        > 1
    {
        return None;
    }

    let mut spans = rule_spans(text).ok()?.into_iter().rev();
    let span =
        spans.find(|span| !lua::field_uses(&text[span.clone()], "OUT", &rule.column).is_empty())?;
    let earlier = text[span.clone()].trim();
    let target = format!("OUT{} = ", lua::field_access(&rule.column));
    let inner = earlier.strip_prefix(&target)?;
    if lua::tokens(inner).any(|token| token.kind == TokenKind::Comment || token.text == ";") {
        return None;
    }

    let before = &rule.expression[..hole.start];
    let after = &rule.expression[hole.end..];
    let is_argument = before.trim_end().ends_with(['(', ',']) && after.starts_with([')', ',']);
    let line = if is_argument {
        format!("{target}{before}{inner}{after}")
    } else {
        format!("{target}{before}({inner}){after}")
    };

    let mut nested = text.to_owned();
    nested.replace_range(span.clone(), &text[span].replacen(earlier, &line, 1));
    Some(Nested {
        text: nested,
        line_length: line.chars().count(),
    })
}
