//! Compiled rules: checked against their input schema, and ready to run.

use std::{mem::take, sync::Arc};

use rowstep_core::{
    Block, Column, ColumnCondition, ColumnNames, ColumnSpec, ColumnType, Diagnostic, Diagnostics,
    OriginSource, Origins, Schema, TextPosition, Value,
};

use crate::{
    LookupInput, Params, RowState,
    compile::{
        self, FallbackReason, Scope, SourceKind,
        ast::{Chunk, RESULT_VAR, START, VarId, VarKind},
        bounded_row,
        columnar::{self, ColumnarPlan},
        outputs::{self, Outputs},
        row_conditions, script_check,
    },
    row_state::BlockState,
    vm::LuaProgram,
};

/// The compiled form of a calculator's rules, a condition, an expression or a script.
pub struct Program {
    pub(crate) chunk: Chunk,
    /// The same rules as Lua text, for the VM.
    pub(crate) lua: Arc<LuaProgram>,
    /// The variable that holds each output column.
    pub(crate) results: Vec<VarId>,
    columns: Schema,
    /// How the fast path runs rules or an expression, if it can.
    pub(crate) columnar: Option<ColumnarPlan>,
    /// Why the program cannot take the fast path, if it cannot.
    pub(crate) fallback: Option<FallbackReason>,
}

impl Program {
    /// Compiles the rules of a calculator. `declared` holds the types that its `columns` states.
    pub fn rules(
        text: &str,
        input: &Schema,
        declared: &[ColumnSpec],
        params: &Params,
        lookups: &[LookupInput],
    ) -> Result<Program, Diagnostics> {
        let scope = Scope::new(input, declared, params).with_lookups(lookups);
        let chunk = compile::compile(text, SourceKind::Statements, scope)?;
        let outputs = outputs::of_rules(&chunk, input, declared)?;
        Program::new(chunk, outputs, input, params)
    }

    /// Compiles a script. Without `declared` columns, the output has the input's columns, and they
    /// start each row with the input's values.
    pub fn script(
        text: &str,
        input: &Schema,
        declared: &[ColumnSpec],
        params: &Params,
    ) -> Result<Program, Diagnostics> {
        let has_declared_columns = !declared.is_empty();
        let input_columns: Vec<_> = input.iter().cloned().map(ColumnSpec::from).collect();
        let columns = if has_declared_columns {
            declared
        } else {
            &input_columns
        };

        let scope = Scope::new(input, columns, params).for_script();
        let mut chunk = compile::compile(text, SourceKind::Statements, scope)?;
        script_check::check(&chunk, has_declared_columns)?;

        // A declared column that the script assigns keeps its value from row to row, so it is not
        // copied from the input.
        for var in &mut chunk.vars {
            if has_declared_columns && var.kind == VarKind::Out && var.first_assigned.is_some() {
                var.input_column = None;
            }
        }

        Program::new(chunk, outputs::of_script(columns), input, params)
    }

    /// Compiles an expression whose output is one boolean column without NULLs.
    pub fn condition(text: &str, input: &Schema, params: &Params) -> Result<Program, Diagnostics> {
        let chunk = compile::compile(text, SourceKind::Condition, Scope::new(input, &[], params))?;
        Program::of_result_var(chunk, input, params)
    }

    /// Compiles an expression in which the input columns are named without `IN.`.
    pub(crate) fn bracket(
        text: &str,
        input: &Schema,
        params: &Params,
    ) -> Result<Program, Diagnostics> {
        let scope = Scope::new(input, &[], params).with_bare_column_names();
        let chunk = compile::compile(text, SourceKind::Expression, scope)?;
        Program::of_result_var(chunk, input, params)
    }

    /// The program whose only output is what `chunk` assigns to [`RESULT_VAR`]. The output column
    /// is typed for a condition. Other expressions are read with `values`, which ignores the type.
    pub(crate) fn of_result_var(
        chunk: Chunk,
        input: &Schema,
        params: &Params,
    ) -> Result<Program, Diagnostics> {
        let columns = [Column::new("", ColumnType::Boolean)].into_iter().collect();
        Program::new(
            chunk,
            Outputs {
                vars: vec![RESULT_VAR],
                columns,
            },
            input,
            params,
        )
    }

    fn new(
        chunk: Chunk,
        outputs: Outputs,
        input: &Schema,
        params: &Params,
    ) -> Result<Program, Diagnostics> {
        let lua = LuaProgram::new(&chunk, &outputs.vars, input, params)?;
        let (columnar, fallback) = if chunk.is_script {
            (None, bounded_row::check(&chunk, lua.has_modules()).err())
        } else {
            match columnar::translate(&chunk, &outputs.vars) {
                Ok(plan) => (Some(plan), None),
                Err(reason) => (None, Some(reason)),
            }
        };

        Ok(Program {
            columnar,
            chunk,
            lua: Arc::new(lua),
            results: outputs.vars,
            columns: outputs.columns,
            fallback,
        })
    }

    /// The columns that the program sets. For a calculator they are in order of first assignment.
    pub fn columns(&self) -> &Schema {
        &self.columns
    }

    /// The input columns that the program may read.
    pub fn columns_read(&self) -> ColumnNames {
        self.lua
            .input
            .names_at(self.lua.passed_columns.iter().copied())
    }

    /// For a condition: comparisons that every row meets for which the condition holds or fails.
    pub fn row_conditions(&self) -> Vec<ColumnCondition> {
        row_conditions::find(&self.chunk, &self.lua.input)
    }

    pub(crate) fn params(&self) -> &Params {
        &self.lua.params
    }

    /// The name and position of a script's first call that needs a database connection.
    pub fn first_database_call(&self) -> Option<(&'static str, TextPosition)> {
        let first = self
            .chunk
            .builtins
            .iter()
            .find(|used| used.builtin.needs_connection())?;
        Some((first.builtin.name, first.position))
    }

    /// The tables that a script deletes from.
    pub fn deleted_tables(&self) -> &[String] {
        &self.chunk.deleted_tables
    }

    /// What the program may do outside its rows, such as "send mail".
    pub fn side_effects(&self) -> Vec<&'static str> {
        self.chunk
            .functions
            .iter()
            .filter_map(|function| function.side_effect())
            .collect()
    }

    /// Whether the statements of the rules show all that each of them reads and sets. Functions,
    /// loops, computed names and `return` carry values in ways that only a run shows.
    pub fn has_plain_data_flow(&self) -> bool {
        self.columnar
            .as_ref()
            .is_some_and(|plan| !plan.has_indirect_flow)
    }

    /// Names the first construct that takes the program off the fast path, if there is one.
    pub fn slow_path_warning(&self) -> Option<Diagnostic> {
        let FallbackReason {
            position,
            construct,
        } = self.fallback.as_ref()?;
        let cost = if self.chunk.is_script {
            "makes the script count its steps, which takes up to twice as long"
        } else {
            "makes all of this run in the Lua VM, a row at a time, which is many times slower"
        };
        Some(Diagnostic::new(format!("{construct} {cost}")).at(*position))
    }
}

/// Evaluates an expression that reads no row. The effects that it requests stay in `state`.
pub fn evaluate(
    text: &str,
    params: &Params,
    state: &mut RowState,
) -> Result<Value<'static>, Diagnostics> {
    let no_input = Schema::default();
    let chunk = compile::compile(
        text,
        SourceKind::Expression,
        Scope::new(&no_input, &[], params),
    )?;
    let program = Program::of_result_var(chunk, &no_input, params)?;

    let mut block_state = BlockState::new(params, &params.project.eval_context);
    block_state.rows.push(take(state));
    let result = Block::new(no_input, Vec::new(), expression_origin())
        .and_then(|row| program.value(&row, &mut block_state));
    *state = block_state.rows.pop().unwrap_or_default();

    let diagnostic = match result {
        Ok(Ok(value)) => return Ok(value),
        Ok(Err(error)) => Diagnostic::new(error.message).at(TextPosition {
            line: error.line,
            ..START
        }),
        Err(stopped) => Diagnostic::new(stopped),
    };
    Err(diagnostic.external().into())
}

/// The origin of the single row that an expression is evaluated for.
pub(crate) fn expression_origin() -> Origins {
    Origins {
        source: Arc::new(OriginSource::File("the expression".into())),
        numbers: vec![1].into(),
    }
}
