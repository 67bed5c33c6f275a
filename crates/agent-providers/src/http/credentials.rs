//! The key that requests carry, and fetching another when it is refused.

use std::error::Error;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use parking_lot::RwLock;
use reqwest::header::{AUTHORIZATION, HeaderName, HeaderValue};

/// How many keys are remembered. A reply to a request with an earlier key may still quote it.
const MAX_REMEMBERED_KEYS: usize = 4;
pub(super) const STRAY_CHARACTER: &str = "it holds a line break or a stray character";

pub(super) type KeyError = Box<dyn Error + Send + Sync>;
pub(super) type KeySource =
    Arc<dyn Fn() -> BoxFuture<'static, Result<String, KeyError>> + Send + Sync>;

/// A key, and the header that carries it. It has no `Debug`, since it is a secret.
#[derive(Clone)]
pub(super) struct Key {
    pub text: Arc<str>,
    pub header: (HeaderName, HeaderValue),
}

impl Key {
    /// `None` if no header can hold `text`.
    fn new(name: &HeaderName, text: &str) -> Option<Self> {
        let scheme = if name == AUTHORIZATION { "Bearer " } else { "" };
        let mut value = HeaderValue::from_str(&format!("{scheme}{text}")).ok()?;
        value.set_sensitive(true);
        text.is_ascii().then(|| Self { text: text.into(), header: (name.clone(), value) })
    }
}

pub(super) struct Credentials {
    header: HeaderName,
    /// The latest last.
    keys: RwLock<Vec<Key>>,
    source: Option<KeySource>,
    /// Held during a fetch, so that requests that are refused together fetch once.
    fetching: tokio::sync::Mutex<()>,
}

impl Credentials {
    /// `None` if no header can hold `key`.
    pub(super) fn new(
        header: HeaderName,
        key: Option<&str>,
        source: Option<KeySource>,
    ) -> Option<Self> {
        let keys = key.iter().map(|key| Key::new(&header, key)).collect::<Option<Vec<_>>>()?;
        Some(Self { header, keys: keys.into(), source, fetching: tokio::sync::Mutex::new(()) })
    }

    pub(super) fn current(&self) -> Option<Key> {
        self.keys.read().last().cloned()
    }

    pub(super) fn remembered(&self) -> parking_lot::RwLockReadGuard<'_, Vec<Key>> {
        self.keys.read()
    }

    /// Replaces `old`, which was refused or is absent, and says whether there is now another key.
    pub(super) async fn replace(&self, old: Option<&Key>) -> Result<bool, String> {
        let Some(source) = &self.source else { return Ok(false) };
        let _one_at_a_time = self.fetching.lock().await;
        let old = old.map(|key| key.text.clone());
        if self.current().map(|key| key.text) != old {
            return Ok(true);
        }
        let text = source().await.map_err(|error| error.to_string())?;
        let key = match text.trim() {
            "" => return Err("it is empty".into()),
            text if Some(text) == old.as_deref() => return Ok(false),
            text => Key::new(&self.header, text).ok_or(STRAY_CHARACTER)?,
        };
        let mut keys = self.keys.write();
        if keys.len() == MAX_REMEMBERED_KEYS {
            keys.remove(0);
        }
        keys.push(key);
        Ok(true)
    }
}
