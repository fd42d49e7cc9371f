//! Times, rates and shares, as people type them in options.

use std::time::Duration;

/// Enough for any nanosecond of a day. humantime panics on a sum that just overflows.
const MAX_TIME_DIGITS: usize = 15;

pub fn time(text: &str) -> Result<Duration, String> {
    let digits = text.chars().filter(char::is_ascii_digit).count();
    if digits > MAX_TIME_DIGITS {
        return Err("that is too long for a time; the most is 24h".into());
    }
    match humantime::parse_duration(text.trim()) {
        Ok(time) if time > Duration::from_secs(24 * 3600) => Err("the most is 24h".into()),
        time => time.map_err(|error| error.to_string()),
    }
}

/// A rate such as `20Mbit`, `20 Mb/s`, `20Mbps` or `2.5MB/s`, in bits a second.
pub fn bits_per_second(text: &str) -> Result<u64, String> {
    let advice = |problem| format!("{problem}: write a rate such as 20Mbit or 2.5MB/s");
    let text = text.trim();
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let number = number.trim().parse::<f64>().ok().filter(|number| *number > 0.0);
    let number = number.ok_or_else(|| advice("it must start with a number above 0"))?;
    let (prefix, unit) = unit.split_at(unit.find(['b', 'B']).unwrap_or(unit.len()));
    let scale = format!("1{prefix}B").parse::<bytesize::ByteSize>();
    let scale = scale.map_err(|_| advice("the unit is unknown"))?;
    let name = unit.strip_suffix("/s").or(unit.strip_suffix("ps")).unwrap_or(unit);
    let bits = match (name, name.to_ascii_lowercase().as_str()) {
        (_, "bit" | "bits") => 1.0,
        ("B", _) | (_, "byte" | "bytes") => 8.0,
        // To tc, `mbps` is megabytes, and to most people megabits.
        ("b", _) if !prefix.starts_with(['m', 'g', 't']) => 1.0,
        (_, "" | "b" | "bps" | "b/s") => return Err(advice("it could mean bits or bytes")),
        _ => return Err(advice("the unit is unknown")),
    };
    Ok((number * scale.0 as f64 * bits).round() as u64)
}

/// A share such as `0.5%`, from 0 to 1.
pub fn share(text: &str) -> Result<f64, String> {
    let text = text.trim();
    // Any other bare number could be a fraction or a percentage.
    let percent = text.strip_suffix('%').or((text == "0").then_some(text));
    let percent = percent.and_then(|number| number.trim().parse::<f64>().ok());
    let percent = percent.filter(|percent| (0.0..=100.0).contains(percent));
    Ok(percent.ok_or("write a percentage from 0% to 100%, such as 0.5%")?.abs() / 100.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_usual_spellings_of_a_rate_agree() {
        let spellings = "20Mbit|20mbit|20MBit/s|20 Mb/s|20Mbps|20Mb| 0.02Gbit |20000kbps|2.5MB/s|\
                         2.5MBps|2500 kbytes/s|20000000bit|20000000bps";
        for text in spellings.split('|') {
            assert_eq!(bits_per_second(text), Ok(20_000_000), "{text}");
        }
        assert_eq!(bits_per_second("1MiB/s"), Ok(8 << 20));
    }

    #[test]
    fn an_ambiguous_or_senseless_rate_is_refused() {
        for (texts, cause) in [
            ("20|20M|20mbps|20mb/s|20MBPS", "bits or bytes"),
            ("|0Mbit|-1Mbit|Mbit|inf|1,5Mbit", "a number above 0"),
            ("20Xbit|20Mbit/h|20é|1e3bit", "unknown"),
        ] {
            for text in texts.split('|') {
                assert!(bits_per_second(text).is_err_and(|error| error.contains(cause)), "{text}");
            }
        }
    }

    #[test]
    fn a_share_needs_its_percent_sign() {
        assert_eq!(["1%", " 0.5 % ", "0"].map(share), [Ok(0.01), Ok(0.005), Ok(0.0)]);
        assert!(["1", "0.01", "101%", "-1%", "NaN%", "%"].map(share).iter().all(Result::is_err));
    }

    #[test]
    fn a_time_that_just_overflows_is_refused() {
        assert!(time("18446744073709551615s 1000ms").is_err());
        assert_eq!(time("1m 30s"), Ok(Duration::from_secs(90)));
    }
}
