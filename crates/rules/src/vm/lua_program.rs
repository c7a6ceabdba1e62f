//! Everything that a VM needs in order to run one program.

use rowstep_core::{
    Column, ColumnSpec, ColumnType, Diagnostic, Diagnostics, Schema, TextPosition, Value,
};

use super::codegen::{self, References};
use crate::{
    Params,
    compile::{
        self, Scope, SourceKind,
        ast::{Chunk, RESULT_VAR, StatementKind, Var, VarId, VarKind},
        parse::{TOO_DEEP, bare_lua, check_syntax},
    },
};

pub(crate) struct LuaProgram {
    /// The generated Lua.
    pub(super) text: String,
    pub(super) references: References,
    pub params: Params,
    pub input: Schema,
    /// The indexes of the input columns that are passed to Lua for each row.
    pub passed_columns: Vec<usize>,
    /// The columns that `OUT` has.
    pub(super) out_names: Vec<String>,
    /// The columns of `OUT` that start each row as the input's.
    pub(super) copied_names: Vec<String>,
    /// The columns of `OUT` that are returned to Rust.
    pub(super) result_names: Vec<String>,
    /// Whether the only result is the value of an expression.
    pub(super) is_expression: bool,
    pub(super) is_script: bool,
    pub(super) is_debugged: bool,
    pub(super) needs_call_context: bool,
    pub(super) uses_tmp: bool,
    /// The variables that text which is evaluated during the run can read.
    vars: Vec<Var>,
}

/// An expression that was compiled during the run.
pub(super) struct LuaExpression {
    pub text: String,
    pub constants: Vec<Value<'static>>,
}

impl LuaProgram {
    pub fn new(
        chunk: &Chunk,
        results: &[VarId],
        input: &Schema,
        params: &Params,
    ) -> Result<LuaProgram, Diagnostic> {
        LuaProgram::generate(chunk, results, input, params, false)
    }

    /// The same program, which also reports each statement to the debugger.
    pub(super) fn for_debugger(
        &self,
        chunk: &Chunk,
        results: &[VarId],
    ) -> Result<LuaProgram, Diagnostic> {
        LuaProgram::generate(chunk, results, &self.input, &self.params, true)
    }

    fn generate(
        chunk: &Chunk,
        results: &[VarId],
        input: &Schema,
        params: &Params,
        is_debugged: bool,
    ) -> Result<LuaProgram, Diagnostic> {
        let mut references = References::default();
        let text = codegen::rules(chunk, input, &mut references, is_debugged);

        // The generated code nests calls more deeply than the rules do. That is the only way in
        // which Lua can refuse it.
        check_syntax(&bare_lua()?, &text).map_err(|error| Diagnostic {
            message: TOO_DEEP.into(),
            ..error
        })?;

        // The debugger and `uEvaluate` can read columns that the rules do not name.
        let needs_all_columns = is_debugged || chunk.evaluates_text();
        let passed_columns = if needs_all_columns {
            (0..input.len()).collect()
        } else {
            chunk.input_columns.clone()
        };
        let out_columns = out_columns(chunk, input, needs_all_columns);
        let copied_columns = out_columns
            .iter()
            .filter(|column| column.input_column.is_some());

        Ok(LuaProgram {
            text,
            references,
            params: params.clone(),
            input: input.clone(),
            passed_columns,
            out_names: out_columns
                .iter()
                .map(|column| column.name.to_owned())
                .collect(),
            copied_names: copied_columns
                .map(|column| column.name.to_owned())
                .collect(),
            result_names: results
                .iter()
                .map(|&var| chunk.vars[var].name.clone())
                .collect(),
            is_expression: results == [RESULT_VAR],
            is_script: chunk.is_script,
            is_debugged,
            uses_tmp: needs_all_columns || chunk.uses_tmp,
            needs_call_context: is_debugged || chunk.needs_call_context(),
            vars: chunk.vars[RESULT_VAR.0 + 1..].to_vec(),
        })
    }

    pub fn has_modules(&self) -> bool {
        !self.references.modules.is_empty()
    }

    /// Compiles an expression that can read this program's variables and the given `locals`.
    pub(super) fn compile_expression(
        &self,
        text: &str,
        locals: &[String],
    ) -> Result<LuaExpression, Diagnostics> {
        // Only the names of a script's columns matter here, and not their types.
        let script_columns: Vec<ColumnSpec> = self
            .out_names
            .iter()
            .map(|name| Column::new(name, ColumnType::Text).into())
            .collect();
        let mut scope = if self.is_script {
            Scope::new(&self.input, &script_columns, &self.params).for_script()
        } else {
            Scope::new(&self.input, &[], &self.params)
        };

        for var in self.vars.iter().filter(|var| var.kind != VarKind::Local) {
            scope.inherit(var.kind, &var.name);
        }
        for name in locals {
            scope.inherit(VarKind::Local, name);
        }

        // Return the value, so that evaluating it does not overwrite the program's own result.
        let mut chunk = compile::compile(text, SourceKind::Expression, scope)?;
        for statement in &mut chunk.body {
            if let StatementKind::Assign { values, .. } = &mut statement.kind {
                statement.kind = StatementKind::Return(std::mem::take(values));
            }
        }

        let mut references = References::default();
        let text = codegen::expression(&chunk, &self.input, &mut references, locals);
        if !references.modules.is_empty() {
            return Err(Diagnostic::new("only the rules themselves can load a module").into());
        }
        Ok(LuaExpression {
            text,
            constants: references.constants,
        })
    }
}

struct OutColumn<'a> {
    name: &'a str,
    input_column: Option<usize>,
    first_assigned: Option<TextPosition>,
}

/// The columns of `OUT`, in the order in which `pairs(OUT)` visits them.
fn out_columns<'a>(
    chunk: &'a Chunk,
    input: &'a Schema,
    needs_all_columns: bool,
) -> Vec<OutColumn<'a>> {
    let mut columns = Vec::new();
    for var in chunk.vars.iter().filter(|var| var.kind == VarKind::Out) {
        columns.push(OutColumn {
            name: &var.name,
            input_column: var.input_column,
            first_assigned: var.first_assigned,
        });
    }
    if chunk.is_script {
        return columns;
    }

    if needs_all_columns {
        for (index, name) in input.names().enumerate() {
            if !columns
                .iter()
                .any(|column| column.input_column == Some(index))
            {
                columns.push(OutColumn {
                    name,
                    input_column: Some(index),
                    first_assigned: None,
                });
            }
        }
    }

    // The input's columns come first, and then the new ones in order of assignment.
    columns.sort_by_key(|column| {
        (
            column.input_column.is_none(),
            column.input_column,
            column.first_assigned,
        )
    });
    columns
}
