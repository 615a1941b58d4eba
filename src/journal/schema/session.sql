CREATE TABLE sessions (
    id TEXT PRIMARY KEY,
    name TEXT NOT NULL,
    cwd TEXT NOT NULL,
    access TEXT NOT NULL CHECK (access IN ('read', 'ask', 'auto', 'full')),
    route TEXT NOT NULL,
    parent_id TEXT REFERENCES sessions ON DELETE CASCADE,
    archived INTEGER NOT NULL DEFAULT 0,
    hold TEXT CHECK (hold IN ('cancel', 'restart')),
    revision INTEGER NOT NULL DEFAULT 1,
    latest_attempt TEXT,
    cost_usd REAL NOT NULL DEFAULT 0,
    unpriced INTEGER NOT NULL DEFAULT 0,
    context_tokens INTEGER NOT NULL DEFAULT 0,
    context_window INTEGER,
    created_at INTEGER NOT NULL,
    updated_at INTEGER NOT NULL
) STRICT;
CREATE INDEX sessions_by_name ON sessions (name);
CREATE INDEX sessions_by_parent ON sessions (parent_id) WHERE parent_id IS NOT NULL;
CREATE INDEX sessions_by_folder ON sessions (cwd);

CREATE TABLE environments (
    session_id TEXT PRIMARY KEY REFERENCES sessions ON DELETE CASCADE,
    variables TEXT NOT NULL
) STRICT;

CREATE TABLE agent_sessions (
    session_id TEXT PRIMARY KEY REFERENCES sessions ON DELETE CASCADE,
    id TEXT NOT NULL,
    told INTEGER NOT NULL,
    cost_usd REAL NOT NULL
) STRICT;

CREATE TABLE events (
    cursor INTEGER PRIMARY KEY AUTOINCREMENT,
    session_id TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    at INTEGER NOT NULL,
    type TEXT NOT NULL,
    body TEXT NOT NULL
) STRICT;
CREATE INDEX events_by_session ON events (session_id);

-- An attempt is open from its start until its history is closed, which may be after its outcome is decided.
CREATE TABLE attempts (
    id TEXT PRIMARY KEY,
    session_id TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    request_id TEXT NOT NULL,
    state TEXT NOT NULL CHECK (state IN ('queued', 'running', 'completed', 'failed', 'cancelled', 'interrupted')),
    open INTEGER NOT NULL DEFAULT 0 CHECK (state != 'running' OR open),
    blocks INTEGER NOT NULL DEFAULT 0 CHECK (state = 'interrupted' OR NOT blocks),
    steer INTEGER NOT NULL,
    command INTEGER NOT NULL DEFAULT 0,
    continues TEXT,
    plan_id TEXT,
    accepted_after INTEGER NOT NULL,
    started INTEGER,
    ended INTEGER,
    error TEXT,
    attachments TEXT NOT NULL,
    text TEXT NOT NULL
) STRICT;
CREATE INDEX attempts_by_session ON attempts (session_id);
CREATE UNIQUE INDEX attempts_open ON attempts (session_id) WHERE open;
CREATE INDEX attempts_blocking ON attempts (session_id) WHERE blocks;
CREATE INDEX attempts_queued ON attempts (session_id) WHERE state = 'queued';

-- The usage ledger. A row outlives its session, as the money stays spent.
CREATE TABLE admissions (
    id TEXT PRIMARY KEY,
    attempt_id TEXT REFERENCES attempts ON DELETE SET NULL,
    model TEXT NOT NULL,
    folder TEXT NOT NULL,
    at INTEGER NOT NULL,
    digest TEXT NOT NULL,
    size INTEGER NOT NULL,
    max_output_tokens INTEGER,
    answered INTEGER NOT NULL DEFAULT 0,
    tokens TEXT,
    cost_usd REAL,
    basis TEXT NOT NULL DEFAULT 'unknown' CHECK (basis IN ('known', 'estimated', 'unknown')),
    CHECK ((cost_usd IS NULL) = (basis = 'unknown'))
) STRICT;
CREATE INDEX admissions_by_attempt ON admissions (attempt_id);

-- Pieces of the replies that are streaming now.
CREATE TABLE checkpoints (
    admission_id TEXT NOT NULL REFERENCES admissions ON DELETE CASCADE,
    reasoning INTEGER NOT NULL,
    text TEXT NOT NULL
) STRICT;
CREATE INDEX checkpoints_by_admission ON checkpoints (admission_id);

-- Outlives its session, so that a late retry cannot run a command again.
CREATE TABLE commands (
    request_id TEXT PRIMARY KEY,
    session_id TEXT,
    digest TEXT NOT NULL,
    reply TEXT NOT NULL
) STRICT;

-- A row for each deleted session whose artifacts and snapshots have yet to be freed.
CREATE TABLE deletions (id INTEGER PRIMARY KEY AUTOINCREMENT) STRICT;
CREATE TRIGGER sessions_deleted AFTER DELETE ON sessions BEGIN INSERT INTO deletions VALUES (NULL); END;
