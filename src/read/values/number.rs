//! Numbers as people write them, read exactly.

use std::fmt::Write;

use bigdecimal::BigDecimal;

use crate::model::plain_digits;

/// The symbols for which a message suggests `currency` under `[format]`.
pub const CURRENCY_SYMBOLS: [char; 4] = ['$', '€', '£', '¥'];

/// A file's decimal mark, and what may stand between thousands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Marks {
    pub decimal: u8,
    pub thousands: Thousands,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Thousands {
    /// Spaces, apostrophes, and whichever of point and comma is not the decimal mark.
    Any,
    /// Spaces and apostrophes, which cannot be a decimal mark.
    Neutral,
    Only(char),
    None,
}

impl Marks {
    pub const PLAIN: Self = Self {
        decimal: b'.',
        thousands: Thousands::Neutral,
    };
    pub const POINT: Self = Self {
        decimal: b'.',
        thousands: Thousands::Any,
    };
    pub const COMMA: Self = Self {
        decimal: b',',
        thousands: Thousands::Any,
    };

    fn groups_with(self, mark: char) -> bool {
        let neutral = matches!(mark, ' ' | '\u{a0}' | '\u{202f}' | '\u{2009}' | '\'' | '’');
        match self.thousands {
            Thousands::Any => neutral || matches!(mark, '.' | ','),
            Thousands::Neutral => neutral,
            Thousands::Only(only) if only.is_whitespace() => mark.is_whitespace(),
            Thousands::Only(only) => mark == only,
            Thousands::None => false,
        }
    }
}

/// The units and scale of `-123.45`: the common case, with at most 18 digits and nothing else.
#[inline(always)]
pub fn plain(text: &[u8], decimal: u8) -> Option<(i64, u8)> {
    let (negative, digits) = match text {
        [b'-', digits @ ..] => (true, digits),
        digits => (false, digits),
    };
    if digits.is_empty() || digits.len() > 18 {
        return None;
    }
    let mut units = 0_i64;
    let mut scale = 0;
    for (index, &byte) in digits.iter().enumerate() {
        let digit = byte.wrapping_sub(b'0');
        if digit < 10 {
            units = units * 10 + i64::from(digit);
        } else if byte == decimal && scale == 0 && index + 1 < digits.len() {
            scale = (digits.len() - index - 1) as u8;
        } else {
            return None;
        }
    }
    Some((if negative { -units } else { units }, scale))
}

/// Like [`plain`], for up to eight bytes with no sign, which are the low `length` bytes of `word`.
/// It has no loop, whose end the processor would fail to foresee at almost every value.
#[inline(always)]
pub fn short(word: u64, length: usize, decimal: u8) -> Option<(i64, u8)> {
    const EACH: u64 = u64::from_le_bytes([1; 8]);
    // Digits become 0 to 9, and move up to where they would be with leading zeros.
    let mut digits = (word ^ (EACH * 0x30)) << (64 - length * 8);
    let others = |digits: u64| (digits.wrapping_add(EACH * 0x76) | digits) & (EACH * 0x80);
    let mut scale = 0;
    if others(digits) != 0 {
        let at = others(digits).trailing_zeros() & !7;
        scale = (7 - at / 8) as u8;
        if (digits >> at) as u8 != decimal ^ 0x30 || scale == 0 {
            return None;
        }
        digits = (digits & (!0xff << at)) | ((digits & ((1 << at) - 1)) << 8);
        if others(digits) != 0 {
            return None;
        }
    }
    let pairs = (digits.wrapping_mul(1 + (10 << 8)) >> 8) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs.wrapping_mul(1 + (100 << 16)) >> 16) & 0x0000_ffff_0000_ffff;
    Some(((fours.wrapping_mul(1 + (10_000 << 32)) >> 32) as i64, scale))
}

/// `digits / 10^scale`, of any size. One is reused for all of a block's values.
#[derive(Debug, Default)]
pub struct Number {
    negative: bool,
    /// ASCII, with no leading zero; empty for zero.
    digits: String,
    pub scale: i32,
    /// It was written with an exponent.
    pub exponent: bool,
}

impl Number {
    /// Reads `text`, and says whether it is a number.
    pub fn read(&mut self, text: &str, marks: Marks) -> bool {
        self.parse(text, marks).is_some()
    }

    fn parse(&mut self, text: &str, marks: Marks) -> Option<()> {
        let bracketed = text
            .strip_prefix('(')
            .and_then(|rest| rest.strip_suffix(')'));
        let negated = bracketed
            .or(text.strip_prefix(['-', '−']))
            .or(text.strip_suffix(['-', '−']));
        let body = negated
            .or(text.strip_prefix('+'))
            .or(text.strip_suffix('+'))
            .unwrap_or(text);
        if !body.starts_with(|c: char| c.is_ascii_digit() || c == marks.decimal as char) {
            return None;
        }
        let (mantissa, exponent) = match body.split_once(['e', 'E']) {
            Some((mantissa, exponent)) => (mantissa, Some(exponent.parse::<i16>().ok()?)),
            None => (body, None),
        };
        let (whole, fraction) = mantissa
            .split_once(marks.decimal as char)
            .unwrap_or((mantissa, ""));
        let is_valid = fraction.bytes().all(|byte| byte.is_ascii_digit())
            && !(whole.is_empty() && fraction.is_empty())
            && exponent.is_none_or(|exponent| exponent.unsigned_abs() <= 1000)
            && mantissa.len() <= 4000
            && has_valid_grouping(whole, marks);
        if !is_valid {
            return None;
        }
        self.digits.clear();
        let digits = whole
            .chars()
            .filter(char::is_ascii_digit)
            .chain(fraction.chars());
        self.digits.extend(digits.skip_while(|digit| *digit == '0'));
        self.negative = negated.is_some();
        self.scale = fraction.len() as i32 - i32::from(exponent.unwrap_or(0));
        if self.digits.is_empty() {
            self.scale = self.scale.max(0);
        }
        self.exponent = exponent.is_some();
        Some(())
    }

    /// Drops the zeros after the last decimal that matters, down to `scale` decimals.
    pub fn trim_to(&mut self, scale: i32) {
        while self.scale > scale && (self.digits.is_empty() || self.digits.ends_with('0')) {
            self.digits.pop();
            self.scale -= 1;
        }
    }

    /// Rounds half away from zero to at most `scale` decimals.
    pub fn round_to(&mut self, scale: i32) {
        let Ok(excess @ 1..) = usize::try_from(self.scale - scale) else {
            return;
        };
        let kept = self.digits.len().checked_sub(excess);
        let up = kept.is_some_and(|kept| self.digits.as_bytes()[kept] >= b'5');
        self.digits.truncate(kept.unwrap_or(0));
        self.scale = scale;
        if up {
            let nines = self.digits.len() - self.digits.trim_end_matches('9').len();
            self.digits.truncate(self.digits.len() - nines);
            let last = self.digits.pop().map_or(b'0', |digit| digit as u8);
            self.digits.push((last + 1) as char);
            self.digits.extend(std::iter::repeat_n('0', nines));
        }
    }

    /// Digits before the decimal mark; negative for the zeros just after it.
    pub fn magnitude(&self) -> i32 {
        if self.digits.is_empty() {
            0
        } else {
            self.digits.len() as i32 - self.scale
        }
    }

    pub fn significant_digits(&self) -> usize {
        self.digits.trim_end_matches('0').len()
    }

    /// The units and scale, if they fit.
    pub fn small(&self) -> Option<(i64, u8)> {
        let digits: i128 = if self.digits.is_empty() {
            0
        } else {
            self.digits.parse().ok()?
        };
        let units = digits.checked_mul(10_i128.checked_pow(self.scale.min(0).unsigned_abs())?)?;
        let scale = u8::try_from(self.scale.max(0))
            .ok()
            .filter(|scale| *scale <= 18)?;
        Some((
            i64::try_from(if self.negative { -units } else { units }).ok()?,
            scale,
        ))
    }

    /// Whether the nearest float is spelled as it is.
    pub fn fits_a_float(&self) -> bool {
        let digits = plain_digits(&self.exact());
        digits
            .parse::<f64>()
            .is_ok_and(|float| float.to_string() == digits)
    }

    pub fn exact(&self) -> BigDecimal {
        let mut digits = String::new();
        self.spell(&mut digits);
        digits.parse().unwrap_or_default()
    }

    /// Appends it as plain digits.
    pub fn spell(&self, out: &mut String) {
        let sign = if self.negative && !self.digits.is_empty() {
            "-"
        } else {
            ""
        };
        let digits = &self.digits;
        let scale = self.scale.max(0) as usize;
        let zeros = self.scale.min(0).unsigned_abs() as usize;
        let _ = write!(
            out,
            "{sign}{digits:0>width$}{:0>zeros$}",
            "",
            width = scale + 1
        );
        if scale > 0 {
            out.insert(out.len() - scale, '.');
        }
    }
}

/// Whether `whole` is digits, or groups of them as in `1,234,567` and the Indian `12,34,567`.
fn has_valid_grouping(whole: &str, marks: Marks) -> bool {
    let Some(mark) = whole.chars().find(|c| !c.is_ascii_digit()) else {
        return true;
    };
    let sized = |middle: usize| {
        let last = whole.matches(mark).count();
        whole.split(mark).enumerate().all(|(index, group)| {
            let sizes = match index {
                0 => 1..=middle,
                _ if index == last => 3..=3,
                _ => middle..=middle,
            };
            sizes.contains(&group.len()) && group.bytes().all(|byte| byte.is_ascii_digit())
        })
    };
    marks.groups_with(mark) && !whole.starts_with('0') && (sized(3) || (mark == ',' && sized(2)))
}

/// Infinity as programs export it: C and Python, Java and .NET in several languages, the old
/// Microsoft runtime, YAML, Oracle, SQLite, and a spreadsheet's division by zero.
pub fn is_infinite(text: &str) -> bool {
    const SPELLINGS: [&str; 17] = [
        "inf",
        "infinity",
        "infinite",
        "infty",
        "infini",
        "infinito",
        "unendlich",
        "oneindig",
        "∞",
        "1.#inf",
        "1,#inf",
        "#inf",
        ".inf",
        "~",
        "1e999",
        "9.0e+999",
        "#div/0!",
    ];
    // Most fields are plain numbers, which this turns away at once.
    if text.bytes().all(|byte| byte <= b'9') {
        return false;
    }
    let mut bare = text.trim_matches([' ', '+', '-', '−', '(', ')']);
    if bare.starts_with('1') && bare.contains('#') {
        bare = bare.trim_end_matches(['0', 'e', 'E', '+']);
    }
    SPELLINGS
        .iter()
        .any(|spelling| bare.eq_ignore_ascii_case(spelling))
}

/// Whether a number's spelling would be lost by storing its value: `0042`, `+4420794600`.
#[inline]
pub fn is_code(text: &[u8]) -> bool {
    match text {
        [b'0', next, ..] | [b'-', b'0', next, ..] => next.is_ascii_digit(),
        [b'+', digits @ ..] => digits.len() > 7 && !digits.iter().any(|b| matches!(b, b'.' | b',')),
        _ => false,
    }
}
