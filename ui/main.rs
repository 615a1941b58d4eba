mod attach;
mod clipboard;
mod text;
mod tui;

fn main() {}
