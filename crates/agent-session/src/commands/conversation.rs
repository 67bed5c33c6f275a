//! Commands about the present conversation.

use super::{Action, Command};
use crate::tree::Branch;
use crate::{Session, TurnInfo};

pub(crate) fn all() -> [Command; 4] {
    [
        Command::new("clear", "Start a new session, and keep the old one", |it| async move {
            let kept =
                it.session.is_saved().then(|| format!(" The old one is {}.", it.session.id()));
            it.session.clear().await?;
            Ok(Action::Show(format!("Cleared: this is a new session.{}", kept.unwrap_or_default())))
        }),
        Command::new(
            "compact [FOCUS]",
            "Summarise the conversation to make room",
            |it| async move {
                if it.session.history().messages().is_empty() {
                    return Ok(Action::Show("There is nothing to compact.".into()));
                }
                Ok(Action::Watch(it.session.compact(&it.arguments)?))
            },
        ),
        Command::new("context", "Show what fills the model's window", |it| async move {
            Ok(Action::Show(describe_window(&it.session)))
        })
        .allow_during_turn(),
        Command::new("tree", "Draw the turns and their branches", |it| async move {
            Ok(Action::Show(draw_tree(&it.session.read_turns().await?, it.session.current_turn())))
        })
        .allow_during_turn(),
    ]
}

fn describe_window(session: &Session) -> String {
    let window_use = session.window_use();
    let tokens = window_use.tokens();
    let mut lines = vec![match window_use.window() {
        Some(window) => {
            format!("Window: {tokens} of {window} tokens ({}%)", percent(tokens, window))
        }
        None => format!("Window: {tokens} tokens, of an unknown size"),
    }];
    lines.extend(
        window_use.parts().iter().map(|(name, tokens)| format!("  {name:<24} about {tokens}")),
    );

    let Branch { usage, last_break, .. } = session.journal().with_log(|log| log.fold_branch());
    let usage = usage.unwrap_or_default();
    lines.push(match usage.input {
        0 => "Cache hits: no usage reported yet".into(),
        input => {
            format!("Cache hits: {}% of {input} input tokens", percent(usage.cache_read, input))
        }
    });
    lines.push(format!("Last break in the prefix: {}", last_break.as_deref().unwrap_or("none")));
    lines.join("\n")
}

fn percent(part: u64, whole: u64) -> u64 {
    part.saturating_mul(100) / whole.max(1)
}

/// A line for each turn. Only a fork indents, so a long conversation stays a flat list.
fn draw_tree(turns: &[TurnInfo], current: u32) -> String {
    let mut children = vec![Vec::new(); turns.len() + 1];
    for turn in turns {
        children[turn.parent as usize].push(turn);
    }
    let mut lines = Vec::new();
    // Each item: a turn's number, its prompt, its line's prefix, and its children's prefix.
    let mut to_draw = vec![(0, "(start)", String::new(), String::new())];
    while let Some((number, prompt, lead, indent)) = to_draw.pop() {
        let here = if number == current { "  <- you are here" } else { "" };
        lines.push(format!("{lead}{number}. {prompt}{here}"));
        let next = &children[number as usize];
        for (at, turn) in next.iter().enumerate().rev() {
            let (lead, below) = match (next.len(), at + 1 == next.len()) {
                (1, _) => ("", ""),
                (_, false) => ("├─ ", "│  "),
                (_, true) => ("└─ ", "   "),
            };
            to_draw.push((
                turn.number,
                &turn.prompt,
                format!("{indent}{lead}"),
                format!("{indent}{below}"),
            ));
        }
    }
    lines.join("\n")
}
