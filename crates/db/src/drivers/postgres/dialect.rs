//! PostgreSQL's capabilities and SQL.

use std::time::Duration;

use rowstep_core::{Column, ColumnType, RunContext, Value, sql::SqlSyntax};

use super::{catalog, keys, replace::CascadeWatch, side_effects, types};
use crate::{
    Capabilities, Dialect, Statement, Table, TableColumn, TableDetails, TableEntry,
    connection::Connection,
    dialect::{
        ActivityQueries, DriverDialect, GeneratedValues, IndexDefinition, JoinedUpdate, Savepoint,
        SourceColumn, SqlDialect,
    },
    error::DbResult,
    side_effects::SideEffectLookup,
    write::{CheckableKeys, DeferredConstraint, LoadSpec, ReplaceGuard},
};

pub(crate) const DIALECT: Dialect = Dialect::new(&Postgres);

pub(super) const SYNTAX: SqlSyntax = SqlSyntax {
    folds_names_to_lowercase: true,
    has_escape_literals: true,
    has_dollar_quotes: true,
    has_array_subscripts: true,
    has_nested_comments: true,
    ..SqlSyntax::STANDARD
};

pub(in crate::drivers) const CAPABILITIES: Capabilities = Capabilities {
    is_file: false,
    has_schemas: true,
    schemas_are_databases: false,
    has_exact_catalog: true,
    reports_indexes: true,
    numbers_integer_keys: false,
    needs_explicit_null: false,

    allows_one_writer: false,
    has_transactional_ddl: true,
    has_temporary_tables: true,
    has_advisory_locks: true,
    savepoint: Some(Savepoint::STANDARD),
    savepoint_begins_transaction: false,
    has_strict_read_only: true,

    has_full_join: true,
    has_untyped_expressions: false,
    has_limit_clause: true,
    has_modulo_operator: true,
    nests_any_query: true,
    ignores_subquery_order: false,

    compares_decimals: true,
    compares_bytewise: true,
    compares_exactly: true,
    stores_timestamps_as_text: false,
    reuses_ids: false,

    // Each COPY costs the server as much as some thousand rows do.
    preferred_block_size: 16 * RunContext::DEFAULT_BLOCK_SIZE,
    generated_values: GeneratedValues::Returning { keeps_order: true },
    counts_inserted_rows: true,
    triggers_can_drop_rows: true,
    checks_foreign_keys_per_row: false,
    can_defer_foreign_keys: false,
    subqueries_need_index: false,
};

const CURRENT_TIME: &str = "
    SELECT CAST(extract(epoch FROM clock_timestamp()) * 1000000 AS bigint)";

/// Every transaction holds a lock on its virtual id, even before it has written, and every user can
/// see those locks. `xact_start` is NULL for the sessions of other users. A session without a user
/// is one of the server's own.
const OPEN_TRANSACTIONS: &str = "
    SELECT l.virtualxid, CAST(extract(epoch FROM a.xact_start) * 1000000 AS bigint)
    FROM pg_locks l JOIN pg_stat_activity a ON a.pid = l.pid
    WHERE l.locktype = 'virtualxid' AND l.granted AND l.virtualxid = l.virtualtransaction
        AND a.datname = current_database() AND a.usesysid IS NOT NULL AND a.pid <> pg_backend_pid()
    UNION ALL
    SELECT CAST(transaction AS text), NULL FROM pg_prepared_xacts
    WHERE database = current_database()";

pub(in crate::drivers) struct Postgres;

impl DriverDialect for Postgres {
    fn name(&self) -> &'static str {
        "PostgreSQL"
    }

    fn capabilities(&self) -> &Capabilities {
        &CAPABILITIES
    }

    fn sql(&self) -> &dyn SqlDialect {
        self
    }

    fn parameter_marker(&self, number: usize, value: &Value) -> String {
        format!("${number}{}", types::cast(value))
    }

    fn column_for(&self, column: &Column, _is_key: bool) -> TableColumn {
        types::column_for(column)
    }

    fn narrow_type(&self, source: &SourceColumn) -> Option<String> {
        source.varchar().or_else(|| source.small_integer())
    }

    fn may_have_user_defined_type(&self, column: &Column) -> bool {
        column.native_type.is_none()
    }

    fn update_joined(&self, update: &JoinedUpdate) -> String {
        update.with_from_clause()
    }

    fn supports_on_conflict(
        &self,
        connection: &mut dyn Connection,
        load: &LoadSpec,
    ) -> DbResult<bool> {
        keys::supports_on_conflict(connection, load)
    }

    fn droppable_primary_key(
        &self,
        connection: &mut dyn Connection,
        table: &Table,
    ) -> DbResult<Option<String>> {
        keys::primary_key_name(connection, table)
    }

    fn identity_override(&self) -> &'static str {
        " OVERRIDING SYSTEM VALUE"
    }

    /// A type such as `uuid` has to arrive as text.
    fn generated_value(&self, column: &TableColumn, reference: String) -> String {
        if column.ty == Some(ColumnType::Text) {
            format!("CAST({reference} AS text)")
        } else {
            reference
        }
    }

    fn explain_prefix(&self) -> Option<&'static str> {
        Some("EXPLAIN")
    }
}

impl SqlDialect for Postgres {
    fn syntax(&self) -> &'static SqlSyntax {
        &SYNTAX
    }

    fn check_name(&self, name: &str) -> Result<(), String> {
        if name.len() > types::MAX_NAME_BYTES {
            return Err(format!(
                "PostgreSQL would cut the name `{name}` to {} bytes",
                types::MAX_NAME_BYTES
            ));
        }
        Ok(())
    }

    fn typed_literal_cast(&self, keyword: &str) -> Option<&'static str> {
        ["DATE", "TIME", "TIMESTAMP", "TIMESTAMPTZ", "INTERVAL"]
            .into_iter()
            .find(|ty| *ty == keyword)
    }

    fn year_month_template(&self) -> &'static str {
        "to_char(?, 'YYYY-MM')"
    }

    fn bytewise(&self, text: &str) -> String {
        format!("CAST({text} AS text) COLLATE \"C\"")
    }

    fn boolean_literals(&self, column: &TableColumn) -> Option<[&'static str; 2]> {
        column
            .sql_type
            .starts_with("bool")
            .then_some(["FALSE", "TRUE"])
    }

    fn identity_column_type(&self) -> Option<&'static str> {
        Some("bigint GENERATED BY DEFAULT AS IDENTITY")
    }

    fn drop_temporary_table(&self, table: &str) -> String {
        format!("DROP TABLE pg_temp.{table}")
    }

    fn current_schema_query(&self) -> Option<&'static str> {
        Some("SELECT current_schema()")
    }

    fn create_temporary_like(
        &self,
        connection: &mut dyn Connection,
        table: &Table,
        name: &str,
    ) -> DbResult<()> {
        catalog::create_temporary_like(connection, table, name)
    }

    fn read_details(
        &self,
        connection: &mut dyn Connection,
        details: &mut TableDetails,
    ) -> DbResult<()> {
        catalog::read_details(connection, details)
    }

    fn definition(
        &self,
        connection: &mut dyn Connection,
        table: &TableEntry,
    ) -> DbResult<Vec<String>> {
        super::definition::read(connection, table)
    }

    fn function_names_query(&self) -> Option<&'static str> {
        Some(
            "SELECT DISTINCT proname::text FROM pg_proc
             WHERE pg_function_is_visible(oid) AND prokind <> 'p'
                 AND NOT 'internal'::regtype = ANY (proargtypes)
                 AND prorettype <> 'cstring'::regtype AND NOT 'cstring'::regtype = ANY (proargtypes)
                 AND oid NOT IN (SELECT oprcode FROM pg_operator)",
        )
    }

    fn binary_literal(&self, bytes: &[u8]) -> String {
        format!("'\\x{}'", hex::encode(bytes))
    }

    fn lock_rows_clause(&self) -> &'static str {
        " FOR UPDATE"
    }

    fn require_all_rows_visible(
        &self,
        connection: &mut dyn Connection,
        table: &TableEntry,
    ) -> DbResult<()> {
        catalog::require_all_rows_visible(connection, table)
    }

    fn side_effect_lookup(&self) -> Option<SideEffectLookup> {
        Some(side_effects::look_up)
    }

    fn activity_queries(&self) -> Option<ActivityQueries> {
        Some(ActivityQueries {
            time: CURRENT_TIME,
            transactions: OPEN_TRANSACTIONS,
        })
    }

    fn set_idle_timeout(&self, timeout: Duration) -> Option<String> {
        let millis = timeout.as_millis().min(i32::MAX as u128);
        Some(format!(
            "SET LOCAL idle_in_transaction_session_timeout = {millis}"
        ))
    }

    fn lock_table(&self, table: &str) -> Option<String> {
        Some(format!("LOCK TABLE {table} IN SHARE ROW EXCLUSIVE MODE"))
    }

    fn analyze_table(&self, table: &str) -> Option<String> {
        Some(format!("ANALYZE {table}"))
    }

    fn checkable_keys(
        &self,
        connection: &mut dyn Connection,
        table: &Table,
    ) -> DbResult<CheckableKeys> {
        keys::checkable_keys(connection, table)
    }

    fn deferred_constraints(
        &self,
        connection: &mut dyn Connection,
        table: &Table,
    ) -> DbResult<Vec<DeferredConstraint>> {
        keys::deferred_constraints(connection, table)
    }

    fn exhausted_columns(
        &self,
        connection: &mut dyn Connection,
        table: &Table,
    ) -> DbResult<Vec<String>> {
        keys::exhausted_columns(connection, table)
    }

    fn droppable_indexes(
        &self,
        connection: &mut dyn Connection,
        table: &Table,
    ) -> DbResult<Vec<IndexDefinition>> {
        catalog::droppable_indexes(connection, table)
    }

    fn guard_replace(
        &self,
        connection: &mut dyn Connection,
        load: &LoadSpec,
        _where_clause: &Statement,
    ) -> DbResult<Option<Box<dyn ReplaceGuard>>> {
        Ok(Some(Box::new(CascadeWatch::start(
            connection,
            &load.table,
        )?)))
    }
}
