//! Mentions and images, from the command line to the provider's request.

use image::ImageFormat;

use crate::support::*;

/// A read-only session on a server that speaks Anthropic's format.
fn session_on(mock: &Mock) -> (Home, String) {
    let home = Home::with_anthropic(mock);
    let session = home.session(&["--provider", "anthropic"]);
    (home, session)
}

fn send(home: &Home, session: &str, text: &str, images: &[&str]) -> Output {
    let mut args = vec!["session", "submit", session, "--wait", "--text", text];
    args.extend(images.iter().flat_map(|image| ["--image", image]));
    home.run(&args)
}

fn last(mock: &Mock) -> Request {
    mock.requests().pop().expect("a request")
}

#[test]
fn a_mention_attaches_the_file_its_lines_or_a_folders_names() {
    let mock = Mock::start([]);
    let (home, session) = session_on(&mock);
    home.write(".gitignore", "*.log\n");
    home.write("build.log", "ignored by git");
    home.write("my notes.txt", "\u{feff}spaced out\r\n");
    home.write("src/a.rs", "one\ntwo\nthree\nfour\n");
    home.write("host.org", "not an attachment");
    let instruction = "See @build.log, @my notes.txt and (@src/a.rs:2-3) in @src/. Ask @nobody or me@host.org";
    send(&home, &session, instruction, &[]).json();
    let request = last(&mock);
    assert_eq!(request.last_user_text(), instruction);
    let body = request.text();
    for attached in [
        r#"@build.log\">\nignored by git"#,
        r#"@my notes.txt\">\nspaced out"#,
        r#"@src/a.rs:2-3\">\ntwo\nthree\n\n</attachment>"#,
        r#"@src/\">\na.rs"#,
    ] {
        assert!(body.contains(attached), "{attached} in {body}");
    }
    assert_eq!(body.matches("</attachment>").count(), 4);
}

#[test]
fn a_queued_mention_is_the_file_as_it_was_when_sent() {
    let gate = Gate::new();
    let mock = Mock::start([Reply::text("first").wait(&gate)]);
    let (home, session) = session_on(&mock);
    home.submit(&session, "wait");
    home.write("a.txt", "as it was");
    home.submit(&session, "read @a.txt");
    home.write("a.txt", "changed since");
    gate.open();
    let body = mock.wait_for(2)[1].text();
    assert!(body.contains("as it was") && !body.contains("changed since"));
}

#[test]
fn a_bad_mention_is_refused_with_its_cause_and_nothing_is_sent() {
    let mock = Mock::start([]);
    let (home, session) = session_on(&mock);
    home.write("a.txt", "one\n");
    let private = home.write("../private.txt", "mine");
    std::os::unix::fs::symlink(private, home.project().join("README")).unwrap();
    for (instruction, cause) in
        [("@a.txt:7-9", "no line 7"), ("@a.txt:3-1", "not a range"), ("@README", "outside the folder")]
    {
        let error = send(&home, &session, instruction, &[]).error();
        assert!(text(&error["message"]).contains(cause), "{error}");
    }
    assert!(mock.requests().is_empty());
    send(&home, &session, "@~/private.txt", &[]).json();
    assert!(last(&mock).text().contains("mine"));
}

#[test]
fn a_huge_or_binary_file_says_what_is_left_out() {
    let mock = Mock::start([]);
    let (home, session) = session_on(&mock);
    home.write("line.js", "é".repeat(5 << 19));
    home.write("a.out", b"\x7fELF\0\0");
    send(&home, &session, "@line.js @a.out", &[]).json();
    let body = last(&mock).text();
    assert!(body.len() < 300 << 10 && body.contains("The file goes on"));
    assert!(body.contains("A binary file of 6 bytes"));
}

#[test]
fn every_request_fits_the_providers_limits_on_images() {
    let mock = Mock::start([]);
    let (home, session) = session_on(&mock);
    home.write("wide.png", picture::png(9000, 200));
    let heavy = picture::noise(1420, 1420);
    assert!(heavy.len() > 6_000_000);
    home.write("heavy.png", heavy);
    let many: Vec<_> = (0..25).map(|n| format!("{n}.png")).collect();
    for (name, shade) in many.iter().zip(0..) {
        home.write(name, picture::plain(2400, 12, shade, ImageFormat::Png));
    }
    let many: Vec<_> = many.iter().map(String::as_str).collect();
    for images in [&["wide.png"], &["heavy.png"], &many[..]] {
        send(&home, &session, "look", images).json();
    }
    let sent = picture::sent(&last(&mock));
    assert_eq!((sent.len(), sent[0].size), (27, (2000, 44)));
    for image in sent {
        let fits = image.size.0.max(image.size.1) <= 2000 && image.base64_length <= 5_000_000;
        assert!(fits, "{image:?}");
    }
}

#[test]
fn an_images_type_comes_from_its_bytes_and_it_needs_no_caption() {
    let mock = Mock::start([]);
    let (home, session) = session_on(&mock);
    home.write("photo.png", picture::plain(8, 4, 9, ImageFormat::Jpeg));
    home.write("moving.jpg", picture::plain(6, 2, 9, ImageFormat::Gif));
    send(&home, &session, "", &["photo.png", "moving.jpg"]).json();
    let request = last(&mock);
    let types: Vec<_> = picture::sent(&request).into_iter().map(|image| image.media_type).collect();
    assert_eq!(types, ["image/jpeg", "image/png"]);
    assert_eq!(items(&request.body["messages"][0]["content"]).len(), 2);
}

#[test]
fn an_image_that_does_not_decode_never_enters_the_history() {
    let home = Home::new();
    let session = home.session(&[]);
    let whole = picture::noise(40, 40);
    home.write("cut.png", &whole[..whole.len() / 2]);
    home.write("text.png", "not an image");
    for (instruction, images) in [("look", &["cut.png"][..]), ("look", &["text.png"]), ("@cut.png", &[])] {
        let error = send(&home, &session, instruction, images).error();
        assert!(text(&error["message"]).contains(".png: The image cannot be read"), "{error}");
    }
    assert_eq!(send(&home, &session, "look", &["gone.png"]).error()["code"], "not_found");
    assert_eq!(home.inspect(&session)["attempts"], json!([]));
}

#[test]
fn an_image_that_the_provider_refuses_is_dropped_and_the_session_goes_on() {
    let mock = Mock::with(|request| match picture::sent(request).is_empty() {
        true => Reply::text("without it"),
        false => Reply::status(400, r#"{"error":{"message":"Could not process image"}}"#),
    });
    let (home, session) = session_on(&mock);
    let carry_on = || home.run(&["session", "continue", &session, "--wait"]);
    home.write("old.png", picture::png(4, 4));
    home.write("new.png", picture::png(5, 5));
    mock.push(Reply::text("taken"));
    send(&home, &session, "first", &["old.png"]).json();
    assert_eq!(send(&home, &session, "second", &["new.png"]).code, 1);

    assert_eq!(carry_on().code, 1);
    assert_eq!(picture::sizes(&last(&mock)), [(4, 4)]);
    assert_eq!(carry_on().json()["reply"], "without it");
    assert_eq!(last(&mock).text().matches("is left out").count(), 2);
}

#[test]
fn run_and_the_plain_client_attach_mentions_and_images() {
    let mock = Mock::start([]);
    let (home, session) = session_on(&mock);
    home.write("a.txt", "the content");
    let image = home.write("a shot.png", picture::png(7, 3));
    assert_eq!(home.run(&["run", "--image", "a shot.png", "see @a.txt"]).code, 0);
    let line = format!("what's '{}' beside @a.txt\n", image.display());
    assert_eq!(home.run_with_input(&["attach", &session, "--plain"], line).code, 0);
    for request in mock.wait_for(2) {
        assert!(request.text().contains("the content"));
        assert_eq!(picture::sizes(&request), [(7, 3)]);
    }
}

#[test]
fn a_command_runs_from_a_terminal_and_never_from_piped_text() {
    let home = Home::new();
    let session = home.session(&[]);
    let piped = home.run_with_input(&["attach", &session, "--plain"], "!touch piped\n");
    assert!(piped.stdout.contains("Offline reply: !touch piped"));
    let mut terminal = home.terminal(&["attach", &session, "--plain"], 80, 24);
    terminal.wait_for("Offline reply");
    terminal.enter("!touch typed; echo $((6 * 7))7");
    terminal.wait_for("427");
    assert!(home.project().join("typed").exists() && !home.project().join("piped").exists());
}
