-- Long columns come last, so that SQLite reads the others without them.
CREATE TABLE operations (
    id TEXT PRIMARY KEY,
    session_id TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    attempt_id TEXT NOT NULL,
    call_id TEXT NOT NULL,
    tool TEXT NOT NULL,
    state TEXT NOT NULL
        CHECK (state IN ('prepared', 'dispatching', 'succeeded', 'failed_definite', 'outcome_unknown', 'cancelled')),
    digest TEXT NOT NULL,
    revision INTEGER NOT NULL DEFAULT 1,
    created_at INTEGER NOT NULL,
    summary TEXT NOT NULL,
    receipt TEXT,
    attestation TEXT,
    arguments TEXT NOT NULL,
    action TEXT NOT NULL,
    CHECK (receipt IS NULL OR attestation IS NULL),
    CHECK ((state IN ('succeeded', 'failed_definite')) = (coalesce(receipt, attestation) IS NOT NULL))
) STRICT;
CREATE INDEX operations_by_call ON operations (session_id, call_id);
CREATE INDEX operations_open ON operations (session_id) WHERE state IN ('prepared', 'dispatching');
CREATE INDEX operations_unknown ON operations (session_id) WHERE state = 'outcome_unknown';

CREATE TABLE approvals (
    id TEXT PRIMARY KEY,
    operation_id TEXT NOT NULL UNIQUE REFERENCES operations ON DELETE CASCADE,
    session_id TEXT NOT NULL,
    state TEXT NOT NULL CHECK (state IN ('pending', 'approved', 'denied', 'expired', 'invalidated')),
    revision INTEGER NOT NULL DEFAULT 1,
    expires_at INTEGER NOT NULL,
    reason TEXT NOT NULL,
    message TEXT,
    offer TEXT NOT NULL
) STRICT;
CREATE INDEX approvals_pending ON approvals (session_id) WHERE state = 'pending';
CREATE INDEX approvals_expired ON approvals (session_id) WHERE state = 'expired';

CREATE TABLE rules (
    id TEXT PRIMARY KEY,
    folder TEXT NOT NULL,
    session_id TEXT REFERENCES sessions ON DELETE CASCADE,
    verdict TEXT NOT NULL CHECK (verdict IN ('allow', 'deny')),
    pattern TEXT NOT NULL
) STRICT;
CREATE INDEX rules_by_folder ON rules (folder);

-- The content of each file as the session's model last knew it.
CREATE TABLE seen_files (
    session_id TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    path TEXT NOT NULL,
    digest TEXT NOT NULL,
    PRIMARY KEY (session_id, path)
) STRICT, WITHOUT ROWID;

-- The background jobs that run now, so that the next service can tell of those that ended with this one.
CREATE TABLE jobs (
    id INTEGER PRIMARY KEY,
    session_id TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    title TEXT NOT NULL
) STRICT;
