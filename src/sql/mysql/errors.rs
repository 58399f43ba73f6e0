//! Converts the server's errors by their codes: to held, refused or failed.

use mysql::MySqlError;

use crate::model::Error;

pub const LOCK_WAIT_TIMEOUT: u16 = 1205;

/// Whether an error or a warning is about a value: one that is cut, out of range, missing, not in
/// the column's character set, or against a constraint.
pub fn is_about_a_value(code: u16) -> bool {
    matches!(
        code,
        1048 | 1263..=1265 | 1292 | 1299 | 1364..=1366 | 1406 | 1411 | 1977 | 3819 | 3854 | 3988 | 4025
    )
}

/// Whether the connection is of no more use after this error.
pub fn ends_connection(error: &mysql::Error) -> bool {
    match error {
        // The last two are a kill in MariaDB, and an idle timeout in MySQL.
        mysql::Error::MySqlError(error) => {
            error.state.starts_with("08") || matches!(error.code, 1927 | 4031)
        }
        _ => true,
    }
}

fn too_wide() -> Error {
    Error::refused("the table would have more columns, or longer rows, than MySQL allows")
        .with_hint(
            "a table takes about 190 text columns; set ignore = true on those that are not needed",
        )
}

/// Converts the error of one of loadgate's statements.
pub fn convert(error: mysql::Error, place: &str) -> Error {
    let MySqlError {
        state,
        message,
        code,
    } = match error {
        mysql::Error::MySqlError(error) => error,
        mysql::Error::IoError(error) => return Error::failed(error).at(place),
        mysql::Error::DriverError(error) => return Error::failed(error).at(place),
        mysql::Error::CodecError(error) => return Error::failed(error).at(place),
        other => return Error::failed(other).at(place),
    };
    match code {
        1117 | 1118 => too_wide(),
        // MariaDB passes on InnoDB's own number for too many columns.
        1005 if message.contains("errno: 185") => too_wide(),
        // These are names that are too long, repeated or not allowed.
        1059 | 1060 | 1103 | 1166 | 1300 => Error::refused(message),
        LOCK_WAIT_TIMEOUT => Error::failed(message)
            .with_hint("another session has held a lock for longer than lock_timeout"),
        _ if is_about_a_value(code) || matches!(state.get(..2), Some("22" | "23" | "45")) => {
            Error::held(message)
        }
        _ => Error::failed(message).at(place),
    }
}

/// Converts the error of a user's statement. It is of kind `Held` if the statement is at fault.
pub fn convert_user_sql(error: mysql::Error, place: &str) -> Error {
    let mysql::Error::MySqlError(MySqlError {
        state,
        message,
        code,
    }) = &error
    else {
        return convert(error, place);
    };
    // These are a full disk, a lack of memory, and a lock that was not had.
    let is_the_servers = matches!(
        *code,
        3 | 1021 | 1030 | 1037 | 1038 | 1041 | 1114 | LOCK_WAIT_TIMEOUT
    ) || matches!(state.get(..2), Some("28" | "40" | "70"));
    match code {
        1049 | 1146 => Error::missing_table(message),
        _ if is_the_servers || ends_connection(&error) => Error::failed(convert(error, place)),
        _ => Error::held(message),
    }
}
