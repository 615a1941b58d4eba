mod tui;

fn main() {}
