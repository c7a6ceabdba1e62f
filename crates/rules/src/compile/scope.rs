//! Name resolution: whether a name is a local, a column, a parameter or a function.
//!
//! The scope also collects what the chunk uses, such as its variables and input columns, and the
//! diagnostics of lowering. Any unknown name is taken as a global variable at first, because it may
//! be assigned further down. `name_check` reports those that never are.

use std::{
    collections::{BTreeSet, HashMap},
    fmt::Display,
    sync::Arc,
};

use rowstep_core::{ColumnSpec, Diagnostic, Diagnostics, Schema, TextPosition, Value, suggestion};

use super::{
    ast::{BuiltinUse, Chunk, Expr, ExprKind, Record, Statement, Var, VarId, VarKind},
    builtins::{LUA_GLOBALS, ScriptBuiltin},
    modules, name_check,
    types::InferredType,
};
use crate::{LookupInput, Params, functions, lookup::LookupColumn};

/// Stands in for an expression that has a mistake. A chunk with one is never run.
const PLACEHOLDER: ExprKind = ExprKind::Varargs;

pub(crate) struct Scope<'a> {
    pub(super) input: &'a Schema,
    /// The output columns that the component declares.
    declared: &'a [ColumnSpec],
    pub(super) params: &'a Params,
    lookups: &'a [LookupInput],
    has_bare_column_names: bool,
    /// In a module: the files of the modules that are loading it, and then its own.
    module_stack: Vec<String>,

    /// The chunk so far. It gets its body and its input columns in `finish`.
    chunk: Chunk,
    input_columns: BTreeSet<usize>,
    /// Every variable that is not a local.
    named_vars: HashMap<(VarKind, String), VarId>,
    /// The locals in scope, innermost last.
    visible_locals: Vec<VarId>,
    /// For each enclosing function, the id of its first variable.
    function_starts: Vec<VarId>,
    /// The records that are used as whole tables.
    whole_records: Vec<Record>,
    diagnostics: Diagnostics,
}

impl<'a> Scope<'a> {
    /// The first variable is `RESULT_VAR`, and the `declared` columns follow it in order.
    pub fn new(input: &'a Schema, declared: &'a [ColumnSpec], params: &'a Params) -> Scope<'a> {
        let mut scope = Scope {
            input,
            declared,
            params,
            lookups: &[],
            has_bare_column_names: false,
            module_stack: Vec::new(),
            chunk: Chunk::default(),
            input_columns: BTreeSet::new(),
            named_vars: HashMap::new(),
            visible_locals: Vec::new(),
            function_starts: Vec::new(),
            whole_records: Vec::new(),
            diagnostics: Diagnostics::default(),
        };

        scope.named_var(VarKind::Global, "__result", TextPosition::default());
        for spec in declared {
            scope.named_var(VarKind::Out, &spec.column.name, TextPosition::default());
        }
        scope
    }

    /// Provides the tables that `uLookup` can search.
    pub fn with_lookups(mut self, lookups: &'a [LookupInput]) -> Scope<'a> {
        self.lookups = lookups;
        self
    }

    /// Lets `name` mean `IN.name`.
    pub fn with_bare_column_names(mut self) -> Scope<'a> {
        self.has_bare_column_names = true;
        self
    }

    /// Provides the script builtins, and limits `OUT` to the declared columns.
    pub fn for_script(mut self) -> Scope<'a> {
        self.chunk.is_script = true;
        self
    }

    pub(super) fn for_module(mut self, module_stack: Vec<String>) -> Scope<'a> {
        self.module_stack = module_stack;
        self
    }

    /// Adds a variable that other rules have defined. Nothing is known about its value.
    pub fn inherit(&mut self, kind: VarKind, name: &str) {
        let position = TextPosition::default();
        let var = match kind {
            VarKind::Local => self.declare_local(name, position),
            _ => self.named_var(kind, name, position),
        };
        self.note_assignment(var, position);
        self.chunk.vars[var].is_volatile = true;
    }

    pub(super) fn report(&mut self, position: TextPosition, message: impl Display) {
        self.diagnostics.push(Diagnostic::new(message).at(position));
    }

    /// Reports a mistake, and returns a placeholder for the expression.
    pub(super) fn invalid(&mut self, position: TextPosition, message: impl Display) -> ExprKind {
        self.report(position, message);
        PLACEHOLDER
    }

    fn add_var(&mut self, kind: VarKind, name: &str, position: TextPosition) -> VarId {
        let input_column = if kind == VarKind::Out {
            self.input.position(name)
        } else {
            None
        };
        self.input_columns.extend(input_column);

        let id = VarId(self.chunk.vars.len());
        self.chunk.vars.push(Var {
            name: name.to_owned(),
            kind,
            input_column,
            first_seen: position,
            first_assigned: None,
            is_volatile: false,
            ty: InferredType::Unknown,
        });
        id
    }

    /// Finds or adds a global, a field of `TMP` or a column of `OUT`.
    fn named_var(&mut self, kind: VarKind, name: &str, position: TextPosition) -> VarId {
        let key = (kind, name.to_owned());
        if let Some(&id) = self.named_vars.get(&key) {
            return id;
        }

        let id = self.add_var(kind, name, position);
        self.named_vars.insert(key, id);
        id
    }

    /// Generated Lua uses the names that start with `__`, and `_ENV` would escape the sandbox.
    fn check_not_reserved(&mut self, name: &str, position: TextPosition) {
        if name.starts_with("__") || name == "_ENV" || Record::from_name(name).is_some() {
            self.report(
                position,
                format!("the name `{name}` is reserved; choose another"),
            );
        }
    }

    pub(super) fn declare_local(&mut self, name: &str, position: TextPosition) -> VarId {
        self.check_not_reserved(name, position);
        let id = self.add_var(VarKind::Local, name, position);
        self.visible_locals.push(id);
        id
    }

    pub(super) fn visible_local_count(&self) -> usize {
        self.visible_locals.len()
    }

    pub(super) fn truncate_locals(&mut self, count: usize) {
        self.visible_locals.truncate(count);
    }

    pub(super) fn enter_function(&mut self) {
        self.function_starts.push(VarId(self.chunk.vars.len()));
    }

    pub(super) fn leave_function(&mut self) {
        self.function_starts.pop();
    }

    /// Resolves a plain name.
    pub(super) fn resolve(&mut self, name: &str, position: TextPosition) -> ExprKind {
        if let Some(&local) = self
            .visible_locals
            .iter()
            .rfind(|&&id| self.chunk.vars[id].name == name)
        {
            return ExprKind::Var(local);
        }
        if self.has_bare_column_names && self.input.position(name).is_some() {
            return self.resolve_field(Record::In, name, position);
        }

        if let Some(record) = Record::from_name(name) {
            self.chunk.uses_tmp |= record == Record::Tmp;
            if !self.module_stack.is_empty() && record != Record::Ref {
                self.report(
                    position,
                    format!("a module has no {name}; pass the values to its functions"),
                );
            }
            return ExprKind::Record(record);
        }

        if self.chunk.is_script
            && let Some(builtin) = ScriptBuiltin::find(name)
        {
            if !self
                .chunk
                .builtins
                .iter()
                .any(|used| used.builtin.name == name)
            {
                self.chunk.builtins.push(BuiltinUse { builtin, position });
            }
            return ExprKind::Builtin(builtin);
        }
        if let Some(function) = functions::find(name) {
            self.chunk.functions.push(function);
            return ExprKind::Function(function);
        }
        if let Some(global) = LUA_GLOBALS.into_iter().find(|&global| global == name) {
            return ExprKind::LuaGlobal(global);
        }

        self.check_not_reserved(name, position);
        ExprKind::Var(self.named_var(VarKind::Global, name, position))
    }

    /// Resolves `record.name`.
    pub(super) fn resolve_field(
        &mut self,
        record: Record,
        name: &str,
        position: TextPosition,
    ) -> ExprKind {
        match record {
            Record::In => self.resolve_input_column(name, position),
            Record::Out => ExprKind::Var(self.named_var(VarKind::Out, name, position)),
            Record::Tmp => ExprKind::Var(self.named_var(VarKind::Tmp, name, position)),
            Record::Ref => self.resolve_param(name, position),
        }
    }

    fn resolve_input_column(&mut self, name: &str, position: TextPosition) -> ExprKind {
        match self.input.require(name, "IN") {
            Ok(column) => {
                self.input_columns.insert(column);
                ExprKind::Input(column)
            }
            Err(message) => {
                // The rules may be right, and a source may have changed its schema.
                self.diagnostics
                    .push(Diagnostic::new(message).at(position).schema_mismatch());
                PLACEHOLDER
            }
        }
    }

    fn resolve_param(&mut self, name: &str, position: TextPosition) -> ExprKind {
        if let Some(value) = self.params.get(name) {
            return ExprKind::Param(value.clone());
        }

        let hint = suggestion(name, self.params.keys().map(String::as_str));
        self.report(position, format!("there is no parameter `{name}`{hint}"));
        ExprKind::Literal(Value::Null)
    }

    /// Resolves `uLookup(table, key, [column], [default])`. The table and the column must be
    /// constants.
    pub(super) fn resolve_lookup(&mut self, args: Vec<Expr>, position: TextPosition) -> ExprKind {
        let column = match self.find_lookup_column(&args[0], args.get(2)) {
            Ok(column) => column,
            Err(message) => return self.invalid(position, message),
        };

        let key_and_default = args.into_iter().skip(1).step_by(2).collect();
        ExprKind::Lookup(Arc::new(column), key_and_default)
    }

    fn find_lookup_column(
        &self,
        table: &Expr,
        column: Option<&Expr>,
    ) -> Result<LookupColumn, String> {
        const NOT_CONSTANT: &str = "uLookup needs the names of its table and its column in quotes";

        let name = table.as_constant_text().ok_or(NOT_CONSTANT)?;
        let Some(table) = self.lookups.iter().find(|table| table.name == name) else {
            let hint = suggestion(name, self.lookups.iter().map(|table| &*table.name));
            return Err(format!("no `{name}` is linked to `lookups`{hint}"));
        };

        let column = match column {
            Some(column) => table
                .columns
                .require(column.as_constant_text().ok_or(NOT_CONSTANT)?, name)?,
            // The second column, or the key itself in a table of one column.
            None => 1.min(table.columns.len() - 1),
        };
        Ok(LookupColumn {
            table: table.clone(),
            column,
        })
    }

    /// Resolves `require(name)`. The globals that the module assigns become the caller's too.
    pub(super) fn resolve_module(
        &mut self,
        name: Option<&Expr>,
        position: TextPosition,
    ) -> ExprKind {
        let Some(name) = name.and_then(Expr::as_constant_text) else {
            return self.invalid(position, "the name of a module goes in quotes");
        };
        let module = match modules::load(name, self.params, &self.module_stack) {
            Ok(module) => module,
            Err(message) => return self.invalid(position, message),
        };

        for var in &module.chunk.vars {
            if var.kind == VarKind::Global && var.first_assigned.is_some() {
                self.inherit(VarKind::Global, &var.name);
            }
        }
        self.chunk.functions.extend(&module.chunk.functions);
        ExprKind::Module(Arc::new(module))
    }

    /// Records a function that is called although the text does not name it.
    pub fn note_function(&mut self, function: &'static functions::Function) {
        self.chunk.functions.push(function);
    }

    /// Notes the table of a script's `delete`, which the run must know before it starts.
    pub(super) fn note_delete(&mut self, args: &[Expr], position: TextPosition) {
        let table = match args {
            [table, _condition, ..] => table.as_constant_text(),
            _ => None,
        };
        let Some(table) = table else {
            let example = r#"delete("sales", "day = ?", IN.day)"#;
            return self.report(
                position,
                format!("delete needs a table in quotes and a condition, as in {example}"),
            );
        };

        if !self.chunk.deleted_tables.iter().any(|known| known == table) {
            self.chunk.deleted_tables.push(table.to_owned());
        }
    }

    /// Treats the keys in `write { a = 1 }` as columns of `OUT`, so that they are checked too.
    pub(super) fn note_written_columns(&mut self, args: &[Expr]) {
        let Some(ExprKind::Table(fields)) = args.first().map(|arg| &arg.kind) else {
            return;
        };

        for key in fields.iter().filter_map(|field| field.key.as_ref()) {
            if let Some(name) = key.as_constant_text() {
                self.named_var(VarKind::Out, name, key.position);
            }
        }
    }

    /// Checks values that are stored in a variable or a table. A script must not store `OUT`,
    /// because every row reuses that one table.
    pub(super) fn check_stored_values<'e>(&mut self, values: impl IntoIterator<Item = &'e Expr>) {
        if self.chunk.is_script
            && let Some(out) = values
                .into_iter()
                .find(|value| matches!(value.kind, ExprKind::Record(Record::Out)))
        {
            self.report(
                out.position,
                "OUT changes with every row; to keep this one, take table.copy(OUT)",
            );
        }
    }

    /// If `expr` is a whole record, notes that any of its fields may be read or assigned.
    pub(super) fn note_if_whole_record(&mut self, expr: &Expr) {
        let ExprKind::Record(record) = expr.kind else {
            return;
        };
        self.whole_records.push(record);

        let input = self.input;
        match record {
            Record::In => self.input_columns.extend(0..input.len()),
            Record::Out if !self.chunk.is_script => {
                for name in input.names() {
                    self.named_var(VarKind::Out, name, expr.position);
                }
            }
            Record::Out | Record::Tmp | Record::Ref => {}
        }
    }

    pub(super) fn note_assignment(&mut self, id: VarId, position: TextPosition) {
        let var = &mut self.chunk.vars[id];
        var.first_assigned.get_or_insert(position);

        // Type inference does not know when a function is called, so it cannot follow what the
        // function assigns to anything but its own locals.
        if let Some(&function_start) = self.function_starts.last() {
            var.is_volatile |= var.kind != VarKind::Local || id < function_start;
        }
    }

    pub(super) fn finish(self, body: Vec<Statement>) -> Result<Chunk, Diagnostics> {
        let mut chunk = Chunk {
            body,
            input_columns: self.input_columns.into_iter().collect(),
            ..self.chunk
        };

        let uses_whole_out = self.whole_records.contains(&Record::Out);
        let uses_whole_tmp = self.whole_records.contains(&Record::Tmp);
        for var in &mut chunk.vars {
            var.is_volatile |= uses_whole_out && var.input_column.is_some();
            var.is_volatile |= uses_whole_tmp && var.kind == VarKind::Tmp;
        }

        let mut diagnostics = self.diagnostics;
        name_check::check(&chunk, self.input, self.declared, &mut diagnostics);

        let mut in_text_order: Vec<Diagnostic> = diagnostics.into_iter().collect();
        in_text_order.sort_by_key(|diagnostic| diagnostic.position);
        Diagnostics::from_iter(in_text_order).into_result(chunk)
    }
}
