//! Makes `docs/terminal.svg`: the real `agent` on a pseudo-terminal, with a scripted model.

mod model;
mod svg;

use std::fs;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use portable_pty::{CommandBuilder, PtySize, native_pty_system};

use crate::{Result, cargo, root, run};

const COLUMNS: u16 = 80;
const ROWS: u16 = 40;
const PATIENCE: Duration = Duration::from_secs(20);

const CART: &str = "\
#!/bin/sh
total=0
shift
for price in \"$@\"; do
    total=$((total + price))
done
echo \"$total\"
";

const TEST: &str = "\
check() { test \"$(sh cart.sh $2)\" = \"$3\" && echo \"ok    $1\" || echo \"FAIL  $1\"; }
check 'one item' 5 5
check 'three items' '5 10 20' 35
";

pub(crate) fn write() -> Result {
    run(&mut cargo("build --package agent-cli"))?;
    let target = std::env::var_os("CARGO_TARGET_DIR").map_or(root().join("target"), PathBuf::from);
    let scratch = tempfile::tempdir()?;
    let screen = play(&target.join("debug/agent"), scratch.path())?;
    fs::write(root().join("docs/terminal.svg"), svg::draw(&screen))?;
    println!("{}", screen.contents());
    Ok(())
}

/// Works through one task, and returns the screen at its end.
fn play(agent: &Path, scratch: &Path) -> Result<vt100::Screen> {
    let project = scratch.join("shop");
    fs::create_dir(&project)?;
    fs::write(project.join("cart.sh"), CART)?;
    fs::write(project.join("test.sh"), TEST)?;

    let mut command = CommandBuilder::new(agent);
    command.args(["--provider", "openai", "--model", "scripted", "--base-url", &model::serve()?]);
    command.args([
        "--context-window",
        "128000",
        "--allow",
        "edit(*.sh)",
        "--allow",
        "bash(sh test.sh)",
    ]);
    command.cwd(project);
    command.env_clear();
    command.env("HOME", scratch);
    command.env("TERM", "xterm-256color");
    command.env("PATH", std::env::var_os("PATH").unwrap_or_default());

    let size = PtySize { rows: ROWS, cols: COLUMNS, ..PtySize::default() };
    let pty = native_pty_system().openpty(size)?;
    let mut child = pty.slave.spawn_command(command)?;
    let (mut keys, output) = (pty.master.take_writer()?, listen(pty.master.try_clone_reader()?));
    let mut emulator = vt100::Parser::new(ROWS.try_into()?, COLUMNS.try_into()?, 0);
    let steps = [
        ("", "ask mode"),
        ("The cart's total is too low. Fix it and run the tests.\r", "tokens in"),
        ("Now add a test for an empty cart", "an empty cart"),
    ];
    let played = steps.into_iter().try_for_each(|(typed, awaited)| -> Result {
        keys.write_all(typed.as_bytes())?;
        // The cursor is hidden while a frame is being drawn.
        while !emulator.screen().contents().contains(awaited) || emulator.screen().hide_cursor() {
            let missing = |_| format!("no {awaited:?} in:\n{}", emulator.screen().contents());
            let bytes = output.recv_timeout(PATIENCE).map_err(missing)?;
            emulator.process(&bytes);
        }
        Ok(())
    });
    child.kill()?;
    child.wait()?;
    played.map(|()| emulator.screen().clone())
}

fn listen(mut reader: Box<dyn Read + Send>) -> Receiver<Vec<u8>> {
    let (sender, output) = channel();
    std::thread::spawn(move || {
        let mut buffer = [0; 4096];
        while let Ok(count @ 1..) = reader.read(&mut buffer) {
            let _ = sender.send(buffer[..count].to_vec());
        }
    });
    output
}
