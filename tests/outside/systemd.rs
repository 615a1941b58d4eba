//! systemd's own verdict on the unit, and Python's on the launchd property list.

use crate::support::*;

const AWKWARD: &str = "100% \"odd\" $HOME & <state>";

#[test]
fn the_unit_passes_systemd_analyze_verify() {
    let home = Home::new().with_env("LANG", "a%b \\ \"c\"");
    for flags in [&[][..], &["--state", AWKWARD]] {
        let installed = home.json(&[&["service", "install", "--for", "systemd"], flags].concat());
        let verdict =
            Running::start(home.program("systemd-analyze", &["verify", "--man=no", text(&installed["path"])])).finish();
        assert!(verdict.code == 0 && !verdict.stderr.contains("salaam"), "{verdict:#?}");
    }
}

#[test]
fn the_property_list_parses_and_keeps_its_arguments() {
    let home = Home::new();
    let installed = home.json(&["service", "install", "--for", "launchd", "--state", AWKWARD]);
    let script = "import json, plistlib, sys; print(json.dumps(plistlib.load(open(sys.argv[1], 'rb'))))";
    let agent = Running::start(home.program("python3", &["-c", script, text(&installed["path"])])).finish().json();
    assert_eq!(items(&agent["ProgramArguments"]).last().unwrap(), home.project().join(AWKWARD).to_str().unwrap());
}
