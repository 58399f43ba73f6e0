//! Exact sums of any size.

use bigdecimal::BigDecimal;

use super::{Batch, Cell};

const SCALE: u8 = 18;

/// For each scale, the factor that converts its units to units of [`SCALE`].
const FACTORS: [i64; SCALE as usize + 1] = {
    let mut factors = [1; SCALE as usize + 1];
    let mut scale = SCALE as usize;
    while scale > 0 {
        factors[scale - 1] = factors[scale] * 10;
        scale -= 1;
    }
    factors
};

#[derive(Clone, Debug, Default)]
pub struct Sum {
    /// The sum in units of [`SCALE`]. Nearly every sum fits here, at one addition for each row.
    small: i128,
    large: Option<Box<BigDecimal>>,
}

impl Sum {
    /// Adds `units / 10^scale`.
    #[inline]
    pub fn add_units(&mut self, units: i64, scale: u8) {
        self.add_small(i128::from(units) * i128::from(FACTORS[usize::from(scale)]));
    }

    #[inline]
    fn add_small(&mut self, units: i128) {
        match self.small.checked_add(units) {
            Some(small) => self.small = small,
            None => {
                let full = std::mem::replace(&mut self.small, units);
                self.add(BigDecimal::new(full.into(), SCALE.into()));
            }
        }
    }

    pub fn add(&mut self, number: BigDecimal) {
        **self.large.get_or_insert_default() += number;
    }

    /// Adds a number. A float is added as its shortest decimal form, which is most likely what the
    /// file had.
    #[inline]
    pub fn add_cell(&mut self, batch: &Batch, cell: Cell) {
        match cell {
            Cell::Integer(value) => self.add_units(value, 0),
            Cell::Decimal { units, scale } => self.add_units(units, scale),
            Cell::Float(_) | Cell::LongDecimal(_) => {
                self.add(batch.cell_text(cell).parse().unwrap_or_default());
            }
            _ => {}
        }
    }

    pub fn merge(&mut self, other: Self) {
        self.add_small(other.small);
        if let Some(large) = other.large {
            self.add(*large);
        }
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let large = self.large.as_deref().map(BigDecimal::to_string);
        [
            &self.small.to_le_bytes(),
            large.unwrap_or_default().as_bytes(),
        ]
        .concat()
    }

    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let (small, large) = bytes.split_first_chunk()?;
        Some(Self {
            small: i128::from_le_bytes(*small),
            large: match large {
                [] => None,
                digits => Some(Box::new(BigDecimal::parse_bytes(digits, 10)?)),
            },
        })
    }

    pub fn value(&self) -> BigDecimal {
        let small = BigDecimal::new(self.small.into(), SCALE.into());
        self.large.iter().fold(small, |sum, large| sum + &**large)
    }
}

/// Formats a number with no exponent and no trailing zeros after the point.
pub fn plain_digits(number: &BigDecimal) -> String {
    number.normalized().to_plain_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sum_is_exact_past_any_machine_number() {
        let mut sum = Sum::default();
        let mut other = Sum::default();
        let batch = Batch::default();
        for _ in 0..100 {
            sum.add_units(i64::MAX, 0);
        }
        other.add_units(1, 18);
        for value in [0.1, 0.2] {
            other.add_cell(&batch, Cell::Float(value));
        }
        sum.merge(Sum::from_bytes(&other.to_bytes()).unwrap());
        assert_eq!(
            plain_digits(&sum.value()),
            "922337203685477580700.300000000000000001"
        );
    }
}
