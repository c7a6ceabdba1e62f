//! `sql`: joins, sorts and groups its inputs by a query, without a database.
//!
//! The operator buffers each input in turn, runs the query when the last has ended, and then
//! outputs the result block by block. In a run, the query reads a Parquet source by itself, and that
//! input needs no buffer.

use std::{collections::BTreeMap, sync::Arc};

use rowstep_core::{
    CancellationToken, ColumnLineage, ColumnNames, Demand, Diagnostics, Error, Input, InputIndex,
    Operator, OperatorPlan, PortIndex, RowFlow, RunContext, Schema, Spool, StepOutput, TableSource,
    Work,
};
use rowstep_project::{Key, marker};
use rowstep_sql::{BoundSql, BufferedInput, Query};

use crate::{
    Category, ColumnUse, ComponentKind, Settings,
    kind::{ComponentConfig, prepare},
    shared::{
        db_query::{self, check_unique_names},
        local_sql,
        properties::{BLOCK_SIZE, NAMED_INPUTS, QUERY_MEMORY, memory_bytes},
    },
};

const QUERY: Key<marker::Sql> = db_query::QUERY.with_help(
    "One SELECT statement. Names ignore letter case, and the rows are ordered only with ORDER BY.",
);

pub const KIND: ComponentKind = ComponentKind {
    summary: "Joins, sorts and groups its inputs by a SQL query.",
    classic_names: &["Query"],
    own_properties: &[
        NAMED_INPUTS.property,
        QUERY.property,
        QUERY_MEMORY.property,
        BLOCK_SIZE.property,
    ],
    main_property: Some(QUERY.name()),
    column_use: ColumnUse::AsTable,
    keywords: "query select",
    ..ComponentKind::new("sql", Category::Transform, prepare::<SqlConfig>)
};

struct SqlConfig {
    component: String,
    /// The name of each input in the query.
    table_names: Vec<String>,
    sql: BoundSql,
    memory_bytes: usize,
    block_size: Option<usize>,
}

impl ComponentConfig for SqlConfig {
    fn read(settings: &Settings) -> Result<Self, Diagnostics> {
        let table_names = settings.link_names(NAMED_INPUTS)?;
        let sql = settings.eval_sql(QUERY, &[])?;
        let bound = local_sql::bind(&sql).map_err(|error| error.under(QUERY.name()))?;

        Ok(SqlConfig {
            component: settings.name.to_owned(),
            table_names,
            sql: bound.with_functions(local_sql::u_functions(&settings.refs)),
            memory_bytes: memory_bytes(settings.get(QUERY_MEMORY)),
            block_size: settings.get(BLOCK_SIZE),
        })
    }

    fn plan(self, inputs: &[Schema]) -> Result<Arc<dyn OperatorPlan>, Diagnostics> {
        if inputs.is_empty() {
            return Err(NAMED_INPUTS.error("needs at least one link").into());
        }

        let tables: Vec<_> = self
            .table_names
            .iter()
            .cloned()
            .zip(inputs.iter().cloned())
            .collect();
        let query = Query::prepare(&self.sql, &tables, self.memory_bytes)
            .map_err(|error| error.under(QUERY.name()))?;
        check_unique_names(&query.columns)?;

        Ok(Arc::new(SqlPlan {
            config: self,
            query,
        }))
    }
}

struct SqlPlan {
    config: SqlConfig,
    query: Query,
}

impl OperatorPlan for SqlPlan {
    fn outputs(&self) -> Vec<Schema> {
        vec![self.query.columns.clone()]
    }

    fn open(self: Arc<Self>, run: &RunContext) -> Result<Box<dyn Operator>, Error> {
        Ok(Box::new(SqlOperator {
            block_size: run.rows_per_block(self.config.block_size),
            plan: self,
            inputs: vec![BufferedInput::default()],
            scanned: BTreeMap::new(),
            result: None,
            cancel: run.cancel.clone(),
        }))
    }

    fn needed_columns(&self, input: InputIndex, _wanted: &ColumnNames) -> Option<ColumnNames> {
        Some(self.query.columns_read(input.into()))
    }

    fn scans_inputs(&self) -> bool {
        true
    }

    fn row_flow(&self) -> RowFlow {
        RowFlow::Combined
    }

    fn lineage(&self, _column: &str) -> ColumnLineage {
        ColumnLineage::Queried
    }
}

struct SqlOperator {
    plan: Arc<SqlPlan>,
    /// The inputs so far. The last is the one that is being read.
    inputs: Vec<BufferedInput>,
    /// The tables that stand for some of the inputs, by the index of the input.
    scanned: BTreeMap<usize, Arc<dyn TableSource>>,
    /// The rows of the result that have not been output yet, once the query has run.
    result: Option<Spool>,
    block_size: usize,
    cancel: CancellationToken,
}

impl SqlOperator {
    fn run_query(&mut self) -> Result<Spool, Error> {
        let mut tables = Vec::new();
        for (index, input) in self.inputs.drain(..).enumerate() {
            tables.push(match self.scanned.remove(&index) {
                Some(table) => table,
                None => input.finish()?,
            });
        }

        let SqlPlan { config, query } = &*self.plan;
        tracing::debug!(component = %config.component, "running the query");
        query.run(&config.component, &tables, self.block_size, &self.cancel)
    }
}

impl Operator for SqlOperator {
    fn scan_input(&mut self, input: InputIndex, table: Arc<dyn TableSource>) {
        self.scanned.insert(input.into(), table);
    }

    fn step(&mut self, input: Input, out: &mut Vec<Work>) -> Result<Demand, Error> {
        if let Some(result) = &mut self.result {
            if let Some(block) = result.pop()? {
                out.push(Work::Ready(StepOutput::created(PortIndex::MAIN, block)));
            }
            return Ok(if result.is_empty() {
                Demand::Done
            } else {
                Demand::Again
            });
        }

        match input {
            Input::None => {}
            Input::Block(index, block) => {
                let needed = self.plan.query.project_input(index.into(), &block)?;
                self.inputs[usize::from(index)].add(needed)?;

                // In the row balance, every input row ends here and every result row is new.
                out.push(Work::Ready(StepOutput::consumed(&block)));
            }
            Input::End(_) if self.inputs.len() < self.plan.config.table_names.len() => {
                self.inputs.push(BufferedInput::default());
            }
            Input::End(_) => {
                self.result = Some(self.run_query()?);
                return Ok(Demand::Again);
            }
        }
        Ok(Demand::Read((self.inputs.len() - 1).into()))
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::{check_error, run};

    #[test]
    fn each_input_is_a_table_named_after_its_component_or_port() {
        let sql = "kind = 'sql'
            inputs = ['orders', 'route.names']
            query = 'SELECT name, sum(qty) AS qty FROM orders JOIN names USING (id) \
                GROUP BY 1 ORDER BY 1'";
        let orders = "id:integer,qty:integer\n2,5\n1,1\n2,2\n";

        let result = run(sql, &[orders, "id:integer,name\n1,Ada\n2,Bo\n"]);

        assert_eq!(result.ports, ["name,qty\nAda,1\nBo,7\n"]);
        assert_eq!((result.consumed, result.made), (5, 2));
    }

    #[test]
    fn two_inputs_cannot_have_the_same_table_name() {
        let sql = "kind = 'sql'\ninputs = ['a.big', 'b.BIG']\nquery = 'SELECT 1'";

        assert_eq!(
            check_error(sql, &["n\n1\n"; 2]),
            "inputs: two of them would be called `BIG`"
        );
    }
}
