//! Finds the values in a contract that their own columns could not hold.

use super::convert::Constraints;
use super::values::{Scratch, ValueFormat, ValueParser};
use crate::config::Contract;
use crate::model::wording::quoted;
use crate::model::{Column, ColumnLimits, Result, Span};

pub fn lint_values(contract: &Contract) -> Result<()> {
    let contract_spec = &contract.spec;
    let used = contract_spec.ignored_but_used();
    for (name, spec) in contract_spec
        .columns
        .iter()
        .filter(|(name, spec)| !spec.ignore || used.contains(name.as_str()))
    {
        let kind = contract_spec.value_type(spec);
        let column = Column {
            name: name.clone(),
            kind,
            capacity: ColumnLimits::default(),
        };
        let parser = ValueParser::new(&column, spec, ValueFormat::PLAIN);
        let is_wrong = |text: &str| {
            parser
                .parse_plain(text, Span::default(), &mut Scratch::default())
                .is_err()
        };
        if let Some(default) = spec.default.as_ref().filter(|default| is_wrong(&default.0)) {
            let message = format!(
                "the default {} is not a value of {kind}",
                quoted(&default.0)
            );
            return contract.fail_at(&["columns", name, "default"], message);
        }
        if let Err((key, message)) = Constraints::new(spec, &parser) {
            return contract.fail_at(&["columns", name, key], message);
        }
        for (index, rule) in contract_spec.rules.iter().enumerate() {
            let covered = spec.is_in_file()
                && spec.map.is_empty()
                && rule.applies_to(name, kind.is_number(), spec.ignore);
            if let Some(set) = rule.set.as_ref().filter(|set| covered && is_wrong(&set.0)) {
                let message = format!(
                    "{} is not a value of the column {name}, which is {kind}; `columns` says \
                     which columns a rule is for",
                    quoted(&set.0)
                );
                return contract.fail_at(&["rules", &index.to_string(), "set"], message);
            }
        }
    }
    Ok(())
}
