//! Proxies and private certificate authorities.

use std::io::{BufRead, BufReader, Write};
use std::net::{Shutdown, TcpListener, TcpStream};

use std::sync::mpsc::{Receiver, channel};

use super::*;

/// Tunnels to `servers` and nowhere else. Returns its address, and each address that it was asked for.
fn proxy(servers: &[&Mock]) -> (String, Receiver<String>) {
    let known: Vec<_> = servers.iter().map(|server| server.url().replace("https://", "")).collect();
    let (listener, (asked, log)) = (TcpListener::bind("127.0.0.1:0").unwrap(), channel());
    let address = format!("http://{}", listener.local_addr().unwrap());
    let pump = |mut from: TcpStream, mut to: TcpStream| {
        std::thread::spawn(move || {
            let _ = std::io::copy(&mut from, &mut to);
            to.shutdown(Shutdown::Write)
        })
    };
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let head: Vec<_> =
                BufReader::new(&client).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
            let target = head[0].split(' ').nth(1).unwrap().to_owned();
            assert!(known.contains(&target), "{head:?}");
            let server = TcpStream::connect(&target).unwrap();
            asked.send(format!("https://{target}")).unwrap();
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
            pump(client.try_clone().unwrap(), server.try_clone().unwrap());
            pump(server, client);
        }
    });
    (address, log)
}

#[test]
fn a_sessions_proxy_and_private_ca_apply_to_requests_and_to_sign_in() {
    let (issuer, api) = (Mock::start([Reply::raw(r#"{"key": "issued"}"#)]).secure(), Mock::start([]).secure());
    let (proxy, tunnels) = proxy(&[&issuer, &api]);
    let mut home = super::sign_in::home_with(&["openrouter"], &issuer, &api);
    let route = ["--provider", "openrouter", "--model", "any"];
    home.run_with_input(&["auth", "set", "openrouter"], "key").json();
    assert_error(&home.turn(&home.session(&route), "hi")["error"], "provider_error", "SSL_CERT_FILE");

    home.set_env("SSL_CERT_FILE", fixture("tls/ca.pem"));
    home.set_env("HTTPS_PROXY", proxy);
    let (mut login, address) = super::sign_in::begin(&home, "openrouter");
    login.send(format!("{}?code=granted\n", field(&address, "callback_url")));
    login.finish().json();
    assert_completed(&home.turn(&home.session(&route), "hi"));
    assert_eq!(tunnels.try_iter().collect::<Vec<_>>(), [issuer.url(), api.url()]);

    home.set_env("NO_PROXY", "example.com, 127.0.0.1");
    assert_completed(&home.turn(&home.session(&route), "hi"));
    assert_eq!((tunnels.try_iter().count(), api.requests().len()), (0, 2));
}
