//! A whole coding agent: it changes a file in a temporary folder, and takes the change back.

use agent_coder::{Coder, providers};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let folder = std::env::temp_dir().join(format!("coder-example-{}", std::process::id()));
    let notes = folder.join("notes.txt");
    std::fs::create_dir(&folder)?;
    std::fs::write(&notes, "Buy milk.\n")?;

    // The offline demo model. For a real one, set a key and use `providers::from_env()?`.
    let model = providers::Demo::new();
    // Nobody is there to approve a change, so a rule allows this one.
    let coder = Coder::builder(&folder).provider(model).allow("edit(notes.txt)".parse()?);
    let coder = coder.start().await?;

    coder.run_turn("run echo Buy bread. >> notes.txt")?.await.into_result()?;
    println!("After the turn: {:?}", std::fs::read_to_string(&notes)?);
    coder.undo().await?;
    println!("After the undo: {:?}", std::fs::read_to_string(&notes)?);

    coder.close().await?;
    Ok(std::fs::remove_dir_all(&folder)?)
}
