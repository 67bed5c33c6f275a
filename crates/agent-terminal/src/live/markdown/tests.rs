use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::Markdown;
use crate::text::Line;

fn render<'a>(deltas: impl IntoIterator<Item = &'a str>, width: usize) -> Vec<Line> {
    let mut markdown = Markdown::default();
    let mut lines: Vec<Line> = deltas.into_iter().flat_map(|it| markdown.push(it, width)).collect();
    lines.extend(markdown.finish(width));
    lines
}

#[track_caller]
fn check(source: &str, width: usize, expected: &[&str]) {
    let lines: Vec<String> = render([source], width).iter().map(Line::to_string).collect();
    assert_eq!(lines, expected);
}

#[test]
fn marks_become_styles() {
    let mut painted = String::new();
    render(["**a** *b* `c`"], 80)[0].paint(true, &mut painted);
    assert_eq!(painted, "\x1b[1ma\x1b[0m \x1b[3mb\x1b[0m \x1b[36mc\x1b[0m");
    check("**注意：**这是**“甲”**，**乙**。", 80, &["注意：这是“甲”，乙。"]);
    check("\n\n# Title\n\n\n> quoted\n\n", 80, &["Title", "", "│ quoted"]);
}

#[test]
fn what_only_looks_like_a_mark_stays() {
    let text = "Vec<T> in __init__.py, a_b_c, 2 * 3, #1 and [x]: y";
    for text in
        [text, "2*3*4 and a**b**c", "(a)*b + c*d", "src/**/*.rs", "**/*.rs, **/*.md", "*.c,*.h"]
    {
        check(text, 80, &[text]);
    }
    check("Go**重要**的 ***a*** **/help** **y**/**n**", 80, &["Go重要的 a /help y/n"]);
}

#[test]
fn a_link_shows_its_address_once() {
    check("[docs](http://a.test) <http://b.test>", 80, &["docs (http://a.test) http://b.test"]);
}

#[test]
fn lists_hang_and_wide_text_wraps() {
    let expected = ["• one two", "  three", "  1. 中文中", "     文。"];
    check("- one two three\n  1. 中文中文。", 12, &expected);
}

#[test]
fn code_is_neither_wrapped_nor_changed() {
    let source = "- a\n  ```sh\n  \tx=*a* # much too long\n\n  | b\n  ```\n*c*";
    check(source, 10, &["• a", "```sh", "\tx=*a* # much too long", "", "| b", "```", "c"]);
}

#[test]
fn tables_align_and_give_way() {
    let table = "| name | n |\n|---|--:|\n| 中文 | 10 |\n| a \\| b | 2 |";
    check(table, 40, &["name    n", "─────  ──", "中文   10", "a | b   2"]);
    let wide = "| a | b |\n|-|-|\n| a longer cell | and another one |";
    check(wide, 19, &["• a: a longer cell", "  b: and another", "  one"]);
    check("| a | b |\n|-|-|\n| `x|y` | z |", 40, &["a    b", "───  ─", "x|y  z"]);
    check("| not\n| a table", 40, &["| not", "| a table"]);
}

#[test]
fn a_table_that_gives_way_loses_no_heading() {
    check("| a | unused |\n|-|-|\n| b |", 8, &["unused", "• a: b"]);
    check("| one two six |\n|-|\n| b |", 8, &["one two", "six", "• one", "  two…:", "  b"]);
}

#[test]
fn a_long_line_is_printed_before_it_ends_and_loses_nothing() {
    let source = "some **bold words** and `a b` ".repeat(200);
    assert!(Markdown::default().push(&source, 40).len() > 100);
    let lines: Vec<String> = render([&*source], 40).iter().map(Line::to_string).collect();
    assert_eq!(lines.join(" ").trim_end(), "some bold words and a b ".repeat(200).trim_end());
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 200,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_text_renders_inertly_and_alike_however_it_is_split(
        source in "(\\PC|[-*_`|#>~\\[\\]()\\\\ \n\t\r\x1b\u{9b}中]|\n\\|-\\|\n|```|&#27;|(word ){60}){0,80}",
        width in 0..50usize,
    ) {
        let whole = render([&*source], width);
        prop_assert_eq!(&render(source.split_inclusive(|_| true), width), &whole);
        for line in &whole {
            prop_assert!(!line.to_string().contains(|one: char| one.is_control() && one != '\t'));
        }
    }
}
