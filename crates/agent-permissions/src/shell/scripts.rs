//! Whether a `sed` or `awk` script only prints. Both languages can write files and run commands.

use super::Word;
use super::arguments::Arguments;

pub(super) fn sed_only_prints(arguments: &Arguments, _: &[Word]) -> bool {
    let mut scripts: Vec<_> = arguments.values("-e --expression").collect();
    if scripts.is_empty() {
        scripts.extend(arguments.first_operand());
    }
    !scripts.is_empty() && scripts.iter().all(|script| !script.is_empty() && sed(script).is_some())
}

/// Accepts addresses, blocks, the commands that print or delete, and `s` without `w` or `e`.
fn sed(script: &str) -> Option<()> {
    let mut rest = script;
    while let Some(command) = rest.chars().next() {
        rest = &rest[command.len_utf8()..];
        match command {
            '/' => rest = after_pattern(rest, '/')?,
            's' => {
                let delimiter = rest.chars().next().filter(|c| "/|#,@:!%".contains(*c))?;
                rest = after_part(after_pattern(&rest[1..], delimiter)?, delimiter)?;
                rest = rest.trim_start_matches(['g', 'i', 'I', 'p']);
            }
            _ if command.is_ascii_digit() || " \n;,$!+~{}=dDgGhHnNpPqQx".contains(command) => {}
            _ => return None,
        }
    }
    Some(())
}

/// Versions of sed differ on whether a delimiter inside brackets ends a pattern, so every
/// bracket must be closed before it.
fn after_pattern(text: &str, delimiter: char) -> Option<&str> {
    let rest = after_part(text, delimiter)?;
    let mut pattern = text[..text.len() - rest.len()].to_owned();
    for class in ["[:space:]", "[:alpha:]", "[:digit:]", "[:alnum:]"] {
        pattern = pattern.replace(class, "x");
    }
    let mut characters = pattern.chars();
    while let Some(c) = characters.next() {
        match c {
            '\\' => _ = characters.next(),
            '[' => characters = after_bracket(characters.as_str())?.chars(),
            _ => {}
        }
    }
    Some(rest)
}

/// What follows the bracket that opened just before `text`. A backslash escapes nothing in there.
fn after_bracket(text: &str) -> Option<&str> {
    let text = text.strip_prefix('^').unwrap_or(text);
    // A `]` that comes first is a member.
    let (end, _) = text.match_indices(']').find(|(at, _)| *at > 0)?;
    // The `]` of an inner `[:upper:]` does not close the bracket.
    let is_nested = ["[:", "[.", "[="].iter().any(|opener| text[..end].contains(opener));
    (!is_nested).then_some(&text[end + 1..])
}

fn after_part(text: &str, delimiter: char) -> Option<&str> {
    let mut characters = text.chars();
    loop {
        match characters.next().filter(|c| *c != '\n')? {
            '\\' => _ = characters.next(),
            c if c == delimiter => return Some(characters.as_str()),
            _ => {}
        }
    }
}

/// Looks at the text alone, strings included, so a harmless script may be turned down.
pub(super) fn awk_only_prints(arguments: &Arguments, _: &[Word]) -> bool {
    let Some(script) = arguments.first_operand() else { return false };
    let unsafe_words = ["system", "getline", "ARGV", "SYMTAB", "@", "\\\n"];
    // Before the first `print`, a `>` can only compare, and a `|` is no pipe without `getline`.
    let printing = script.split_once("print").map_or("", |(_, after)| after).replace("||", " ");
    !printing.contains(['>', '|']) && !unsafe_words.iter().any(|word| script.contains(word))
}
