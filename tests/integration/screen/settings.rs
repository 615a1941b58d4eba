//! Themes and keymaps: chosen to suit, overridden by the user, and read again on each save.

use vt100::Color;

use super::*;

fn save(home: &Home, file: &str, content: &str) {
    home.write(home.path().join(".config/salaam").join(file), content);
}

/// The colour of the composer's mark.
fn accent(terminal: &Terminal) -> Color {
    let (column, row) = terminal.find("› Ask");
    terminal.with_screen(|screen| screen.cell(row as u16, column as u16).unwrap().fgcolor())
}

#[test]
fn the_theme_suits_the_background_that_the_terminal_reports() {
    let home = Home::new().with_env("COLORTERM", "truecolor");
    let mut terminal = offline(&home, 80, 24);
    let brightness = |terminal: &Terminal| match accent(terminal) {
        Color::Rgb(red, green, blue) => [red, green, blue].map(u32::from).iter().sum::<u32>() / 3,
        other => panic!("{other:?}"),
    };
    assert!(terminal.raw().contains("\x1b]11;?") && brightness(&terminal) > 128);
    terminal.send("\x1b]11;rgb:fafa/fafa/fafa\x07");
    wait_until("dark ink", || brightness(&terminal) < 128);
}

#[test]
fn a_theme_applies_when_saved_even_in_a_new_folder_or_through_a_link() {
    let home = Home::new().with_env("COLORTERM", "truecolor");
    let terminal = offline(&home, 80, 24);
    save(&home, "themes/dark.toml", "[palette]\naccent = '#010203'");
    wait_until("the user's colour", || accent(&terminal) == Color::Rgb(1, 2, 3));

    let kept = home.write("dotfiles/mine.toml", "[palette]\naccent = '#040506'");
    std::os::unix::fs::symlink(&kept, home.path().join(".config/salaam/themes/mine.toml")).unwrap();
    home.config("theme = 'mine'");
    wait_until("the linked theme", || accent(&terminal) == Color::Rgb(4, 5, 6));
    home.write(&kept, "[palette]\naccent = '#070809'");
    wait_until("its change", || accent(&terminal) == Color::Rgb(7, 8, 9));
}

#[test]
fn the_theme_list_shows_its_selection_and_esc_goes_back() {
    let home = Home::new().with_env("COLORTERM", "truecolor");
    let mut terminal = offline(&home, 80, 24);
    let background = |terminal: &Terminal| terminal.with_screen(|screen| screen.cell(0, 0).unwrap().bgcolor());
    say(&mut terminal, "/theme");
    terminal.send("contrast");
    wait_until("the theme's background", || background(&terminal) == Color::Rgb(0, 0, 0));
    terminal.send(ESC);
    wait_until("the terminal's own", || background(&terminal) == Color::Default);
}

#[test]
fn a_bad_keymap_is_named_with_its_line_and_the_defaults_carry_on() {
    let home = Home::new();
    save(&home, "keymaps/default.toml", "[keys]\n'f5' = 'split-right'\n'f6' = 'splat'\n");
    let mut terminal = offline(&home, 160, 24);
    terminal.wait_for("default.toml, line 3: `splat` is not an action");
    terminal.send(CTRL_K);
    terminal.wait_for("Actions");
    terminal.send(ESC);

    save(&home, "keymaps/default.toml", "\u{feff}[keys]\r\n'F5' = 'Split-Right'\r\n");
    terminal.wait_for("F5 split");
    terminal.send("\x1b[15~");
    terminal.wait_for("┬");
}

#[test]
fn the_emacs_and_vim_keymaps_edit_as_their_editors_do() {
    let home = Home::new();
    home.config("keymap = 'emacs'");
    let mut terminal = offline(&home, 80, 24);
    terminal.send("keep this\x01\x06\x06\x06\x06\x0b\r");
    terminal.wait_for("reply: keep");

    say(&mut terminal, "/keymap vim");
    terminal.wait_for("INSERT");
    terminal.send(format!("drop that{ESC}0dw\r"));
    terminal.wait_for("reply: that");
    assert_eq!(home.attempts("keep", "text"), ["keep", "that"]);
}
