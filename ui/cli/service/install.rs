//! `salaam service install`: a user unit for systemd or launchd. It writes the file, and starts nothing.

use std::path::{Path, PathBuf};

use salaam::protocol::{Code, Digest, Env, Error, Result, StateDir, config_dir};

use crate::cli::{Context, write_out};

/// What a unit keeps of the environment. Keys are never among it.
const KEPT: [&str; 3] = ["PATH", "LANG", "XDG_CONFIG_HOME"];

#[derive(clap::Args)]
pub struct Args {
    /// Print the unit, and write nothing
    #[arg(long)]
    print: bool,
    /// The supervisor to write for [default: launchd on macOS, else systemd]
    #[arg(long = "for", value_name = "SUPERVISOR", ignore_case = true)]
    supervisor: Option<Supervisor>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Supervisor {
    Systemd,
    Launchd,
}

struct Unit {
    /// Its own for each state folder.
    name: String,
    command: Vec<String>,
    env: Vec<(&'static str, String)>,
    log: String,
}

pub async fn run(args: Args, cx: &Context) -> Result<()> {
    cx.forward_if_remote()?;
    let unit = Unit::new(&cx.state, &cx.env)?;
    let (name, stop) = (&unit.name, format!("{} service stop", cx.endpoint().invocation()));
    let native = if cfg!(target_os = "macos") { Supervisor::Launchd } else { Supervisor::Systemd };
    let (path, text, enable) = match args.supervisor.unwrap_or(native) {
        Supervisor::Systemd => (
            config_dir(&cx.env)?.with_file_name(format!("systemd/user/{name}.service")),
            unit.systemd(),
            vec![
                stop,
                "systemctl --user daemon-reload".into(),
                format!("systemctl --user enable --now {name}"),
                "loginctl enable-linger".into(),
            ],
        ),
        Supervisor::Launchd => {
            let file = format!("Library/LaunchAgents/{name}.plist");
            let load = format!("launchctl bootstrap gui/$(id -u) ~/{file}");
            (std::env::home_dir().unwrap_or_default().join(file), unit.launchd(), vec![stop, load])
        }
    };
    if args.print {
        return write_out(&text);
    }
    cx.state.create()?;
    save(&path, &text)?;
    cx.out.show(&serde_json::json!({"path": path, "enable": enable}), || {
        format!(
            "Wrote {}. Once no work is running, turn it on:\n\n  {}\n\nThe unit holds no keys. Save yours with `salaam auth set PROVIDER`.",
            path.display(),
            enable.join("\n  ")
        )
    })
}

/// A unit that differs may have been edited by hand, so it is kept beside the new one.
fn save(path: &Path, text: &str) -> Result<()> {
    if std::fs::read(path).is_ok_and(|old| old != text.as_bytes()) {
        std::fs::copy(path, path.with_added_extension("old")).map_err(Error::at(path))?;
    }
    path.parent()
        .map_or(Ok(()), std::fs::create_dir_all)
        .and_then(|()| std::fs::write(path, text))
        .map_err(Error::at(path))
}

fn text_of(path: PathBuf) -> Result<String> {
    let text = path.to_str().filter(|text| !text.contains(char::is_control)).map(String::from);
    text.ok_or_else(|| {
        Error::new(Code::InvalidInput, format!("A unit cannot name {path:?}"), "Use a path of plain UTF-8 text.")
    })
}

impl Unit {
    fn new(state: &StateDir, env: &Env) -> Result<Self> {
        let mut plain = env.clone();
        plain.0.remove("SALAAM_STATE");
        let folder = text_of(state.path().into())?;
        let is_default = StateDir::locate(None, &plain).is_ok_and(|default| default.path() == state.path());
        let name = if is_default { "salaam".into() } else { format!("salaam-{:.8}", Digest::of(folder.as_bytes()).0) };
        let words =
            [&text_of(std::env::current_exe()?)?, "service", "start", "--foreground", "--saved", "--state", &folder];
        let kept = KEPT
            .into_iter()
            .filter_map(|name| Some((name, env.get(name).filter(|value| !value.contains(char::is_control))?.into())));
        Ok(Self { name, command: words.map(String::from).into(), env: kept.collect(), log: text_of(state.log())? })
    }

    fn systemd(&self) -> String {
        let quoted = |text: &str| format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"").replace('%', "%%"));
        let command: Vec<_> = self.command.iter().map(|word| quoted(word)).collect();
        let env: String = self
            .env
            .iter()
            .map(|(name, value)| format!("Environment={}\n", quoted(&format!("{name}={value}"))))
            .collect();
        // The colon keeps `$` literal. `mixed` signals the service alone, so that it can wind its commands down.
        format!(
            "[Unit]\nDescription=Salaam session service\n\n[Service]\nType=exec\nExecStart=:{}\n{env}Restart=on-failure\nKillMode=mixed\n\n[Install]\nWantedBy=default.target\n",
            command.join(" ")
        )
    }

    fn launchd(&self) -> String {
        let string = |text: &str| {
            format!("<string>{}</string>", text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"))
        };
        let command: String = self.command.iter().map(|word| format!("    {}\n", string(word))).collect();
        let env: String =
            self.env.iter().map(|(name, value)| format!("    <key>{name}</key>{}\n", string(value))).collect();
        format!(
            r#"<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE plist PUBLIC "-//Apple//DTD PLIST 1.0//EN" "http://www.apple.com/DTDs/PropertyList-1.0.dtd">
<plist version="1.0">
<dict>
  <key>Label</key>{}
  <key>ProgramArguments</key>
  <array>
{command}  </array>
  <key>EnvironmentVariables</key>
  <dict>
{env}  </dict>
  <key>RunAtLoad</key><true/>
  <key>KeepAlive</key><dict><key>SuccessfulExit</key><false/></dict>
  <key>StandardErrorPath</key>{}
</dict>
</plist>
"#,
            string(&self.name),
            string(&self.log)
        )
    }
}
