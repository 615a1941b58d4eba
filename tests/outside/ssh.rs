//! `--host` through OpenSSH: a real `sshd` on loopback, behind a link that the test can cut.

use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::os::unix::fs::{PermissionsExt, symlink};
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
        let (link, port) = (
            Arc::<Self>::default(),
            listener.local_addr().unwrap().port(),
        );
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
        let (link, mut from, mut to) = (
            self.clone(),
            from.try_clone().unwrap(),
            to.try_clone().unwrap(),
        );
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
    let (mut near, mut far) = (Home::new(), Home::new());
    for (name, value) in mock.anthropic_env() {
        far.set_env(name, value);
    }
    far.json(&["service", "start", "--provider", "anthropic"]);
    std::fs::create_dir_all(far.path().join(".local/bin")).unwrap();
    symlink(SALAAM, far.path().join(".local/bin/salaam")).unwrap();

    let key = near.path().join("key").display().to_string();
    let keygen = near.program("ssh-keygen", &["-q", "-t", "ed25519", "-N", "", "-f", &key]);
    assert_eq!(Running::start(keygen).finish().code, 0);
    let address = TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap();
    let home = far.path().display();
    let server_config = far.write(
        "../sshd_config",
        format!(
            "ListenAddress {address}\nHostKey {key}\nAuthorizedKeysFile {key}.pub\nPidFile none\n\
             StrictModes no\nUsePAM no\nPasswordAuthentication no\nPermitUserRC no\nSetEnv HOME={home}\n\
             ForceCommand export HOME={home}; cd; printf 'Welcome, with no newline'; eval \"$SSH_ORIGINAL_COMMAND\"\n"
        ),
    );
    let sshd = Running::start(far.program(
        "/usr/sbin/sshd",
        &["-D", "-e", "-f", server_config.to_str().unwrap()],
    ));
    sshd.stderr_has("Server listening");

    let (link, port) = Link::to(address);
    let config = near.write(
        "../ssh_config",
        format!(
            "Host far\nHostName 127.0.0.1\nPort {port}\nIdentityFile {key}\nIdentitiesOnly yes\n\
             StrictHostKeyChecking accept-new\nUserKnownHostsFile {key}.known\n"
        ),
    );
    // OpenSSH finds its config through the password file, not through HOME.
    let path = std::env::var("PATH").unwrap();
    let wrapper = format!(
        "#!/bin/sh\nPATH='{path}' exec ssh -F '{}' \"$@\"\n",
        config.display()
    );
    let wrapper = near.write("../bin/ssh", wrapper);
    std::fs::set_permissions(wrapper, std::fs::Permissions::from_mode(0o755)).unwrap();
    near.set_env("PATH", format!("{}/bin:{path}", near.path().display()));
    Machines {
        near,
        far,
        link,
        _sshd: sshd,
    }
}

#[test]
fn a_link_cut_mid_reply_reconnects_and_repeats_nothing() {
    let gate = Gate::new();
    let mock = Mock::start([Reply::text("first half")
        .wait(&gate)
        .and_text(", second half")]);
    let Machines {
        near, far, link, ..
    } = &machines(&mock);
    let mut terminal = near.terminal(&["--host", "far", "--cwd", "project"], 100, 24);
    terminal.enter("over the wire");
    terminal.wait_for("first half");

    link.cut();
    gate.open();
    let screen = terminal.wait_for("first half, second half");
    assert_eq!(screen.matches("first half").count(), 1, "{screen}");
    assert_eq!(mock.requests().len(), 1);
    assert_eq!(
        far.json(&["session", "list"])[0]["cwd"],
        json!(far.project())
    );
    assert_eq!(
        near.error(&["service", "status"])["code"],
        "service_not_running"
    );
}

#[test]
fn a_link_cut_between_sending_and_acknowledgment_makes_one_attempt() {
    let mock = Mock::start([Reply::text("heard you")]);
    let Machines {
        near, far, link, ..
    } = &machines(&mock);
    let session = near.session(&["--host", "far"]);
    let mut terminal = near.terminal(&["--host", "far", "attach", "--plain"], 100, 24);
    terminal.wait_for("in control");
    terminal.send("warm up\r");
    terminal.wait_for("heard you");

    link.deaf.store(true, Ordering::SeqCst);
    terminal.send("unacknowledged\r");
    mock.wait_for(2);
    link.cut();
    terminal.wait_for("Connected again");
    terminal.wait_for("Mock reply");

    assert_eq!(items(&far.inspect(&session)["attempts"]).len(), 2);
    assert_eq!(mock.requests().len(), 2);
}
