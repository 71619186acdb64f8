//! Durations, as users write them and as we print them.

use std::time::Duration;

/// A deadline this far off still fits every clock.
const LONGEST: Duration = Duration::from_secs(100 * 365 * 24 * 3600);

pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let parsed = if text == "0" { Some(jiff::SignedDuration::ZERO) } else { text.to_ascii_lowercase().parse().ok() };
    let duration =
        parsed.and_then(|duration| Duration::try_from(duration).ok()).filter(|duration| *duration <= LONGEST);
    duration.ok_or_else(|| "expected a duration such as 250ms, 90s or 1h30m".into())
}

/// Rounded to milliseconds: `250ms`, `1.5s`, `1h30m0s`.
pub fn format_duration(duration: Duration) -> String {
    let millis = (duration.as_micros() + 500) / 1000;
    let (hours, minutes, seconds) = (millis / 3_600_000, millis / 60_000 % 60, (millis % 60_000) as f64 / 1000.0);
    match millis {
        1..1000 => format!("{millis}ms"),
        0 | 1000..60_000 => format!("{seconds}s"),
        60_000..3_600_000 => format!("{minutes}m{seconds}s"),
        _ => format!("{hours}h{minutes}m{seconds}s"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_duration_reads_back_as_it_prints() {
        for text in ["0s", "250ms", "1.5s", "59.999s", "30m0s", "1h30m0s", "100h0m0.001s"] {
            assert_eq!(format_duration(parse_duration(text).unwrap()), text);
        }
    }

    #[test]
    fn a_duration_needs_a_unit_and_no_sign() {
        for text in ["", "90", "-5s", "soon", "9999999h"] {
            assert!(parse_duration(text).is_err(), "{text}");
        }
    }
}
