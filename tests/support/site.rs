//! A web site of fixed pages on loopback.

use std::io::Write;
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use super::mock::{Request, read_request};

type Pages = Vec<(String, Vec<u8>)>;

pub struct Site {
    url: String,
    pages: Arc<Mutex<Pages>>,
    visits: Arc<Mutex<Vec<String>>>,
}

impl Site {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let site = Self {
            url: format!("http://{}", listener.local_addr().unwrap()),
            pages: Arc::default(),
            visits: Arc::default(),
        };
        let (pages, visits) = (site.pages.clone(), site.visits.clone());
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let Some(Request { path, .. }) = read_request(&mut stream) else {
                    continue;
                };
                visits.lock().unwrap().push(path.clone());
                let page = pages.lock().unwrap().iter().find(|(known, _)| *known == path).map(|(_, page)| page.clone());
                let _ =
                    stream.write_all(&page.unwrap_or(b"HTTP/1.1 404 Not Found\r\nconnection: close\r\n\r\n".into()));
            }
        });
        site
    }

    /// `head` is a status and any headers, such as `302 Found\r\nlocation: /b`. Returns the page's address.
    pub fn serve(&self, path: &str, head: &str, body: impl AsRef<[u8]>) -> String {
        let head = format!("HTTP/1.1 {head}\r\nconnection: close\r\n\r\n");
        self.pages.lock().unwrap().push((path.into(), [head.as_bytes(), body.as_ref()].concat()));
        self.url(path)
    }

    pub fn url(&self, path: &str) -> String {
        format!("{}{path}", self.url)
    }

    pub fn visits(&self) -> Vec<String> {
        self.visits.lock().unwrap().clone()
    }
}
