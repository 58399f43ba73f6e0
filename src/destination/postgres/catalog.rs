//! What PostgreSQL's catalog says of a table.

use super::types::kind_and_limits;
use crate::destination::{ExistingTable, Referrer, StoredColumn, TableTraits};
use crate::model::{ColumnLimits, Error, Result, TableName};
use crate::sql::{Row, Sql, params};

/// Selects each column, with its type followed through any domains. The catalog's statistics may
/// not know of a wide table yet, so a join back to `pg_attribute` could take quadratic time.
const COLUMNS: &str = "
    WITH RECURSIVE typed AS (
        SELECT attnum, attname, format_type(atttypid, atttypmod) AS declared, atttypid AS type,
            atttypmod AS modifier, attnotnull AS not_null,
            atthasdef OR attidentity <> '' AS has_default, attgenerated, attidentity
        FROM pg_attribute WHERE attrelid = $1 AND attnum > 0 AND NOT attisdropped
        UNION ALL
        SELECT attnum, attname, declared, typbasetype, typtypmod, not_null OR typnotnull,
            has_default OR typdefault IS NOT NULL, attgenerated, attidentity
        FROM typed JOIN pg_type ON oid = type WHERE typtype = 'd')
    SELECT attname, declared, format_type(type, -1), modifier, not_null,
        has_default, attgenerated <> '', attidentity = 'a'
    FROM typed WHERE (SELECT typtype <> 'd' FROM pg_type WHERE oid = type) ORDER BY attnum";

/// A condition that the role may not see every row of the table `c`. It sees them all if a
/// permissive policy lets every row through, and no restrictive one holds any back.
const HIDES_ROWS: &str = "(c.relrowsecurity AND row_security_active(c.oid) AND NOT (
    SELECT COALESCE(bool_or(polpermissive AND is_open) \
        AND bool_and(polpermissive OR is_open), false)
    FROM pg_policy, LATERAL (SELECT pg_get_expr(polqual, polrelid) = 'true' AS is_open) AS q
    WHERE polrelid = c.oid AND polcmd IN ('*', 'r') AND EXISTS (
        SELECT FROM unnest(polroles) AS role \
        WHERE CASE WHEN role = 0 THEN true ELSE pg_has_role(role, 'USAGE') END)))";

/// A condition that a publication forbids updates and deletes in the table `c`.
const LACKS_REPLICA_IDENTITY: &str = "CASE
    WHEN c.relreplident IN ('f', 'i') OR NOT EXISTS (SELECT FROM pg_publication) THEN false
    WHEN c.relreplident = 'd' \
        AND EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisprimary) THEN false
    ELSE EXISTS (SELECT FROM pg_publication p, \
        pg_get_publication_tables(p.pubname::text) AS t (id)
        WHERE (pubupdate OR pubdelete) AND id = c.oid) END";

/// Selects the foreign keys that point at the table or at its partitions. It leaves out the copies
/// that the referring table's partitions have.
const REFERRERS: &str = "
    SELECT n.nspname, c.relname, k.place, theirs.attname, ours.attname,
        (f.confdeltype NOT IN ('a', 'r') OR f.confupdtype NOT IN ('a', 'r')) AND {hides_rows}
    FROM pg_constraint f
    JOIN pg_class c ON c.oid = f.conrelid JOIN pg_namespace n ON n.oid = c.relnamespace
    CROSS JOIN unnest(f.conkey, f.confkey) WITH ORDINALITY AS k (their, our, place)
    JOIN pg_attribute theirs ON (theirs.attrelid, theirs.attnum) = (f.conrelid, k.their)
    JOIN pg_attribute ours ON (ours.attrelid, ours.attnum) = (f.confrelid, k.our)
    WHERE f.contype = 'f' AND (f.conparentid = 0 OR NOT c.relispartition)
        AND (f.confrelid = $1
            OR f.conparentid = 0 \
                AND f.confrelid IN (SELECT relid FROM pg_partition_tree($1::oid)))
    ORDER BY f.oid, k.place";

/// Describes the table with this qualified name.
pub fn describe(sql: &dyn Sql, table: &str) -> Result<Option<ExistingTable>> {
    let select = format!(
        "SELECT oid::bigint, relkind::text,
            relkind = 'r' \
                AND NOT (relhassubclass OR relhasrules OR relrowsecurity OR relispartition)
                AND NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = c.oid),
            EXISTS (SELECT FROM pg_constraint WHERE confrelid = c.oid) OR relkind = 'p',
            {HIDES_ROWS}, {LACKS_REPLICA_IDENTITY}
        FROM pg_class c WHERE oid = to_regclass($1)"
    );
    let Some(found) = sql.first(&select, params![table])? else {
        return Ok(None);
    };
    if !matches!(found.text(1).as_str(), "r" | "p") {
        return Err(Error::refused(format!(
            "{table} exists, and is not an ordinary table"
        )));
    }
    let column = |row: &Row| {
        let (kind, capacity) = kind_and_limits(&row.text(2), row.integer(3).unwrap_or(-1));
        StoredColumn {
            name: row.text(0),
            declared: row.text(1),
            base: row.text(2),
            kind,
            capacity: ColumnLimits {
                not_null: row.flag(4),
                ..capacity
            },
            inexact_collation: None,
            has_default: row.flag(5),
            generated: row.flag(6),
            insert_only: row.flag(7),
        }
    };
    let oid = params![found.integer(0)];
    let columns = sql.query(COLUMNS, oid)?.iter().map(column).collect();
    let may_have_referrers = found.flag(3);
    let referrers = if may_have_referrers {
        read_referrers(&sql.query(&REFERRERS.replace("{hides_rows}", HIDES_ROWS), oid)?)
    } else {
        Vec::new()
    };
    let traits = TableTraits {
        no_side_effects: found.flag(2),
        hides_rows: found.flag(4),
        lacks_replica_identity: found.flag(5),
        ..TableTraits::default()
    };
    Ok(Some(ExistingTable {
        columns,
        referrers,
        traits,
    }))
}

/// Returns whether a unique index on exactly these columns covers all of a table's rows.
pub fn has_unique_index(sql: &dyn Sql, table: &str, columns: &[&String]) -> Result<bool> {
    let select = "SELECT count(*) FROM pg_index
        WHERE indrelid = to_regclass($1) AND indisunique AND indisvalid AND indimmediate
            AND indpred IS NULL AND indexprs IS NULL
            AND $2::text::jsonb = (
                SELECT jsonb_agg(attname ORDER BY place)
                FROM unnest(indkey) WITH ORDINALITY AS k (attnum, place)
                JOIN pg_attribute USING (attnum) WHERE attrelid = indrelid)";
    let columns = serde_json::json!(columns).to_string();
    Ok(sql.number(select, params![table, &columns])? > 0)
}

/// Groups the rows of [`REFERRERS`], which has one for each column of each foreign key.
fn read_referrers(rows: &[Row]) -> Vec<Referrer> {
    let mut referrers = Vec::<Referrer>::new();
    for row in rows {
        let pair = (row.text(3), row.text(4));
        match referrers.last_mut() {
            Some(last) if row.count(2) > 1 => last.columns.push(pair),
            _ => referrers.push(Referrer {
                table: TableName {
                    schema: row.optional(0),
                    name: row.text(1),
                },
                columns: vec![pair],
                may_cascade_to_hidden_rows: row.flag(5),
            }),
        }
    }
    referrers
}

/// Returns the statements that grant on a table the default privileges of `schema`.
pub fn default_grants(sql: &dyn Sql, schema: &str, table: &str) -> Result<Vec<String>> {
    let select = "SELECT format('GRANT %s ON %s TO %s%s', privilege_type, $2,
            CASE WHEN grantee = 0 THEN 'PUBLIC' ELSE grantee::regrole::text END,
            CASE WHEN is_grantable THEN ' WITH GRANT OPTION' END)
        FROM pg_default_acl JOIN pg_namespace n ON n.oid = defaclnamespace, aclexplode(defaclacl)
        WHERE nspname = $1 AND defaclobjtype = 'r' AND pg_get_userbyid(defaclrole) = current_user";
    Ok(sql
        .query(select, params![schema, table])?
        .iter()
        .map(|row| row.text(0))
        .collect())
}
