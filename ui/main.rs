mod attach;
mod clipboard;
mod tui;

fn main() {}
