-- The words of instructions and replies. A row's ID is its event's cursor; the text itself stays in the event.
CREATE VIRTUAL TABLE words USING fts5 (text, content = '', contentless_delete = 1, tokenize = 'unicode61 remove_diacritics 2');

CREATE TRIGGER words_leave_with_their_event AFTER DELETE ON events WHEN old.type IN ('attempt_started', 'reply')
BEGIN
    DELETE FROM words WHERE rowid = old.cursor;
END;
