-- What an attempt or an undo did to one file. A JSON null is a file that does not exist.
CREATE TABLE steps (
    id INTEGER PRIMARY KEY,
    session_id TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    attempt_id TEXT,
    undo TEXT CHECK ((undo IS NULL) != (attempt_id IS NULL)),
    by_command INTEGER NOT NULL,
    path BLOB NOT NULL,
    before TEXT NOT NULL,
    after TEXT NOT NULL
) STRICT;
CREATE INDEX steps_by_session ON steps (session_id);

-- Operations whose steps are not known yet: they are running, or the service ended under them.
CREATE TABLE recordings (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    session_id TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    attempt_id TEXT NOT NULL,
    folder TEXT NOT NULL,
    baseline TEXT NOT NULL
) STRICT;

CREATE TABLE worktrees (
    path TEXT PRIMARY KEY,
    branch TEXT NOT NULL,
    origin TEXT NOT NULL
) STRICT;
