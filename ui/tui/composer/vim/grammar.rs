//! Reads the keys of a normal-mode command: `[count] verb` or `[count] [operator [count]] motion`.

const MAX_COUNT: usize = 1000;

#[derive(Clone, Copy, PartialEq)]
pub enum Operator {
    Delete,
    Change,
    Yank,
}

#[derive(Clone, Copy)]
pub struct Find {
    pub target: char,
    pub forward: bool,
    /// Stops one short of the target.
    pub till: bool,
}

#[derive(Clone, Copy)]
pub enum Motion {
    Left,
    Right,
    Up,
    Down,
    NextWord { big: bool },
    WordStart { big: bool },
    WordEnd { big: bool },
    LineStart,
    FirstNonBlank,
    LineEnd,
    FirstLine,
    LastLine,
    Find(Find),
    FindAgain { reversed: bool },
}

#[derive(Clone, Copy)]
pub enum Target {
    Motion(Motion),
    Lines,
    Word { big: bool, around: bool },
    Pair { open: char, close: char, around: bool },
}

#[derive(Clone, Copy)]
pub enum Verb {
    Move(Motion),
    Operate(Operator, Target),
    /// Inserts after this motion, or where the caret is.
    Insert(Option<Motion>),
    Open {
        below: bool,
    },
    Put {
        after: bool,
    },
    Replace(char),
    SwapCase,
    Join,
    Undo,
    Repeat,
}

#[derive(Clone, Copy)]
pub struct Command {
    pub count: Option<usize>,
    pub verb: Verb,
}

pub enum Unread {
    Incomplete,
    Unknown,
}

struct Keys<'a>(&'a str);

pub fn parse(keys: &str) -> Result<Command, Unread> {
    let mut keys = Keys(keys);
    let mut count = keys.count();
    let on = |operator, motion| Verb::Operate(operator, Target::Motion(motion));
    let verb = match keys.next()? {
        key @ ('d' | 'c' | 'y') => {
            if let Some(more) = keys.count() {
                count = Some((count.unwrap_or(1) * more).min(MAX_COUNT));
            }
            let operator = match key {
                'd' => Operator::Delete,
                'c' => Operator::Change,
                _ => Operator::Yank,
            };
            Verb::Operate(operator, keys.target(key)?)
        }
        'x' => on(Operator::Delete, Motion::Right),
        'X' => on(Operator::Delete, Motion::Left),
        's' => on(Operator::Change, Motion::Right),
        'D' => on(Operator::Delete, Motion::LineEnd),
        'C' => on(Operator::Change, Motion::LineEnd),
        'S' => Verb::Operate(Operator::Change, Target::Lines),
        'Y' => Verb::Operate(Operator::Yank, Target::Lines),
        'i' => Verb::Insert(None),
        'a' => Verb::Insert(Some(Motion::Right)),
        'I' => Verb::Insert(Some(Motion::FirstNonBlank)),
        'A' => Verb::Insert(Some(Motion::LineEnd)),
        key @ ('o' | 'O') => Verb::Open { below: key == 'o' },
        key @ ('p' | 'P') => Verb::Put { after: key == 'p' },
        'r' => Verb::Replace(keys.next()?),
        '~' => Verb::SwapCase,
        'J' => Verb::Join,
        'u' => Verb::Undo,
        '.' => Verb::Repeat,
        key => Verb::Move(keys.motion(key)?),
    };
    Ok(Command { count, verb })
}

impl Keys<'_> {
    fn next(&mut self) -> Result<char, Unread> {
        let key = self.0.chars().next().ok_or(Unread::Incomplete)?;
        self.0 = &self.0[key.len_utf8()..];
        Ok(key)
    }

    fn count(&mut self) -> Option<usize> {
        let digits = self.0.bytes().take_while(u8::is_ascii_digit).count();
        if digits == 0 || self.0.starts_with('0') {
            return None;
        }
        let (count, rest) = self.0.split_at(digits);
        self.0 = rest;
        Some(count.parse().unwrap_or(MAX_COUNT).min(MAX_COUNT))
    }

    fn target(&mut self, operator: char) -> Result<Target, Unread> {
        let around = match self.next()? {
            'i' => false,
            'a' => true,
            key if key == operator => return Ok(Target::Lines),
            key => return self.motion(key).map(Target::Motion),
        };
        let (open, close) = match self.next()? {
            key @ ('w' | 'W') => {
                return Ok(Target::Word { big: key == 'W', around });
            }
            '(' | ')' | 'b' => ('(', ')'),
            '[' | ']' => ('[', ']'),
            '{' | '}' | 'B' => ('{', '}'),
            '<' | '>' => ('<', '>'),
            quote @ ('"' | '\'' | '`') => (quote, quote),
            _ => return Err(Unread::Unknown),
        };
        Ok(Target::Pair { open, close, around })
    }

    fn motion(&mut self, key: char) -> Result<Motion, Unread> {
        let big = key.is_ascii_uppercase();
        Ok(match key {
            'h' => Motion::Left,
            'l' | ' ' => Motion::Right,
            'k' => Motion::Up,
            'j' => Motion::Down,
            'w' | 'W' => Motion::NextWord { big },
            'b' | 'B' => Motion::WordStart { big },
            'e' | 'E' => Motion::WordEnd { big },
            '0' => Motion::LineStart,
            '^' => Motion::FirstNonBlank,
            '$' => Motion::LineEnd,
            'g' if self.next()? == 'g' => Motion::FirstLine,
            'G' => Motion::LastLine,
            'f' | 'F' | 't' | 'T' => {
                Motion::Find(Find { target: self.next()?, forward: !big, till: matches!(key, 't' | 'T') })
            }
            ';' | ',' => Motion::FindAgain { reversed: key == ',' },
            _ => return Err(Unread::Unknown),
        })
    }
}
