//! Content that would be buried or refused as it is: progress bars, notebooks and large pictures.

use agent_protocol::{Content, Image};
use serde_json::json;

use crate::folder::Folder;
use crate::scratch_shell::ScratchShell;

#[tokio::test]
async fn output_is_what_a_terminal_would_show() {
    let scratch = ScratchShell::new();
    let bars = r"bar() { printf '\r█ %s%%' $(seq 20000); echo; }; bar; echo warning; bar";
    assert_eq!(scratch.run(bars).await, "█ 20000%\nwarning\n█ 20000%\n[exit status 0]");
    for (printed, shown) in [
        (r"a\r\nb\r\n", "a\nb"),
        (r"██████\rab", "ab████"),
        (r"working\r\033[Kok", "ok"),
        (r"working\033[2K\033[1G\033[32mok", "ok"),
        (r"at 10%%\033[3D99%%", "at 99%"),
        (r"top\nold\033[1000Dnew", "top\nnew"),
        (r"wait |\b/\b-\b.", "wait ."),
        (r"top\na 1\nb 1\n\033[2Aa 2\nb 2\nend", "top\na 2\nb 2\nend"),
    ] {
        let text = scratch.run(&format!("printf '{printed}'")).await;
        assert_eq!(text, format!("{shown}\n[exit status 0]"));
    }
}

#[test]
fn a_notebook_is_read_as_its_cells() {
    let folder = Folder::new();
    let plot = json!({"data": {"image/png": "QUJD".repeat(500_000), "text/plain": ["<Figure>"]}});
    let cell = json!({"cell_type": "code", "source": ["a = 1\n", "plot(a)"], "outputs": [plot]});
    folder.put("a.ipynb", json!({"cells": [cell]}).to_string());
    let cells = "2\t[cell 1: code]\n3\ta = 1\n4\tplot(a)\n5\t[output]\n6\t[image/png left out]\n\
        7\t<Figure>\n";
    assert!(folder.read("a.ipynb").ends_with(cells), "{}", folder.read("a.ipynb"));
    folder.put("a.ipynb", "{ torn");
    assert_eq!(folder.read("a.ipynb"), "1\t{ torn\n");
}

#[test]
fn a_large_picture_is_scaled_down() {
    let folder = Folder::new();
    image::GrayImage::new(9000, 18).save(folder.path("wide.png")).unwrap();
    image::GrayImage::new(2000, 4).save(folder.path("fitting.png")).unwrap();
    let fitting = Content::Image(Image::from_bytes(&folder.bytes("fitting.png")).unwrap());
    for name in ["wide.png", "fitting.png"] {
        assert_eq!(folder.call("read", json!({"path": name})).content[1], fitting);
    }
}
