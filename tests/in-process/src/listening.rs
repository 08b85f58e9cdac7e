//! A server on loopback.

use axum::{Router, extract::DefaultBodyLimit, serve::ListenerExt};
use tokio::net::TcpListener;

/// The address of a port of its own, which is served until the runtime ends or the task is aborted.
pub async fn listen(router: Router) -> (String, tokio::task::JoinSet<()>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let listener = listener.tap_io(|stream| _ = stream.set_nodelay(true));
    let router = router.layer(DefaultBodyLimit::disable());
    let mut task = tokio::task::JoinSet::new();
    task.spawn(async move { axum::serve(listener, router).await.unwrap() });
    (address, task)
}
