//! Builds a request's body, encoding each message once.
//!
//! Requests only grow, so the bytes of one are kept in the conversation's cache, and the next adds
//! its new messages to them. A round then costs what is new, plus the sending.

use std::mem;
use std::sync::{Arc, Weak};

use agent_protocol::{Block, Content, Message, Request, RequestOptions};
use bytes::Bytes;
use serde_json::Value;

use super::adapt::Adapter;
use super::field::object;
use super::workaround::{Objection, RoleOrder, Workarounds};
use super::{Api, Settings};

/// A smaller image is not worth a frame of its own.
const MIN_SHARED_IMAGE_BYTES: usize = 64 * 1024;
/// What closes the list of messages, and the body.
const END: &[u8] = b"]}";
/// A rough figure for English and code.
const BYTES_PER_TOKEN: usize = 4;

/// A request's body for one provider. The messages come last, so that more can be appended.
pub(super) struct Encoded {
    owner: Weak<Settings>,
    options: RequestOptions,
    /// The body up to the end of its last large image.
    frames: Vec<Bytes>,
    tail: Tail,
    has_items: bool,
    message_count: usize,
    last_message: Option<Message>,
    adapter: Adapter,
    pub workarounds: Workarounds,
    role_order: RoleOrder,
    /// How many of the pictures were in a request that got its reply.
    accepted_images: usize,
    /// Whether the user has been told that the server truncates this conversation.
    pub has_warned: bool,
}

/// The rest of a body, which is sent without a copy. Should it have to grow while a connection is
/// still sending it, it is copied then.
#[derive(Clone)]
struct Tail(Arc<Vec<u8>>);

impl AsRef<[u8]> for Tail {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Encoded {
    /// Takes the encoded start of this request out of its cache, if it is there, and adds the rest.
    /// The caller puts the result back in the cache.
    pub(super) fn of(settings: &Arc<Settings>, request: &Request) -> Box<Self> {
        let kept = request.cache().take::<Self>();
        let kept = kept.filter(|kept| kept.owner.as_ptr() == Arc::as_ptr(settings));
        let Some(kept) = kept.filter(|kept| kept.is_start_of(request)) else {
            return Self::from_scratch(settings, request, Workarounds::default());
        };
        if kept.options == *request.options() {
            return kept.extended(settings, request);
        }
        // The options are in the head. The messages must come out as they did before.
        let mut encoded = Self::from_scratch(settings, request, kept.workarounds);
        (encoded.accepted_images, encoded.has_warned) = (kept.accepted_images, kept.has_warned);
        encoded
    }

    /// Encodes all of `request`.
    pub(super) fn from_scratch(
        settings: &Arc<Settings>,
        request: &Request,
        workarounds: Workarounds,
    ) -> Box<Self> {
        let dialect = settings.dialect();
        let mut head = object(dialect.head(settings, request));
        let first_items = head.shift_remove(dialect.history_field());
        head.extend(settings.quirks.extra_body.clone());
        head.retain(|field, value| !value.is_null() && field != dialect.history_field());
        head.insert(dialect.history_field().into(), Value::Array(Vec::new()));
        let tail = serde_json::to_vec(&head).expect("a JSON value can be written to memory");
        let mut encoded = Box::new(Self {
            owner: Arc::downgrade(settings),
            options: request.options().clone(),
            frames: Vec::new(),
            tail: Tail(tail.into()),
            has_items: false,
            message_count: 0,
            last_message: None,
            adapter: Adapter::new(workarounds.left_out_images.clone()),
            workarounds,
            role_order: RoleOrder::default(),
            accepted_images: 0,
            has_warned: false,
        });
        for item in first_items.iter().filter_map(Value::as_array).flatten() {
            encoded.push(item, &[]);
        }
        encoded.extended(settings, request)
    }

    fn is_start_of(&self, request: &Request) -> bool {
        let start = request.messages().get(..self.message_count);
        self.message_count > 0 && start.and_then(<[_]>::last) == self.last_message.as_ref()
    }

    fn extended(mut self: Box<Self>, settings: &Settings, request: &Request) -> Box<Self> {
        for message in &request.messages()[self.message_count..] {
            let Some(adapted) = self.adapter.adapt(settings, message) else { continue };
            let images = large_images(message);
            for item in settings.dialect().items(settings, adapted) {
                if self.workarounds.alternates_roles
                    && let Some(filler) = self.role_order.filler_before(&item)
                {
                    self.push(&filler, &[]);
                }
                self.push(&item, &images);
            }
        }
        self.message_count = request.messages().len();
        self.last_message = request.messages().last().cloned();
        self
    }

    fn push(&mut self, item: &Value, images: &[&Arc<str>]) {
        let tail = Arc::make_mut(&mut self.tail.0);
        tail.truncate(tail.len() - END.len());
        if mem::replace(&mut self.has_items, true) {
            tail.push(b',');
        }
        let before = tail.len();
        serde_json::to_writer(&mut *tail, item).expect("a JSON value can be written to memory");
        tail.extend_from_slice(END);
        let item_bytes = tail.len() - before;
        images.iter().for_each(|image| self.share(image, item_bytes));
    }

    /// Makes the history's own copy of `image` a frame, so that it is in memory only once. Base64
    /// needs no escapes, so every dialect writes it as it is. It is looked for in the last
    /// `item_bytes` of the body.
    fn share(&mut self, image: &Arc<str>, item_bytes: usize) {
        let tail = self.tail.as_ref();
        let from = tail.len().saturating_sub(item_bytes);
        let Some(found) = memchr::memmem::find(&tail[from..], image.as_bytes()) else { return };
        let start = from + found;
        self.frames.push(Bytes::copy_from_slice(&tail[..start]));
        self.frames.push(Bytes::from_owner(Arc::<[u8]>::from(image.clone())));
        self.tail = Tail(tail[start + image.len()..].to_vec().into());
    }

    /// The whole body.
    pub(super) fn frames(&self) -> Vec<Bytes> {
        self.frames.iter().cloned().chain([Bytes::from_owner(self.tail.clone())]).collect()
    }

    /// What to try, in order, now that this request has met `objection`.
    pub(super) fn ways_around(&self, objection: Objection, api: Api) -> Vec<Workarounds> {
        let now = &self.workarounds;
        match objection {
            Objection::Image => now.without_images(self.accepted_images, self.adapter.image_count),
            Objection::RoleOrder if api == Api::Chat && !now.alternates_roles => {
                vec![Workarounds { alternates_roles: true, ..now.clone() }]
            }
            Objection::RoleOrder => Vec::new(),
            Objection::Unexplained => {
                let documents = self.adapter.documents.iter().copied();
                now.without_documents(documents.filter(|&at| at >= self.accepted_images).collect())
            }
        }
    }

    pub(super) fn mark_accepted(&mut self) {
        self.accepted_images = self.adapter.image_count;
    }

    /// About how many tokens the text comes to.
    pub(super) fn estimated_tokens(&self) -> u64 {
        let bytes = self.frames.iter().map(Bytes::len).sum::<usize>() + self.tail.0.len();
        (bytes.saturating_sub(self.adapter.image_bytes) / BYTES_PER_TOKEN) as u64
    }
}

/// The data of each image that is worth a frame of its own.
fn large_images(message: &Message) -> Vec<&Arc<str>> {
    let own = message.blocks().iter().filter_map(|block| match block {
        Block::Image(image) => Some(&image.data),
        _ => None,
    });
    let in_results = message.results().flat_map(|result| result.content.iter());
    let in_results = in_results.filter_map(|content| match content {
        Content::Image(image) => Some(&image.data),
        _ => None,
    });
    own.chain(in_results).filter(|data| data.len() >= MIN_SHARED_IMAGE_BYTES).collect()
}
