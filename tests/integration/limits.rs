//! Input past a limit is refused with little memory, and what real use brings is far inside it.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;

use salaam::protocol::{Code, MAX_INSTRUCTION, Submit};

use crate::support::*;

/// The most heap that any one process gets, in KiB. Linux enforces it; other systems may not.
const CAP: u32 = 256 << 10;

/// Runs a line of shell under the cap. `$0` is the executable.
fn capped(home: &Home, line: &str) -> Output {
    let script = format!("ulimit -d {CAP}; {line}");
    Running::start(home.program("sh", &["-c", &script, SALAAM])).finish()
}

/// A service that is capped, and with it its workers.
struct Capped {
    home: Home,
    session: String,
    pid: u32,
}

impl Capped {
    fn on(mock: &Mock) -> Self {
        let home = Home::new();
        let pid = pid_of(&capped(&home, "$0 service start").json());
        if cfg!(target_os = "linux") {
            let limits = std::fs::read_to_string(format!("/proc/{pid}/limits")).unwrap();
            assert_has(&limits, &(CAP << 10).to_string());
        }
        let session = home.session_on(mock, &["--access", "full", "--name", "s"]);
        Self { home, session, pid }
    }

    #[track_caller]
    fn refuses(&self, line: &str, cause: &str) {
        let error = capped(&self.home, line).error();
        assert_eq!(error["code"], "too_large", "{error}");
        assert_has(text(&error["message"]), cause);
    }

    fn submit(&self, rpc: &mut Rpc, text: String) -> Result<(), Code> {
        let submit = Submit { session: self.session.clone(), text, ..Submit::default() };
        rpc.command(submit).map(drop).map_err(|error| error.code)
    }

    #[track_caller]
    fn assert_unharmed(&self) {
        assert_eq!(self.home.turn(&self.session, "hi")["reply"], "Mock reply");
        assert_eq!(pid_of(&self.home.json(&["service", "status"])), self.pid);
    }
}

/// Eight gibibytes that take no room on disk.
fn huge(home: &Home, name: &str, start: &[u8]) {
    let file = std::fs::File::options().write(true).open(home.write(name, start));
    file.unwrap().set_len(8 << 30).unwrap();
}

#[test]
fn an_endless_instruction_is_refused_by_the_client_and_a_long_one_by_the_service() {
    let mock = Mock::start([]);
    let it = Capped::on(&mock);
    it.refuses("yes 2>&- | $0 session submit s --text -", "8 MiB");
    it.refuses("yes 2>&- | $0 plans run -", "1 MiB");
    let mut rpc = Rpc::to(&it.home);
    assert_eq!(it.submit(&mut rpc, "x".repeat(MAX_INSTRUCTION + 1)), Err(Code::TooLarge));
    assert_eq!(it.home.inspect("s")["attempts"], json!([]));

    it.submit(&mut rpc, "x".repeat(MAX_INSTRUCTION)).unwrap();
    assert_eq!(mock.wait_for(1)[0].last_user_text().len(), MAX_INSTRUCTION);
}

#[test]
fn a_full_queue_refuses_one_more() {
    let mock = Mock::start([Reply::text("busy").wait(&Gate::new())]);
    let it = Capped::on(&mock);
    let mut rpc = Rpc::to(&it.home);
    let accepted = (0..1100).take_while(|n| it.submit(&mut rpc, n.to_string()).is_ok());
    assert_eq!(accepted.count(), 1 + 1000);
    it.refuses("$0 session submit s --text more", "1000 instructions");
}

#[test]
fn a_huge_file_is_refused_or_attached_in_part() {
    let mock = Mock::start([]);
    let it = Capped::on(&mock);
    huge(&it.home, "huge.png", &picture::png(1, 1));
    huge(&it.home, "huge.log", "a line\n".repeat(50_000).as_bytes());
    it.refuses("$0 session submit s --text look --image huge.png", "32 MiB");
    it.refuses("$0 session submit s --text @huge.png", "32 MiB");
    it.refuses("$0 artifacts put s --file huge.log", "32 MiB");

    let mentions = |count: usize, bytes: usize| {
        let names: Vec<_> = (0..count).map(|n| format!("{n}.txt")).collect();
        for name in &names {
            it.home.write(name, "x".repeat(bytes));
        }
        format!("$0 session submit s --text '@{}'", names.join(" @"))
    };
    it.refuses(&mentions(65, 1), "64 attachments");
    it.refuses(&mentions(9, 250_000), "2 MiB");

    it.home.turn("s", "see @huge.log");
    assert_has(&mock.requests()[0].text(), "The file goes on");
    it.assert_unharmed();
}

#[test]
fn an_image_with_too_many_pixels_is_refused_before_it_is_decoded() {
    let mock = Mock::start([]);
    let it = Capped::on(&mock);
    let mut png = picture::png(1, 1);
    png[16..24].copy_from_slice(&[20_000u32.to_be_bytes(); 2].concat());
    let checksum = crc32fast::hash(&png[12..29]);
    png[29..33].copy_from_slice(&checksum.to_be_bytes());
    it.home.write("vast.png", png);
    it.refuses("$0 session submit s --text look --image vast.png", "too many pixels");
    it.refuses("$0 session submit s --text @vast.png", "too many pixels");
    it.assert_unharmed();
}

#[test]
fn an_endless_line_closes_its_connection_and_no_other() {
    let mock = Mock::start([]);
    let it = Capped::on(&mock);
    let status = it.home.json(&["service", "status"]);
    let mut socket = UnixStream::connect(text(&status["socket"])).unwrap();
    let mebibyte = vec![b' '; 1 << 20];
    let taken = (0..1000).take_while(|_| socket.write_all(&mebibyte).is_ok()).count();
    assert!((64..70).contains(&taken), "{taken}");
    let mut answer = Vec::new();
    let _ = socket.read_to_end(&mut answer);
    assert_has(&String::from_utf8_lossy(&answer), "longer than 64 MiB");
    it.assert_unharmed();
}

#[test]
fn a_reply_and_a_write_that_fill_several_frames_arrive_whole() {
    let (said, written) = ("长 \"answer\"\n".repeat(80_000), "\t\"a\\b\": é,\n".repeat(100_000));
    let write = json!({"path": "big.txt", "content": written});
    let mock = Mock::start([Reply::tool("write", write), Reply::text(&said)]);
    let it = Capped::on(&mock);
    let attempt = it.home.turn("s", "go");
    assert_eq!(attempt["state"], "completed", "{}", attempt["error"]);
    assert!(attempt["reply"] == said && it.home.read("big.txt") == written);
    it.assert_unharmed();
    assert!(mock.requests()[2].body["messages"][4]["content"] == said);
}

#[test]
fn a_runaway_stream_is_stopped_and_costs_the_session_none_of_its_images() {
    let mock = Mock::start([]);
    let it = Capped::on(&mock);
    it.home.write("a.png", picture::png(3, 2));
    it.home.turn("s", "see @a.png");
    let endless_event = format!("data: {{\"choices\": \"{}", "x".repeat(17 << 20));
    let endless_lines = format!("data: {{\n{}", format!("data: {}}}\n", " ".repeat(1000)).repeat(17_000));
    for (reply, cause) in [
        (Reply::raw_tool("write", &"x".repeat(5 << 20)), "4 MiB"),
        (Reply::raw(endless_event), "16 MiB"),
        (Reply::raw(endless_lines), "16 MiB"),
    ] {
        mock.push(reply.wait(&Gate::new()));
        let error = &it.home.turn("s", "go")["error"];
        assert_eq!(error["code"], "provider_error", "{error}");
        assert_has(text(&error["message"]), cause);
    }
    it.assert_unharmed();
    assert_eq!(picture::sizes(&mock.requests()[4]), [(3, 2)]);
}

#[test]
fn more_output_than_there_is_memory_reaches_the_model_as_its_two_ends() {
    let command = format!("echo first; yes {} | head -c {}; echo last", "y".repeat(999), (CAP + 1024) << 10);
    let mock =
        Mock::start([Reply::tool("shell", json!({"command": command})).and_tool("read", json!({"path": "huge.log"}))]);
    let it = Capped::on(&mock);
    huge(&it.home, "huge.log", "a line\n".repeat(50_000).as_bytes());
    it.assert_unharmed();
    let [output, page] = &mock.requests()[1].tool_results()[..] else { panic!("two results") };
    assert!(output.starts_with("first\n") && output.contains("last\n") && output.len() < 40_000);
    assert!(page.contains("a line") && page.len() < 70_000);
}

#[test]
fn an_answer_that_the_output_limit_cut_off_says_so_to_the_parent() {
    let mock = Mock::with(|request| match &*request.last_user_text() {
        "count" => Reply::text("one, two, th").limit(),
        _ => Reply::text("Done"),
    });
    mock.push(
        Reply::tool("spawn_child", json!({"step_key": "a", "instruction": "count"}))
            .and_tool("consume_child_result", json!({"child_id": "a"})),
    );
    let home = Home::with_anthropic(&mock);
    home.turn(&home.session(&["--provider", "anthropic"]), "go");
    let result = &mock.requests()[2].tool_results()[1];
    assert_has(result, "one, two, th\n\n[This answer was cut off");
}
