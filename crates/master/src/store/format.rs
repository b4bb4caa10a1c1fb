//! The store's format number, and the way from each format to the next.

use anyhow::{Context, Result, bail};
use rusqlite::{Connection, TransactionBehavior};

/// The first makes format 1 from nothing, and each other makes its format from the one before.
/// One that was released never changes.
pub const MIGRATIONS: &[&str] = &[include_str!("migrations/1.sql")];

/// Brings a database to the latest format, wholly or not at all.
pub fn upgrade(database: &mut Connection, migrations: &[&str]) -> Result<()> {
    let upgrade = database.transaction_with_behavior(TransactionBehavior::Exclusive)?;
    let format: u32 = upgrade.pragma_query_value(None, "user_version", |row| row.get(0))?;
    let Some(due) = migrations.get(format as usize..) else {
        let latest = migrations.len();
        bail!(
            "it is in format {format}, and this release reads up to {latest}; use a newer release"
        );
    };
    for (next, migration) in (format + 1..).zip(due) {
        upgrade
            .execute_batch(migration)
            .with_context(|| format!("cannot bring it to format {next}"))?;
        upgrade.pragma_update(None, "user_version", next)?;
    }
    Ok(upgrade.commit()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    const RENAME: &str = "ALTER TABLE nodes RENAME COLUMN body TO facts";

    fn first_format_with_a_node() -> Connection {
        let mut database = Connection::open_in_memory().unwrap();
        upgrade(&mut database, &MIGRATIONS[..1]).unwrap();
        database
            .execute("INSERT INTO nodes VALUES (1, 'kept')", [])
            .unwrap();
        database
    }

    fn node(database: &Connection, column: &str) -> String {
        database
            .query_row(&format!("SELECT {column} FROM nodes"), [], |row| row.get(0))
            .unwrap()
    }

    #[test]
    fn each_migration_runs_once_and_an_older_release_then_refuses() {
        let mut database = first_format_with_a_node();
        for _ in 0..2 {
            upgrade(&mut database, &[MIGRATIONS[0], RENAME]).unwrap();
        }
        assert_eq!(node(&database, "facts"), "kept");
        let refusal = upgrade(&mut database, &MIGRATIONS[..1]).unwrap_err();
        assert!(
            refusal
                .to_string()
                .contains("format 2, and this release reads up to 1")
        );
    }

    #[test]
    fn an_upgrade_that_fails_changes_nothing() {
        let mut database = first_format_with_a_node();
        upgrade(&mut database, &[MIGRATIONS[0], RENAME, "not SQL"]).unwrap_err();
        upgrade(&mut database, &MIGRATIONS[..1]).unwrap();
        assert_eq!(node(&database, "body"), "kept");
    }
}
