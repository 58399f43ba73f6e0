//! Dates and times, in ISO form, in a declared format, or in the usual spellings.

use jiff::civil::Date;
use jiff::fmt::strtime::BrokenDownTime;
use jiff::tz::TimeZone;

/// What a field says, before its column's type is applied.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct DateTimeParts {
    pub day: Option<Day>,
    /// Nanoseconds since midnight.
    pub time: Option<i64>,
    /// Seconds east of UTC.
    pub offset: Option<i32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Day {
    Known(Date),
    /// Like `01/02/2026`: the date if the day is first, and if the month is. They differ.
    Either(Option<Date>, Option<Date>),
    /// Like `01/02/26`, where neither the order nor the century is known.
    ShortYear,
}

#[inline(always)]
fn pair(tens: u8, ones: u8) -> Option<u8> {
    let tens = tens.wrapping_sub(b'0');
    let ones = ones.wrapping_sub(b'0');
    (tens < 10 && ones < 10).then(|| tens * 10 + ones)
}

/// `2026-03-14`.
#[inline(always)]
pub fn iso_date(text: &[u8]) -> Option<Date> {
    let &[a, b, c, d, b'-', e, f, b'-', g, h] = text else {
        return None;
    };
    let year = i16::from(pair(a, b)?) * 100 + i16::from(pair(c, d)?);
    if year <= 0 {
        return None;
    }
    Date::new(year, pair(e, f)? as i8, pair(g, h)? as i8).ok()
}

/// `09:30:00`, in microseconds.
#[inline(always)]
pub fn iso_time(text: &[u8]) -> Option<i64> {
    let &[a, b, b':', c, d, b':', e, f] = text else {
        return None;
    };
    let hour = pair(a, b)?;
    let minute = pair(c, d)?;
    let second = pair(e, f)?;
    let seconds = i64::from(hour) * 3600 + i64::from(minute) * 60 + i64::from(second);
    (hour < 24 && minute < 60 && second < 60).then_some(seconds * 1_000_000)
}

/// Reads `text` in a strftime format.
pub fn formatted(text: &str, format: &str) -> Option<DateTimeParts> {
    let read = BrokenDownTime::parse(format, text).ok()?;
    if let Some(instant) = read.timestamp() {
        let utc = TimeZone::UTC.to_datetime(instant);
        let day = Day::Known(utc.date());
        let time = nanoseconds(utc.time());
        return Some(DateTimeParts {
            day: Some(day),
            time: Some(time),
            offset: Some(0),
        });
    }
    // The library lets `%Y` take `20`, and a run of digits be short, either of which misreads.
    let short_year = read
        .year()
        .is_some_and(|year| year < 1000 && !text.contains(&format!("{year:04}")));
    // It also takes a 60th second for the 59th.
    let is_the_second = |(at, _): (usize, &str)| {
        let changed = format!("{}58{}", &text[..at], &text[at + 2..]);
        BrokenDownTime::parse(format, changed).is_ok_and(|parsed| parsed.second() == Some(58))
    };
    let leaps = read.second() == Some(59) && text.match_indices("60").any(is_the_second);
    if short_year || leaps || fixed_length(format).is_some_and(|length| length != text.len()) {
        return None;
    }
    let day = match read.year().or(read.iso_week_year()) {
        Some(_) => Some(Day::Known(
            read.to_date().ok().filter(|date| date.year() > 0)?,
        )),
        None => None,
    };
    let time = match read.hour() {
        Some(_) => Some(nanoseconds(read.to_time().ok()?)),
        None => None,
    };
    let offset = match read.iana_time_zone() {
        Some(_) => Some(read.to_zoned_datetime().ok()?.offset()),
        None => read.offset(),
    };
    Some(DateTimeParts {
        day,
        time,
        offset: offset.map(|offset| offset.seconds()),
    })
}

/// The offset that an abbreviation such as `PDT` gives, if it is the zone's at that time.
pub fn offset_named(word: &str, parts: DateTimeParts, zone: Option<&TimeZone>) -> Option<i32> {
    if ["UTC", "GMT", "Z"]
        .iter()
        .any(|utc| utc.eq_ignore_ascii_case(word))
    {
        return Some(0);
    }
    let (Some(Day::Known(date)), Some(zone)) = (parts.day, zone) else {
        return None;
    };
    let since_midnight = jiff::SignedDuration::from_nanos(parts.time.unwrap_or(0));
    let local = date.at(0, 0, 0, 0).checked_add(since_midnight).ok()?;
    let either = zone.to_ambiguous_timestamp(local);
    [either.earlier(), either.later()]
        .into_iter()
        .find_map(|instant| {
            let instant = instant
                .ok()
                .filter(|instant| zone.to_datetime(*instant) == local)?;
            let info = zone.to_offset_info(instant);
            info.abbreviation()
                .eq_ignore_ascii_case(word)
                .then(|| info.offset().seconds())
        })
}

/// The length of a format that is nothing but digits, like `%Y%m%d`.
fn fixed_length(format: &str) -> Option<usize> {
    let lengths = format
        .as_bytes()
        .chunks(2)
        .map(|directive| match directive {
            b"%Y" => Some(4),
            b"%y" | b"%m" | b"%d" | b"%H" | b"%M" | b"%S" => Some(2),
            _ => None,
        });
    lengths.sum()
}

fn nanoseconds(time: jiff::civil::Time) -> i64 {
    time.duration_since(jiff::civil::Time::midnight())
        .as_nanos() as i64
}

/// Reads a date, a time of day or both, in any usual spelling.
pub fn usual(text: &str) -> Option<DateTimeParts> {
    let mut scan = Scanner(text.as_bytes());
    let mut parts = DateTimeParts::default();
    if !matches!(text.as_bytes(), [_, b':', ..] | [_, _, b':', ..]) {
        parts.day = Some(scan.day()?);
        scan.take(|byte| matches!(byte, b' ' | b',' | b'T' | b't' | b'_' | b':'));
    }
    if !scan.0.is_empty() {
        parts.time = Some(scan.time()?);
    }
    if !scan.0.is_empty() {
        parts.offset = Some(scan.offset()?);
    }
    scan.0.is_empty().then_some(parts)
}

pub const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
const WEEKDAYS: [&str; 7] = [
    "monday",
    "tuesday",
    "wednesday",
    "thursday",
    "friday",
    "saturday",
    "sunday",
];

/// The place in `names`, from 1, of the one that `word` is or abbreviates.
fn named(word: &[u8], names: &[&str]) -> Option<i32> {
    let abbreviates = |name: &&str| {
        word.len() >= 3
            && name
                .as_bytes()
                .get(..word.len())
                .is_some_and(|s| s.eq_ignore_ascii_case(word))
    };
    names
        .iter()
        .position(abbreviates)
        .map(|index| index as i32 + 1)
}

fn value(digits: &[u8]) -> i32 {
    digits
        .iter()
        .fold(0, |value, digit| value * 10 + i32::from(digit - b'0'))
}

fn date(year: i32, month: i32, day: i32) -> Option<Date> {
    let year = year.try_into().ok()?;
    let month = month.try_into().ok()?;
    let day = day.try_into().ok()?;
    if year > 0 {
        Date::new(year, month, day).ok()
    } else {
        None
    }
}

enum DatePart {
    Year(i32),
    Small(i32),
    Month(i32),
}

struct Scanner<'a>(&'a [u8]);

impl<'a> Scanner<'a> {
    fn take(&mut self, wanted: impl Fn(u8) -> bool) -> &'a [u8] {
        let taken;
        (taken, self.0) = self
            .0
            .split_at(self.0.iter().take_while(|&&byte| wanted(byte)).count());
        taken
    }

    fn digits(&mut self) -> &'a [u8] {
        self.take(|byte| byte.is_ascii_digit())
    }

    fn eat(&mut self, word: &str) -> bool {
        let found = self
            .0
            .get(..word.len())
            .is_some_and(|s| s.eq_ignore_ascii_case(word.as_bytes()));
        self.0 = &self.0[if found { word.len() } else { 0 }..];
        found
    }

    fn separator(&mut self) -> &'a [u8] {
        self.take(|byte| matches!(byte, b'-' | b'/' | b'.' | b' ' | b','))
    }

    fn date_part(&mut self) -> Option<DatePart> {
        match self.digits() {
            [] => named(self.take(|byte| byte.is_ascii_alphabetic()), &MONTHS).map(DatePart::Month),
            digits @ [_, _, _, _] => Some(DatePart::Year(value(digits))),
            digits @ ([_] | [_, _]) => {
                ["st", "nd", "rd", "th"]
                    .iter()
                    .any(|ordinal| self.eat(ordinal));
                Some(DatePart::Small(value(digits)))
            }
            _ => None,
        }
    }

    fn day(&mut self) -> Option<Day> {
        let start = self.0;
        if let digits @ &[_, _, _, _, _, _, _, _, ..] = self.digits() {
            // Eight digits in another order would give a far-off year.
            let year =
                Some(value(&digits[..4])).filter(|year| matches!(year, 1800..3000 | 9999))?;
            self.0 = &start[8..];
            return date(year, value(&digits[4..6]), value(&digits[6..8])).map(Day::Known);
        }
        self.0 = start;
        match named(self.take(|byte| byte.is_ascii_alphabetic()), &WEEKDAYS) {
            Some(_) => drop(self.separator()),
            None => self.0 = start,
        }
        let first = self.date_part()?;
        let mark = self.separator();
        let second = self.date_part()?;
        let other_mark = self.separator();
        let third = self.date_part()?;
        let even = !mark.is_empty() && mark == other_mark && mark != b",";
        use DatePart::{Month, Small, Year};
        match (first, second, third) {
            (Year(y), Month(m), Small(d))
            | (Small(d), Month(m), Year(y))
            | (Month(m), Small(d), Year(y)) => date(y, m, d).map(Day::Known),
            (Year(y), Small(m), Small(d)) if even => date(y, m, d).map(Day::Known),
            (Small(a), Small(b), Year(y)) if even => match (date(y, b, a), date(y, a, b)) {
                (day_first, month_first) if day_first == month_first => day_first.map(Day::Known),
                (day_first, month_first) => Some(Day::Either(day_first, month_first)),
            },
            (Small(_), Month(_), Small(_)) | (Month(_), Small(_), Small(_)) => Some(Day::ShortYear),
            (Small(a), Small(b), Small(c)) if even => {
                let possible = [(c, b, a), (c, a, b), (a, b, c)];
                possible
                    .iter()
                    .find_map(|&(y, m, d)| date(2000 + y, m, d))
                    .map(|_| Day::ShortYear)
            }
            _ => None,
        }
    }

    fn time(&mut self) -> Option<i64> {
        let two = |digits: &[u8]| (digits.len() == 2).then(|| value(digits));
        let (mut hour, minute, second) = match self.digits() {
            all @ [_, _, _, _, _, _] => {
                (value(&all[..2]), value(&all[2..4]), Some(value(&all[4..])))
            }
            hour @ ([_] | [_, _]) if self.eat(":") => {
                let minute = two(self.digits())?;
                let second = if self.eat(":") {
                    Some(two(self.digits())?)
                } else {
                    None
                };
                (value(hour), minute, second)
            }
            _ => return None,
        };
        let mut nanos = 0;
        // `12:34.5` is minutes and seconds, and so no time of day.
        if second.is_some() && (self.eat(".") || self.eat(",")) {
            let digits = Some(self.digits()).filter(|digits| (1..=9).contains(&digits.len()))?;
            nanos = i64::from(value(digits)) * 10_i64.pow(9 - digits.len() as u32);
        }
        self.take(|byte| byte == b' ');
        self.eat("\u{202f}");
        let morning = self.eat("am") || self.eat("a.m.");
        if morning || self.eat("pm") || self.eat("p.m.") {
            hour = (1..=12)
                .contains(&hour)
                .then_some(hour % 12 + if morning { 0 } else { 12 })?;
            self.take(|byte| byte == b' ');
        }
        let second = second.unwrap_or(0);
        let seconds = i64::from(hour * 3600 + minute * 60 + second);
        (hour < 24 && minute < 60 && second < 60).then_some(seconds * 1_000_000_000 + nanos)
    }

    fn offset(&mut self) -> Option<i32> {
        let utc = self.eat("z") || self.eat("utc") || self.eat("gmt");
        let sign = if self.eat("+") {
            1
        } else if self.eat("-") {
            -1
        } else {
            return utc.then_some(0);
        };
        let (hours, minutes) = match self.digits() {
            all @ [_, _, _, _] => (value(&all[..2]), value(&all[2..])),
            hours @ ([_] | [_, _]) if self.eat(":") => (
                value(hours),
                Some(self.digits())
                    .filter(|digits| digits.len() == 2)
                    .map(value)?,
            ),
            hours @ ([_] | [_, _]) => (value(hours), 0),
            _ => return None,
        };
        (hours <= 15 && minutes < 60).then_some(sign * (hours * 3600 + minutes * 60))
    }
}
