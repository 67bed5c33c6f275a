//! What servers may need of the program that runs them.

use std::path::PathBuf;

use async_trait::async_trait;

/// The program that runs the servers, and its user. The defaults are those of a program with no
/// folders and nobody to ask. The texts come from a server: make them safe before showing them.
#[async_trait]
pub trait Host: Send + Sync + 'static {
    /// The folders that a server is told to work in, as absolute paths.
    fn roots(&self) -> Vec<PathBuf> {
        Vec::new()
    }

    /// Where OAuth tokens are kept, in files that only their owner can read. Without it, nobody
    /// can sign in.
    fn token_folder(&self) -> Option<PathBuf> {
        None
    }

    /// Saves the text of a result that is too long for the model, and returns a note of where it is.
    fn save_output(&self, _text: &str) -> Option<String> {
        None
    }

    /// Shows `details` and asks the user for a line of text. `None` if nobody can be asked.
    async fn ask(&self, _question: &str, _details: &str) -> Option<String> {
        None
    }

    /// Offers `choices`, and returns the position of the one that the user picks.
    async fn pick(&self, _title: &str, _choices: &[String]) -> Option<usize> {
        None
    }

    /// Tells the user something at once.
    fn tell(&self, _text: &str) {}
}

pub(crate) struct NoHost;

impl Host for NoHost {}
