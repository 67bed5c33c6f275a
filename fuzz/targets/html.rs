//! HTML to Markdown. An input is a page.
#![no_main]

use agent_builtins::html_to_markdown;

libfuzzer_sys::fuzz_target!(|page: &str| {
    let markdown = html_to_markdown(page);
    assert!(!markdown.starts_with(char::is_whitespace) || page.contains('<'), "{markdown:?}");

    // What follows cannot take back a paragraph, or bring out a script.
    let framed = html_to_markdown(&format!("<p>First.</p><script>\u{e000}</script>{page}"));
    assert!(framed.starts_with("First."), "{framed:?}");
    assert!(!framed.contains('\u{e000}') || markdown.contains('\u{e000}'), "{framed:?}");

    // Escaped, the page is plain text: every word comes through, and in code every character.
    let text = page.replace(['\0', '\r', '\u{feff}'], "");
    let escaped = text.replace('&', "&amp;").replace('<', "&lt;");
    let words: Vec<_> = text.split_whitespace().collect();
    assert_eq!(html_to_markdown(&escaped), words.join(" "));

    let code = html_to_markdown(&format!("<pre>{escaped}</pre>"));
    let (fence, rest) = code.split_once('\n').unwrap();
    assert_eq!(rest, format!("{}\n{fence}", text.trim_matches('\n')));
    assert!(!text.contains(fence), "code cannot close its own fence");
});
