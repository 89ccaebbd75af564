//! A webhook that notes when each namespace first had an alert for a recreation.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    thread::sleep,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use serde_json::Value;
use tokio::runtime::Runtime;

pub struct Receiver {
    pub url: String,
    alerted: Arc<Mutex<HashMap<String, Instant>>>,
    _runtime: Runtime,
}

/// Serves on a free port until the runtime is dropped. Gives that and the URL.
pub fn listen(router: axum::Router) -> Result<(Runtime, String)> {
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0"))?;
    let url = format!("http://{}/", listener.local_addr()?);
    let listener = axum::serve::ListenerExt::tap_io(listener, |stream| _ = stream.set_nodelay(true));
    runtime.spawn(axum::serve(listener, router).into_future());
    Ok((runtime, url))
}

impl Receiver {
    pub fn start() -> Result<Self> {
        let alerted = Arc::new(Mutex::new(HashMap::new()));
        let noted = alerted.clone();
        let note = async move |axum::Json(message): axum::Json<Value>| {
            let labels = message["alerts"].as_array().into_iter().flatten().map(|alert| &alert["labels"]);
            for labels in labels.filter(|labels| labels["cause"] == "recreated") {
                let namespace = labels["namespace"].as_str().unwrap_or_default().to_owned();
                noted.lock().expect("a handler panicked").entry(namespace).or_insert_with(Instant::now);
            }
        };
        let router = axum::Router::new().fallback(note).layer(axum::extract::DefaultBodyLimit::disable());
        let (runtime, url) = listen(router)?;
        Ok(Self { url, alerted, _runtime: runtime })
    }

    /// Waits for each namespace's alert, and gives the times from when its recreation was sent.
    pub fn delays(&self, planted: &[(String, Instant)]) -> Result<Vec<Duration>> {
        let start = Instant::now();
        loop {
            let alerted = self.alerted.lock().expect("a handler panicked").clone();
            let delays: Vec<_> =
                planted.iter().filter_map(|(namespace, sent)| Some(*alerted.get(namespace)? - *sent)).collect();
            if delays.len() == planted.len() {
                return Ok(delays);
            }
            let (count, all) = (delays.len(), planted.len());
            ensure!(start.elapsed().as_secs() < 60, "only {count} of {all} planted recreations were alerted");
            sleep(Duration::from_millis(50));
        }
    }
}
