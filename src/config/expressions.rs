//! A contract's expressions: those of its computed columns, its rules and `delete_when`.

use std::collections::BTreeSet;

use super::document::LintError;
use super::scalars::Zone;
use super::{ColumnSpec, Condition, ContractSpec};
use crate::expr::{Expression, Scope, Type};
use crate::model::ColumnType;
use crate::model::wording::list;

/// Each index of a column is an index into the scope that they were compiled for.
#[derive(Default)]
pub struct Expressions {
    /// Each computed column, after those that it uses.
    pub computed: Vec<(usize, Expression)>,
    /// The condition of each rule that has one, with the rule's index in the contract.
    pub rules: Vec<(usize, Expression)>,
    pub delete_when: Option<Expression>,
}

impl Expressions {
    pub fn all(&self) -> impl Iterator<Item = &Expression> {
        let indexed = self.computed.iter().chain(&self.rules);
        indexed.map(|(_, it)| it).chain(&self.delete_when)
    }
}

impl ContractSpec {
    /// Compiles the expressions for rows with these columns, or returns their first mistake.
    pub fn expressions(&self, scope: &Scope) -> Result<Expressions, LintError> {
        let condition = |text: &str, path: &[&str]| {
            let compiled = if self.columns.is_empty() {
                Err("an expression needs the types of [columns]".to_owned())
            } else {
                Expression::compile_condition(text, scope)
            };
            compiled.map_err(|message| LintError::new(path, message))
        };
        let mut expressions = Expressions::default();
        for (index, &(name, kind)) in scope.iter().enumerate() {
            if let Some(column) = self.columns.get(name)
                && let Some(text) = &column.expr
            {
                let compiled = compile_column(text, scope, column, kind)
                    .map_err(|message| LintError::new(&["columns", name, "expr"], message))?;
                expressions.computed.push((index, compiled));
            }
        }
        expressions.computed = in_order_of_use(expressions.computed, scope)?;
        for (index, rule) in self.rules.iter().enumerate() {
            if let Condition::Expr(text) = &rule.when {
                let path = ["rules", &index.to_string(), "when", "expr"];
                expressions.rules.push((index, condition(text, &path)?));
            }
        }
        if let Some(text) = &self.table.delete_when {
            expressions.delete_when = Some(condition(text, &["table", "delete_when"])?);
        }
        Ok(expressions)
    }

    fn scope(&self) -> Vec<(&str, ColumnType)> {
        let columns = self.columns.iter();
        columns
            .map(|(name, column)| (name.as_str(), self.value_type(column)))
            .collect()
    }

    /// Returns a column that is computed from this one.
    pub fn computed_from(&self, name: &str) -> Option<&str> {
        let (scope, used) = (self.scope(), self.columns.get_index_of(name)?);
        let computed = self.expressions(&scope).ok()?.computed;
        let (index, _) = computed.iter().find(|(_, it)| it.columns.contains(&used))?;
        Some(scope[*index].0)
    }

    /// Returns the ignored columns whose values are needed all the same, and so must be valid.
    pub fn ignored_but_used(&self) -> BTreeSet<&str> {
        let mut used = BTreeSet::new();
        if !self.columns.values().any(|column| column.ignore) {
            return used;
        }
        let scope = self.scope();
        let expressions = self.expressions(&scope).unwrap_or_default();
        let operands = expressions.all().flat_map(|it| &it.columns);
        used.extend(operands.map(|&index| scope[index].0));
        used.extend(self.table.order_by.as_deref());
        for (name, column) in &self.columns {
            if column.has_constraints() || column.references.is_some() {
                used.insert(name);
            }
        }
        used.retain(|name| self.columns.get(*name).is_some_and(|column| column.ignore));
        used
    }
}

fn compile_column(
    text: &str,
    scope: &Scope,
    column: &ColumnSpec,
    kind: ColumnType,
) -> Result<Expression, String> {
    // As for a field, `map` takes text and gives the column's type.
    let wanted = if column.map.is_empty() {
        Type::from(kind)
    } else {
        Type::Text
    };
    let expression = Expression::compile(text, scope, wanted)?;
    match (expression.kind, wanted) {
        (None, _) | (Some(Type::Date), Type::Timestamp) | (Some(Type::Timestamp), Type::Date) => {}
        (Some(found), _) if found == wanted => {}
        (Some(_), Type::Text) if column.kind.is_some() || !column.map.is_empty() => {}
        (Some(found), _) => {
            return Err(format!(
                "`{text}` is {found}, and the column is {kind}; give it another `type`, or use CAST"
            ));
        }
    }
    Ok(expression)
}

fn in_order_of_use(
    mut waiting: Vec<(usize, Expression)>,
    scope: &Scope,
) -> Result<Vec<(usize, Expression)>, LintError> {
    let mut ordered = Vec::new();
    while let Some(&(first, _)) = waiting.first() {
        let is_waiting = |column: &usize| waiting.iter().any(|(index, _)| index == column);
        let is_ready = |(_, it): &(usize, Expression)| !it.columns.iter().any(is_waiting);
        let Some(ready) = waiting.iter().position(is_ready) else {
            let names = list(waiting.iter().map(|(index, _)| scope[*index].0));
            let message = format!(
                "a column is computed from itself, so these cannot be computed: {names}. To use \
                 the file's value, read it into an ignored column with `headers`"
            );
            return Err(LintError::new(
                &["columns", scope[first].0, "expr"],
                message,
            ));
        };
        ordered.push(waiting.remove(ready));
    }
    Ok(ordered)
}

/// Returns each expression that compiles, with the path of its key.
fn with_paths(spec: &ContractSpec) -> Vec<(Vec<String>, Expression)> {
    let scope = spec.scope();
    let all = spec.expressions(&scope).unwrap_or_default();
    let path = |keys: &[&str]| keys.iter().map(|&key| key.to_owned()).collect();
    let computed = all.computed.into_iter();
    let computed = computed.map(|(index, it)| (path(&["columns", scope[index].0, "expr"]), it));
    let rules = all.rules.into_iter();
    let rules = rules.map(|(index, it)| (path(&["rules", &index.to_string(), "when", "expr"]), it));
    let deletion = all
        .delete_when
        .map(|it| (path(&["table", "delete_when"]), it));
    computed.chain(rules).chain(deletion).collect()
}

fn error_at(path: &[String], message: impl Into<String>) -> LintError {
    LintError::new(
        &Vec::from_iter(path.iter().map(String::as_str)),
        message.into(),
    )
}

/// Says why a column never has this text, if that is so.
fn never_has(spec: &ContractSpec, index: usize, text: &str) -> Option<String> {
    let (name, column) = spec.columns.get_index(index)?;
    let mut untested = spec.untested_values(column);
    let listed = Vec::from_iter(column.listed_values().into_iter().map(|it| it.0.as_str()));
    let cause = if untested.any(|it| it.0 == text) || listed.contains(&text) {
        return None;
    } else if !listed.is_empty() {
        format!("its values are {}", list(listed))
    } else {
        let cased = column.case?.apply(text);
        (cased != text).then(|| format!("its `case` makes that '{cased}'"))?
    };
    Some(format!("{name} is never '{text}': {cause}"))
}

pub(super) fn lint(spec: &ContractSpec, errors: &mut Vec<LintError>) {
    errors.extend(spec.expressions(&spec.scope()).err());
    for (path, Expression { remarks, .. }) in with_paths(spec) {
        let mut expected = remarks.expected_texts.iter();
        let never = expected.find_map(|(index, text)| never_has(spec, *index, text));
        errors.extend(never.map(|message| error_at(&path, message)));
        if remarks.compares_with_null {
            errors.push(error_at(
                &path,
                "a comparison with NULL is never true; use IS NULL",
            ));
        }
    }
}

/// Where a time zone is set, a day in UTC is unlikely to be the day that is meant.
pub(super) fn lint_zones(spec: &ContractSpec, project: Option<&Zone>, errors: &mut Vec<LintError>) {
    for (path, expression) in with_paths(spec)
        .into_iter()
        .filter(|it| it.1.remarks.uses_utc)
    {
        let columns = expression.columns.iter();
        let mut zones = columns
            .filter_map(|&at| spec.columns[at].timezone.as_ref())
            .chain(project);
        if let Some(Zone(zone)) = zones.find(|zone| zone.0.iana_name() != Some("UTC")) {
            let message = format!(
                "this takes the date or the time of a timestamptz, so it must name the time zone: \
                 put AT TIME ZONE '{}' after the value",
                zone.iana_name().unwrap_or("UTC")
            );
            errors.push(error_at(&path, message));
        }
    }
}
