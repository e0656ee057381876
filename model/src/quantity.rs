//! Kubernetes quantities, read exactly into integers.

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum QuantityError {
    #[error("{0:?} is not a quantity such as 500m, 2 or 1Gi")]
    Malformed(String),
    #[error("{0:?} is negative")]
    Negative(String),
    #[error("{0:?} is too large")]
    TooLarge(String),
}

/// A quantity in thousandths, rounded up as Kubernetes does. For CPU.
pub(crate) fn parse_milli(text: &str) -> Result<i64, QuantityError> {
    parse_scaled(text, 3)
}

/// A quantity in whole units, rounded up as Kubernetes does. For everything but CPU.
pub fn parse_units(text: &str) -> Result<i64, QuantityError> {
    parse_scaled(text, 0)
}

fn parse_scaled(text: &str, decimals: i32) -> Result<i64, QuantityError> {
    let malformed = || QuantityError::Malformed(text.to_owned());
    let too_large = || QuantityError::TooLarge(text.to_owned());
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let number_end = unsigned.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(unsigned.len());
    let (number, suffix) = unsigned.split_at(number_end);
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    if fraction.contains('.') || whole.len() + fraction.len() == 0 {
        return Err(malformed());
    }
    let (binary, decimal) = suffix_exponents(suffix).ok_or_else(malformed)?;
    let digits: u128 = format!("{whole}{fraction}").parse().map_err(|_| too_large())?;
    if digits == 0 {
        return Ok(0);
    }
    if text.starts_with('-') {
        return Err(QuantityError::Negative(text.to_owned()));
    }
    let value = digits.checked_mul(1 << binary).ok_or_else(too_large)?;
    let fraction_digits = i32::try_from(fraction.len()).map_err(|_| malformed())?;
    let exponent = decimal.saturating_add(decimals).saturating_sub(fraction_digits);
    let power = 10_u128.checked_pow(exponent.unsigned_abs());
    let value = if exponent >= 0 {
        power.and_then(|power| value.checked_mul(power)).ok_or_else(too_large)?
    } else {
        power.map_or(1, |power| value.div_ceil(power))
    };
    i64::try_from(value).map_err(|_| too_large())
}

/// The powers of two and of ten that a suffix stands for.
fn suffix_exponents(suffix: &str) -> Option<(u32, i32)> {
    const BINARY: [&str; 7] = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
    const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
    let binary = (0..).step_by(10).zip(BINARY).find(|(_, name)| *name == suffix).map(|(bits, _)| (bits, 0));
    let decimal = (-9..).step_by(3).zip(DECIMAL).find(|(_, name)| *name == suffix).map(|(power, _)| (0, power));
    binary.or(decimal).or_else(|| Some((0, suffix.strip_prefix(['e', 'E'])?.parse().ok()?)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_every_notation_and_rounds_up() {
        for (text, milli) in [("100m", 100), ("0.1", 100), (".5", 500), ("2", 2000), ("1e-4", 1), ("1500u", 2)] {
            assert_eq!(parse_milli(text), Ok(milli), "{text}");
        }
        for (text, units) in [("1.5Gi", 3 << 29), ("129M", 129_000_000), ("129e6", 129_000_000), ("100m", 1)] {
            assert_eq!(parse_units(text), Ok(units), "{text}");
        }
    }

    #[test]
    fn refuses_what_kubernetes_refuses() {
        for text in ["", "Gi", "1GB", "1 Gi", "1K", "1.2.3", "1,5", "-1", "9Ei", "1e99"] {
            assert!(parse_units(text).is_err(), "{text}");
        }
    }
}
