//! What a column's values show about its type and its spelling.

use std::collections::BTreeSet;

use crate::model::wording::{HIDDEN, quoted};
use crate::model::{ColumnType, Position};
use crate::read::values::datetime::{self, Day};
use crate::read::values::number::{self, Marks, Number};
use crate::read::values::{Localizer, is_any_number, is_true_or_false};

/// How many values of one class there were, and the first of them.
#[derive(Clone, Debug, Default)]
pub struct Occurrences {
    pub count: u64,
    first: Option<(Position, String)>,
}

impl Occurrences {
    fn note(&mut self, position: Position, text: &str) {
        self.count += 1;
        self.first.get_or_insert_with(|| (position, quoted(text)));
    }

    fn merge(&mut self, later: Self) {
        self.count += later.count;
        self.first = self.first.take().or(later.first);
    }

    pub fn any(&self) -> bool {
        self.count > 0
    }

    /// Describes the first value, such as `"1,234" on line 7`.
    pub fn example(&self) -> String {
        let show =
            |(position, text): &(Position, String)| format!("{text} on line {}", position.line());
        self.first.as_ref().map(show).unwrap_or_default()
    }
}

/// The classes of value that are counted.
#[derive(Clone, Copy)]
pub enum ValueClass {
    Any,
    /// A number only with a decimal point, like `1.5`; and only with a comma.
    PointOnly,
    CommaOnly,
    /// `1.234` and `1,234`, which are two numbers each.
    EitherPoint,
    EitherComma,
    NotNumber,
    /// A number with a currency symbol.
    Priced,
    /// A number that is more likely a code.
    Code,
    /// A whole number in three groups or more, which may be a list or a telephone number.
    Grouped,
    /// A number that a float cannot hold exactly.
    Inexact,
    /// `12E5`, which may be a code.
    BareExponent,
    /// `4.00638E+12`, as a spreadsheet saves a long code after cutting it.
    CutCode,
    /// `(1)`, which may point to a note; and any other number in brackets.
    NoteMark,
    Bracketed,
    /// A value that is not like `1.2` or `1.10`.
    NotVersion,
    /// `3:45`, which may be minutes and seconds.
    ShortClock,
    DayFirst,
    MonthFirst,
    EitherOrder,
    ShortYear,
    NotDate,
    Timed,
    Zoned,
    /// Finer than a microsecond.
    TooFine,
    NotTime,
    NotBoolean,
}

/// What the numbers are like under one decimal mark.
#[derive(Clone, Copy, Debug, Default)]
pub struct NumberTraits {
    pub fraction: bool,
    pub past_15_digits: bool,
    pub past_64_bits: bool,
    pub past_float: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Evidence {
    seen: [Occurrences; ValueClass::NotBoolean as usize + 1],
    /// What the numbers are like when read with a decimal point, and with a decimal comma.
    pub number_traits: [NumberTraits; 2],
    /// The values like `1.1`, and those like `1.10`, in tenths.
    pub tenths: [BTreeSet<u16>; 2],
}

impl std::ops::Index<ValueClass> for Evidence {
    type Output = Occurrences;

    fn index(&self, class: ValueClass) -> &Occurrences {
        &self.seen[class as usize]
    }
}

impl Evidence {
    /// Looks at a value for what its `declared` type leaves open; with no type, for everything.
    /// With no `readings` it is spelled plainly, and shows nothing of how the file writes numbers.
    pub fn observe(
        &mut self,
        text: &str,
        position: Position,
        declared: Option<ColumnType>,
        readings: Option<[Marks; 2]>,
        local: &Localizer,
        number: &mut Number,
    ) {
        let text = text.trim();
        if text.is_empty() {
            return;
        }
        let mut note = |class: ValueClass| self.seen[class as usize].note(position, text);
        note(ValueClass::Any);
        if declared.is_none_or(ColumnType::is_number) {
            observe_number(
                &local.number(text),
                readings,
                number,
                &mut self.number_traits,
                &mut note,
            );
        }
        if declared.is_none_or(ColumnType::has_date) {
            // Inference takes `20240604` for the number that it also is.
            let digits = declared.is_none() && text.bytes().all(|byte| byte.is_ascii_digit());
            let parts = if digits {
                None
            } else {
                datetime::usual(&local.date(text))
            };
            observe_date(parts, &mut note);
        }
        if declared.is_none() && readings.is_some() {
            observe_spelling(text, &mut self.tenths, &mut note);
        }
        if declared.is_none() && !is_true_or_false(text) {
            note(ValueClass::NotBoolean);
        }
    }

    /// Whether all its values so far could be versions, of which a later one may end in a zero.
    pub fn may_be_versions(&self) -> bool {
        !self[ValueClass::NotVersion].any() && self.tenths.iter().any(|seen| !seen.is_empty())
    }

    /// Keeps the column's values out of messages.
    pub fn hide_examples(&mut self) {
        for (_, text) in self.seen.iter_mut().flat_map(|seen| &mut seen.first) {
            *text = quoted(HIDDEN);
        }
    }

    pub fn merge(&mut self, later: Self) {
        for (seen, later) in self.tenths.iter_mut().zip(later.tenths) {
            seen.extend(later);
        }
        for (seen, later) in self.seen.iter_mut().zip(later.seen) {
            seen.merge(later);
        }
        for (traits, later) in self.number_traits.iter_mut().zip(later.number_traits) {
            traits.fraction |= later.fraction;
            traits.past_15_digits |= later.past_15_digits;
            traits.past_64_bits |= later.past_64_bits;
            traits.past_float |= later.past_float;
        }
    }
}

/// Whether a value is like `3:45`.
pub fn is_short_clock(text: &str) -> bool {
    matches!(text.as_bytes(), [b'0'..=b'9', b':', _, _])
}

/// Notes the spellings that say more than the number or the time that they could be read as.
fn observe_spelling(
    text: &str,
    tenths: &mut [BTreeSet<u16>; 2],
    note: &mut impl FnMut(ValueClass),
) {
    let is_digits = |text: &str, most| {
        (1..=most).contains(&text.len()) && text.bytes().all(|b| b.is_ascii_digit())
    };
    let (major, minor) = text.split_once('.').unwrap_or((text, "0"));
    if !is_digits(major, 2) || !is_digits(minor, 2) || (minor.len() == 2 && minor.starts_with('0'))
    {
        note(ValueClass::NotVersion);
    } else if let (Ok(major), [first @ b'1'..=b'9', zero @ ..]) =
        (major.parse::<u16>(), minor.as_bytes())
        && matches!(zero, [] | [b'0'])
    {
        tenths[zero.len()].insert(major * 10 + u16::from(first - b'0'));
    }
    if let Some(inner) = text
        .strip_prefix('(')
        .and_then(|rest| rest.strip_suffix(')'))
    {
        note(if is_digits(inner, 1) {
            ValueClass::NoteMark
        } else {
            ValueClass::Bracketed
        });
    } else if is_short_clock(text) {
        note(ValueClass::ShortClock);
    } else if text
        .split_once("E+")
        .is_some_and(|(digits, power)| digits.len() <= 7 && matches!(power.parse(), Ok(11..=30)))
    {
        note(ValueClass::CutCode);
    }
}

fn observe_number(
    text: &str,
    readings: Option<[Marks; 2]>,
    number: &mut Number,
    number_traits: &mut [NumberTraits; 2],
    note: &mut impl FnMut(ValueClass),
) {
    let mut exponent = false;
    let mut inexact = false;
    let [point, comma] = [0, 1].map(|index| {
        let is_number = number.read(text, readings.map_or(Marks::PLAIN, |marks| marks[index]));
        if is_number {
            let traits = &mut number_traits[index];
            exponent = number.exponent;
            traits.fraction |= number.scale > 0 || number.exponent;
            traits.past_15_digits |= number.significant_digits() > 15;
            inexact |= number.significant_digits() > 15 && !number.fits_a_float();
            traits.past_64_bits |= number.small().is_none();
            traits.past_float |= number.magnitude().abs() > 300;
        }
        is_number
    });
    match (point, comma) {
        (false, false) => {
            if text.contains(number::CURRENCY_SYMBOLS)
                && is_any_number(text.replace(number::CURRENCY_SYMBOLS, "").trim(), number)
            {
                note(ValueClass::Priced);
            }
            return note(ValueClass::NotNumber);
        }
        _ if readings.is_none() => {}
        (true, false) => note(ValueClass::PointOnly),
        (false, true) => note(ValueClass::CommaOnly),
        _ if text.contains(',') => note(ValueClass::EitherComma),
        _ if text.contains('.') => note(ValueClass::EitherPoint),
        _ if exponent && !text.contains(['+', '-']) => note(ValueClass::BareExponent),
        _ => {}
    }
    let is_address = text.len() > 12 && text.parse::<std::net::Ipv4Addr>().is_ok();
    let is_grouped = text.len() > 8
        && [',', '.', ' ']
            .iter()
            .any(|mark| text.matches(*mark).count() > 1);
    let classes = [
        (
            ValueClass::Code,
            is_address || number::is_code(text.as_bytes()),
        ),
        (ValueClass::Grouped, is_grouped),
        (ValueClass::Inexact, inexact),
    ];
    for (class, applies) in classes {
        if applies {
            note(class);
        }
    }
}

fn observe_date(spelled: Option<datetime::DateTimeParts>, note: &mut impl FnMut(ValueClass)) {
    let spelled = spelled.unwrap_or_default();
    match spelled.day {
        None => note(ValueClass::NotDate),
        Some(Day::Known(_)) => {}
        Some(Day::Either(Some(_), Some(_))) => note(ValueClass::EitherOrder),
        Some(Day::Either(Some(_), None)) => note(ValueClass::DayFirst),
        Some(Day::Either(None, _)) => note(ValueClass::MonthFirst),
        Some(Day::ShortYear) => note(ValueClass::ShortYear),
    }
    let classes = [
        (ValueClass::Timed, spelled.time.is_some()),
        (ValueClass::Zoned, spelled.offset.is_some()),
        (
            ValueClass::TooFine,
            spelled.time.is_some_and(|nanos| nanos % 1000 != 0),
        ),
        (
            ValueClass::NotTime,
            spelled.time.is_none() || spelled.day.is_some() || spelled.offset.is_some(),
        ),
    ];
    for (class, applies) in classes {
        if applies {
            note(class);
        }
    }
}
