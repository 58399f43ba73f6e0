//! Values as text: a result's, alike from every database, and parameters written into a statement.

/// Returns the shortest text that reads back as this finite number.
pub fn float_text(number: f64) -> String {
    if number == 0.0 || (1e-4..1e15).contains(&number.abs()) {
        number.to_string()
    } else {
        format!("{number:e}")
    }
}

/// Removes the zeros that end the fraction of a number or of a second.
pub fn without_trailing_zeros(text: &str) -> &str {
    if text.contains('.') {
        text.trim_end_matches('0').trim_end_matches('.')
    } else {
        text
    }
}

/// Replaces `$1`, `$2`, ... by the parameters. `literal` quotes a text.
#[cfg(any(feature = "duckdb", feature = "mysql"))]
pub(super) fn bind(sql: &str, params: &[super::Value], literal: fn(&str) -> String) -> String {
    use super::Value;
    if params.is_empty() {
        return sql.to_owned();
    }
    let mut pieces = sql.split('$');
    let mut bound = pieces.next().unwrap_or("").to_owned();
    for piece in pieces {
        let rest = piece.trim_start_matches(|c: char| c.is_ascii_digit());
        let number = piece[..piece.len() - rest.len()].parse::<usize>().ok();
        bound += &match number.and_then(|number| params.get(number.checked_sub(1)?)) {
            Some(Value::Null) => format!("NULL{rest}"),
            Some(Value::Integer(value)) => format!("{value}{rest}"),
            Some(Value::Text(text)) => literal(text) + rest,
            None => format!("${piece}"),
        };
    }
    bound
}
