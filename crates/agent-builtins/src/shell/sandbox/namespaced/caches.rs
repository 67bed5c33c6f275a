//! Lets commands write to the caches in the user's home folder, while those stay as they are.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::CString;
use std::path::{Path, PathBuf};
use std::{fs, io};

use parking_lot::Mutex;

use super::layer::{Layer, open_up};
use super::mounts::{Step, WRITABLE, c_path};
use super::namespaces::Namespaces;
use super::{Shell, Writable};

/// Each cache's usual place in the home folder, and the variable that moves it, if there is one.
/// One with no place of its own usually lies in another.
const CACHES: [(Option<&str>, Option<&str>); 24] = [
    (Some(".cache"), Some("XDG_CACHE_HOME")),
    (Some(".cargo"), Some("CARGO_HOME")),
    (Some(".npm"), Some("npm_config_cache")),
    (Some(".gradle"), Some("GRADLE_USER_HOME")),
    (Some(".bun/install/cache"), Some("BUN_INSTALL_CACHE_DIR")),
    (Some(".nuget/packages"), Some("NUGET_PACKAGES")),
    (Some(".pub-cache"), Some("PUB_CACHE")),
    (Some(".local/share/pnpm"), Some("PNPM_HOME")),
    (Some(".local/share/uv/python"), Some("UV_PYTHON_INSTALL_DIR")),
    (Some(".yarn/berry"), Some("YARN_GLOBAL_FOLDER")),
    (Some("go"), Some("GOPATH")),
    (Some(".rustup"), None),
    (Some(".m2"), None),
    (Some(".ivy2"), None),
    (Some(".sbt"), None),
    (Some(".gem"), None),
    (Some(".bundle"), None),
    (Some(".hex"), None),
    (None, Some("RUSTUP_HOME")),
    (None, Some("GOMODCACHE")),
    (None, Some("GOCACHE")),
    (None, Some("PIP_CACHE_DIR")),
    (None, Some("UV_CACHE_DIR")),
    (None, Some("NPM_CONFIG_CACHE")),
];

#[derive(Default)]
pub(super) struct Caches {
    /// The caches that have an overlay, each with the folder that takes what is written to it.
    covered: BTreeMap<PathBuf, PathBuf>,
    /// For each cache that is missing or takes no overlay: its variable, and a folder in the layer.
    replaced: Vec<(&'static str, PathBuf)>,
    /// A note about each cache that takes no overlay, until a command's result has carried it.
    pub(super) failures: Mutex<Vec<String>>,
    _layer: Option<Layer>,
}

impl Caches {
    pub(super) fn cover(
        namespaces: &Namespaces,
        shell: &Shell,
        layers: Option<PathBuf>,
        writable: &Writable,
    ) -> io::Result<Self> {
        let named = |variable| {
            shell.environment.get(variable).map(PathBuf::from).filter(|it| it.is_absolute())
        };
        let Some(home) = named("HOME") else { return Ok(Self::default()) };
        let layer = Layer::take(layers, &shell.folder, shell.environment.temporary_folder())?;
        let (mut covered, mut replaced) = (BTreeMap::new(), Vec::new());

        let mut failures = Vec::new();
        let places = CACHES.into_iter().filter_map(|(usual, variable)| {
            let place = variable.and_then(named).or(usual.map(|usual| home.join(usual)))?;
            Some((place.canonicalize().unwrap_or(place), variable))
        });
        // In this order, a folder comes before those inside it.
        for (place, variable) in places.collect::<BTreeSet<_>>() {
            if writable.own.iter().chain(covered.keys()).any(|folder| place.starts_with(folder)) {
                continue;
            }
            let overlay = || mount_overlay(namespaces, &place, &layer, writable);
            // A replacement for rustup's folder would hold no toolchain.
            let variable = variable.filter(|it| *it != "RUSTUP_HOME");
            match place.is_dir().then(overlay) {
                Some(Ok(upper)) => {
                    covered.insert(place, upper);
                    continue;
                }
                Some(Err(error)) => {
                    let instead = variable.map_or("it is read-only".into(), |it| {
                        format!("${it} names another folder")
                    });
                    failures.push(format!(
                        "[The sandbox cannot put a layer over {}: {error}. So {instead}.]",
                        place.display()
                    ));
                }
                None => {}
            }
            if let Some(variable) = variable {
                let folder = layer.path().join(variable);
                fs::create_dir_all(&folder)?;
                replaced.push((variable, folder));
            }
        }
        Ok(Self { covered, replaced, failures: failures.into(), _layer: Some(layer) })
    }

    pub(super) fn covered(&self) -> impl Iterator<Item = &PathBuf> {
        self.covered.keys()
    }

    /// Where the layer keeps `path`. A link does not count: it could lead to a file that permissions
    /// never judged.
    pub(super) fn in_layer(&self, path: &Path) -> Option<PathBuf> {
        let mut caches = self.covered.iter();
        let kept =
            caches.find_map(|(cache, upper)| Some(upper.join(path.strip_prefix(cache).ok()?)))?;
        kept.canonicalize().ok().filter(|real| *real == kept)
    }

    pub(super) fn replacements(&self) -> impl Iterator<Item = &PathBuf> {
        self.replaced.iter().map(|(_, folder)| folder)
    }

    pub(super) fn variables(&self) -> impl Iterator<Item = (&str, &PathBuf)> {
        self.replaced.iter().map(|(variable, folder)| (*variable, folder))
    }
}

/// Writable folders inside the cache are brought back, so that they are written through. Returns
/// the overlay's upper folder.
fn mount_overlay(
    namespaces: &Namespaces,
    cache: &Path,
    layer: &Layer,
    writable: &Writable,
) -> io::Result<PathBuf> {
    let (upper_folder, work_folder) = layer.overlay_folders(cache)?;
    let [lower, upper, work] = [cache, &upper_folder, &work_folder].map(|path| {
        path.to_string_lossy().replace('\\', "\\\\").replace(',', "\\,").replace(':', "\\:")
    });
    // Without `volatile`, leaving would wait until the whole disk is synced.
    let options =
        format!("lowerdir={lower},upperdir={upper},workdir={work},userxattr,index=off,volatile");
    let overlay = Step::Overlay { folder: c_path(cache)?, options: CString::new(options)? };
    let mut steps = vec![Step::enter(cache)?, overlay];
    for inner in writable.own.iter().chain(&writable.temporary) {
        if inner.starts_with(cache) && inner != cache && inner.is_dir() {
            steps.push(Step::uncover(cache, inner, WRITABLE)?);
        }
    }
    namespaces.apply(steps)?;
    open_up(&work_folder)?;
    Ok(upper_folder)
}
