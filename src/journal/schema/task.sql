-- The artifacts that have an ID for people to cite. Their bytes are files, named by digest.
CREATE TABLE artifacts (
    id TEXT PRIMARY KEY,
    session_id TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    name TEXT NOT NULL,
    sha256 TEXT NOT NULL,
    size INTEGER NOT NULL,
    created_at INTEGER NOT NULL
) STRICT;
CREATE INDEX artifacts_by_session ON artifacts (session_id);

CREATE TABLE facts (
    id TEXT PRIMARY KEY,
    session_id TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    kind TEXT NOT NULL CHECK (kind IN ('objective', 'constraint', 'correction', 'completed', 'outstanding', 'evidence')),
    text TEXT NOT NULL CHECK (text != '' OR supersedes IS NOT NULL),
    supersedes TEXT UNIQUE,
    artifact TEXT
) STRICT;
CREATE INDEX facts_by_session ON facts (session_id);

CREATE TABLE compactions (
    id TEXT PRIMARY KEY,
    session_id TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    state TEXT NOT NULL CHECK (state IN ('running', 'completed', 'failed')),
    task_version INTEGER NOT NULL,
    context_window INTEGER,
    tokens_before INTEGER,
    tokens_after INTEGER,
    outcome TEXT
) STRICT;
CREATE INDEX compactions_by_session ON compactions (session_id);
CREATE UNIQUE INDEX compactions_running ON compactions (session_id) WHERE state = 'running';
CREATE INDEX events_compacted ON events (session_id) WHERE type = 'compacted';

CREATE TABLE children (
    id TEXT PRIMARY KEY REFERENCES sessions ON DELETE CASCADE,
    parent_id TEXT NOT NULL,
    parent_attempt TEXT NOT NULL,
    step_key TEXT NOT NULL,
    inputs TEXT NOT NULL,
    attempt_id TEXT NOT NULL UNIQUE,
    state TEXT NOT NULL CHECK (state IN ('running', 'completed', 'failed', 'cancelled', 'interrupted')),
    tools TEXT NOT NULL,
    requests INTEGER NOT NULL CHECK (requests BETWEEN 1 AND 8),
    result_id TEXT CHECK ((result_id IS NULL) = (state = 'running')),
    acknowledged INTEGER NOT NULL DEFAULT 0 CHECK (result_id IS NOT NULL OR NOT acknowledged),
    UNIQUE (parent_id, step_key)
) STRICT;
