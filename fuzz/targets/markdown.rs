//! The terminal's Markdown. An input is a byte for the terminal's width, and a model's answer.
#![no_main]

use agent_terminal::render_markdown;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [width, source @ ..] = input else { return };
    let (width, source) = (usize::from(*width), String::from_utf8_lossy(source));
    let lines = render_markdown([&*source], width);
    let by_character = render_markdown(source.split_inclusive(|_| true), width);
    assert_eq!(lines, by_character, "where the deltas are split must not matter");

    let shown = lines.concat();
    assert!(!shown.contains(|c: char| c.is_control() && c != '\t'), "{shown:?}");
    // Entities and links are spelt with letters that are rightly left out.
    if !source.contains(['&', '[', '<']) {
        for letter in 'a'..='z' {
            let count = |text: &str| text.matches(letter).count();
            assert!(count(&shown) >= count(&source), "{letter:?} is lost from {lines:?}");
        }
    }
});
