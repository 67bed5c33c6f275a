//! The `fetch` tool, against servers on loopback.

use agent_builtins::{FetchCheck, fetch};
use agent_protocol::{ResultStatus, ToolCall, ToolResult};
use agent_tools::{Effect, Effects, PreparedCall, ToolContext, Toolset};
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use wiremock::matchers::path;
use wiremock::{Mock, MockServer, ResponseTemplate};

use crate::scratch_shell::result_of;

struct Fetcher(Toolset);

impl Fetcher {
    fn new(gate: impl Fn(&str, FetchCheck) -> bool + Send + Sync + 'static) -> Self {
        let mut tools = Toolset::new();
        tools.add(fetch(gate)).unwrap();
        Self(tools)
    }

    /// One that may reach loopback, but may not be redirected to another server.
    fn local() -> Self {
        Self::new(|_, check| check == FetchCheck::PrivateAddress)
    }

    fn prepare(&self, arguments: Value) -> PreparedCall {
        self.0.prepare(&ToolCall::new("call", "fetch", arguments)).unwrap()
    }

    async fn get(&self, url: &str, offset: usize) -> ToolResult {
        let call = self.prepare(json!({"url": url, "offset": offset}));
        result_of(&call, ToolContext::new("call")).await
    }
}

async fn serve(server: &MockServer, at: &str, response: ResponseTemplate) -> String {
    Mock::given(path(at)).respond_with(response).mount(server).await;
    server.uri() + at
}

fn body(bytes: impl Into<Vec<u8>>, content_type: &str) -> ResponseTemplate {
    ResponseTemplate::new(200).set_body_raw(bytes, content_type)
}

fn redirect(to: &str) -> ResponseTemplate {
    ResponseTemplate::new(302).insert_header("location", to)
}

async fn requests(server: &MockServer) -> usize {
    server.received_requests().await.unwrap().len()
}

/// What the model reads of this response, less the first line and with `SITE` for the server.
async fn text_of(response: ResponseTemplate) -> String {
    let server = MockServer::start().await;
    let url = serve(&server, "/docs/page", response).await;
    let text = Fetcher::local().get(&url, 0).await.text();
    text.strip_prefix(&format!("[{url}]\n")).unwrap_or(&text).replace(&server.uri(), "SITE")
}

#[tokio::test]
async fn html_becomes_markdown() {
    for (html, markdown) in [
        (
            "<title>A &amp; B</title><h2>Head</h2><p>one\n  two<p>x<br>y",
            "Title: A & B\n\n## Head\n\none two\n\nx\ny",
        ),
        (
            "a <b> bold <i>both</b> it</i> <code>x_y</code><em></em>.",
            "a **bold *both*** *it* `x_y`.",
        ),
        ("<a href=../x>up</a> <a href='#top'>top</a> <a href=y></a>", "[up](SITE/x) top"),
        ("<base href=/b/><img alt=Cat src=c.png><img src=d.png>", "![Cat](SITE/b/c.png)"),
        ("<ol start=3><li><p>a<ul><li>b<li>c</ul><li>d</ol>e", "3. a\n   - b\n   - c\n4. d\n\ne"),
        ("a<blockquote>b<br>c</blockquote>d", "a\n\n> b\n> c\n\nd"),
        (
            "<pre><code class=language-rust>\nif a &lt; b {\n  <b>```</b>\n}</code></pre>",
            "````rust\nif a < b {\n  ```\n}\n````",
        ),
        (
            "<table><tr><th>A<th>B<tr><td><p>1<td></table>x",
            "| A | B |\n| --- | --- |\n| 1 | |\n\nx",
        ),
        (
            "<script>if (a<b) '<p>'</script><style>p{}</style><svg><svg></svg>no</svg><!-- no -->yes",
            "yes",
        ),
        ("a&#27;[31mb\0", "a[31mb"),
        (
            "<A id=i HREF=x href=y title=t>first</A href=z><a href>bare</a>",
            "[first](SITE/docs/x)[bare](SITE/docs/page)",
        ),
        ("<img alt alt=late src=a.png><img src=b.png alt='&lt;'>", "![<](SITE/docs/b.png)"),
        ("<textarea><b>&amp;</textarea> <script/>shown <a href=cut", "<b>& shown"),
        ("<div id=app></div>", "[The page has no text. It may need scripts.]"),
    ] {
        assert_eq!(text_of(body(html, "text/html")).await, markdown);
    }
}

#[tokio::test]
async fn deep_nesting_costs_neither_stack_nor_space() {
    let html = format!("{}deep", "<div><b><blockquote><ul><li>".repeat(20_000));
    let text = text_of(body(html, "text/html")).await;
    assert!(text.ends_with("**deep**") && text.len() < 100, "{text}");
}

#[tokio::test]
async fn a_tag_with_very_many_attributes_does_not_cut_the_page() {
    let attributes: String = (0..100_000).map(|n| format!("a{n}=v ")).collect();
    let html = format!("<a {attributes}href=x>link</a> end");
    assert_eq!(text_of(body(html, "text/html")).await, "[link](SITE/docs/x) end");
}

#[tokio::test]
async fn a_page_is_read_in_its_own_charset() {
    let gbk = |html: &str| encoding_rs::GBK.encode(html).0.into_owned();
    let utf16 = [0xff, 0xfe, b'h', 0, 0x85, 0x51];
    for (bytes, content_type, text) in [
        (gbk("内"), "text/html; charset=\"GBK\"", "内"),
        (gbk("<meta charset=gb2312>内"), "text/html", "内"),
        (gbk("<meta content='text/html; charset=gbk'>内"), "text/html", "内"),
        ("<meta charset=gbk>内".into(), "text/html; charset=utf-8", "内"),
        (utf16.into(), "text/plain; charset=utf-8", "h内"),
        (b"caf\xe9".into(), "text/plain; charset=iso-8859-1", "café"),
        (r#"{"a": "<b>内"}"#.into(), "application/json", r#"{"a": "<b>内"}"#),
    ] {
        assert_eq!(text_of(body(bytes, content_type)).await, text, "{content_type}");
    }
}

#[tokio::test]
async fn segments_add_up_to_the_page_from_one_download() {
    let (server, fetcher) = (MockServer::start().await, Fetcher::local());
    let page = "内容 of a line\n".repeat(5000);
    let url = serve(&server, "/long", body(page.clone(), "text/plain")).await;
    let (mut joined, mut offset) = (String::new(), Some(0));
    while let Some(at) = offset {
        let text = fetcher.get(&url, at).await.text();
        let text = text.split_once('\n').unwrap().1;
        let (segment, footer) = text.split_once("\n[Bytes").unwrap_or((text, ""));
        assert!(segment.len() <= 30_000 && segment.ends_with('\n'));
        joined += segment;
        offset = footer.rsplit_once(' ').map(|(_, n)| n.trim_end_matches(']').parse().unwrap());
    }
    assert!(joined == page);
    assert!(fetcher.get(&url, page.len()).await.text().contains("past the end"));
    assert_eq!(requests(&server).await, 1);
}

#[tokio::test]
async fn an_oversized_body_is_cut_and_says_so() {
    let server = MockServer::start().await;
    let url = serve(&server, "/big", body(vec![b'x'; 6 << 20], "text/plain; charset=utf-8")).await;
    let end = Fetcher::local().get(&url, (5 << 20) - 2).await.text();
    assert!(end.ends_with("\nxx\n[The rest of the page is missing: it is larger than 5 MiB]"));
}

#[tokio::test]
async fn error_pages_and_binary_files_are_errors() {
    let missing = ResponseTemplate::new(404).set_body_raw("<p>No such crate", "text/html");
    assert_eq!(text_of(missing).await, "SITE/docs/page answered 404 Not Found.\nNo such crate");
    let picture = body(*b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\x01\0", "image/png");
    assert!(text_of(picture).await.contains("is not text (image/png)"));
}

#[tokio::test]
async fn a_private_address_is_not_contacted_without_the_gates_leave() {
    let server = MockServer::start().await;
    let url = serve(&server, "/", body("hello", "text/plain")).await;
    let refusing = Fetcher::new(|_, check| check == FetchCheck::Redirect);
    for host in ["127.0.0.1", "localhost"] {
        let result = refusing.get(&url.replace("127.0.0.1", host), 0).await;
        assert!(result.is_error() && result.text().contains(&format!("fetch({host})")));
    }
    assert_eq!(requests(&server).await, 0);
    let by_name = Fetcher::local().get(&url.replace("127.0.0.1", "localhost"), 0).await;
    assert!(by_name.text().ends_with("hello"), "{by_name:?}");
}

#[tokio::test]
async fn each_redirect_to_another_server_is_judged() {
    let (first, second) = (MockServer::start().await, MockServer::start().await);
    let target = serve(&second, "/target", body("arrived", "text/plain")).await;
    serve(&first, "/next", redirect(&target)).await;
    let url = serve(&first, "/start", redirect("next")).await;

    let held = Fetcher::local().get(&url, 0).await;
    assert!(held.is_error() && held.text().contains(&format!("another host: {target}\n")));
    let only_first = first.uri() + "/";
    let gate =
        move |url: &str, check| check == FetchCheck::Redirect || url.starts_with(&only_first);
    assert!(Fetcher::new(gate).get(&url, 0).await.text().contains("a private address"));
    assert_eq!(requests(&second).await, 0);

    assert_eq!(Fetcher::new(|_, _| true).get(&url, 0).await.text(), format!("[{target}]\narrived"));
}

#[tokio::test]
async fn redirects_are_bounded_and_stay_on_the_web() {
    assert!(text_of(redirect("page")).await.contains("Gave up after 10 redirects"));
    assert!(text_of(redirect("file:///no/such/file")).await.contains("Only http and https"));
}

#[tokio::test]
async fn the_effect_is_the_parsed_url_and_a_bad_one_asks_nobody() {
    let fetcher = Fetcher::new(|_, _| false);
    let call = fetcher.prepare(json!({"url": " HTTPS://Example.COM:443\\a#b"}));
    assert_eq!(*call.effects(), Effect::Network("https://example.com/a".into()).into());
    let server = MockServer::start().await;
    let with_user = server.uri().replace("//", "//user@");
    for (url, why) in [("words", "Not a URL"), ("data:,x", "Only http"), (&with_user, "user name")]
    {
        assert_eq!(*fetcher.prepare(json!({"url": url})).effects(), Effects::none());
        assert!(fetcher.get(url, 0).await.text().contains(why));
    }
}

#[tokio::test]
async fn a_stalled_or_broken_server_cannot_hold_the_call() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let call = Fetcher::local()
        .prepare(json!({"url": format!("http://{}", listener.local_addr().unwrap())}));
    let accept = async || {
        let (mut socket, _) = listener.accept().await.unwrap();
        assert!(socket.read(&mut [0; 1024]).await.unwrap() > 0);
        socket
    };

    let (broken, ()) = tokio::join!(result_of(&call, ToolContext::new("call")), async {
        let half = b"HTTP/1.1 200 OK\r\ncontent-length: 8\r\n\r\nhalf";
        accept().await.write_all(half).await.unwrap();
    });
    assert!(
        broken.text().ends_with("half\n[The rest of the page is missing: the connection broke]")
    );

    let abort = CancellationToken::new();
    let cx = ToolContext::new("call").with_cancellation(abort.clone());
    let (aborted, _socket) = tokio::join!(result_of(&call, cx), async {
        let socket = accept().await;
        abort.cancel();
        socket
    });
    assert_eq!(aborted.status, ResultStatus::Interrupted);

    let (stalled, _socket) = tokio::join!(result_of(&call, ToolContext::new("call")), async {
        let socket = accept().await;
        tokio::time::pause();
        socket
    });
    assert!(stalled.text().starts_with("No answer came within 30 s. This tool uses no proxy"));
}

#[tokio::test]
async fn gzip_is_unpacked_within_the_limit_on_size() {
    let pack = |text: &str| {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        std::io::Write::write_all(&mut encoder, text.as_bytes()).unwrap();
        encoder.finish().unwrap()
    };
    let sent = |bytes: Vec<u8>| body(bytes, "text/plain").insert_header("content-encoding", "gzip");
    assert_eq!(text_of(sent(pack("packed"))).await, "packed");
    assert!(text_of(sent(pack(&"a".repeat(6 << 20)))).await.contains("of 5242880."));
    assert!(text_of(sent(b"not gzip at all".into())).await.contains("gzip data is damaged"));
}
