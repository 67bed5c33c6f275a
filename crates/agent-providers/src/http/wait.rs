//! Finds the wait that an error names only in its words.

use std::time::Duration;

/// A wait follows one of these words, and perhaps one of the prepositions.
const LEAD_INS: [&str; 6] = ["again", "retry", "reset", "resets", "available", "wait"];
const PREPOSITIONS: [&str; 4] = [" in ", " after ", " for ", " "];

/// The wait in a lower-case message such as "try again in 1m30.5s" or "retry after 20 seconds".
pub(super) fn named_in(message: &str) -> Option<Duration> {
    let starts = LEAD_INS.iter().flat_map(|word| message.match_indices(word));
    starts.map(|(at, word)| &message[at + word.len()..]).find_map(|rest| {
        let mut rest = PREPOSITIONS.iter().find_map(|word| rest.strip_prefix(word))?;
        let mut total = None;
        while let Some((seconds, after)) = leading_amount(rest) {
            total = Some(total.unwrap_or(0.0) + seconds);
            rest = after.trim_start_matches(" and ");
        }
        Duration::try_from_secs_f64(total?).ok()
    })
}

/// The seconds in a number and a unit at the start of `text`, and the text after them.
fn leading_amount(text: &str) -> Option<(f64, &str)> {
    fn split(text: &str, belongs: fn(char) -> bool) -> (&str, &str) {
        let text = text.trim_start();
        text.split_at(text.find(|char| !belongs(char)).unwrap_or(text.len()))
    }
    let (number, rest) = split(text, |char| char.is_ascii_digit() || char == '.');
    let (unit, rest) = split(rest, |char| char.is_ascii_alphabetic());
    let seconds = match unit {
        "ms" | "millisecond" | "milliseconds" => 0.001,
        "s" | "sec" | "secs" | "second" | "seconds" => 1.0,
        "m" | "min" | "mins" | "minute" | "minutes" => 60.0,
        "h" | "hour" | "hours" => 3600.0,
        "d" | "day" | "days" => 86_400.0,
        _ => return None,
    };
    Some((number.parse::<f64>().ok()? * seconds, rest))
}
