//! `--host` through OpenSSH: a real `sshd` on loopback, behind a link that the test can cut.

use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::os::unix::fs::symlink;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use crate::support::mock::{Gate, Mock, Reply};
use crate::support::*;

#[derive(Default)]
struct Link {
    streams: Mutex<Vec<TcpStream>>,
    /// Whether what the server sends is being lost.
    deaf: AtomicBool,
}

impl Link {
    fn to(server: SocketAddr) -> (Arc<Self>, u16) {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (link, port) = (Arc::<Self>::default(), listener.local_addr().unwrap().port());
        let shared = link.clone();
        std::thread::spawn(move || {
            for near in listener.incoming().flatten() {
                let far = TcpStream::connect(server).unwrap();
                shared.carry(&near, &far, false);
                shared.carry(&far, &near, true);
            }
        });
        (link, port)
    }

    fn carry(self: &Arc<Self>, from: &TcpStream, to: &TcpStream, lossy: bool) {
        self.streams.lock().unwrap().push(from.try_clone().unwrap());
        let (link, mut from, mut to) = (self.clone(), from.try_clone().unwrap(), to.try_clone().unwrap());
        std::thread::spawn(move || {
            let mut chunk = [0; 16 << 10];
            while let Ok(size @ 1..) = from.read(&mut chunk) {
                if !(lossy && link.deaf.load(Ordering::SeqCst)) {
                    let _ = to.write_all(&chunk[..size]);
                }
            }
            let _ = to.shutdown(Shutdown::Both);
        });
    }

    fn cut(&self) {
        let mut streams = self.streams.lock().unwrap();
        for stream in streams.drain(..) {
            let _ = stream.shutdown(Shutdown::Both);
        }
        self.deaf.store(false, Ordering::SeqCst);
    }
}

/// Two users: `near` has no key and reaches `far` as the host of that name.
struct Machines {
    near: Home,
    far: Home,
    link: Arc<Link>,
    _sshd: Running,
}

fn machines(mock: &Mock) -> Machines {
    let (mut near, far) = (Home::new(), Home::with_anthropic(mock));
    far.json(&["service", "start", "--provider", "anthropic"]);
    std::fs::create_dir_all(far.path().join(".local/bin")).unwrap();
    symlink(SALAAM, far.path().join(".local/bin/salaam")).unwrap();

    let key = near.path().join("key").display().to_string();
    let keygen = near.program("ssh-keygen", &["-q", "-t", "ed25519", "-N", "", "-f", &key]);
    assert_eq!(Running::start(keygen).finish().code, 0);
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let home = far.path().display();
    let server_config = far.write(
        "../sshd_config",
        format!(
            "ListenAddress {address}\nHostKey {key}\nAuthorizedKeysFile {key}.pub\nPidFile none\n\
             StrictModes no\nUsePAM no\nPasswordAuthentication no\nPermitUserRC no\nSetEnv HOME={home} PATH=/usr/bin:/bin\n\
             ForceCommand export HOME={home}; cd; printf 'Welcome, with no newline'; eval \"$SSH_ORIGINAL_COMMAND\"\n"
        ),
    );
    let sshd = Running::start(far.program("/usr/sbin/sshd", &["-D", "-e", "-f", server_config.to_str().unwrap()]));
    sshd.stderr_has("Server listening");

    let (link, port) = Link::to(address);
    let config = near.write(
        "../ssh_config",
        format!(
            "Host far\nHostName 127.0.0.1\nPort {port}\nIdentityFile {key}\nIdentitiesOnly yes\n\
             StrictHostKeyChecking accept-new\nUserKnownHostsFile {key}.known\n\
             LogLevel ERROR\nRequestTTY force\nRemoteCommand echo this is for logins\n"
        ),
    );
    // OpenSSH finds its config through the password file, not through HOME.
    let path = std::env::var("PATH").unwrap();
    let wrapper = format!("#!/bin/sh\nPATH='{path}' exec ssh -F '{}' \"$@\"\n", config.display());
    near.executable("../bin/ssh", wrapper);
    near.set_env("PATH", format!("{}/bin:{path}", near.path().display()));
    Machines { near, far, link, _sshd: sshd }
}

#[test]
fn a_link_cut_mid_reply_reconnects_and_repeats_nothing() {
    let gate = Gate::new();
    let mock = Mock::start([Reply::text("first half").wait(&gate).and_text(", second half")]);
    let Machines { near, far, link, .. } = &machines(&mock);
    let mut terminal = near.terminal(&["--host", "far", "--cwd", "project"], 100, 24);
    terminal.enter("over the wire");
    terminal.wait_for("first half");

    link.cut();
    gate.open();
    let screen = terminal.wait_for("first half, second half");
    assert_eq!(screen.matches("first half").count(), 1, "{screen}");
    assert_eq!(mock.requests().len(), 1);
    assert_eq!(far.json(&["session", "list"])[0]["cwd"], json!(far.project()));
    assert_eq!(near.error(&["service", "status"])["code"], "service_not_running");
}

#[test]
fn a_link_cut_between_sending_and_acknowledgment_makes_one_attempt() {
    let mock = Mock::start([Reply::text("heard you")]);
    let Machines { near, far, link, .. } = &machines(&mock);
    let session = near.session(&["--host", "far"]);
    let mut terminal = near.terminal(&["--host", "far", "attach", "--plain"], 100, 24);
    terminal.wait_for("in control");
    terminal.send(":older\r");
    terminal.wait_for("no earlier history");

    link.deaf.store(true, Ordering::SeqCst);
    terminal.send("unacknowledged\r");
    mock.wait_for(1);
    link.cut();
    terminal.wait_for("Connected again");
    terminal.wait_for("heard you");

    assert_eq!(items(&far.inspect(&session)["attempts"]).len(), 1);
    assert_eq!(mock.requests().len(), 1);
}

#[test]
fn mentions_come_from_the_far_folder_and_images_from_this_machine() {
    let mock = Mock::start([Reply::text("got both")]);
    let Machines { near, far, .. } = &machines(&mock);
    far.write("only-over-there.txt", "remote words\n");
    let image = near.write("here.png", picture::png(31, 17));
    let mut terminal = near.terminal(&["--host", "far", "--cwd", "project"], 100, 24);
    terminal.wait_for("claude");
    terminal.send(format!("\x1b[200~{}\x1b[201~", image.display()));
    terminal.wait_for("here.png");
    std::fs::remove_file(image).unwrap();
    terminal.send(" @only");
    terminal.wait_for("only-over-there.txt");
    terminal.send("\t");
    terminal.wait_for("@only-over-there.txt");
    terminal.enter("compare");
    terminal.wait_for("got both");

    let request = &mock.requests()[0];
    assert!(request.text().contains("remote words"));
    assert_eq!(picture::sizes(request), [(31, 17)]);
}

#[test]
fn keys_echo_while_the_link_is_silent_and_a_link_that_stays_silent_is_remade() {
    let mock = Mock::start([Reply::text("heard"), Reply::text("and answered")]);
    let Machines { near, link, .. } = &machines(&mock);
    let mut terminal = near.terminal(&["--host", "far"], 100, 24);
    terminal.enter("first");
    terminal.wait_for("heard");

    link.deaf.store(true, Ordering::SeqCst);
    terminal.enter("typed into silence");
    wait_until("ssh to give up and dial again", || link.streams.lock().unwrap().len() > 2);
    link.cut();
    terminal.wait_for("and answered");
    assert_eq!(mock.requests().len(), 2);
}

#[test]
fn a_client_run_there_by_ssh_leaves_the_work_when_the_link_is_cut() {
    let gate = Gate::new();
    let mock = Mock::start([Reply::text("first half").wait(&gate).and_text(", second half")]);
    let Machines { near, far, link, .. } = &machines(&mock);
    let session = far.session(&[]);
    let env = mock.anthropic_env().map(|(name, value)| format!("{name}={value}"));
    let attach = format!("{} .local/bin/salaam attach", env.join(" "));
    let login = ["-t", "-o", "RemoteCommand=none", "far", &attach];
    let mut terminal = Terminal::start(&near.program(near.path().join("bin/ssh"), &login), 100, 24);
    terminal.wait_for("claude");
    terminal.enter("go");
    terminal.wait_for("first half");

    link.cut();
    wait_until("the lease to be given back", || far.inspect(&session)["controller"].is_null());
    gate.open();
    assert_eq!(far.wait_turn(&session)["reply"], "first half, second half");
    assert_eq!(mock.requests().len(), 1);
}

#[test]
fn an_editor_reaches_the_far_service_and_reads_only_json() {
    let mock = Mock::start([Reply::text("from afar")]);
    let Machines { near, far, .. } = &machines(&mock);
    let mut agent = near.spawn(&["acp", "--host", "far"]);
    let mut ask = |id: u32, method: &str, params: Value| {
        let call = json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params});
        agent.send(format!("{call}\n"));
        wait_for(method, || {
            let output = agent.stdout_has("\n");
            let lines = output[..output.rfind('\n')?].lines();
            let mut messages = lines.map(|line| serde_json::from_str::<Value>(line).unwrap());
            messages.find(|message| message["id"] == id)
        })
    };
    ask(1, "initialize", json!({"protocolVersion": 1}));
    let new = ask(2, "session/new", json!({"cwd": far.project(), "mcpServers": []}));
    let session = &new["result"]["sessionId"];
    let prompt = json!({"sessionId": session, "prompt": [{"type": "text", "text": "hi"}]});
    let answer = ask(3, "session/prompt", prompt);

    assert_eq!(answer["result"]["stopReason"], "end_turn", "{answer}");
    assert_eq!(far.wait_turn(text(session))["reply"], "from afar");
}

#[test]
fn a_host_without_salaam_says_so() {
    let Machines { near, far, .. } = &machines(&Mock::start([]));
    std::fs::remove_file(far.path().join(".local/bin/salaam")).unwrap();
    let error = near.error(&["--host", "far", "session", "list"]);
    assert_eq!(error["message"], "Salaam is not installed on far");
}
