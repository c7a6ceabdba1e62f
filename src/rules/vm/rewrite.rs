//! Rules as Lua text again, line for line, with each operator a call that has our meaning.

use std::{fmt::Write, sync::Arc};

use crate::{
    model::{Columns, Problem, Spot, Value},
    rules::{
        Refs,
        operators::Binary,
        parse::{TOO_DEEP, compile},
        syntax::{Action, Chunk, Expr, Form, Home, RESULT, Statement, Var, VarId},
        tables::Finder,
    },
};

/// All that a VM needs to run some rules.
pub struct Script {
    pub text: String,
    /// Literals that Lua cannot spell.
    pub constants: Vec<Value<'static>>,
    pub finders: Vec<Arc<Finder>>,
    pub refs: Refs,
    /// The names of the input columns that are passed in, of all that `OUT` holds, and of those that are given back.
    pub inputs: Vec<String>,
    pub outputs: Vec<String>,
    pub results: Vec<String>,
}

struct Writer<'a> {
    vars: &'a [Var],
    input: &'a Columns,
    text: String,
    line: u32,
    constants: Vec<Value<'static>>,
    finders: Vec<Arc<Finder>>,
}

impl Script {
    pub fn new(chunk: &Chunk, results: &[VarId], input: &Columns, refs: &Refs) -> Result<Script, Problem> {
        let mut writer = Writer {
            vars: &chunk.vars,
            input,
            text: String::new(),
            line: 1,
            constants: Vec::new(),
            finders: Vec::new(),
        };
        writer.put("local __I, __O, __G, IN, OUT, TMP = ...; ");
        writer.block(&chunk.body);
        let lua = mlua::Lua::new_with(mlua::StdLib::NONE, mlua::LuaOptions::new()).map_err(Problem::new)?;
        compile(&lua, &writer.text).map_err(|problem| Problem { message: TOO_DEEP.into(), ..problem })?;
        let mut outputs: Vec<&Var> = chunk.vars.iter().filter(|var| var.home == Home::Out).collect();
        outputs.sort_by_key(|var| (var.input.is_none(), var.input, var.first_assigned));
        Ok(Script {
            text: writer.text,
            constants: writer.constants,
            finders: writer.finders,
            refs: refs.clone(),
            inputs: chunk.inputs.iter().map(|column| input[*column].name.clone()).collect(),
            outputs: outputs.into_iter().map(|var| var.name.clone()).collect(),
            results: results.iter().map(|id| chunk.vars[*id].name.clone()).collect(),
        })
    }
}

impl Writer<'_> {
    fn put(&mut self, text: impl std::fmt::Display) {
        _ = write!(self.text, "{text}");
    }

    fn reach(&mut self, spot: Spot) {
        self.text.extend((self.line..spot.line).map(|_| '\n'));
        self.line = self.line.max(spot.line);
    }

    fn string(&mut self, text: &str) {
        self.text.push('"');
        for byte in text.bytes() {
            if byte.is_ascii_alphanumeric() {
                self.put(char::from(byte))
            } else {
                self.put(format_args!("\\{byte:03}"))
            }
        }
        self.text.push('"');
    }

    fn field(&mut self, table: &str, name: &str) {
        self.put(format_args!("{table}["));
        self.string(name);
        self.put("]");
    }

    fn each<T>(&mut self, items: &[T], mut write: impl FnMut(&mut Self, &T)) {
        for (at, item) in items.iter().enumerate() {
            self.put(if at > 0 { ", " } else { "" });
            write(self, item);
        }
    }

    fn list(&mut self, items: &[Expr]) {
        self.each(items, Self::expr);
    }

    fn names(&mut self, ids: &[VarId]) {
        let vars = self.vars;
        self.each(ids, |writer, id| writer.put(&vars[*id].name));
    }

    fn around(&mut self, before: &str, expr: &Expr, after: impl std::fmt::Display) {
        self.put(before);
        self.expr(expr);
        self.put(after);
    }

    fn block(&mut self, body: &[Statement]) {
        for statement in body {
            self.reach(statement.spot);
            self.action(&statement.action);
            self.put("; ");
        }
    }

    fn body(&mut self, before: &str, body: &[Statement]) {
        self.put(before);
        self.block(body);
        self.put("end");
    }

    fn action(&mut self, action: &Action) {
        match action {
            Action::Local(ids, values) => {
                self.put("local ");
                self.names(ids);
                self.put(if values.is_empty() { "" } else { " = " });
                self.list(values);
            }
            Action::Assign(places, values) => {
                self.list(places);
                self.put(" = ");
                self.list(values);
            }
            Action::If(branches, otherwise) => {
                for (at, (test, body)) in branches.iter().enumerate() {
                    self.around(if at == 0 { "if " } else { "elseif " }, test, " then ");
                    self.block(body);
                }
                self.body("else ", otherwise);
            }
            Action::Do(body) => self.body("do ", body),
            Action::Call(call) => self.expr(call),
            Action::While(test, body) => {
                self.around("while ", test, "");
                self.body(" do ", body);
            }
            Action::Repeat(body, test) => {
                self.put("repeat ");
                self.block(body);
                self.around("until ", test, "");
            }
            Action::Count(id, bounds, body) => {
                self.put(format_args!("for {} = ", self.vars[*id].name));
                self.each(bounds, |writer, bound| writer.around("__bound((", bound, "))"));
                self.body(" do ", body);
            }
            Action::Each(ids, values, body) => {
                self.put("for ");
                self.names(ids);
                self.put(" in ");
                self.list(values);
                self.body(" do ", body);
            }
            Action::Return(values) => {
                self.put("return ");
                self.list(values);
            }
            Action::Break => self.put("break"),
            Action::Goto(label) => self.put(format_args!("goto {label}")),
            Action::Label(label) => self.put(format_args!("::{label}::")),
        }
    }

    fn key(&mut self, key: &Expr) {
        match key.form {
            Form::Literal(Value::Text(_) | Value::Integer(_)) => self.around("[", key, "]"),
            _ => self.around("[__key(", key, ")]"),
        }
    }

    fn arguments(&mut self, arguments: &[Expr]) {
        self.put("(");
        self.list(arguments);
        self.put(")");
    }

    fn expr(&mut self, expr: &Expr) {
        let line = expr.spot.line;
        if !matches!(expr.form, Form::Binary(..)) {
            self.reach(expr.spot);
        }
        match &expr.form {
            Form::Literal(value) | Form::Parameter(value) => match value {
                Value::Null => self.put("nil"),
                Value::Boolean(_) | Value::Integer(0..) => self.put(value),
                Value::Text(text) => self.string(text),
                other => {
                    self.constants.push(other.clone());
                    self.put(format!("__K[{}]", self.constants.len()));
                }
            },
            Form::Input(column) => self.field("__I", &self.input[*column].name),
            Form::Var(id) => match &self.vars[*id] {
                Var { name, home: Home::Local, .. } => self.put(name),
                Var { name, home: Home::Global, .. } if *id != RESULT => self.field("__G", name),
                Var { name, home: Home::Tmp, .. } => self.field("TMP", name),
                Var { name, .. } => self.field("__O", name),
            },
            Form::Binary(operator, a, b) => {
                let (name, places) = match operator {
                    Binary::DivideDecimal(places) => (&Binary::Divide, format!(", {places}")),
                    other => (other, String::new()),
                };
                self.around(&format!("__{name:?}("), a, ", ");
                self.around("", b, format!(", {line}{places})"));
            }
            Form::Unary(operator, operand) => self.around(&format!("__{operator:?}("), operand, format!(", {line})")),
            Form::And(a, b) | Form::Or(a, b) => {
                self.around("(", a, if matches!(expr.form, Form::And(..)) { " and " } else { " or " });
                self.around("", b, ")");
            }
            Form::Apply(function, arguments) => {
                self.put(format_args!(
                    "__F.{}({line}{}",
                    function.name(),
                    if arguments.is_empty() { "" } else { ", " }
                ));
                self.list(arguments);
                self.put(")");
            }
            Form::Find(finder, arguments) => {
                self.finders.push(finder.clone());
                self.put(format!("__F.find{}({line}, ", self.finders.len()));
                self.list(arguments);
                self.put(")");
            }
            Form::Named(function) => {
                self.put(format_args!("function(...) return __F.{}(nil, ...) end", function.name()))
            }
            Form::First(inner) => self.around("(", inner, ")"),
            Form::Record(record) => self.put(record.name()),
            Form::Library(name) => self.put(name),
            Form::Index(owner, key) => {
                self.around("(", owner, ")");
                self.key(key);
            }
            Form::Call(callee, arguments) => {
                self.around("(", callee, ")");
                self.arguments(arguments);
            }
            Form::Method(owner, name, arguments) => {
                self.around("(", owner, format!("):{name}"));
                self.arguments(arguments);
            }
            Form::Function(closure) => {
                self.put("function(");
                self.names(&closure.parameters);
                if closure.has_varargs {
                    self.put(if closure.parameters.is_empty() { "..." } else { ", ..." });
                }
                self.body(") ", &closure.body);
            }
            Form::Table(fields) => {
                self.put("{");
                self.each(fields, |writer, (key, value)| {
                    key.iter().for_each(|key| writer.key(key));
                    writer.around(if key.is_some() { " = " } else { "" }, value, "");
                });
                self.put("}");
            }
            Form::Varargs => self.put("..."),
        }
    }
}
