//! A query that has been checked against the schemas of its inputs.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use arrow_schema::DataType;
use datafusion::{
    common::tree_node::TreeNodeRecursion, logical_expr::LogicalPlan, prelude::SessionContext,
    sql::sqlparser::ast,
};
use rowstep_core::{Block, Column, ColumnNames, ColumnType, Diagnostic, ResourceLimits, Schema};

use crate::{
    BoundSql, ExternalFunction, TableSource, limits, names,
    parse::{self, ParsedQuery},
    session::ExecutionStrategy,
    types::from_query_type,
};

pub const DEFAULT_MEMORY_MEGABYTES: usize = 512;

pub struct Query {
    pub(crate) syntax: Box<ast::Query>,
    pub(crate) inputs: Vec<Input>,
    pub(crate) externals: Vec<Arc<dyn ExternalFunction>>,
    /// The most bytes that joins, sorts and groups hold before they spill to disk.
    pub(crate) memory: usize,
    /// The schema of the result.
    pub columns: Schema,
    /// The optimized plan as text, for people to read.
    pub plan: String,
}

pub(crate) struct Input {
    /// The table's name, in lower case.
    pub name: String,
    pub schema: Schema,
    /// The indexes of the columns that the query reads. `None` if it does not read the table. The
    /// set is empty for `count(*)`.
    read_columns: Option<BTreeSet<usize>>,
}

impl Input {
    fn read_indexes(&self) -> impl Iterator<Item = usize> {
        self.read_columns.iter().flatten().copied()
    }
}

impl Query {
    /// Checks a query. `inputs` holds the name and the schema of each table, and `memory` is the
    /// limit in bytes for running it.
    pub fn prepare(
        sql: &BoundSql,
        inputs: &[(String, Schema)],
        memory: usize,
    ) -> Result<Query, Diagnostic> {
        let sql = sql.clone();
        let inputs = inputs
            .iter()
            .map(|(name, schema)| Input {
                name: name.to_lowercase(),
                schema: schema.clone(),
                read_columns: None,
            })
            .collect();
        limits::plan_with_timeout(move || Query::check(&sql, inputs, memory))
    }

    fn check(sql: &BoundSql, inputs: Vec<Input>, memory: usize) -> Result<Query, Diagnostic> {
        let ParsedQuery {
            query: syntax,
            aliases,
            externals,
        } = parse::parse(sql)?;
        let mut query = Query {
            syntax,
            inputs,
            externals,
            memory: ResourceLimits::memory_budget(memory, 3),
            columns: Schema::default(),
            plan: String::new(),
        };

        let session = query.session_without_rows().map_err(Diagnostic::new)?;
        let named_columns = names::resolve(&mut query.syntax, &query.inputs, &session.state())?;
        let plan = query
            .plan_completely(&session)
            .map_err(|error| Diagnostic::new(query.describe_error(&error)))?;
        query.note_read_columns(&plan);

        let may_have_numeric = sql.mentions("numeric")
            || sql.mentions("decimal")
            || !query.externals.is_empty()
            || query
                .read_columns()
                .any(|column| column.ty == ColumnType::Numeric);

        let mut columns = Vec::new();
        for (index, field) in plan.schema().fields().iter().enumerate() {
            let named = named_columns.as_ref().and_then(|named| named.get(index));
            let name = named.map_or(field.name(), |column| &column.label);
            columns.push(query.result_column(name, field.data_type(), &aliases, may_have_numeric));
        }
        query.columns = columns.into_iter().collect();
        query.plan = plan.display_indent().to_string();
        Ok(query)
    }

    fn session_without_rows(&self) -> datafusion::error::Result<SessionContext> {
        let empty_table: Arc<dyn TableSource> = Arc::new(Vec::<Block>::new());
        self.session(
            &vec![empty_table; self.inputs.len()],
            ExecutionStrategy::FASTEST,
        )
    }

    /// Returns the optimized plan. It also plans the execution, since only that finds some of what
    /// cannot run.
    fn plan_completely(&self, session: &SessionContext) -> datafusion::error::Result<LogicalPlan> {
        let state = session.state();
        let plan = state.optimize(&self.logical_plan(session)?)?;

        let runtime = tokio::runtime::Builder::new_current_thread().build()?;
        runtime.block_on(state.query_planner().create_physical_plan(&plan, &state))?;
        Ok(plan)
    }

    fn note_read_columns(&mut self, plan: &LogicalPlan) {
        _ = plan.apply_with_subqueries(|node| {
            if let LogicalPlan::TableScan(scan) = node
                && let Some(input) = self
                    .inputs
                    .iter_mut()
                    .find(|input| input.name == scan.table_name.table())
            {
                let read_columns = input.read_columns.get_or_insert_default();
                match &scan.projection {
                    Some(projection) => read_columns.extend(projection),
                    None => read_columns.extend(0..input.schema.len()),
                }
            }
            Ok(TreeNodeRecursion::Continue)
        });
    }

    fn read_columns(&self) -> impl Iterator<Item = &Column> {
        self.inputs
            .iter()
            .flat_map(|input| input.read_indexes().map(|index| &input.schema[index]))
    }

    /// DataFusion's name for a result column is in lower case. This restores the letter case of
    /// the alias or of the input column.
    fn result_column(
        &self,
        name: &str,
        data_type: &DataType,
        aliases: &HashMap<String, String>,
        may_have_numeric: bool,
    ) -> Column {
        let ty = from_query_type(data_type, may_have_numeric);
        if let Some(alias) = aliases.get(name) {
            return Column::new(alias, ty);
        }

        match self
            .read_columns()
            .find(|column| column.name.to_lowercase() == name)
        {
            // A column that passes through unchanged also keeps its native type.
            Some(input_column) if input_column.ty == ty => input_column.clone(),
            Some(input_column) => Column::new(&input_column.name, ty),
            None => Column::new(name, ty),
        }
    }

    /// Whether the query reads the input with this index at all.
    pub fn reads_input(&self, input: usize) -> bool {
        self.inputs[input].read_columns.is_some()
    }

    /// The columns of an input that the query reads.
    pub fn columns_read(&self, input: usize) -> ColumnNames {
        let input = &self.inputs[input];
        input.schema.names_at(input.read_indexes())
    }

    /// Drops the columns of an input's block that the query does not read.
    pub fn project_input(&self, input: usize, block: &Block) -> rowstep_core::Result<Block> {
        let input = &self.inputs[input];
        let indexes: Vec<usize> = input.read_indexes().collect();
        let schema = indexes
            .iter()
            .map(|&index| input.schema[index].clone())
            .collect();
        block.project(&schema, &indexes)
    }
}
