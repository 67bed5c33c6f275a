//! Measures the peak memory of an `agent` binary in long sessions, and how fast it resumes one.

mod agent;
mod model;

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use self::agent::Agent;
use self::model::Model;
use crate::Result;

const MAX_MIB: f64 = 40.0;
const MAX_RESUME_TIME: Duration = Duration::from_secs(1);
/// About a screenshot of a whole display.
const IMAGE_BYTES: usize = 600_000;
/// Each answer in the session that is made large.
const LONG_ANSWER_BYTES: usize = 60_000;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// The binary to measure, such as target/release/agent
    binary: PathBuf,
    /// Turns of the first session
    #[arg(long, default_value_t = 10_000)]
    turns: usize,
    /// Images of the second session
    #[arg(long, default_value_t = 100)]
    images: usize,
    /// Size of the third session, which is resumed
    #[arg(long, default_value_t = 1000)]
    megabytes: u64,
}

pub(crate) fn run(options: &Options) -> Result {
    let binary = &fs::canonicalize(&options.binary)
        .map_err(|error| format!("cannot find {}: {error}", options.binary.display()))?;
    let is_met = [
        many_turns(&Site::new(binary)?, options.turns)?,
        many_images(&Site::new(binary)?, options.images)?,
        resuming(&Site::new(binary)?, options.megabytes)?,
    ];
    if is_met.contains(&false) {
        return Err(
            format!("the targets are {MAX_MIB} MiB, and {MAX_RESUME_TIME:?} to resume").into()
        );
    }
    Ok(())
}

/// A home, a workspace and a model for one session.
struct Site<'a> {
    binary: &'a Path,
    folder: tempfile::TempDir,
    model: Model,
}

impl<'a> Site<'a> {
    fn new(binary: &'a Path) -> Result<Self> {
        let site = Self { binary, folder: tempfile::tempdir()?, model: Model::start()? };
        fs::create_dir(site.work())?;
        Ok(site)
    }

    fn work(&self) -> PathBuf {
        self.folder.path().join("work")
    }

    fn start(&self, flags: &str) -> Result<Agent> {
        let flags = format!("--base-url {} {flags}", self.model.url());
        Agent::start(self.binary, &self.folder.path().join("home"), &self.work(), &flags)
    }

    fn log(&self) -> Result<PathBuf> {
        let files = fs::read_dir(self.folder.path().join("home/sessions"))?.flatten();
        let mut paths = files.map(|file| file.path());
        Ok(paths.find(|path| path.is_file()).ok_or("no session was saved")?)
    }

    fn log_megabytes(&self) -> Result<u64> {
        Ok(fs::metadata(self.log()?)?.len() / 1_000_000)
    }
}

/// Each turn makes one call. One in ten of those writes a file, and so has a checkpoint.
fn many_turns(site: &Site<'_>, turns: usize) -> Result<bool> {
    fs::write(site.work().join("notes.txt"), "A line of a file that is read.\n".repeat(30))?;
    let mut agent = site.start("--context-window 200000")?;
    for turn in 0..turns {
        agent.turn(if turn % 10 == 0 { "do:write out.txt" } else { "do:read notes.txt" })?;
    }
    let (peak, summaries, log) = (agent.peak_mib()?, site.model.summaries(), site.log_megabytes()?);
    println!(
        "{turns} turns: peak {peak:.1} MiB ({summaries} requests for a summary, log {log} MB)"
    );
    Ok(peak < MAX_MIB)
}

/// The window is so large that the tokens of the images never fill it.
fn many_images(site: &Site<'_>, images: usize) -> Result<bool> {
    let (mut agent, mut rng) =
        (site.start("--context-window 1000000")?, fastrand::Rng::with_seed(0));
    for _ in 0..images {
        // Only the signature of a small picture is looked at.
        let mut png = b"\x89PNG\r\n\x1a\n".to_vec();
        png.resize_with(IMAGE_BYTES, || rng.u8(..));
        fs::write(site.work().join("shot.png"), png)?;
        agent.turn("do:read shot.png")?;
        if site.model.last_request_bytes() < IMAGE_BYTES {
            return Err("an image did not reach the model".into());
        }
    }
    let peak = agent.peak_mib()?;
    drop(agent);
    let mut agent = site.start("--context-window 1000000 --continue")?;
    agent.turn("do:say 10")?;
    let (resumed, size) = (agent.peak_mib()?, IMAGE_BYTES / 1000);
    println!("{images} images of {size} kB: peak {peak:.1} MiB, and {resumed:.1} MiB resumed");
    Ok(peak.max(resumed) < MAX_MIB)
}

/// The binary writes the session itself. The time runs from its start to the end of one more turn.
fn resuming(site: &Site<'_>, megabytes: u64) -> Result<bool> {
    let (mut agent, mut turns) = (site.start("--context-window 200000")?, 0);
    while turns == 0 || site.log_megabytes()? < megabytes {
        agent.turn(&format!("do:say {LONG_ANSWER_BYTES}"))?;
        turns += 1;
    }
    drop(agent);
    let started = Instant::now();
    let mut agent = site.start("--context-window 200000 --continue")?;
    agent.turn("do:say 10")?;
    let (time, peak) = (started.elapsed(), agent.peak_mib()?);
    if site.model.last_request_bytes() < LONG_ANSWER_BYTES {
        return Err("the resumed session lacks its history".into());
    }
    let started = Instant::now();
    io::copy(&mut File::open(site.log()?)?, &mut io::sink())?;
    let ratio = time.div_duration_f64(started.elapsed());
    println!(
        "resuming {megabytes} MB of {turns} turns: {time:.0?}, peak {peak:.1} MiB \
         ({ratio:.2} times as long as reading the file)"
    );
    Ok(peak < MAX_MIB && time < MAX_RESUME_TIME)
}
