//! The order of the modules, as the tables in docs/architecture.md give it.

use std::path::Path;

use regex::Regex;

use crate::support::files_under;

fn captured<'a>(pattern: &Regex, text: &'a str) -> Vec<&'a str> {
    let found = pattern.captures_iter(text);
    found.map(|it| it.get(1).unwrap().as_str()).collect()
}

fn assert_one_way(tree: &str) {
    let page = include_str!("../../docs/architecture.md");
    let order = captured(&Regex::new(&format!(r"[|,] `{tree}/(\w+)(?:\.rs)?`")).unwrap(), page);
    let import = Regex::new(r"crate::(\w+|\{[^;]*)").unwrap();
    let rank = |module: &str| order.iter().position(|listed| *listed == module);
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join(tree);
    let mut imports = 0;
    for file in files_under(&root) {
        let name = file.strip_prefix(&root).unwrap().to_str().unwrap();
        if !name.ends_with(".rs") || ["lib.rs", "main.rs", "sal.rs"].contains(&name) {
            continue;
        }
        let module = name.split(['/', '.']).next().unwrap();
        let own = rank(module).unwrap_or_else(|| panic!("the table lacks {tree}/{module}"));
        let source = std::fs::read_to_string(&file).unwrap();
        let paths = captured(&import, &source);
        let words = paths.iter().flat_map(|path| path.split(['{', '}', ',']));
        for used in words.filter_map(|word| word.trim().split([':', ' ']).next()) {
            if let Some(theirs) = rank(used).filter(|_| used != module) {
                assert!(theirs < own && used != "client", "{tree}/{name} imports {used}");
                imports += 1;
            }
        }
    }
    assert!(imports > 0);
}

#[test]
fn a_module_imports_only_those_before_it() {
    assert_one_way("src");
    assert_one_way("ui");
}
