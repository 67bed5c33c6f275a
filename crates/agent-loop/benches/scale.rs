//! Many agents in one process, and the cost of a round as the history grows. Linux only: it reads
//! `/proc`. The HTTP part needs `ulimit -n` of 4096 or more.
#![allow(clippy::print_stdout, clippy::unwrap_used)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use agent_loop::providers::{HttpProvider, Preset, Scripted, Step};
use agent_loop::{Agent, AgentBuilder, Event, RunOptions, StopReason, tool};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpSocket, TcpStream};
use tokio::sync::Barrier;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Tick {
    n: usize,
}

#[tokio::main]
async fn main() {
    for wave in 1..=3 {
        scripted_crowd(wave, 10_000).await;
    }
    for wave in 1..=3 {
        http_crowd(wave, 1000).await;
    }
    let (short, long) = (round_cost(1000).await, round_cost(16_000).await);
    println!("a round of the loop alone: {short:.1?} over 1,000 rounds, {long:.1?} over 16,000");
    println!("  ratio {:.2}", long.as_secs_f64() / short.as_secs_f64());
}

/// Every agent is in the middle of a tool call when memory is read.
async fn scripted_crowd(wave: u32, count: usize) {
    let start = Footprint::now();
    let gate = Arc::new(Barrier::new(count + 1));
    let wait = tool("wait", "", |_: Tick, cx| async move {
        cx.progress("waiting").await;
        cx.get::<Arc<Barrier>>().unwrap().wait().await;
        Ok("over")
    });
    let model = Scripted::from_fn(|request| match request.messages().len() {
        1 => Step::call("wait", json!({ "n": 0 })),
        _ => Step::say("done"),
    });
    let builder = Agent::builder(model.keep_requests(0)).tool(wait).context(gate.clone());
    let peak = crowd(builder, count, &gate).await;
    let each =
        |kib: fn(&Footprint) -> usize| kib(&peak).saturating_sub(kib(&start)) as f64 / count as f64;
    let (heap, resident) = (each(|it| it.heap_kib), each(|it| it.resident_kib));
    println!(
        "{count} scripted agents, wave {wave}: each {heap:.1} KiB of heap, {resident:.1} resident"
    );
    println!(
        "  before {start:?}\n  during {peak:?}\n  after  {:?}",
        Footprint::settled(&start).await
    );
}

/// Every agent is in the middle of a streamed answer when memory is read.
async fn http_crowd(wave: u32, count: usize) {
    let start = Footprint::now();
    let gate = Arc::new(Barrier::new(count + 1));
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let listener = socket.listen(4096).unwrap();
    let url = format!("http://{}/v1", listener.local_addr().unwrap());
    let server_gate = gate.clone();
    tokio::spawn(async move {
        for _ in 0..count {
            tokio::spawn(answer(listener.accept().await.unwrap().0, server_gate.clone()));
        }
    });
    let model = HttpProvider::builder(Preset::named("openai").unwrap())
        .base_url(url)
        .model("test")
        .build()
        .unwrap();
    let peak = crowd(Agent::builder(model), count, &gate).await;
    println!("{count} agents streaming over HTTP, wave {wave} (the server shares the process)");
    println!(
        "  before {start:?}\n  during {peak:?}\n  after  {:?}",
        Footprint::settled(&start).await
    );
}

async fn answer(mut client: TcpStream, gate: Arc<Barrier>) {
    let mut request = Vec::new();
    while !request.ends_with(b"}") {
        assert!(client.read_buf(&mut request).await.unwrap() > 0);
    }
    let delta = "data: {\"choices\":[{\"delta\":{\"content\":\"word \"}}]}\n\n";
    client
        .write_all(format!("HTTP/1.1 200 OK\r\nconnection: close\r\n\r\n{delta}").as_bytes())
        .await
        .unwrap();
    gate.wait().await;
    client.write_all(format!("{}data: [DONE]\n\n", delta.repeat(100)).as_bytes()).await.unwrap();
}

/// Starts `count` agents, measures once all wait at `gate`, then lets them finish.
async fn crowd(builder: AgentBuilder, count: usize, gate: &Barrier) -> Footprint {
    let mut runs: Vec<_> = (0..count)
        .map(|_| builder.clone().build().unwrap())
        .map(|agent| (agent.run("go").unwrap(), agent))
        .collect();
    for (run, _) in &mut runs {
        while !matches!(
            run.next().await.unwrap(),
            Event::ToolProgress { .. } | Event::TextDelta { .. }
        ) {}
    }
    let peak = Footprint::now();
    gate.wait().await;
    for (run, _) in runs {
        assert_eq!(run.await.stop(), StopReason::Completed);
    }
    peak
}

/// With a provider that sends no bytes, the time of a round should not depend on the history.
async fn round_cost(rounds: u32) -> Duration {
    struct Counter(agent_loop::Model);
    impl agent_loop::Provider for Counter {
        fn model(&self) -> &agent_loop::Model {
            &self.0
        }

        fn stream(&self, request: agent_loop::Request) -> agent_loop::ReplyStream {
            let call =
                agent_loop::ToolCall::new("", "count", json!({ "n": request.messages().len() }));
            let reply = agent_loop::Reply::new(
                vec![agent_loop::Block::ToolCall(call)],
                agent_loop::Finish::Complete,
            );
            Box::pin(futures_util::stream::iter([Ok(agent_loop::StreamEvent::Done(reply))]))
        }
    }
    let count = tool("count", "", |step: Tick, _| async move { Ok(step.n.to_string()) });
    let options = RunOptions::new().tool(count).max_rounds(rounds);
    let agent = Agent::builder(Counter(agent_loop::Model::new("bench", "counter")))
        .options(options)
        .build()
        .unwrap();
    let started = Instant::now();
    assert_eq!(agent.run("go").unwrap().await.rounds(), rounds);
    started.elapsed() / rounds
}

/// Counts the heap in use. Resident memory cannot show that it was freed: the allocator keeps it.
struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;
static HEAP_BYTES: AtomicUsize = AtomicUsize::new(0);

// SAFETY: every call goes to the system's allocator unchanged.
#[allow(unsafe_code)]
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        HEAP_BYTES.fetch_add(layout.size(), Ordering::Relaxed);
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        HEAP_BYTES.fetch_sub(layout.size(), Ordering::Relaxed);
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[derive(Debug)]
struct Footprint {
    tasks: usize,
    open_files: usize,
    heap_kib: usize,
    resident_kib: usize,
}

impl Footprint {
    fn now() -> Self {
        let status = std::fs::read_to_string("/proc/self/status").unwrap();
        let resident = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).unwrap();
        Self {
            tasks: tokio::runtime::Handle::current().metrics().num_alive_tasks(),
            open_files: std::fs::read_dir("/proc/self/fd").unwrap().count(),
            heap_kib: HEAP_BYTES.load(Ordering::Relaxed) / 1024,
            resident_kib: resident.trim_end_matches("kB").trim().parse().unwrap(),
        }
    }

    /// Once tasks and files are back at `start`, or after two seconds.
    async fn settled(start: &Self) -> Self {
        let deadline = Instant::now() + Duration::from_secs(2);
        loop {
            let now = Self::now();
            if now.tasks <= start.tasks && now.open_files <= start.open_files
                || Instant::now() > deadline
            {
                return now;
            }
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    }
}
