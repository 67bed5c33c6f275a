//! The `@path` imports in a rules file.

const MAX_IMPORTS: usize = 100;

/// The words that follow an `@`, outside code. A backslash keeps a space in one.
pub(super) fn named_in(text: &str) -> Vec<String> {
    let (mut fence, mut names) = (None, Vec::new());
    for line in text.lines() {
        let mark = ["```", "~~~"].into_iter().find(|mark| line.trim_start().starts_with(mark));
        match (fence, mark) {
            (None, None) => names.extend(line.split('`').step_by(2).flat_map(named_in_prose)),
            (None, Some(_)) => fence = mark,
            (Some(_), _) if fence == mark => fence = None,
            (Some(_), _) => {}
        }
    }
    names.truncate(MAX_IMPORTS);
    names
}

fn named_in_prose(prose: &str) -> Vec<String> {
    let joined = prose.replace("\\ ", "\0");
    let name = |word: &str| {
        let word = word.trim_start_matches(['(', '[', '*', '_']).strip_prefix('@')?;
        let path = word.split('#').next()?.trim_end_matches(|last| ".,;:!?)]*".contains(last));
        (!path.is_empty()).then(|| path.replace('\0', " "))
    };
    joined.split_whitespace().filter_map(name).collect()
}
