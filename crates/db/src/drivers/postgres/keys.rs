//! What a load needs to know about a table's keys to blame the right rows. In each query, `?1` is
//! the table's name in SQL.

use super::DIALECT;
use crate::{
    Table, TableName,
    catalog::NumberedKey,
    connection::Connection,
    error::DbResult,
    write::{CheckableKeys, DeferredConstraint, LoadSpec},
};

/// The unique indexes that compare their columns as `=` does.
const CHECKABLE_UNIQUE_KEYS: &str = "
    SELECT indexrelid::bigint, 'false', attname
    FROM pg_index i, unnest(indkey::int2[]) WITH ORDINALITY k(number, place), pg_attribute
    WHERE indrelid = ?1::text::regclass AND indisunique AND indisvalid AND indpred IS NULL
        AND indexprs IS NULL AND NOT indisexclusion
        AND place <= indnkeyatts AND attrelid = indrelid AND attnum = number
        AND NOT EXISTS (
            SELECT FROM generate_series(0, i.indnkeyatts - 1) n
            JOIN pg_attribute a ON a.attrelid = i.indrelid AND a.attnum = i.indkey[n]
            JOIN pg_opclass o ON o.oid = i.indclass[n]
            WHERE i.indcollation[n] <> a.attcollation OR NOT o.opcdefault
                OR NOT pg_opclass_is_visible(o.oid)
                OR o.opcintype <> a.atttypid
                    AND (a.atttypid, o.opcintype) <> ('varchar'::regtype, 'text'::regtype))
    ORDER BY 1, place";

/// The foreign keys that refuse a row exactly if a join finds no parent for it. The key's trigger
/// must exist and fire, which it does not for `NOT ENFORCED`. The user must see every parent. Both
/// sides must compare as `=` does, which those of a `PERIOD` do not. `to_jsonb` reads a column that
/// older servers lack.
const CHECKABLE_FOREIGN_KEYS: &str = "
    SELECT place, cn.nspname, c.relname, pn.nspname, p.relname, ca.attname, pa.attname, 'RESTRICT'
    FROM pg_constraint k
    CROSS JOIN unnest(conkey, confkey) WITH ORDINALITY pairs(child, parent, place)
    JOIN pg_class c ON c.oid = conrelid JOIN pg_namespace cn ON cn.oid = c.relnamespace
    JOIN pg_class p ON p.oid = confrelid JOIN pg_namespace pn ON pn.oid = p.relnamespace
    JOIN pg_attribute ca ON (ca.attrelid, ca.attnum) = (conrelid, child)
    JOIN pg_attribute pa ON (pa.attrelid, pa.attnum) = (confrelid, parent)
    WHERE contype = 'f' AND conparentid = 0 AND conrelid = ?1::text::regclass
        AND current_setting('session_replication_role') <> 'replica'
        AND EXISTS (SELECT FROM pg_trigger WHERE tgconstraint = k.oid)
        AND NOT EXISTS (SELECT FROM pg_trigger WHERE tgisinternal AND tgenabled IN ('D', 'R')
            AND (tgrelid = c.oid OR tgrelid IN (SELECT relid FROM pg_partition_tree(c.oid))))
        AND NOT row_security_active(confrelid)
        AND to_jsonb(k) ->> 'conperiod' IS DISTINCT FROM 'true'
        AND NOT EXISTS (
            SELECT FROM unnest(k.conkey, k.confkey, k.conpfeqop) part(child, parent, equals)
            JOIN pg_attribute a ON (a.attrelid, a.attnum) = (k.conrelid, part.child)
            JOIN pg_attribute b ON (b.attrelid, b.attnum) = (k.confrelid, part.parent)
            WHERE NOT pg_operator_is_visible(equals) OR NOT (a.atttypid = b.atttypid
                OR ARRAY[a.atttypid, b.atttypid]::regtype[] <@ '{int2,int4,int8}'
                OR ARRAY[a.atttypid, b.atttypid]::regtype[] <@ '{text,varchar}'))
    ORDER BY k.oid, place";

/// Each deferred key of the table or on it, with the other table of a foreign key. `SET CONSTRAINTS`
/// changes all constraints of a schema that have a name, so the name must not be shared.
const DEFERRED_CONSTRAINTS: &str = "
    SELECT format('%s.%I', connamespace::regnamespace, conname),
        (conrelid = ?1::text::regclass)::int, n.nspname, other.relname
    FROM pg_constraint k
    LEFT JOIN (pg_class other JOIN pg_namespace n ON n.oid = other.relnamespace)
        ON other.oid = CASE WHEN conrelid = ?1::text::regclass THEN confrelid ELSE conrelid END
    WHERE condeferred AND contype <> 't' AND conparentid = 0
        AND ?1::text::regclass IN (conrelid, confrelid)
        AND NOT EXISTS (SELECT FROM pg_constraint twin WHERE twin.oid <> k.oid
            AND twin.conparentid = 0 AND (twin.connamespace, twin.conname) = (k.connamespace, k.conname))";

/// The sequence behind each column of the table that has one, as a default or as an identity.
const SEQUENCES: &str = "
    SELECT a.attnum, a.attname, a.atttypid, s.seqrelid
    FROM pg_attribute a
    JOIN pg_sequence s ON s.seqrelid IN (
        SELECT refobjid FROM pg_attrdef d JOIN pg_depend ON objid = d.oid
        WHERE classid = 'pg_attrdef'::regclass AND refclassid = 'pg_class'::regclass
            AND (d.adrelid, d.adnum) = (a.attrelid, a.attnum)
        UNION ALL
        SELECT objid FROM pg_depend
        WHERE classid = 'pg_class'::regclass AND refclassid = 'pg_class'::regclass
            AND deptype = 'i' AND (refobjid, refobjsubid) = (a.attrelid, a.attnum))
    WHERE a.attrelid = ?1::text::regclass AND (a.atthasdef OR a.attidentity <> '')";

pub(super) fn checkable_keys(
    connection: &mut dyn Connection,
    table: &Table,
) -> DbResult<CheckableKeys> {
    let mut keys = Table::new(table.name.clone(), DIALECT, Vec::new());
    keys.add_unique_keys(&connection.query_text(CHECKABLE_UNIQUE_KEYS, &[&table.sql])?);
    keys.add_foreign_keys(connection.query_text(CHECKABLE_FOREIGN_KEYS, &[&table.sql])?);

    Ok(CheckableKeys {
        unique_keys: keys.unique_keys,
        foreign_keys: keys.foreign_keys,
    })
}

pub(super) fn deferred_constraints(
    connection: &mut dyn Connection,
    table: &Table,
) -> DbResult<Vec<DeferredConstraint>> {
    let mut constraints = Vec::new();
    for [name, is_on_table, schema, other] in
        connection.query_text(DEFERRED_CONSTRAINTS, &[&table.sql])?
    {
        constraints.push(DeferredConstraint {
            name,
            is_incoming: is_on_table != "1",
            other_table: (!other.is_empty()).then(|| TableName::new(&schema, &other)),
        });
    }
    Ok(constraints)
}

/// The unique indexes on one column that a sequence fills, with those of the table's partitions.
pub(super) fn numbered_keys(
    connection: &mut dyn Connection,
    table: &Table,
) -> DbResult<Vec<NumberedKey>> {
    let query = format!(
        "SELECT c.relname, attname, format('SELECT setval(%L, max(%I)) FROM %s',
             seqrelid::regclass, attname, indrelid::regclass)
         FROM ({SEQUENCES}) s JOIN pg_index ON indkey[0] = attnum
         JOIN pg_class c ON c.oid = ANY (indexrelid::regclass
             || ARRAY(SELECT relid FROM pg_partition_tree(indexrelid)))
         WHERE indrelid = ?1::text::regclass AND indisunique AND indnkeyatts = 1"
    );

    let mut keys = Vec::new();
    for [constraint, column, repair_sql] in connection.query_text(&query, &[&table.sql])? {
        keys.push(NumberedKey {
            constraint,
            column,
            repair_sql,
        });
    }
    Ok(keys)
}

/// The columns whose sequence has passed the greatest number that their type can hold.
pub(super) fn exhausted_columns(
    connection: &mut dyn Connection,
    table: &Table,
) -> DbResult<Vec<String>> {
    let query = format!(
        "SELECT attname FROM ({SEQUENCES}) s
         WHERE CASE WHEN has_sequence_privilege(seqrelid, 'USAGE, SELECT')
                 THEN pg_sequence_last_value(seqrelid) END
             > CASE atttypid WHEN 'int2'::regtype THEN 32767
                 WHEN 'int4'::regtype THEN 2147483647 END"
    );
    let rows = connection.query_text(&query, &[&table.sql])?;
    Ok(rows.into_iter().map(|[column]| column).collect())
}

/// The columns whose default is a constant or the current time. Any other may call `nextval`.
const HARMLESS_DEFAULTS: &str = r"
    SELECT attname FROM pg_attribute JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
    WHERE attrelid = ?1::text::regclass AND pg_get_expr(adbin, adrelid) ~ '^([^(]*|now\(\))$'";

pub(super) fn supports_on_conflict(
    connection: &mut dyn Connection,
    load: &LoadSpec,
) -> DbResult<bool> {
    let table = &load.table;
    let key: Vec<&String> = load
        .key
        .iter()
        .map(|&index| &load.staged[index].name)
        .collect();

    let unique_columns = connection.query_text::<3>(CHECKABLE_UNIQUE_KEYS, &[&table.sql])?;
    let has_index = unique_columns
        .chunk_by(|[left, ..], [right, ..]| left == right)
        .any(|index| {
            index.len() == key.len() && index.iter().all(|[.., column]| key.contains(&column))
        });
    if !has_index {
        return Ok(false);
    }

    let harmless = connection
        .query_text::<1>(HARMLESS_DEFAULTS, &[&table.sql])?
        .concat();
    Ok(table.columns.iter().all(|column| {
        load.assigns(column)
            || column.is_computed
            || !column.has_automatic_value()
            || harmless.contains(&column.name)
    }))
}

const PRIMARY_KEY: &str = "
    SELECT quote_ident(conname) FROM pg_constraint WHERE conrelid = ?1::text::regclass AND contype = 'p'";

pub(super) fn primary_key_name(
    connection: &mut dyn Connection,
    table: &Table,
) -> DbResult<Option<String>> {
    Ok(connection
        .query_text::<1>(PRIMARY_KEY, &[&table.sql])?
        .concat()
        .pop())
}
